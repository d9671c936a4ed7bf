// One value per lane: the form that a CUDA thread computes in.
#pragma once

#define ISA_scalar 1
#if REAL_BITS == 32
#define HAS_APPROXIMATIONS 1
#endif

typedef real lane;
typedef real_bits lane_bits;
typedef bool mask;

FORMULA lane splat(real value) { return value; }
FORMULA lane load(const real *from) { return *from; }
FORMULA void store(real *to, lane x) { *to = x; }

FORMULA lane_bits as_bits(lane x) {
    lane_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

FORMULA lane from_bits(lane_bits bits) {
    lane x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

FORMULA lane mul_add(lane a, lane b, lane c) { return LIBM(fma)(a, b, c); }
FORMULA lane square_root(lane x) { return LIBM(sqrt)(x); }
FORMULA lane each_lane(real (*function)(real), lane x) { return function(x); }

#if REAL_BITS == 32 && __CUDA_ARCH__ >= 800
#define NAN_PASSING(name, instruction)                                  \
    FORMULA lane name(lane x, lane limit) {                             \
        asm(instruction ".NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(limit)); \
        return x;                                                       \
    }
NAN_PASSING(at_least, "max")
NAN_PASSING(at_most, "min")
#elif REAL_BITS == 32 // the same for older GPUs and the emulator, down to NaN limits and zeros
FORMULA lane at_least(lane x, lane low) {
    return x > low || x != x ? x : x == low ? from_bits(as_bits(x) & as_bits(low)) : low;
}
FORMULA lane at_most(lane x, lane high) { return -at_least(-x, -high); }
#else
FORMULA lane at_least(lane x, lane low) { return x < low ? low : x; }
FORMULA lane at_most(lane x, lane high) { return x > high ? high : x; }
#endif

#if REAL_BITS == 32

// One instruction each, within 2, 1 and 2 ULP, and without CUDA's detours for subnormal values. The
// emulator has its own.
#ifdef __CUDACC__
#define APPROXIMATE(name)                               \
    FORMULA float name##_approx(float x) {              \
        asm(#name ".approx.ftz.f32 %0, %0;" : "+f"(x)); \
        return x;                                       \
    }
APPROXIMATE(ex2)
APPROXIMATE(rcp)
APPROXIMATE(rsqrt)
#endif

FORMULA lane inverse_square_root(lane x) { return rsqrt_approx(x); }
FORMULA lane rough_quotient(lane a, lane b) { return a * rcp_approx(b); }

// One Newton step. An infinite `a` leaves a NaN remainder, which fminf drops.
FORMULA lane refined_quotient(lane a, lane b, bool is_finite) {
    lane estimate = rough_quotient(a, b);
    lane remainder = mul_add(-b, estimate, a);
    return mul_add(is_finite ? remainder : fminf(remainder, REAL_MAX), rcp_approx(b), estimate);
}

FORMULA lane quotient(lane a, lane b) { return refined_quotient(a, b, false); }
FORMULA lane finite_quotient(lane a, lane b) { return refined_quotient(a, b, true); }

#else

FORMULA lane inverse_square_root(lane x) {
#ifdef __CUDACC__
    return rsqrt(x);
#else
    return 1 / square_root(x);
#endif
}

FORMULA lane quotient(lane a, lane b) { return a / b; }

#endif

FORMULA mask less(lane a, lane b) { return a < b; }
FORMULA mask less_equal(lane a, lane b) { return a <= b; }
FORMULA mask equal(lane a, lane b) { return a == b; }
FORMULA mask differs(lane a, lane b) { return a != b; }
FORMULA mask unordered(lane a, lane b) { return a != a || b != b; }
FORMULA mask is_odd(lane_bits n) { return n & 1; }
FORMULA mask both(mask a, mask b) { return a && b; }
FORMULA mask either(mask a, mask b) { return a || b; }
FORMULA mask negated(mask a) { return !a; }
FORMULA bool any_lane(mask a) { return a; }
FORMULA lane where(mask m, lane yes, lane no) { return m ? yes : no; }
FORMULA lane add_where(mask m, lane a, lane b) { return m ? a + b : a; }
