/* Moves whose source or destination is chosen at run time. Slices are moved as bytes. */
#ifndef CROSSNN_KERNELS_GATHER_H
#define CROSSNN_KERNELS_GATHER_H

#include "kernels_c/arithmetic.h"
#include "kernels_c/elements.h"

typedef struct gather_shape {
    size_t length, count, slice_bytes;
    element_type index_type;
} gather_shape;

/* A unit of work is a slice of the output. */
KERNEL void portable_gather(gather_shape s, const uint8_t *input, const void *indices, uint8_t *output, size_t begin,
                            size_t end) {
    const int64_t length = (int64_t)s.length;
    for (size_t unit = begin; unit < end; unit++) {
        const int64_t given = load_integer(indices, unit % s.count, s.index_type);
        const size_t index = (size_t)clamp_integer(given < 0 ? given + length : given, 0, length - 1);
        __builtin_memcpy(output + unit * s.slice_bytes, input + (unit / s.count * s.length + index) * s.slice_bytes,
                         s.slice_bytes);
    }
}

#endif
