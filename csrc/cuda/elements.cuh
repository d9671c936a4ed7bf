// Loads and stores of any dtype as `real`: one element, or a pack of them in one instruction.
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

template <class T> DEVICE real widened(T value) { return (real)value; }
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
    // Older CUDA 12 has __bfloat16_as_ushort only for sm_80 and later.
    auto rounded = __float2bfloat16_rn(x);
    memcpy(&to->bits, &rounded, sizeof to->bits);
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

DEVICE real load_element(const char *from, dtype type) {
    switch (type) {
#define LOAD_CASE(id, c_type, name) \
    case id: return widened(*(const c_type *)from);
        NATIVE_DTYPES(LOAD_CASE)
    case DT_FLOAT16: return widened(*(const float16 *)from);
    case DT_BFLOAT16: return widened(*(const bfloat16 *)from);
    default: return *from != 0;
    }
}

DEVICE void store_element(char *to, dtype type, real value) {
#define STORE_CASE(id, T) \
    if (type == id)       \
        narrow_into((T *)to, value);
    STORAGE_TYPES(STORE_CASE)
}

enum { PACK_BYTES = 16 };

// The alignment is what makes the compiler move it in 16-byte pieces.
template <class T, int N>
struct alignas(N * sizeof(T) < PACK_BYTES ? N * sizeof(T) : (size_t)PACK_BYTES) pack {
    T element[N];
};

template <class T, int N> DEVICE pack<T, N> load_pack(const char *array, int64_t index) {
    return *(const pack<T, N> *)((const T *)array + index);
}

template <class T, int N> DEVICE void widen_pack(const pack<T, N> &loaded, real (&values)[N]) {
    UNROLL
    for (int i = 0; i < N; i++)
        values[i] = widened(loaded.element[i]);
}

template <class T, int N>
DEVICE void store_pack(char *array, int64_t index, const real (&values)[N]) {
    pack<T, N> narrowed;
    UNROLL
    for (int i = 0; i < N; i++)
        narrow_into(&narrowed.element[i], values[i]);
    *(pack<T, N> *)((T *)array + index) = narrowed;
}
