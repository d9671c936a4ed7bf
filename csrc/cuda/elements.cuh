// Loads and stores of one element of any dtype, as `real`.
#pragma once

#include "cuda/runtime.cuh"
#include "simd/lanes.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

struct float16 {
    uint16_t bits;
};
struct bfloat16 {
    uint16_t bits;
};
struct boolean {
    uint8_t bits;
};

template <class T> DEVICE real widened(T value) { return (real)value; }
DEVICE real widened(boolean value) { return value.bits != 0; }
DEVICE real widened(bfloat16 value) { return from_bfloat16(value.bits); }
DEVICE void narrow_into(real *to, real value) { *to = value; }

#ifdef __CUDACC__
DEVICE real widened(float16 value) { return __half2float(__ushort_as_half(value.bits)); }
#else
DEVICE real widened(float16 value) { return from_float16(value.bits); }
#endif

#if REAL_BITS == 32 && defined(__CUDACC__)
DEVICE void narrow_into(float16 *to, real x) { to->bits = __half_as_ushort(__float2half_rn(x)); }
DEVICE void narrow_into(bfloat16 *to, real x) {
    // Older CUDA 12 has __bfloat16_as_ushort only for sm_80 and later. A memcpy would store single
    // bytes, for which ptxas 13.0 converts the value where it should copy the bits.
    to->bits = __nv_bfloat16_raw(__float2bfloat16_rn(x)).x;
}
#elif REAL_BITS == 32
DEVICE void narrow_into(float16 *to, real x) { to->bits = to_float16(x); }
DEVICE void narrow_into(bfloat16 *to, real x) { to->bits = to_bfloat16(x); }
#endif

// X(enumerator, type) for the float types that are computed in this precision.
#if REAL_BITS == 32
#define STORAGE_TYPES(X) X(DT_FLOAT32, float) X(DT_FLOAT16, float16) X(DT_BFLOAT16, bfloat16)
#else
#define STORAGE_TYPES(X) X(DT_FLOAT64, double)
#endif

OUT_OF_LINE real load_converted(const char *from, dtype type) {
    switch (type) {
#define LOAD_CASE(id, c_type, name) \
    case id: return widened(*(const c_type *)from);
        NATIVE_DTYPES(LOAD_CASE)
    case DT_FLOAT16: return widened(*(const float16 *)from);
    case DT_BFLOAT16: return widened(*(const bfloat16 *)from);
    default: return widened(*(const boolean *)from);
    }
}

DEVICE real load_element(const char *from, dtype type) {
    return type == REAL_DTYPE ? *(const real *)from : load_converted(from, type);
}

OUT_OF_LINE int64_t converted_class(const char *label, dtype type, label_rules rules) {
    return class_of(label, type, rules);
}

DEVICE int64_t read_class(const char *label, dtype type, label_rules rules) {
    return type == DT_INT64 ? class_of_integer(*(const int64_t *)label, rules)
                            : converted_class(label, type, rules);
}

DEVICE void store_element(char *to, dtype type, real value) {
#define STORE_CASE(id, T) \
    if (type == id)       \
        narrow_into((T *)to, value);
    STORAGE_TYPES(STORE_CASE)
}
