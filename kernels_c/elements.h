/* Loads and stores for any element type. The type is a constant wherever these are inlined, so no switch survives. */
#ifndef CROSSNN_KERNELS_ELEMENTS_H
#define CROSSNN_KERNELS_ELEMENTS_H

#include "kernels_c/common.h"
#include "kernels_c/unroll.h"

typedef enum element_type {
    TYPE_FLOAT32,
    TYPE_FLOAT16,
    TYPE_FLOAT64,
    TYPE_BOOL,
    TYPE_INT8,
    TYPE_UINT8,
    TYPE_INT16,
    TYPE_UINT16,
    TYPE_INT32,
    TYPE_UINT32,
    TYPE_INT64,
    TYPE_UINT64
} element_type;

KERNEL int is_real(element_type type) { return type <= TYPE_FLOAT64; }

KERNEL size_t smaller_size(size_t a, size_t b) { return a < b ? a : b; }

KERNEL float float_from_bits(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

KERNEL uint32_t float_to_bits(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* float16 is held as its bits, since not every compiler has the type on every target. */
KERNEL float half_to_float(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffu;
    const uint32_t exponent_offset = (magnitude >= 0x7c00u ? 255u - 31u : 127u - 15u) << 23;
    const uint32_t normal = (magnitude << 13) + exponent_offset;
    const uint32_t subnormal = float_to_bits((float)(int32_t)magnitude * 0x1p-24f);
    return float_from_bits((magnitude < 0x400u ? subnormal : normal) | (uint32_t)(half & 0x8000u) << 16);
}

/* Rounds to nearest, ties to even. */
KERNEL uint16_t float_to_half(float value) {
    const uint32_t bits = float_to_bits(value), magnitude = bits & 0x7fffffffu;
    /* Beside 0.5, a float's last bit is worth 2^-24, as a subnormal half's is; so the addition does the rounding. */
    const uint32_t subnormal = float_to_bits(float_from_bits(magnitude) + 0.5f) - float_to_bits(0.5f);
    const uint32_t normal = (magnitude - ((127u - 15u) << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    const uint32_t finite = magnitude < float_to_bits(0x1p-14f) ? subnormal : normal;
    const uint32_t beyond = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
    return (uint16_t)((magnitude < float_to_bits(65536.0f) ? finite : beyond) | (bits >> 16 & 0x8000u));
}

KERNEL float load_float(const void *data, size_t index, element_type type) {
    switch (type) {
    case TYPE_FLOAT16: return half_to_float(((const uint16_t *)data)[index]);
    case TYPE_FLOAT64: return (float)((const double *)data)[index];
    default: return ((const float *)data)[index];
    }
}

KERNEL void store_float(void *data, size_t index, element_type type, float value) {
    switch (type) {
    case TYPE_FLOAT16: ((uint16_t *)data)[index] = float_to_half(value); break;
    case TYPE_FLOAT64: ((double *)data)[index] = value; break;
    default: ((float *)data)[index] = value;
    }
}

KERNEL int64_t load_integer(const void *data, size_t index, element_type type) {
    switch (type) {
    case TYPE_INT8: return ((const int8_t *)data)[index];
    case TYPE_BOOL:
    case TYPE_UINT8: return ((const uint8_t *)data)[index];
    case TYPE_INT16: return ((const int16_t *)data)[index];
    case TYPE_UINT16: return ((const uint16_t *)data)[index];
    case TYPE_INT32: return ((const int32_t *)data)[index];
    case TYPE_UINT32: return ((const uint32_t *)data)[index];
    default: return ((const int64_t *)data)[index];
    }
}

/* Keeps the low bits. */
KERNEL void store_integer(void *data, size_t index, element_type type, int64_t value) {
    switch (type) {
    case TYPE_BOOL:
    case TYPE_INT8:
    case TYPE_UINT8: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case TYPE_INT16:
    case TYPE_UINT16: ((uint16_t *)data)[index] = (uint16_t)value; break;
    case TYPE_INT32:
    case TYPE_UINT32: ((uint32_t *)data)[index] = (uint32_t)value; break;
    default: ((int64_t *)data)[index] = value;
    }
}

#endif
