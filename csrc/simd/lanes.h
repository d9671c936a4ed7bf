// The vocabulary of math/. A `lane` is a vector of `real` on a CPU and one value on a GPU; a
// `mask` holds a truth value for each. The build sets REAL_BITS, and ISA_* for a CPU.
//
// Beside + - * / on lanes, each header below defines:
//   splat, load, store, as_bits, from_bits, mul_add, square_root
//   inverse_square_root(x)                within 2 ULP
//   at_least(x, low), at_most(x, high)    NaN where x is; of two zeros, either
//   quotient(a, b)                        a / b, for b well inside the normal range
//   finite_quotient(a, b)                 the same, where the result is finite or NaN
//   rough_quotient(a, b)                  the same, within 3 ULP
//   times_power_of_two(x, n)              for whole n from -BIAS to BIAS; may be 0 at -BIAS
//   times_shifted_power(x, n, shifted)    the same, faster, given n + EXPONENT_SHIFT too
//   scale_down(x, n)                      x 2^n for any whole n <= 0; may be 0 from -BIAS down
//   split_exponent(x, &k)                 m, from 3/4 to 3/2, where x = 2^k m. k is log2(x) where
//                                         that is not finite
//   split_normal(x, &k)                   the same, for an x that is positive and normal
//   each_lane(function, x)                calls a scalar function
//   less, less_equal, equal, differs, unordered, is_odd(bits)    give masks
//   both, either, negated, any_lane, where, add_where(m, a, b)
// and those for CPUs:
//   sum_lanes, max_lanes, first_lanes(count), load_float16, store_float16
//   load_bfloat16, store_bfloat16         the latter may turn a NaN with a payload into a number
//   load_partial, store_partial           touch the first `count` lanes only; the rest load as 0
//   store_streaming                       to an aligned address, bypassing the caches
//   greater_as_integers(a, b)             on the bits, as signed integers
//   even_lanes(a, b), reorder_evens(x)    the even lanes of a and b, permuted; reorder_evens is
//                                         that permutation, and its own inverse
//   load_groups(from, step), store_group(to, x, which), zip_groups(a, b, high)
//                                         on groups of 16 bytes; zipping interleaves their halves
// With HAS_LOOK_UP, look_up(table, bits) indexes 16 reals by the lowest four bits, and the two
// scalings by 2^n round any n down.
#pragma once

#include "core/dtype.h"

#include <float.h>
#include <math.h>

#if REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define BY_PRECISION(for_float32, for_float64) for_float32
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_PRECISION(for_float32, for_float64) for_float64
#endif

#define REAL_DTYPE BY_PRECISION(DT_FLOAT32, DT_FLOAT64)
#define REAL_MAX BY_PRECISION(FLT_MAX, DBL_MAX)
#define REAL_MIN BY_PRECISION(FLT_MIN, DBL_MIN)
#define REAL_TRUE_MIN BY_PRECISION(0x1p-149F, 0x1p-1074)
#define FRACTION_BITS BY_PRECISION(23, 52)
#define BIAS BY_PRECISION(127, 1023)
#define SIGN_BIT ((real_bits)1 << (REAL_BITS - 1))
// Adding this rounds a small value to a whole number, which lands in the sum's lowest bits.
#define ROUNDING_SHIFT BY_PRECISION(0x1.8p23, 0x1.8p52)
#define EXPONENT_SHIFT (ROUNDING_SHIFT + BIAS) // the same, plus the exponent's bias

#if defined(ISA_generic) && !defined(__aarch64__)
#define MUL_ADD_IS_FUSED 0
#else
#define MUL_ADD_IS_FUSED 1
#endif

// Of results, on a CPU: see cpu/float_mode.h.
#if defined(ISA_generic) || defined(ISA_avx2) || defined(ISA_avx512)
#define FLUSHES_SUBNORMALS 1
#else
#define FLUSHES_SUBNORMALS 0
#endif

// A lean kernel sets this, if the general one takes over after a NaN. A formula may then give NaN
// for rare inputs, and save their branch.
#ifndef MAY_GIVE_NAN
#define MAY_GIVE_NAN 0
#endif

// A constant as a lane. A bare 0.5 would turn GPU arithmetic into float64.
#define K(constant) splat((real)(constant))

// The C library's or CUDA's function of this name, for `real`.
#define LIBM(name) BY_PRECISION(name##f, name)

#ifdef __CUDACC__
#define FORMULA static __device__ __forceinline__
#define RARE_FORMULA static __device__ __noinline__
#else
#define FORMULA INLINE
#define RARE_FORMULA static __attribute__((noinline, cold, unused))
#endif

#if defined(ISA_avx512)
#include "simd/avx512.h"
#elif defined(ISA_avx2)
#include "simd/avx2.h"
#elif defined(ISA_generic)
#include "simd/generic.h"
#else
#include "simd/scalar.h"
#endif

#ifndef ISA_avx512
#include "simd/exponent_bits.h"
#endif

enum { LANE_REALS = sizeof(lane) * 8 / REAL_BITS };

#ifndef HAS_APPROXIMATIONS
FORMULA lane finite_quotient(lane a, lane b) { return quotient(a, b); }
FORMULA lane rough_quotient(lane a, lane b) { return quotient(a, b); }
#endif

FORMULA mask greater(lane a, lane b) { return less(b, a); }
FORMULA mask greater_equal(lane a, lane b) { return less_equal(b, a); }
FORMULA mask is_nan(lane x) { return unordered(x, x); }

FORMULA lane clip(lane x, lane low, lane high) { return at_most(at_least(x, low), high); }

// For an |x| below a third of ROUNDING_SHIFT.
FORMULA lane nearest_whole(lane x) { return (x + K(ROUNDING_SHIFT)) - K(ROUNDING_SHIFT); }

#ifdef ISA_scalar
FORMULA lane magnitude(lane x) { return BY_PRECISION(fabsf, fabs)(x); }
FORMULA lane negative_magnitude(lane x) { return -magnitude(x); }
#else
FORMULA lane magnitude(lane x) { return from_bits(as_bits(x) & ~SIGN_BIT); }
FORMULA lane negative_magnitude(lane x) { return from_bits(as_bits(x) | SIGN_BIT); }
#endif

// x, negated where `sign` has its sign bit set.
FORMULA lane flip_sign(lane x, lane sign) {
    return from_bits(as_bits(x) ^ (as_bits(sign) & SIGN_BIT));
}

// 1 - x^2, without rounding x^2 first, which would cancel near |x| = 1.
FORMULA lane one_minus_square(lane x) {
    return MUL_ADD_IS_FUSED ? mul_add(-x, x, K(1)) : (K(1) - x) * (K(1) + x);
}

// c[0] + c[1] x + c[2] x^2 + ..., by Horner's rule.
FORMULA lane polynomial(lane x, const real c[], int count) {
    lane sum = splat(c[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = mul_add(sum, x, splat(c[i]));
    return sum;
}

// The same by Horner's rule in x^2, which halves the chain of dependent operations.
FORMULA lane polynomial_by_pairs(lane x, const real c[], int count) {
    int last = (count - 1) & -2;
    lane sum = polynomial(x, c + last, count - last);
    UNROLL
    for (int i = last - 2; i >= 0; i -= 2)
        sum = mul_add(sum, x * x, polynomial(x, c + i, 2));
    return sum;
}
