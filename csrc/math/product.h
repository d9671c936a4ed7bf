// Products that neither overflow, underflow nor lose digits on the way to a representable value.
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

// The leading half of a's digits (Veltkamp), so that a product of two such is exact.
FORMULA lane leading_half(lane a) {
    lane shifted = a * K(BY_PRECISION(0x1p12, 0x1p27) + 1);
    return shifted - (shifted - a);
}

// What rounding a b loses (Dekker).
FORMULA lane product_error(lane a, lane b) {
    if (MUL_ADD_IS_FUSED)
        return mul_add(a, b, -(a * b));
    lane a_high = leading_half(a);
    lane b_high = leading_half(b);
    return (a_high * b_high - a * b) + a_high * (b - b_high) + (a - a_high) * b_high +
           (a - a_high) * (b - b_high);
}
