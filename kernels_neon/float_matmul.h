/* Products of two matrices that are both known only at run time. Sizes are in bytes.
 *
 * One block of the right side's columns at a time is packed into scratch as weights are, and the usual tile then runs
 * down the left side. A unit of work is one block for one band of rows. The right side is read up to 15 bytes past its
 * end. */
#ifndef CROSSNN_NEON_FLOAT_MATMUL_H
#define CROSSNN_NEON_FLOAT_MATMUL_H

#include "kernels_neon/float_vectors.h"
#include "kernels_neon/gemm.h"

typedef struct {
    gemm_tile *tile;
    size_t element_bytes, tile_rows, rows, bands;
    size_t term_bytes, column_bytes;  /* Of a row of the left side, and of the output. */
    size_t block_bytes, panel_bytes;  /* Of a row of a block: in the output, and padded to whole vectors. */
    size_t left_stride, right_stride; /* From matrix to matrix; 0 if there is only one. */
    int transposed;
} float_matmul;

/* A square of 4 or 8 vectors. Each round of zips moves one bit of the index from the row to the column. */
KERNEL void floats_transpose(size_t element_bytes, floats *square) {
    const size_t lanes = FLOAT_VECTOR_BYTES / element_bytes;
    FLOATS_UNROLLED
    for (size_t round = 0; round < (lanes == 4 ? 2 : 3); round++) {
        floats zipped[8];
        FLOATS_UNROLLED
        for (size_t i = 0; i < lanes / 2; i++) {
            const floats a = square[i], b = square[i + lanes / 2];
            const float32x4x2_t words = vzipq_f32(a, b);
            const uint16x8x2_t halves = vzipq_u16(vreinterpretq_u16_f32(a), vreinterpretq_u16_f32(b));
            zipped[2 * i] = lanes == 4 ? words.val[0] : vreinterpretq_f32_u16(halves.val[0]);
            zipped[2 * i + 1] = lanes == 4 ? words.val[1] : vreinterpretq_f32_u16(halves.val[1]);
        }
        FLOATS_UNROLLED
        for (size_t i = 0; i < lanes; i++) square[i] = zipped[i];
    }
}

/* The panel has room for its terms rounded up to whole vectors. */
KERNEL void matmul_pack_transposed(const float_matmul *m, const uint8_t *columns, uint8_t *panel) {
    const size_t lanes = FLOAT_VECTOR_BYTES / m->element_bytes, last = m->block_bytes / m->element_bytes - 1;
    for (size_t term = 0; term < m->term_bytes; term += FLOAT_VECTOR_BYTES, panel += lanes * m->panel_bytes)
        for (size_t first = 0; first <= last; first += lanes) {
            floats square[8];
            FLOATS_UNROLLED
            for (size_t i = 0; i < lanes; i++)
                square[i] = floats_load(columns + fewer(first + i, last) * m->term_bytes + term);
            floats_transpose(m->element_bytes, square);
            FLOATS_UNROLLED
            for (size_t i = 0; i < lanes; i++)
                floats_store(panel + i * m->panel_bytes + first * m->element_bytes, square[i], FLOAT_VECTOR_BYTES);
        }
}

/* The block that starts `offset` bytes into each row of the output. */
KERNEL void matmul_block(const float_matmul *m, const uint8_t *left, const uint8_t *right, uint8_t *out, size_t rows,
                         size_t offset, uint8_t *panel) {
    if (m->transposed)
        matmul_pack_transposed(m, right + offset / m->element_bytes * m->term_bytes, panel);
    else
        for (size_t term = 0; term < m->term_bytes / m->element_bytes; term++)
            memcpy(panel + term * m->panel_bytes, right + term * m->column_bytes + offset, m->panel_bytes);
    m->tile(left, panel, out + offset, rows / m->tile_rows, 1, NULL);
    if (rows % m->tile_rows) {
        const size_t start = rows - m->tile_rows;
        m->tile(left + start * m->term_bytes, panel, out + start * m->column_bytes + offset, 1, 1, NULL);
    }
}

KERNEL void float_matmul_part(const float_matmul *m, const uint8_t *left, const uint8_t *right, uint8_t *out,
                              size_t begin, size_t end, uint8_t *scratch) {
    const size_t blocks = m->column_bytes / m->block_bytes, tiles = m->rows / m->tile_rows;
    for (size_t unit = begin; unit < end; unit++) {
        const size_t block = unit % blocks, band = unit / blocks % m->bands, matrix = unit / blocks / m->bands;
        const size_t first = band * tiles / m->bands * m->tile_rows;
        const size_t last = band + 1 == m->bands ? m->rows : (band + 1) * tiles / m->bands * m->tile_rows;
        /* Columns left over go with the last whole block, as one more that overlaps it. */
        const size_t stop = block + 1 == blocks ? m->column_bytes : (block + 1) * m->block_bytes;
        for (size_t at = block * m->block_bytes; at < stop; at += m->block_bytes)
            matmul_block(m, left + matrix * m->left_stride + first * m->term_bytes, right + matrix * m->right_stride,
                         out + (matrix * m->rows + first) * m->column_bytes, last - first,
                         fewer(at, stop - m->block_bytes), scratch);
    }
}

#endif
