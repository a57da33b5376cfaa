/* Float softmax and normalization. A unit of work is a row; scratch holds one as floats. */
#ifndef CROSSNN_KERNELS_ROWS_H
#define CROSSNN_KERNELS_ROWS_H

#include "kernels_c/elements.h"

typedef struct softmax_terms {
    size_t length;
    element_type type;
    float beta;
    int is_logarithm;
} softmax_terms;

KERNEL void portable_softmax(softmax_terms s, const void *input, void *output, size_t begin, size_t end, float *row) {
    for (size_t first = begin * s.length; first < end * s.length; first += s.length) {
        float peak = -__builtin_inff();
        UNROLL_NONE for (size_t i = 0; i < s.length; i++) {
            row[i] = load_float(input, first + i, s.type) * s.beta;
            peak = row[i] > peak ? row[i] : peak;
        }
        double sum = 0.0;
        UNROLL_NONE for (size_t i = 0; i < s.length; i++) {
            const float lowered = row[i] - peak, power = __builtin_expf(lowered);
            row[i] = s.is_logarithm ? lowered : power;
            sum += power;
        }
        const float whole = s.is_logarithm ? __builtin_logf((float)sum) : (float)sum;
        for (size_t i = 0; i < s.length; i++)
            store_float(output, first + i, s.type, s.is_logarithm ? row[i] - whole : row[i] / whole);
    }
}

typedef struct normalize_terms {
    size_t length;
    element_type type, scale_type, shift_type;
    float epsilon;
    int is_centred, has_scale, has_shift;
    const void *scale, *shift;
} normalize_terms;

KERNEL void portable_normalize(normalize_terms n, const void *input, void *output, size_t begin, size_t end,
                               float *row) {
    for (size_t first = begin * n.length; first < end * n.length; first += n.length) {
        double sum = 0.0, squares = 0.0;
        UNROLL_NONE for (size_t i = 0; i < n.length; i++) sum += row[i] = load_float(input, first + i, n.type);
        const double mean = n.is_centred ? sum / (double)n.length : 0.0;
        UNROLL_NONE for (size_t i = 0; i < n.length; i++) {
            const double centred = row[i] - mean;
            squares += centred * centred;
            row[i] = (float)centred;
        }
        const float factor = (float)(1.0 / __builtin_sqrt(squares / (double)n.length + n.epsilon));
        for (size_t i = 0; i < n.length; i++) {
            float value = row[i] * factor;
            if (n.has_scale) value *= load_float(n.scale, i, n.scale_type);
            if (n.has_shift) value += load_float(n.shift, i, n.shift_type);
            store_float(output, first + i, n.type, value);
        }
    }
}

#endif
