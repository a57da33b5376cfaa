/* Products of two 8-bit matrices that are both known only at run time, as in attention.
 *
 * A unit of work is eight columns of one right side. They are packed into scratch as int8.h packs weights, and its tile
 * then runs down the left side. Up to 7 bytes are read past either side. */
#ifndef CROSSNN_NEON_INT8_MATMUL_H
#define CROSSNN_NEON_INT8_MATMUL_H

#include "kernels_neon/int8.h"

typedef struct {
    int8_quantization quantization;
    size_t rows, terms, columns;
    size_t left_stride, right_stride; /* From matrix to matrix; 0 if there is only one. */
    int right_zero, transposed;
} int8_matmul;

/* The panel has room for its terms rounded up to eight. Each round of zips moves one bit of the index. */
KERNEL void int8_pack_transposed(const int8_matmul *m, const int8_t *columns, size_t count, int16_t *panel) {
    UNROLL_NONE for (size_t term = 0; term < m->terms; term += 8) {
        int8x8_t square[8];
        UNROLL_ALL for (size_t i = 0; i < 8; i++) square[i] = vld1_s8(columns + (i < count ? i : 0) * m->terms + term);
        UNROLL_ALL for (size_t round = 0; round < 3; round++) {
            int8x8x2_t zipped[4];
            UNROLL_ALL for (size_t i = 0; i < 4; i++) zipped[i] = vzip_s8(square[i], square[i + 4]);
            UNROLL_ALL for (size_t i = 0; i < 8; i++) square[i] = zipped[i / 2].val[i % 2];
        }
        UNROLL_ALL for (size_t i = 0; i < 8; i++)
            vst1q_s16(panel + 8 * (term + i), int8_widen(square[i], m->right_zero));
    }
}

KERNEL void int8_matmul_columns(const int8_matmul *m, const int8_t *left, const int8_t *right, const int8_block *block,
                                uint8_t *out, size_t first, size_t count, int16_t *panel) {
    if (m->transposed)
        int8_pack_transposed(m, right + first * m->terms, count, panel);
    else
        for (size_t term = 0; term < m->terms; term++)
            vst1q_s16(panel + 8 * term, int8_widen(vld1_s8(right + term * m->columns + first), m->right_zero));

    const size_t size = int8_out_size(&m->quantization);
    const size_t pixels = m->rows < INT8_MOST_PIXELS ? m->rows : INT8_MOST_PIXELS;
    const int8_gemm tile = {m->quantization, pixels, count, m->terms, m->columns * size, 1, 0, 1, 0, m->terms};
    UNROLL_NONE for (size_t next = 0; next < m->rows; next += pixels) {
        const size_t row = next + pixels > m->rows ? m->rows - pixels : next; /* The last tile may overlap. */
        int8_gemm_tile(&tile, left + row * m->terms, block, panel, out + (row * m->columns + first) * size);
    }
}

KERNEL void int8_matmul_part(const int8_matmul *m, const int8_t *left, const int8_t *right, const int8_block *blocks,
                             uint8_t *out, size_t begin, size_t end, void *scratch) {
    const size_t count = (m->columns + 7) / 8, out_stride = m->rows * m->columns * int8_out_size(&m->quantization);
    for (size_t unit = begin; unit < end; unit++) {
        const size_t matrix = unit / count, block = unit % count;
        const int8_t *a = left + matrix * m->left_stride, *b = right + matrix * m->right_stride;
        uint8_t *product = out + matrix * out_stride;
        if (block < m->columns / 8)
            int8_matmul_columns(m, a, b, blocks + block, product, 8 * block, 8, scratch);
        else
            int8_matmul_columns(m, a, b, blocks + block, product, 8 * block, m->columns % 8, scratch);
    }
}

#endif
