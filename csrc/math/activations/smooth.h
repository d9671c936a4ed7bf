// The sigmoid and the smooth rectifiers. Upstream gradients are g and d (first order), v (second),
// and p and q (third). Errors are the worst in float32, from `make accuracy`.
#pragma once

#include "math/activations/hyperbolic.h"
#include "math/product.h"
#include "math/results.h"
#include "math/sigmoid.h"
#include "math/weigh.h"

FORMULA lane sigmoid_forward(lane x) { return times_sigmoid(K(1), x); }    // 3.0 ULP at -3.4361022
FORMULA lane sigmoid_grad(lane y, lane g) { return g * (y * (K(1) - y)); } // y' = y (1 - y)

// The derivatives of v d y (1 - y) by y and d.
FORMULA results sigmoid_double_grad(lane y, lane d, lane v) {
    return two_results(product_of_three(mul_add(K(-2), y, K(1)), d, v), sigmoid_grad(y, v));
}

// The derivatives of p (1 - 2y) d v + q v y (1 - y) by y, d and v.
FORMULA results sigmoid_triple_grad(lane y, lane d, lane v, lane p, lane q) {
    lane one_minus_2y = mul_add(K(-2), y, K(1));
    return three_results(
        mul_add(K(-2), product_of_three(d, v, p), product_of_three(one_minus_2y, v, q)),
        product_of_three(one_minus_2y, v, p),
        product_of_three(one_minus_2y, d, p) + sigmoid_grad(y, q));
}

// -softplus(-x), whose derivative is sigmoid(-x). Error: 2.2 ULP at 1.2777649.
FORMULA lane logsigmoid_forward(lane x) { return at_most(x, K(0)) - softplus_neg_abs(x); }
FORMULA lane logsigmoid_grad(lane x, lane g) { return times_sigmoid(g, -x); }

// With t = beta x, log(1 + e^t) / beta = (x if t > 0) + log1p(e^-|t|) / beta, whose exponential
// cannot overflow. Error: 2.1 ULP at -2.7493641 for beta = 1; rounding t adds up to 2|t| ULP.
FORMULA lane softplus_given(lane x, lane t, lane threshold, lane correction) {
    return where(greater(t, threshold), x, add_where(greater(t, K(0)), correction, x));
}

FORMULA lane softplus_correction(lane t, lane beta) { return softplus_neg_abs(t) * (K(1) / beta); }

FORMULA lane softplus_forward(lane x, lane beta, lane threshold) {
    return softplus_given(x, beta * x, threshold, softplus_correction(beta * x, beta));
}

// The same for beta = 1 and a threshold of at least 0, as by default.
FORMULA lane softplus_of_unit_beta(lane x, lane beta, lane threshold) {
    (void)beta;
    return at_least(x, K(0)) + where(greater(x, threshold), K(0), softplus_neg_abs(x));
}

// Below SMALL_BETA, e^-|t| may underflow where e^-|t| / beta does not. So use (root / beta) root.
FORMULA lane softplus_of_small_beta(lane x, lane beta, lane threshold) {
    lane t = beta * x;
    lane root = exp_neg_abs(K(0.5) * t);
    return softplus_given(
        x, t, threshold,
        where(greater(magnitude(t), K(60)), root / beta * root, softplus_correction(t, beta)));
}

FORMULA lane softplus_grad(lane x, lane g, lane beta, lane threshold) {
    return where(greater(beta * x, threshold), g, times_sigmoid(g, beta * x));
}

FORMULA lane elu_forward(lane x, lane alpha) {
    lane expm1_x = exp_minus_one_moderate(at_least(negative_magnitude(x), K(-40)));
    return where(greater(x, K(0)), x, alpha * expm1_x); // 1.0 ULP at -0.28526875 for alpha = 1
}

FORMULA lane elu_grad(lane x, lane g, lane alpha) {
    return where(greater(x, K(0)), g, alpha * exp_neg_abs(x) * g);
}

