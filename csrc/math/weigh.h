#pragma once

#include "simd/lanes.h"

// weight * term, except that a weight of 0 removes an infinite term. A NaN term stays NaN.
FORMULA lane weigh(lane weight, lane term) {
    if (MAY_GIVE_NAN)
        return weight * term;
    return where(both(equal(weight, K(0)), equal(magnitude(term), K(INFINITY))), K(0),
                 weight * term);
}

// weight / divisor, except that a weight of 0 removes the pole.
FORMULA lane weigh_inverse(lane weight, lane divisor) {
    return where(both(equal(weight, K(0)), equal(divisor, K(0))), K(0), weight / divisor);
}
