// The vocabulary of math/. A `lane` is a vector of `real` on a CPU and one value on a GPU; a
// `mask` holds a truth value for each. The build sets REAL_BITS, and ISA_* for a CPU.
//
// Beside + - * / on lanes, each header below defines:
//   splat, as_bits, from_bits, mul_add, square_root
//   at_least(x, low), at_most(x, high)    x itself where it is NaN
//   quotient(a, b)                        a / b, for b well inside the normal range
//   times_power_of_two(x, n)              for whole n from -BIAS to BIAS; may be 0 at -BIAS
//   less, less_equal, equal, differs, unordered    give masks
//   both, either, negated, any_lane, where
// and those for CPUs:
//   load, store, sum_lanes, load_float16, store_float16
//   max_lanes, add_where(m, a, b), first_lanes(count)
//   load_partial, store_partial           touch the first `count` lanes only, and load 0 in the
//   rest store_streaming                       to an aligned address, past the caches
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
#define FRACTION_BITS BY_PRECISION(23, 52)
#define BIAS BY_PRECISION(127, 1023)
#define SIGN_BIT ((real_bits)1 << (REAL_BITS - 1))
// Adding this rounds a small value to a whole number, which lands in the sum's lowest bits.
#define ROUNDING_SHIFT BY_PRECISION(0x1.8p23, 0x1.8p52)

// A constant as a lane. A bare 0.5 would turn GPU arithmetic into float64.
#define K(constant) splat((real)(constant))

#ifdef __CUDACC__
#define FORMULA static __device__ __forceinline__
#else
#define FORMULA INLINE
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

FORMULA mask greater(lane a, lane b) { return less(b, a); }
FORMULA mask greater_equal(lane a, lane b) { return less_equal(b, a); }
FORMULA mask is_nan(lane x) { return unordered(x, x); }

#ifdef ISA_scalar
FORMULA lane magnitude(lane x) { return BY_PRECISION(fabsf, fabs)(x); }
FORMULA lane negative_magnitude(lane x) { return -magnitude(x); }
#else
FORMULA lane magnitude(lane x) { return from_bits(as_bits(x) & ~SIGN_BIT); }
FORMULA lane negative_magnitude(lane x) { return from_bits(as_bits(x) | SIGN_BIT); }
#endif

// c[0] + c[1] x + c[2] x^2 + ...
FORMULA lane polynomial(lane x, const real c[], int count) {
    lane sum = splat(c[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = mul_add(sum, x, splat(c[i]));
    return sum;
}
