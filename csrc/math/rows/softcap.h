// Capping a logit to c tanh(x / c), before any step of a row op.
#pragma once

#include "math/rows/formulas.h"

typedef struct {
    lane x, slope;
} capped_logit;

// With e = e^(-2|x| / c), the tanh is (1 - e) / (1 + e) and the slope 4 e / (1 + e)^2, which keeps
// the digits that 1 - tanh^2 loses as it saturates. -inf still masks its class.
FORMULA capped_logit cap_logit(lane x, const row_options *options) {
    lane e;
    lane e_minus_one = exp_minus_one_and_exp(
        at_least(negative_magnitude(x) * splat(options->two_over_softcap), K(EXP_LOWEST)), &e);
    lane inverse = finite_quotient(K(1), K(1) + e);
    lane size = (e_minus_one * splat(-options->softcap)) * inverse;
    capped_logit capped = {where(equal(x, K(-INFINITY)), x, flip_sign(size, x)),
                           (K(4) * e) * (inverse * inverse)};
    return capped;
}

// The chain rule. An ignored row stays 0, even where its logit is NaN.
FORMULA lane through_cap(lane gradient, lane slope) {
    return where(equal(gradient, K(0)), gradient, gradient * slope);
}
