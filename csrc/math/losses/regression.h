// Losses of a prediction x and a real target t. Each is a function of d = x - t.
#pragma once

#include "math/activations/hyperbolic.h"
#include "math/losses/wrapper.h"
#include "math/sigmoid.h"
#include "math/weigh.h"

// d^2. As d' = 1, the gradient is 2 d and the Hessian 2.
FORMULA loss_terms mse_loss(lane x, lane t) {
    lane d = x - t;
    return terms_of(d * d, K(2) * d, K(2));
}

// One slope for each side of t, and d itself at t and for NaN. It compares x with t because a
// subnormal d may be flushed to 0.
FORMULA lane slope_by_side(lane x, lane t, lane left, lane right) {
    return where(greater(x, t), right, where(less(x, t), left, x - t));
}

FORMULA loss_terms l1_loss(lane x, lane t) {
    return linear_terms(magnitude(x - t), slope_by_side(x, t, K(-1), K(1)));
}

// max(-quantile d, (1 - quantile) d)
FORMULA loss_terms pinball_loss(lane x, lane t, lane quantile) {
    lane slope = slope_by_side(x, t, -quantile, K(1) - quantile);
    return linear_terms(weigh(slope, x - t), slope);
}

// The parabola d^2 / 2 up to |d| = delta, and its tangent beyond.
FORMULA loss_terms huber_loss(lane x, lane t, lane delta) {
    lane d = x - t;
    lane size = magnitude(d);
    mask inside = less_equal(size, delta);
    return terms_of(at_most(size, delta) * where(inside, K(0.5) * size, size - K(0.5) * delta),
                    clip(d, -delta, delta), where(inside, K(1), K(0)));
}

// Huber's loss over beta. That loss itself may overflow or underflow, and beta may be 0.
FORMULA loss_terms smooth_l1_loss(lane x, lane t, lane beta) {
    lane d = x - t;
    lane size = magnitude(d);
    mask inside = less_equal(size, where(equal(beta, K(0)), K(-1), beta));
    lane slope = where(inside, d / beta, slope_by_side(x, t, K(-1), K(1)));
    return terms_of(where(inside, K(0.5) * d * slope, size - K(0.5) * beta), slope,
                    where(inside, K(1) / beta, K(0)));
}

// With e = e^(-2|d|), log cosh d = |d| - log 2 + log1p(e). Below log 2 that cancels, so there it is
// log1p(2 sinh^2(d / 2)). The gradient is tanh d = (1 - e) / (1 + e), and the Hessian is
// 4 e / (1 + e)^2.
FORMULA loss_terms log_cosh_loss(lane x, lane t) {
    lane d = x - t;
    lane size = magnitude(d);
    lane e;
    lane e_minus_one = exp_minus_one_and_exp(at_least(K(-2) * size, K(EXP_LOWEST)), &e);
    lane sinh_half = sinh_reduced(K(0.5) * size);
    lane curve = log1p_small(where(less(size, K(LN2)), K(2) * sinh_half * sinh_half, e));
    return terms_of(at_least(size - K(LN2), K(0)) + curve,
                    flip_sign(finite_quotient(K(0) - e_minus_one, K(1) + e), d),
                    K(4) * sigmoid_derivative(e));
}
