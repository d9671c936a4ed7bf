// Exponents by way of a value's bits, for instruction sets that have nothing better.
#pragma once

FORMULA lane times_shifted_power(lane x, lane n, lane shifted) {
    (void)n;
    return x * from_bits(as_bits(shifted) << FRACTION_BITS);
}

FORMULA lane times_power_of_two(lane x, lane n) {
    return times_shifted_power(x, n, n + K(EXPONENT_SHIFT));
}

FORMULA lane scale_down(lane x, lane n) { return times_power_of_two(x, at_least(n, K(-BIAS))); }

FORMULA lane split_normal(lane x, lane *k) {
    lane_bits lowest = as_bits(K(0.75));
    lane_bits offset_bits = as_bits(x) + (as_bits(K(1)) - lowest); // carries where m >= 3/2
    lane shifted = from_bits((offset_bits >> FRACTION_BITS) + as_bits(K(ROUNDING_SHIFT)));
    *k = shifted - K(EXPONENT_SHIFT);
    return from_bits((offset_bits & (((real_bits)1 << FRACTION_BITS) - 1)) + lowest);
}

FORMULA lane split_exponent(lane x, lane *k) {
    mask small = less(x, K(REAL_MIN));
    if (!UNLIKELY(any_lane(either(small, negated(less(x, K(INFINITY)))))))
        return split_normal(x, k);
    lane m = split_normal(where(small, x * K(0x1p60), x), k); // normalises subnormals
    mask finite = both(less(K(0), x), less(x, K(INFINITY)));
    lane special_k = where(equal(x, K(0)), K(-INFINITY), where(less(x, K(0)), K(NAN), x));
    *k = where(finite, add_where(small, *k, K(-60)), special_k);
    return where(finite, m, K(1));
}
