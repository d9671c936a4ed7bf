#pragma once

#include "simd/lanes.h"

// weight * term, except that a weight of 0 removes an infinite term. A NaN term stays NaN.
FORMULA lane weigh(lane weight, lane term) {
    if (MAY_GIVE_NAN)
        return weight * term;
    return where(both(equal(weight, K(0)), equal(magnitude(term), K(INFINITY))), K(0),
                 weight * term);
}

// What a weight becomes when only the items that it keeps are to be counted. A negative one gives
// NaN, as those may cancel. An infinite one has no scale to be at fault, and stays.
FORMULA lane weight_indicator(lane weight) {
    return where(either(equal(weight, K(0)), equal(weight, K(INFINITY))), weight,
                 where(greater(weight, K(0)), K(1), K(NAN)));
}

FORMULA lane product(lane a, lane b) { return a * b; }

// weight / divisor, except that a weight of 0 removes the pole.
FORMULA lane weigh_inverse(lane weight, lane divisor) {
    return where(both(equal(weight, K(0)), equal(divisor, K(0))), K(0), weight / divisor);
}
