/* A session's threads. The caller of crossnn_pool_run is one of them. */
#ifndef CROSSNN_RUNTIME_POOL_H
#define CROSSNN_RUNTIME_POOL_H

#include "system.h"

/* A counter that one thread advances and another waits on. */
typedef struct crossnn_signal {
    uint32_t count;
    uint32_t asleep;
} crossnn_signal;

/* Aligned so that no two workers share a cache line. */
typedef struct __attribute__((aligned(64))) crossnn_worker {
    crossnn_signal posted, finished;
    crossnn_kernel *kernel; /* NULL ends the thread. */
    void *const *operands;
    size_t begin, end;
    void *scratch;
    const crossnn_cores *cores; /* NULL to run anywhere. */
    crossnn_thread thread;
} crossnn_worker;

typedef struct crossnn_pool {
    crossnn_worker *workers;
    uint32_t worker_count;
    unsigned char *scratch;
} crossnn_pool;

/* `workers` is zeroed room for threads - 1, and `scratch` has scratch_bytes for each thread. */
CROSSNN_PRIVATE crossnn_status crossnn_pool_start(crossnn_pool *pool, int threads, crossnn_worker *workers,
                                                  unsigned char *scratch, size_t scratch_bytes,
                                                  const crossnn_cores *big_cores);
CROSSNN_PRIVATE void crossnn_pool_stop(crossnn_pool *pool);
CROSSNN_PRIVATE void crossnn_pool_run(crossnn_pool *pool, const crossnn_step_entry *step, void *const *operands);

#endif