FORMULA results elu_double_grad(lane x, lane d, lane v, lane alpha) {
    return two_results(
        where(greater(x, K(0)), K(0), product_of_three(alpha * exp_neg_abs(x), d, v)),
        elu_grad(x, v, alpha));
}

FORMULA lane selu_forward(lane x, lane scale, lane alpha) { return scale * elu_forward(x, alpha); }

// Below 0 the slope is scale alpha e^x = y + scale alpha. That cancels as y saturates, so it takes
// the exact product, but is 0 where y has reached the rounded one.
FORMULA lane selu_grad(lane y, lane g, lane scale, lane alpha) {
    lane rounded = y + scale * alpha;
    lane slope = add_where(differs(rounded, K(0)), rounded, product_error(scale, alpha));
    return g * where(greater(y, K(0)), scale, slope);
}

// Beyond this |x|, the sigmoid gates of SiLU and GELU are exactly 0 or 1. Clamping x to it avoids
// infinity times 0.
#define SATURATION 1000

FORMULA lane saturate(lane x) { return clip(x, K(-SATURATION), K(SATURATION)); }

// x sigmoid(t)
FORMULA lane gated(lane x, lane t) { return times_sigmoid(at_least(x, K(-SATURATION)), t); }

// (x sigmoid(t))' = sigmoid(t) + x_dt sigmoid'(t), where x_dt = x dt/dx. With e = exp(-|t|),
// sigmoid' = e / (1 + e)^2, so both terms go over that denominator.
FORMULA lane gated_derivative(lane t, lane x_dt) {
    lane e = exp_neg_abs(t);
    lane numerator = mul_add(e, where(greater(t, K(0)), x_dt + K(1), (x_dt + K(1)) + e),
                             where(greater(t, K(0)), K(1), K(0)));
    return quotient(numerator, mul_add(e, e + K(2), K(1)));
}

FORMULA lane silu_forward(lane x) { return gated(x, x); } // error: 3.4 ULP at -3.2379808
FORMULA lane silu_grad(lane x, lane g) { return g * gated_derivative(x, saturate(x)); }

// `usual`, but (x + offset) e^x y where silu or its slope nears underflow, since y may make up for
// that.
FORMULA lane unless_in_tail(lane usual, lane x, lane offset, lane y) {
    mask in_tail = less(x, K(BY_PRECISION(-80, -700)));
    if (!UNLIKELY(any_lane(in_tail)))
        return usual;
    exp_parts parts = times_exponential(y, x);
    return where(in_tail, parts.factor * parts.exp * (at_least(x, K(-EXP_WIDEST)) + offset), usual);
}

FORMULA lane swiglu_forward(lane x, lane y) {
    mask is_tiny = less(magnitude(x), K(4 * REAL_MIN)); // silu is x / 2, which may be flushed
    lane usual = where(is_tiny, x, silu_forward(x)) * where(is_tiny, K(0.5) * y, y);
    return unless_in_tail(usual, x, K(0), y);
}

FORMULA results swiglu_grad(lane x, lane y, lane g) {
    return two_results(g * unless_in_tail(silu_grad(x, y), x, K(1), y), silu_forward(x) * g);
}

// Mish is x times this gate.
typedef struct {
    lane value, slope;
} mish_gate;

// With u = e^x, tanh(softplus(x)) = n / (n + 2) for n = u (u + 2), and its slope is
// 4 u (u + 1) / (n + 2)^2. For x > 0, both fractions are expanded by powers of e = e^-|x|.
FORMULA mish_gate smooth_mish_gate(lane x) {
    lane e = exp_neg_abs(x);
    mask positive = greater(x, K(0));
    lane n = where(positive, mul_add(e, K(2), K(1)), e * (e + K(2)));
    lane denominator = mul_add(where(positive, e * e, K(1)), K(2), n);
    mish_gate gate = {
        finite_quotient(n, denominator),
        finite_quotient(K(4) * where(positive, e * e, e) * (e + K(1)), denominator * denominator)};
    return gate;
}

