#include "pool.h"

/* Steps follow each other within microseconds, and a sleeping thread takes tens of them to wake. */
enum { SPINS_BEFORE_SLEEP = 8192 };

static void advance(crossnn_signal *signal) {
    __atomic_add_fetch(&signal->count, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&signal->asleep, __ATOMIC_SEQ_CST)) crossnn_system_wake(&signal->count);
}

static void wait_past(crossnn_signal *signal, uint32_t count) {
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++)
        if (__atomic_load_n(&signal->count, __ATOMIC_ACQUIRE) != count) return;
    __atomic_store_n(&signal->asleep, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&signal->count, __ATOMIC_SEQ_CST) == count) crossnn_system_sleep(&signal->count, count);
    __atomic_store_n(&signal->asleep, 0, __ATOMIC_RELAXED);
}

static void *serve(void *argument) {
    crossnn_worker *worker = argument;
    if (worker->cores) crossnn_system_stay_on(worker->cores);
    for (uint32_t served = 0;; served++) {
        wait_past(&worker->posted, served);
        if (!worker->kernel) return NULL;
        worker->kernel(worker->operands, worker->begin, worker->end, worker->scratch);
        advance(&worker->finished);
    }
}

crossnn_status crossnn_pool_start(crossnn_pool *pool, int threads, crossnn_worker *workers, unsigned char *scratch,
                                  size_t scratch_bytes, const crossnn_cores *big_cores) {
    *pool = (crossnn_pool){workers, 0, scratch};
    for (int i = 1; i < threads; i++) {
        crossnn_worker *worker = &workers[i - 1];
        worker->scratch = scratch + (size_t)i * scratch_bytes;
        worker->cores = threads <= big_cores->count ? big_cores : NULL;
        if (crossnn_system_start(&worker->thread, serve, worker)) return CROSSNN_THREAD_FAILED;
        pool->worker_count++;
    }
    return CROSSNN_OK;
}

void crossnn_pool_stop(crossnn_pool *pool) {
    for (uint32_t i = 0; i < pool->worker_count; i++) {
        pool->workers[i].kernel = NULL;
        advance(&pool->workers[i].posted);
        crossnn_system_join(pool->workers[i].thread);
    }
    pool->worker_count = 0;
}

void crossnn_pool_run(crossnn_pool *pool, const crossnn_step_entry *step, void *const *operands) {
    const uint32_t helpers = step->useful_threads <= pool->worker_count ? step->useful_threads - 1 : pool->worker_count;
    uint32_t begin = 0;
    for (uint32_t i = 0; i < helpers; i++) {
        crossnn_worker *worker = &pool->workers[i];
        worker->kernel = step->kernel;
        worker->operands = operands;
        worker->begin = begin;
        /* Rounding down leaves the larger shares to the caller, which has no waking to wait for. */
        begin += (step->work - begin) / (helpers + 1 - i);
        worker->end = begin;
        advance(&worker->posted);
    }
    step->kernel(operands, begin, step->work, pool->scratch);
    for (uint32_t i = 0; i < helpers; i++) {
        crossnn_worker *worker = &pool->workers[i];
        wait_past(&worker->finished, __atomic_load_n(&worker->posted.count, __ATOMIC_RELAXED) - 1);
    }
}
