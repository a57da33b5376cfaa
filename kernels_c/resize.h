/* Bilinear resizing of NHWC images. A unit of work is one output row. */
#ifndef CROSSNN_KERNELS_RESIZE_H
#define CROSSNN_KERNELS_RESIZE_H

#include "kernels_c/elements.h"

/* Signed integers are weighted in 1024ths, as LiteRT weights them. */
#define RESIZE_ONE 1024

typedef struct resize_tap {
    int32_t low, high;
    float fraction;
} resize_tap;

typedef struct resize_terms {
    size_t input_rows, input_columns, rows, columns, channels;
    element_type type;
} resize_terms;

/* `corners` are the elements at the top left, bottom left, top right and bottom right. */
KERNEL void resize_element(element_type type, const void *input, const size_t corners[4], float down, float across,
                           void *output, size_t to) {
    if (is_real(type)) {
        float x[4];
        for (int i = 0; i < 4; i++) x[i] = load_float(input, corners[i], type);
        const float left = x[0] * (1 - down) + x[1] * down, right = x[2] * (1 - down) + x[3] * down;
        store_float(output, to, type, left * (1 - across) + right * across);
    } else if (type == TYPE_UINT8) {
        float total = 0;
        for (int i = 0; i < 4; i++)
            total += ((const uint8_t *)input)[corners[i]] * (i & 1 ? down : 1 - down) * (i & 2 ? across : 1 - across);
        total += 0.5f;
        ((uint8_t *)output)[to] = (uint8_t)(total < 0 ? 0 : total > 255 ? 255 : total);
    } else {
        const int32_t y = (int32_t)(down * RESIZE_ONE), x = (int32_t)(across * RESIZE_ONE);
        int64_t total = 0;
        for (int i = 0; i < 4; i++)
            total +=
                load_integer(input, corners[i], type) * ((i & 1 ? y : RESIZE_ONE - y) * (i & 2 ? x : RESIZE_ONE - x));
        const int64_t whole = RESIZE_ONE * RESIZE_ONE;
        store_integer(output, to, type, (total + (total < 0 ? -whole : whole) / 2) / whole);
    }
}

/* `taps` has one for each output row, and then one for each output column. */
KERNEL void portable_resize(resize_terms r, const void *input, const resize_tap *taps, void *output, size_t begin,
                            size_t end) {
    for (size_t unit = begin; unit < end; unit++) {
        const resize_tap row = taps[unit % r.rows];
        const size_t first = unit / r.rows * r.input_rows, line = r.input_columns * r.channels;
        const size_t top = (first + row.low) * line, bottom = (first + row.high) * line;
        UNROLL_NONE for (size_t x = 0; x < r.columns; x++) {
            const resize_tap column = taps[r.rows + x];
            for (size_t c = 0; c < r.channels; c++) {
                const size_t left = column.low * r.channels + c, right = column.high * r.channels + c;
                const size_t corners[4] = {top + left, bottom + left, top + right, bottom + right};
                resize_element(r.type, input, corners, row.fraction, column.fraction, output,
                               (unit * r.columns + x) * r.channels + c);
            }
        }
    }
}

#endif
