// One value per lane: the form that a CUDA thread computes in.
#pragma once

#define ISA_scalar 1

typedef real lane;
typedef real_bits lane_bits;
typedef bool mask;

FORMULA lane splat(real value) { return value; }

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
FORMULA lane at_least(lane x, lane low) { return x < low ? low : x; }
FORMULA lane at_most(lane x, lane high) { return x > high ? high : x; }
FORMULA lane each_lane(real (*function)(real), lane x) { return function(x); }

FORMULA lane inverse_square_root(lane x) {
#ifdef __CUDA_ARCH__
    return LIBM(rsqrt)(x);
#else
    return 1 / square_root(x);
#endif
}

FORMULA lane quotient(lane a, lane b) {
#if defined(__CUDA_ARCH__) && REAL_BITS == 32
    // The fast path of CUDA's own division, without its test and call for extreme operands.
    lane inverse = __fdividef(1.0F, b);
    lane estimate = a * inverse;
    lane corrected = mul_add(mul_add(-b, estimate, a), inverse, estimate); // one Newton step
    return corrected == corrected ? corrected : estimate; // an infinite `a` cannot be corrected
#else
    return a / b;
#endif
}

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
