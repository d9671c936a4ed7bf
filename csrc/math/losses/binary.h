// Cross-entropy of a logit x and a binary target z. s is the sigmoid, and sp(x) = log(1 + e^x).
#pragma once

#include "math/losses/wrapper.h"
#include "math/sigmoid.h"
#include "math/weigh.h"

// Since sp(x) = max(x, 0) + sp(-|x|), each loss here is |x| times a slope for its side of 0, plus
// a multiple of sp(-|x|). No term cancels, and a slope of 0 removes an infinite x.
FORMULA lane line_plus_curve(lane x, lane slope, lane curve) {
    lane sum = mul_add(slope, x, curve);
    return MAY_GIVE_NAN ? sum : where(equal(slope, K(0)), curve, sum);
}

FORMULA lane slopes_plus_softplus(lane x, lane left, lane right, lane multiple) {
    return line_plus_curve(magnitude(x), where(greater(x, K(0)), right, left),
                           multiple * softplus_neg_abs(x));
}

// positive sp(-x) + negative sp(x), where `both_sides` is positive + negative. As sp' = s, the
// gradient is negative s(x) - positive s(-x), and the Hessian both_sides s(x) s(-x).
FORMULA loss_terms two_sided_softplus(lane x, lane positive, lane negative, lane both_sides) {
    lane e = exp_neg_abs(x);
    lane numerator =
        where(greater(x, K(0)), mul_add(-positive, e, negative), mul_add(negative, e, -positive));
    return terms_of(slopes_plus_softplus(x, positive, negative, both_sides),
                    quotient(numerator, K(1) + e), both_sides * sigmoid_derivative(e));
}

FORMULA lane unit_step(lane x) { return where(greater(x, K(0)), K(1), K(0)); }

// unit_step(x) - z, the loss's slope far from 0. Times a huge x, even a subnormal z counts.
FORMULA lane outer_slope(lane x, lane z) {
    return FLUSHES_SUBNORMALS ? where(greater(x, K(0)), K(1) - z, -z) : unit_step(x) - z;
}

// sigmoid_loss given e = e^-|x|, but without the log1p(e) of its loss, since a sum of those needs
// few logarithms. What is left may be NaN for an infinite x. The gradient s(x) - z is
// (1 - z) - s(-|x|) for x > 0, and otherwise s(-|x|) - z: two_sided_softplus's for weights that sum
// to 1, in fewer operations.
FORMULA loss_terms sigmoid_loss_without_log(lane x, lane z, lane e) {
    lane slope = outer_slope(x, z);
    lane sign = mul_add(unit_step(x), K(-2), K(1));
    return terms_of(slope * x, mul_add(sign, finite_quotient(e, K(1) + e), slope),
                    sigmoid_derivative(e));
}

// z sp(-x) + (1 - z) sp(x)
FORMULA loss_terms sigmoid_loss_given(lane x, lane z, lane e) {
    loss_terms terms = sigmoid_loss_without_log(x, z, e);
    terms.loss = line_plus_curve(x, outer_slope(x, z), log1p_small(e));
    return terms;
}

FORMULA loss_terms sigmoid_loss(lane x, lane z) { return sigmoid_loss_given(x, z, exp_neg_abs(x)); }

// The same with z moved towards 1/2, and the first term weighted. Each side is smoothed apart, as
// 1 minus a smoothed z would cancel.
FORMULA loss_terms weighted_sigmoid_loss(lane x, lane z, lane pos_weight, lane epsilon) {
    lane positive = weigh(mul_add(z, K(1) - epsilon, K(0.5) * epsilon), pos_weight);
    lane negative = mul_add(K(1) - z, K(1) - epsilon, K(0.5) * epsilon);
    return two_sided_softplus(x, positive, negative, positive + negative);
}

// (1 - z) x + w sp(-x), which has the form above since x = sp(x) - sp(-x).
FORMULA loss_terms paddle_sigmoid_loss(lane x, lane z, lane w) {
    return two_sided_softplus(x, w - (K(1) - z), K(1) - z, w);
}

// max(x, 0) - x z + w sp(-|x|). Its gradient was w s(x) - z, which is not its derivative.
FORMULA loss_terms paddle_2023_sigmoid_loss(lane x, lane z, lane w) {
    loss_terms terms = two_sided_softplus(x, z, w - z, w);
    terms.loss = slopes_plus_softplus(x, z, K(1) - z, w);
    return terms;
}
