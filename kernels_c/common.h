/* What every CPU kernel builds on. */
#ifndef CROSSNN_KERNELS_COMMON_H
#define CROSSNN_KERNELS_COMMON_H

#include <stddef.h>
#include <stdint.h>

/* Kernels take their shapes as arguments and are inlined into a function that passes constants. */
#define KERNEL static inline __attribute__((always_inline, unused))

#endif
