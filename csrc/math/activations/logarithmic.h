// The logarithms and their gradients. g and d are upstream gradients, and v one of the second
// order.
#pragma once

#include "math/log.h"
#include "math/product.h"
#include "math/results.h"

FORMULA lane log_forward(lane x) { return logarithm(x); }
FORMULA lane log2_forward(lane x) { return scaled_logarithm(x, K(LOG2_E), K(1)); }
FORMULA lane log10_forward(lane x) { return scaled_logarithm(x, K(LOG10_E), K(LOG10_2)); }
FORMULA lane log1p_forward(lane x) { return log_one_plus(x); }

FORMULA lane log_grad(lane x, lane g) { return g / x; }
FORMULA lane log2_grad(lane x, lane g) { return g / x * K(LOG2_E); }
FORMULA lane log1p_grad(lane x, lane g) { return g / (K(1) + x); }

// This constant shrinks, so it comes first, unless it would flush g.
FORMULA lane log10_grad(lane x, lane g) {
    mask tiny = less(magnitude(g), K(0x1p-60));
    return g * where(tiny, K(1), K(LOG10_E)) / x * where(tiny, K(LOG10_E), K(1));
}

// x^2 itself would overflow or underflow long before the result does.
FORMULA results log_double_grad(lane x, lane d, lane v) {
    mask together = offset_each_other(d, v);
    return two_results(-(where(together, d * v, d) / x) * (where(together, K(1), v) / x), v / x);
}
