/* All that the runtime needs of the operating system. */
#ifndef CROSSNN_RUNTIME_SYSTEM_H
#define CROSSNN_RUNTIME_SYSTEM_H

#include "model.h"

enum { CROSSNN_MASK_BITS = 8 * sizeof(unsigned long), CROSSNN_MAX_CPUS = 256 };

typedef struct crossnn_cores {
    unsigned long mask[CROSSNN_MAX_CPUS / CROSSNN_MASK_BITS];
    int count;
    int fastest;
} crossnn_cores;

/* The cores that this thread may use, less the slowest cluster if there are several. */
CROSSNN_PRIVATE crossnn_cores crossnn_system_big_cores(void);
CROSSNN_PRIVATE void crossnn_system_stay_on(const crossnn_cores *cores);
CROSSNN_PRIVATE uint32_t crossnn_system_features(void);
/* The MIDR part number of one of Arm's own cores, or 0. */
CROSSNN_PRIVATE uint32_t crossnn_system_cpu_part(int cpu);

CROSSNN_PRIVATE void *crossnn_system_allocate(size_t bytes);
CROSSNN_PRIVATE void crossnn_system_free(void *memory);
CROSSNN_PRIVATE uint64_t crossnn_system_nanoseconds(void);

typedef uintptr_t crossnn_thread;
/* Returns 0 on success. */
CROSSNN_PRIVATE int crossnn_system_start(crossnn_thread *thread, void *(*function)(void *), void *argument);
CROSSNN_PRIVATE void crossnn_system_join(crossnn_thread thread);
/* Sleeps while *word == value. It may return early. */
CROSSNN_PRIVATE void crossnn_system_sleep(uint32_t *word, uint32_t value);
CROSSNN_PRIVATE void crossnn_system_wake(uint32_t *word);

#endif
