/* Scalar arithmetic with the very bits of crossnn.arithmetic, and a defined result for every argument. */
#ifndef CROSSNN_KERNELS_ARITHMETIC_H
#define CROSSNN_KERNELS_ARITHMETIC_H

#include "kernels_c/common.h"

KERNEL int64_t wrapping_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

KERNEL int64_t wrapping_multiply(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

KERNEL int64_t clamp_integer(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

/* NaN stays NaN. */
KERNEL float clamp_float(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/* x / 2^bits, ties away from zero. */
KERNEL int64_t rounding_shift(int64_t x, int bits) {
    const int64_t half = (int64_t)1 << bits >> 1;
    return (x + half - (x < 0 && bits > 0)) >> bits;
}

/* x * q * 2^(e - 31), rounded twice: half up after the multiplication, half away from zero after the shift. */
KERNEL int64_t rescale(int64_t x, int32_t q, int e) {
    const int64_t shifted = (int64_t)((uint64_t)x << (e > 0 ? e : 0));
    return rounding_shift(wrapping_add(wrapping_multiply(shifted, q), 1 << 30) >> 31, e < 0 ? -e : 0);
}

/* x * q * 2^(e - 31) with q rounded to 15 bits, so that a 48-bit x fits, and the result rounded half up. */
KERNEL int64_t rescale_wide(int64_t x, int32_t q, int e) {
    const int64_t short_q = clamp_integer(((int64_t)q + (1 << 15)) >> 16, INT16_MIN, INT16_MAX);
    const int shift = e < 15 ? 15 - e : 0;
    return wrapping_add(wrapping_multiply(x, short_q), (int64_t)1 << shift >> 1) >> shift;
}

/* These roundings avoid libm, which baseline x86-64 and ARMv7 would have to call, and so they vectorize.
 * From 2^23 on, every float is whole. */
KERNEL float round_even_float(float x) {
    const float size = __builtin_fabsf(x);
    return __builtin_copysignf(size < 0x1p23f ? size + 0x1p23f - 0x1p23f : size, x);
}

KERNEL float round_away_float(float x) {
    const float size = __builtin_fabsf(x), even = round_even_float(size);
    return __builtin_copysignf(size - even == 0.5f ? even + 1.0f : even, x);
}

KERNEL float floor_float(float x) {
    const float nearest = round_even_float(x);
    return nearest > x ? nearest - 1.0f : nearest;
}

KERNEL float ceil_float(float x) { return -floor_float(-x); }

/* To the nearest integer, ties away from zero, for |x| < 2^63. */
KERNEL int64_t round_away_to_integer(double x) {
    const int64_t whole = (int64_t)x;
    const double rest = x - (double)whole;
    return whole + (rest >= 0.5) - (rest <= -0.5);
}

/* A negative exponent gives the truncated reciprocal. */
KERNEL int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0) return base == -1 ? (exponent & 1 ? -1 : 1) : base == 1;
    int64_t result = 1;
    for (; exponent; exponent >>= 1, base = wrapping_multiply(base, base))
        if (exponent & 1) result = wrapping_multiply(result, base);
    return result;
}

#endif
