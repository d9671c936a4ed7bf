// The sigmoid and softplus(x) = log(1 + e^x), in terms of e^-|x|, which cannot overflow.
#pragma once

#include "math/exp.h"
#include "math/log.h"

FORMULA lane exp_neg_abs(lane x) { return exp_nonpositive(negative_magnitude(x)); }

// softplus(-|x|). For either sign, softplus(x) = max(x, 0) + softplus(-|x|).
FORMULA lane softplus_neg_abs(lane x) { return log1p_small(exp_neg_abs(x)); }

// factor sigmoid(x). With e = exp(-|x|), sigmoid(x) is 1 / (1 + e) for x > 0, else e / (1 + e).
FORMULA lane times_sigmoid(lane factor, lane x) {
    lane e = exp_neg_abs(x);
    return quotient(where(greater(x, K(0)), factor, factor * e), K(1) + e);
}

// sigmoid(x) sigmoid(-x), given e = e^-|x|.
FORMULA lane sigmoid_derivative(lane e) { return finite_quotient(e, mul_add(e, e + K(2), K(1))); }