// Above its threshold softplus(x) is x, which changes nothing from 20 on. Paddle multiplies the
// slope by 1 - e^-softplus(x) there too, which is softplus's slope only below the threshold.
FORMULA mish_gate mish_gate_of(lane x, lane threshold, bool as_paddle) {
    mish_gate gate = smooth_mish_gate(x);
    mask linear = both(greater(x, threshold), less(x, K(20)));
    if (UNLIKELY(any_lane(linear))) {
        lane slope = K(4) * sigmoid_derivative(exp_neg_abs(x + x));
        if (as_paddle)
            slope = weigh(slope, -exp_minus_one(-x));
        gate.value = where(linear, tanh_forward(x), gate.value);
        gate.slope = where(linear, slope, gate.slope);
    }
    return gate;
}

FORMULA lane mish_forward(lane x, lane threshold) {
    lane gate = mish_gate_of(x, threshold, false).value;
    return where(greater(x, threshold), x, at_least(x, K(-SATURATION))) * gate;
}

FORMULA lane mish_slope(lane x, mish_gate gate) {
    return mul_add(saturate(x), gate.slope, gate.value);
}

FORMULA lane mish_grad(lane x, lane g, lane threshold) {
    return g * mish_slope(x, mish_gate_of(x, threshold, false));
}

FORMULA lane paddle_mish_grad(lane x, lane g, lane threshold) {
    return g * mish_slope(x, mish_gate_of(x, threshold, true));
}

// GELU's tanh form: (1 + tanh(u)) / 2 = sigmoid(2u), with 2u = GELU_LINEAR x + GELU_CUBIC x^3.
// Error: 156 ULP at -8.875429, from rounding 2u.
#define GELU_LINEAR 1.5957691216057308
#define GELU_CUBIC 0.07135481627260025

FORMULA lane gelu_cubic(lane x, lane cubic) { return x * mul_add(x * x, cubic, K(GELU_LINEAR)); }

FORMULA lane approximate_gelu_forward(lane x) { return gated(x, gelu_cubic(x, K(GELU_CUBIC))); }

FORMULA lane approximate_gelu_grad(lane x, lane g) {
    lane clamped = saturate(x);
    return g * gated_derivative(gelu_cubic(clamped, K(GELU_CUBIC)),
                                gelu_cubic(clamped, K(3 * GELU_CUBIC)));
}

// The normal tail probability is Phi(-a) = gaussian(a) scaled_normal_tail(a), for a >= 0.
FORMULA lane gaussian(lane a) {
    return exp_in_range(at_least(K(-0.5) * a * a, K(EXP_LOWEST)), true);
}

FORMULA lane scaled_normal_tail(lane a) {
    const real c[] = {0.5F, NORMAL_TAIL_COEFFICIENTS};
    lane u = quotient(a, a + K(NORMAL_TAIL_SCALE));
    lane sum = polynomial(u, c, COUNT_OF(c));
    return mul_add(-u, sum, sum);
}

// x Phi(x) = max(x, 0) - |x| Phi(-|x|). Error: 78.1 ULP at -11.339422, from rounding x^2.
FORMULA lane gelu_forward(lane x) {
    lane a = at_most(magnitude(x), K(40));
    return mul_add(-a * scaled_normal_tail(a), gaussian(a), at_least(x, K(0)));
}

// gelu'(-a) = Phi(-a) - a gaussian(a) / sqrt(2 pi), and gelu'(a) = 1 - gelu'(-a).
FORMULA lane gelu_grad(lane x, lane g) {
    lane a = at_most(magnitude(x), K(40));
    lane at_minus_a = gaussian(a) * mul_add(a, K(-0.3989422804014327), scaled_normal_tail(a));
    return g * where(greater(x, K(0)), K(1) - at_minus_a, at_minus_a);
}
