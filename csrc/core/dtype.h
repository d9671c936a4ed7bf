// Element types, and conversion of single values to and from them.
#pragma once

#include "core/compiler.h"

#include <string.h>

// X(enumerator, C type, NumPy's name)
#define INTEGER_DTYPES(X)            \
    X(DT_INT8, int8_t, "int8")       \
    X(DT_INT16, int16_t, "int16")    \
    X(DT_INT32, int32_t, "int32")    \
    X(DT_INT64, int64_t, "int64")    \
    X(DT_UINT8, uint8_t, "uint8")    \
    X(DT_UINT16, uint16_t, "uint16") \
    X(DT_UINT32, uint32_t, "uint32") \
    X(DT_UINT64, uint64_t, "uint64")

// The types that a C cast converts correctly.
#define NATIVE_DTYPES(X)            \
    INTEGER_DTYPES(X)               \
    X(DT_FLOAT32, float, "float32") \
    X(DT_FLOAT64, double, "float64")

#define ALL_DTYPES(X)                  \
    X(DT_BOOL, uint8_t, "bool")        \
    NATIVE_DTYPES(X)                   \
    X(DT_FLOAT16, uint16_t, "float16") \
    X(DT_BFLOAT16, uint16_t, "bfloat16")

#define DTYPE_ENUMERATOR(id, c_type, name) id,
typedef enum { ALL_DTYPES(DTYPE_ENUMERATOR) DTYPE_COUNT } dtype;

INLINE int dtype_size(dtype type) {
    // A nibble per type: a shift is cheaper than a switch, on a GPU too.
#define DTYPE_SIZE_NIBBLE(id, c_type, name) | (uint64_t)sizeof(c_type) << (4 * (id))
    return (int)((0 ALL_DTYPES(DTYPE_SIZE_NIBBLE)) >> (4 * type)) & 15;
}

static inline const char *dtype_name(dtype type) {
#define DTYPE_NAME(id, c_type, name) name,
    static const char *const names[] = {ALL_DTYPES(DTYPE_NAME)};
    return names[type];
}

INLINE bool is_float(dtype type) { return type >= DT_FLOAT32; }

// The type of the results for a main operand of this type.
INLINE dtype result_dtype(dtype type) { return is_float(type) ? type : DT_FLOAT64; }

// The type that arithmetic is done in for a main operand of this type.
INLINE dtype compute_dtype(dtype type) {
    return result_dtype(type) == DT_FLOAT64 ? DT_FLOAT64 : DT_FLOAT32;
}

INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The 16-bit conversions have no branches, so that loops over them vectorise, and no subnormal
// float on the way, so that flush-to-zero does not change them.

INLINE uint32_t pick_bits(bool first, uint32_t a, uint32_t b) {
    return b ^ ((a ^ b) & (0U - (uint32_t)first));
}

INLINE float from_bfloat16(uint16_t half) { return float_of_bits((uint32_t)half << 16); }

INLINE uint16_t to_bfloat16(float value) {
    uint32_t bits = bits_of_float(value);
    uint32_t nearest_even = bits + 0x7fff + ((bits >> 16) & 1);
    return (uint16_t)(pick_bits(value != value, bits | 0x400000, nearest_even) >> 16);
}

INLINE float from_float16(uint16_t half) {
    int32_t magnitude = half & 0x7fff;
    uint32_t rebias = pick_bits(magnitude >= 0x7c00, 224U << 23, 112U << 23); // 112 = 127 - 15
    uint32_t normal = ((uint32_t)magnitude << 13) + rebias;
    uint32_t subnormal = bits_of_float((float)magnitude * 0x1p-24F);
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    return float_of_bits(sign | pick_bits(magnitude < 0x400, subnormal, normal));
}

INLINE uint16_t to_float16(float value) {
    uint32_t bits = bits_of_float(value);
    uint32_t magnitude = bits & 0x7fffffff;
    uint32_t normal = (magnitude - (112U << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    // The last place of 0.5 is worth 2^-24, float16's smallest step, so this addition rounds.
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    uint32_t half = pick_bits(magnitude < (113U << 23), subnormal, normal);
    half = pick_bits(magnitude >= (143U << 23), 0x7c00, half);
    half = pick_bits(magnitude > 0x7f800000, 0x7e00, half);
    return (uint16_t)(half | ((bits >> 16) & 0x8000));
}
