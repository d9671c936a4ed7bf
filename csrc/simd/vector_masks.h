// For instruction sets without mask registers, where a mask is a vector of all-ones and zeros.
#pragma once

#include "simd/vector.h"

typedef lane_bits mask;

FORMULA mask less(lane a, lane b) { return (mask)(a < b); }
FORMULA mask less_equal(lane a, lane b) { return (mask)(a <= b); }
FORMULA mask equal(lane a, lane b) { return (mask)(a == b); }
FORMULA mask differs(lane a, lane b) { return (mask)(a != b); }
FORMULA mask is_odd(lane_bits n) { return -(n & 1); }
FORMULA mask greater_as_integers(lane a, lane b) {
    return (mask)((lane_integers)a > (lane_integers)b);
}
FORMULA mask both(mask a, mask b) { return a & b; }
FORMULA mask either(mask a, mask b) { return a | b; }
FORMULA mask negated(mask a) { return ~a; }

FORMULA lane blend(mask m, lane yes, lane no);
FORMULA lane at_least(lane x, lane low);

// Unlike a blend instruction, the bit operations fold into one step when a side is 0.
#define IS_CONSTANT_ZERO(x) (__builtin_constant_p(x) && as_bits(x)[0] == 0)
FORMULA lane where(mask m, lane yes, lane no) {
    if (IS_CONSTANT_ZERO(yes) || IS_CONSTANT_ZERO(no))
        return from_bits((m & as_bits(yes)) | (~m & as_bits(no)));
    return blend(m, yes, no);
}

FORMULA lane add_where(mask m, lane a, lane b) { return a + from_bits(m & as_bits(b)); }

FORMULA mask first_lanes(int count) {
    lane numbers;
    for (int i = 0; i < LANES; i++)
        numbers[i] = (real)i;
    return less(numbers, K(count));
}

FORMULA real sum_lanes(lane x) {
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        x += butterfly(x, distance);
    return x[0];
}

FORMULA real max_lanes(lane x) {
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        x = at_least(x, butterfly(x, distance));
    return x[0];
}
