/* A window that moves over NHWC images. */
#ifndef CROSSNN_KERNELS_WINDOW_H
#define CROSSNN_KERNELS_WINDOW_H

#include "kernels_c/common.h"

typedef struct window_axis {
    ptrdiff_t input, output, size, stride, dilation, pad_before;
} window_axis;

typedef struct image_window {
    window_axis rows, columns;
} image_window;

/* Where a window's first tap lies. Rows and columns in the padding are negative, or past the input's last. */
typedef struct window_corner {
    ptrdiff_t image, row, column;
} window_corner;

/* `pixel` counts the output's pixels across the whole batch. */
KERNEL window_corner find_corner(image_window w, size_t pixel) {
    const size_t width = (size_t)w.columns.output, height = (size_t)w.rows.output;
    return (window_corner){
        .image = (ptrdiff_t)(pixel / width / height),
        .row = (ptrdiff_t)(pixel / width % height) * w.rows.stride - w.rows.pad_before,
        .column = (ptrdiff_t)(pixel % width) * w.columns.stride - w.columns.pad_before,
    };
}

/* The input pixel under tap (y, x), or -1 in the padding. */
KERNEL ptrdiff_t tap_pixel(image_window w, window_corner corner, ptrdiff_t y, ptrdiff_t x) {
    const ptrdiff_t row = corner.row + y * w.rows.dilation, column = corner.column + x * w.columns.dilation;
    if (row < 0 || row >= w.rows.input || column < 0 || column >= w.columns.input) return -1;
    return (corner.image * w.rows.input + row) * w.columns.input + column;
}

#endif
