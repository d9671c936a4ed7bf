// Spellings that differ between the host compilers and nvcc.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define INLINE static __host__ __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#elif !defined(__OPTIMIZE__) // inlining would copy every dead branch, which takes minutes
#define INLINE static inline __attribute__((unused))
#define UNROLL
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLL _Pragma("clang loop unroll_count(32)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

#ifndef NO_UNROLL
#define NO_UNROLL
#endif

#ifdef __cplusplus
#define CONSTEXPR constexpr
#else
#define CONSTEXPR
#endif

#define NOINLINE static __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define JOIN_TOKENS(a, b) a##b
#define JOIN(a, b) JOIN_TOKENS(a, b)

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b > 0); }
INLINE int64_t round_up(int64_t a, int64_t multiple) { return divide_up(a, multiple) * multiple; }

// For sizes of memory. A few of these can be added without overflow, and none can be allocated.
#define TOO_MANY_BYTES ((int64_t)1 << 56)
INLINE int64_t saturated_product(int64_t a, int64_t b) {
    return b > 0 && a > TOO_MANY_BYTES / b ? TOO_MANY_BYTES : a * b;
}
