// The logarithms and their gradients. Upstream gradients are g and d (first order) and v (second).
// Errors are the worst in float32, from `make accuracy`.
#pragma once

#include "math/log.h"
#include "math/product.h"
#include "math/results.h"

// Error in ULP: log 1.1 at 2.7535e6, log2 2.3 at 0.72875696, log10 3.2 at 0.74991, log1p 1.1 at
// 3.0024595e6.
FORMULA lane log_forward(lane x) { return logarithm(x); }
FORMULA lane log2_forward(lane x) { return scaled_logarithm(x, K(LOG2_E), K(1)); }
FORMULA lane log10_forward(lane x) { return scaled_logarithm(x, K(LOG10_E), K(LOG10_2)); }
FORMULA lane log1p_forward(lane x) { return log_one_plus(x); }

FORMULA lane log_grad(lane x, lane g) { return g / x; }
FORMULA lane log2_grad(lane x, lane g) { return g / x * K(LOG2_E); }
FORMULA lane log1p_grad(lane x, lane g) { return g / (K(1) + x); }

// g log10(e) / x. As g / x alone may overflow, the constant comes first, unless it would flush g.
FORMULA lane log10_grad(lane x, lane g) {
    mask tiny = less(magnitude(g), K(0x1p-60));
    return g * where(tiny, K(1), K(LOG10_E)) / x * where(tiny, K(LOG10_E), K(1));
}

// The derivatives of v d / x by x and d: -d v / x^2 and v / x. x^2 is never formed, as it would
// overflow or underflow long before the result does.
FORMULA results log_double_grad(lane x, lane d, lane v) {
    mask together = straddle_one(d, v);
    return two_results(-(where(together, d * v, d) / x) * (where(together, K(1), v) / x), v / x);
}
