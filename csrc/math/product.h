// Products that neither overflow nor underflow on the way to a representable value.
#pragma once

#include "simd/lanes.h"

// Whether one is larger than 1 and the other smaller, so that their product lies between them.
FORMULA mask offset_each_other(lane a, lane b) {
    return less((magnitude(a) - K(1)) * (magnitude(b) - K(1)), K(0));
}

FORMULA lane product_of_three(lane a, lane b, lane c) {
    mask b_first = offset_each_other(a, b);
    return a * where(b_first, b, c) * where(b_first, c, b);
}
