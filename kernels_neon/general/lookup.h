/* Functions of one byte. A unit of work is LOOKUP_UNIT bytes. */
#ifndef CROSSNN_KERNELS_NEON_LOOKUP_H
#define CROSSNN_KERNELS_NEON_LOOKUP_H

#include "kernels_neon/general/blocks.h"

#define LOOKUP_UNIT 64

/* Runs a statement with `at` and the constant `count` for each vector of the units [begin, end). */
#define EACH_LOOKUP_VECTOR(size, at, count, ...)                                                                       \
    do {                                                                                                               \
        const size_t whole = smaller_size(end, (size) / LOOKUP_UNIT);                                                  \
        UNROLL_NONE for (size_t unit = begin; unit < whole; unit++) EACH_QUAD(q) {                                     \
            const size_t at = unit * LOOKUP_UNIT + BLOCK * (size_t)q, count = BLOCK;                                   \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
        if (end > whole)                                                                                               \
            EACH_BLOCK((size) % LOOKUP_UNIT, rest, count, const size_t at = whole * LOOKUP_UNIT + rest; __VA_ARGS__);  \
    } while (0)

/* For a table that only adds, as between int8 and uint8. */
KERNEL void neon_add_to_bytes(size_t size, uint8_t addend, const uint8_t *restrict input, uint8_t *restrict output,
                              size_t begin, size_t end) {
    EACH_LOOKUP_VECTOR(size, at, count,
                       store_bytes(output + at, vaddq_u8(vld1q_u8(input + at), vdupq_n_u8(addend)), (ptrdiff_t)count));
}

#ifdef __aarch64__

/* The whole table stays in 16 registers. An index beyond a quarter of it leaves the result as it is. */
KERNEL uint8x16_t look_up(const uint8x16x4_t *quarters, uint8x16_t index) {
    uint8x16_t result = vqtbl4q_u8(quarters[0], index);
    UNROLL_ALL for (int q = 1; q < 4; q++) {
        result = vqtbx4q_u8(result, quarters[q], vsubq_u8(index, vdupq_n_u8((uint8_t)(64 * q))));
    }
    return result;
}

KERNEL void neon_lookup(size_t size, const uint8_t *restrict input, const uint8_t *restrict table,
                        uint8_t *restrict output, size_t begin, size_t end) {
    uint8x16x4_t quarters[4];
    EACH_QUAD(q) quarters[q] = vld1q_u8_x4(table + 64 * q);
    EACH_LOOKUP_VECTOR(size, at, count,
                       store_bytes(output + at, look_up(quarters, vld1q_u8(input + at)), (ptrdiff_t)count));
}

#endif
#endif
