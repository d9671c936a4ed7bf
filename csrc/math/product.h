// Products that neither overflow nor underflow on the way to a representable value.
#pragma once

#include "simd/lanes.h"

// Whether 1 lies between |a| and |b|. Then so does |a b|, which cannot overflow or underflow.
FORMULA mask straddle_one(lane a, lane b) {
    return less((magnitude(a) - K(1)) * (magnitude(b) - K(1)), K(0));
}

FORMULA lane product_of_three(lane a, lane b, lane c) {
    mask b_first = straddle_one(a, b); // if not, c offsets a, or all three are on one side of 1
    return a * where(b_first, b, c) * where(b_first, c, b);
}
