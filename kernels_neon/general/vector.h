/* Four-lane operations that AArch64 has as instructions and ARMv7 must compose. Both give the same bits, except that
 * ARMv7 takes subnormal numbers as zero and, before VFPv4, rounds the product in multiply_add. */
#ifndef CROSSNN_KERNELS_NEON_VECTOR_H
#define CROSSNN_KERNELS_NEON_VECTOR_H

#include <arm_neon.h>

#include "kernels_c/common.h"

#ifdef __ARM_FEATURE_FMA
KERNEL float32x4_t multiply_add(float32x4_t sum, float32x4_t a, float32x4_t b) { return vfmaq_f32(sum, a, b); }
#else
KERNEL float32x4_t multiply_add(float32x4_t sum, float32x4_t a, float32x4_t b) { return vmlaq_f32(sum, a, b); }
#endif

KERNEL float32x4_t with_sign_of(float32x4_t size, float32x4_t x) { return vbslq_f32(vdupq_n_u32(1u << 31), x, size); }

#ifdef __aarch64__

KERNEL float32x4_t vector_divide(float32x4_t a, float32x4_t b) { return vdivq_f32(a, b); }
KERNEL float32x4_t vector_sqrt(float32x4_t x) { return vsqrtq_f32(x); }
KERNEL float32x4_t vector_round_even(float32x4_t x) { return vrndnq_f32(x); }
KERNEL float32x4_t vector_round_away(float32x4_t x) { return vrndaq_f32(x); }
KERNEL float32x4_t vector_floor(float32x4_t x) { return vrndmq_f32(x); }
KERNEL float32x4_t vector_ceil(float32x4_t x) { return vrndpq_f32(x); }
KERNEL float lanes_sum(float32x4_t x) { return vaddvq_f32(x); }
KERNEL float lanes_max(float32x4_t x) { return vmaxvq_f32(x); }
KERNEL float lanes_min(float32x4_t x) { return vminvq_f32(x); }
KERNEL int32_t integer_lanes_sum(int32x4_t x) { return vaddvq_s32(x); }
KERNEL uint32_t index_lanes_min(uint32x4_t x) { return vminvq_u32(x); }
KERNEL uint8_t byte_lanes_max(uint8x16_t x) { return vmaxvq_u8(x); }

#else

/* Through VFP, as NEON's estimates would move values that lie halfway between two quantization steps. */
KERNEL float32x4_t vector_divide(float32x4_t a, float32x4_t b) {
    return (float32x4_t){a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]};
}

KERNEL float32x4_t vector_sqrt(float32x4_t x) {
    return (float32x4_t){__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
}

/* From 2^23 on every float is whole, so adding it rounds. */
KERNEL float32x4_t vector_round_even(float32x4_t x) {
    const float32x4_t size = vabsq_f32(x), whole = vdupq_n_f32(0x1p23f);
    return with_sign_of(vbslq_f32(vcltq_f32(size, whole), vsubq_f32(vaddq_f32(size, whole), whole), size), x);
}

KERNEL float32x4_t vector_round_away(float32x4_t x) {
    const float32x4_t size = vabsq_f32(x), even = vector_round_even(size);
    const uint32x4_t fell_short = vceqq_f32(vsubq_f32(size, even), vdupq_n_f32(0.5f));
    return with_sign_of(vbslq_f32(fell_short, vaddq_f32(even, vdupq_n_f32(1)), even), x);
}

KERNEL float32x4_t vector_floor(float32x4_t x) {
    const float32x4_t nearest = vector_round_even(x);
    return vbslq_f32(vcgtq_f32(nearest, x), vsubq_f32(nearest, vdupq_n_f32(1)), nearest);
}

KERNEL float32x4_t vector_ceil(float32x4_t x) { return vnegq_f32(vector_floor(vnegq_f32(x))); }

#define ACROSS_FOUR_LANES(result, name, vector, pair, pairwise, suffix)                                                \
    KERNEL result name(vector x) {                                                                                     \
        const pair halves = pairwise##_##suffix(vget_low_##suffix(x), vget_high_##suffix(x));                          \
        return vget_lane_##suffix(pairwise##_##suffix(halves, halves), 0);                                             \
    }
ACROSS_FOUR_LANES(float, lanes_sum, float32x4_t, float32x2_t, vpadd, f32)
ACROSS_FOUR_LANES(float, lanes_max, float32x4_t, float32x2_t, vpmax, f32)
ACROSS_FOUR_LANES(float, lanes_min, float32x4_t, float32x2_t, vpmin, f32)
ACROSS_FOUR_LANES(int32_t, integer_lanes_sum, int32x4_t, int32x2_t, vpadd, s32)
ACROSS_FOUR_LANES(uint32_t, index_lanes_min, uint32x4_t, uint32x2_t, vpmin, u32)

KERNEL uint8_t byte_lanes_max(uint8x16_t x) {
    uint8x8_t most = vpmax_u8(vget_low_u8(x), vget_high_u8(x));
    for (int i = 0; i < 3; i++) most = vpmax_u8(most, most);
    return vget_lane_u8(most, 0);
}

#endif

KERNEL float32x4_t vector_sign(float32x4_t x) {
    return vbslq_f32(vcagtq_f32(x, vdupq_n_f32(0)), with_sign_of(vdupq_n_f32(1), x), x);
}

/* x / 2^bits, ties away from zero. The rounding shift takes ties up, so negative values are first lowered by one. */
KERNEL int32x4_t vector_rounding_shift(int32x4_t x, int bits) {
    return bits ? vrshlq_s32(vsraq_n_s32(x, x, 31), vdupq_n_s32(-bits)) : x;
}

/* The bits of rescale() in kernels_c/arithmetic.h, wherever the result fits. */
KERNEL int32x4_t vector_rescale(int32x4_t x, int32_t q, int e) {
    if (e > 0) return vqrdmulhq_n_s32(vqshlq_s32(x, vdupq_n_s32(e)), q);
    return vector_rounding_shift(vqrdmulhq_n_s32(x, q), -e);
}

/* x / 2^bits, rounded towards zero. */
KERNEL int32x4_t vector_divide_by_power(int32x4_t x, int bits) {
    const int32x4_t raised = vaddq_s32(x, vandq_s32(vshrq_n_s32(x, 31), vdupq_n_s32((1 << bits) - 1)));
    return vshlq_s32(raised, vdupq_n_s32(-bits));
}

/* Which of four lanes come before the count. */
KERNEL uint32x4_t first_lanes(size_t count) {
    return vcltq_u32((uint32x4_t){0, 1, 2, 3}, vdupq_n_u32((uint32_t)count));
}

#endif
