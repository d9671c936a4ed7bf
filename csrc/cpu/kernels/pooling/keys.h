// Elements as keys, and back, without losing a bit. A key has the width of a real. A float's key
// compares as a real, and an integer's as a signed integer.
#pragma once

#include "simd/lanes.h"

typedef BY_PRECISION(int32_t, int64_t) key __attribute__((may_alias));

INLINE bool is_own_key(dtype type) {
    return type == REAL_DTYPE || type == BY_PRECISION(DT_INT32, DT_INT64);
}

INLINE key lowest_key(dtype type) {
    return (key)(is_float(type) ? as_bits(K(-INFINITY))[0] : SIGN_BIT);
}

// In the upper half of a float32, a float16 keeps its order. Only a NaN needs a new exponent.
INLINE uint32_t key_of_float16(uint32_t half) {
    return pick_bits((half & 0x7fff) > 0x7c00, 0x7f800000 | half, half << 16);
}

INLINE uint32_t float16_of_key(uint32_t bits) { return pick_bits(bits << 16, bits, bits >> 16); }

#define CONVERT_EACH(to_type, from_type, expression)                              \
    for (int64_t i = 0; i < count; i++) {                                         \
        from_type value;                                                          \
        memcpy(&value, from + i * (int64_t)sizeof value, sizeof value);           \
        to_type converted = (to_type)(expression);                                \
        memcpy(to + i * (int64_t)sizeof converted, &converted, sizeof converted); \
    }

static void to_keys(char *restrict to, const char *restrict from, dtype type, int64_t count) {
    switch (type) {
#if REAL_BITS == 32
    case DT_INT8: CONVERT_EACH(key, int8_t, value) break; // NOLINT(*-signed-char-misuse)
    case DT_UINT8: CONVERT_EACH(key, uint8_t, value) break;
    case DT_INT16: CONVERT_EACH(key, int16_t, value) break;
    case DT_UINT16: CONVERT_EACH(key, uint16_t, value) break;
    case DT_FLOAT16: CONVERT_EACH(key, uint16_t, key_of_float16(value)) break;
    case DT_BFLOAT16: CONVERT_EACH(key, uint16_t, (uint32_t)value << 16) break;
#endif
    case BY_PRECISION(DT_UINT32, DT_UINT64): CONVERT_EACH(key, real_bits, value ^ SIGN_BIT) break;
    default: memcpy(to, from, (size_t)count * sizeof(key)); break;
    }
}

// Converts keys back to elements, or indices to int32 or int64.
static void from_keys(char *restrict to, dtype type, const char *restrict from, int64_t count) {
    switch (type) {
#if REAL_BITS == 32
    case DT_INT8:
    case DT_UINT8: CONVERT_EACH(uint8_t, key, value) break;
    case DT_INT16:
    case DT_UINT16: CONVERT_EACH(uint16_t, key, value) break;
    case DT_FLOAT16: CONVERT_EACH(uint16_t, uint32_t, float16_of_key(value)) break;
    case DT_BFLOAT16: CONVERT_EACH(uint16_t, uint32_t, value >> 16) break;
    case DT_INT64: CONVERT_EACH(int64_t, key, value) break;
#else
    case DT_INT32: CONVERT_EACH(int32_t, key, value) break;
#endif
    default: CONVERT_EACH(real_bits, real_bits, value ^ SIGN_BIT) break;
    }
}
