// The sigmoid and the smooth rectifiers. g and d are upstream gradients of the first order, v of
// the second, and p and q of the third.
#pragma once

#include "math/product.h"
#include "math/results.h"
#include "math/sigmoid.h"

FORMULA lane sigmoid_forward(lane x) { return times_sigmoid(K(1), x); }
FORMULA lane sigmoid_grad(lane y, lane g) { return g * (y * (K(1) - y)); }

FORMULA results sigmoid_double_grad(lane y, lane d, lane v) {
    return two_results(product_of_three(mul_add(K(-2), y, K(1)), d, v), sigmoid_grad(y, v));
}

FORMULA results sigmoid_triple_grad(lane y, lane d, lane v, lane p, lane q) {
    lane bend = mul_add(K(-2), y, K(1));
    return three_results(mul_add(K(-2), product_of_three(d, v, p), product_of_three(bend, v, q)),
                         product_of_three(bend, v, p),
                         product_of_three(bend, d, p) + sigmoid_grad(y, q));
}

FORMULA lane logsigmoid_forward(lane x) { return at_most(x, K(0)) - softplus_neg_abs(x); }
FORMULA lane logsigmoid_grad(lane x, lane g) { return times_sigmoid(g, -x); }

FORMULA lane softplus_forward(lane x, lane beta, lane threshold) {
    lane t = beta * x;
    lane bump = softplus_neg_abs(t) * (K(1) / beta);
    if (UNLIKELY(any_lane(less(magnitude(beta), K(0x1p-8))))) {
        // Such a beta brings back an e^-|t| that has underflowed.
        lane root = exp_neg_abs(K(0.5) * t);
        bump = where(greater(magnitude(t), K(60)), root / beta * root, bump);
    }
    return where(greater(t, threshold), x, add_where(greater(t, K(0)), bump, x));
}

FORMULA lane softplus_grad(lane x, lane g, lane beta, lane threshold) {
    return where(greater(beta * x, threshold), g, times_sigmoid(g, beta * x));
}

FORMULA lane elu_forward(lane x, lane alpha) {
    lane tail = exp_minus_one_moderate(at_least(negative_magnitude(x), K(-40)));
    return where(greater(x, K(0)), x, alpha * tail);
}

FORMULA lane elu_grad(lane x, lane g, lane alpha) {
    return where(greater(x, K(0)), g, alpha * exp_neg_abs(x) * g);
}

FORMULA results elu_double_grad(lane x, lane d, lane v, lane alpha) {
    return two_results(
        where(greater(x, K(0)), K(0), product_of_three(alpha * exp_neg_abs(x), d, v)),
        elu_grad(x, v, alpha));
}

// Gates: x times something that rises from 0 to 1. Beyond this it is exactly one of them, and
// clamping x keeps an infinite one from meeting a 0.
#define GATE_SETTLED 1000

FORMULA lane within_gate(lane x) { return at_most(at_least(x, K(-GATE_SETTLED)), K(GATE_SETTLED)); }

// x sigmoid(t)
FORMULA lane gated(lane x, lane t) { return times_sigmoid(at_least(x, K(-GATE_SETTLED)), t); }

// Its slope sigmoid(t) + lever sigmoid'(t), where lever = x dt/dx, over one denominator.
FORMULA lane gated_slope(lane t, lane lever) {
    lane e = exp_neg_abs(t);
    lane numerator = mul_add(e, where(greater(t, K(0)), lever + K(1), (lever + K(1)) + e),
                             where(greater(t, K(0)), K(1), K(0)));
    return quotient(numerator, mul_add(e, e + K(2), K(1)));
}

FORMULA lane silu_forward(lane x) { return gated(x, x); }
FORMULA lane silu_grad(lane x, lane g) { return g * gated_slope(x, within_gate(x)); }

// (1 + tanh(u)) / 2 = sigmoid(2u), and 2u = GELU_LINEAR x + GELU_CUBIC x^3.
#define GELU_LINEAR 1.5957691216057308
#define GELU_CUBIC 0.07135481627260025

FORMULA lane gelu_cubic(lane x, lane cubic) { return x * mul_add(x * x, cubic, K(GELU_LINEAR)); }

FORMULA lane approximate_gelu_forward(lane x) { return gated(x, gelu_cubic(x, K(GELU_CUBIC))); }

FORMULA lane approximate_gelu_grad(lane x, lane g) {
    lane near = within_gate(x);
    return g * gated_slope(gelu_cubic(near, K(GELU_CUBIC)), gelu_cubic(near, K(3 * GELU_CUBIC)));
}

// The normal distribution has bell(a) tail_ratio(a) of its mass beyond a >= 0.
FORMULA lane bell(lane a) { return exp_of_rounded(K(-0.5) * a * a); }

FORMULA lane tail_ratio(lane a) {
    const real c[] = {0.5F, NORMAL_TAIL_COEFFICIENTS};
    lane u = quotient(a, a + K(NORMAL_TAIL_SCALE));
    lane sum = polynomial(u, c, COUNT_OF(c));
    return mul_add(-u, sum, sum);
}

FORMULA lane gelu_forward(lane x) {
    lane a = at_most(magnitude(x), K(40));
    return mul_add(-a * tail_ratio(a), bell(a), at_least(x, K(0)));
}

FORMULA lane gelu_grad(lane x, lane g) {
    lane a = at_most(magnitude(x), K(40));
    lane left = bell(a) * mul_add(a, K(-0.3989422804014327), tail_ratio(a)); // 1 / sqrt(2 pi)
    return g * where(greater(x, K(0)), K(1) - left, left);
}
