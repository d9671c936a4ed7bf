// Negative log-likelihoods of counts and amounts t, where the prediction x is the log of the mean.
// Terms that do not depend on x are left out.
#pragma once

#include "math/exp.h"
#include "math/losses/wrapper.h"

// e^x - t x, whose derivatives are e^x - t and e^x.
FORMULA loss_terms poisson_loss(lane x, lane t) {
    lane shrink = K(1);
    lane grow = K(1);
    if (!MAY_GIVE_NAN && UNLIKELY(any_lane(greater(magnitude(x), K(64))))) {
        // Either term may overflow before their difference does, and x may be infinite.
        mask large = greater(x, K(64));
        shrink = where(large, K(0x1p-16), K(1));
        grow = where(large, K(0x1p16), K(1));
        t = where(large, t * shrink, t);
        x = at_most(where(equal(t, K(0)), at_least(x, K(-EXP_WIDEST)), x), K(EXP_WIDEST));
    }
    exp_parts parts = times_exponential(shrink, x);
    lane mean = parts.factor * parts.exp;
    return terms_of(grow * mul_add(-t, x, mean), grow * (mean - t), grow * mean);
}

// x + t e^-x, whose derivatives are 1 - t e^-x and t e^-x.
FORMULA loss_terms gamma_loss(lane x, lane t) {
    exp_parts parts = times_exponential(t, -x);
    lane ratio = parts.factor * parts.exp;
    return terms_of(at_least(x, K(-REAL_MAX)) + ratio, K(1) - ratio, ratio);
}

// factor e^(rate x) / |rate|, and its derivatives but for the sign of the first.
FORMULA loss_terms exponential_terms(lane factor, lane rate, lane x) {
    exp_parts parts = times_exponential(factor, rate * x);
    return terms_of(parts.factor * (parts.exp * (K(1) / magnitude(rate))), parts.factor * parts.exp,
                    parts.factor * (parts.exp * magnitude(rate)));
}

// e^((2 - p) x) / (2 - p) + t e^((1 - p) x) / (p - 1)
FORMULA loss_terms tweedie_loss(lane x, lane t, lane p) {
    loss_terms rising = exponential_terms(K(1), K(2) - p, x);
    loss_terms falling = exponential_terms(t, K(1) - p, x);
    return terms_of(rising.loss + falling.loss, rising.grad - falling.grad,
                    rising.hess + falling.hess);
}
