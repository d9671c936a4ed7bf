// The other losses of a binary target t: on a margin, on a probability, and the focal loss.
#pragma once

#include "math/losses/binary.h"
#include "math/power.h"

FORMULA lane clip_to_unit(lane t) { return at_most(at_least(t, K(0)), K(1)); }

// max(0, 1 - sign x). The flat side's slope is the loss itself, which is 0 or NaN.
FORMULA loss_terms signed_hinge(lane x, lane sign) {
    lane loss = at_least(mul_add(-sign, x, K(1)), K(0));
    return terms_of(loss, where(greater(loss, K(0)), -sign, loss), K(0));
}

FORMULA loss_terms hinge_loss(lane x, lane t) {
    return signed_hinge(x, at_least(mul_add(t, K(2), K(-1)), K(-1)));
}

// -t log p - (1 - t) log(1 - p). It is written for the lesser of p and 1 - p, which is exact. Only
// that one's logarithm can reach the floor of -100, and the other's is a log1p. For the lesser's
// weight w and the greater's v, the derivatives by the lesser are v / greater - w / lesser and
// v / greater^2 + w / lesser^2.
FORMULA loss_terms probability_loss(lane p, lane t) {
    mask mirrored = greater(p, K(0.5));
    lane lesser = at_most(p, K(1) - p);
    lane w = where(mirrored, K(1) - t, t);
    lane v = where(mirrored, t, K(1) - t);
    lane loss = mul_add(-w, at_least(logarithm(lesser), K(-100)), K(0) - v * log1p_small(-lesser));

    lane greater_one = K(1) - lesser;
    lesser = where(less(lesser, K(REAL_MIN)), K(1e-12), lesser);
    lane inverse = finite_quotient(K(1), lesser * greater_one);
    lane over_lesser = inverse * greater_one;
    lane over_greater = inverse * lesser;
    lane slope = mul_add(v, over_greater, -w * over_lesser);
    return terms_of(loss, where(mirrored, -slope, slope),
                    mul_add(v * over_greater, over_greater, w * over_lesser * over_lesser));
}

FORMULA loss_terms binary_cross_entropy(lane p, lane t) {
    return probability_loss(p, clip_to_unit(t));
}

// Beyond this a rounding of m changes m^gamma past recognition, and gamma^2 may overflow.
#define LARGEST_GAMMA BY_PRECISION(0x1p40, 0x1p80)

// a m^gamma c, where c is the sigmoid loss and m = t s(-x) + (1 - t) s(x) the probability of a
// miss. m' = (1 - 2t) s(x) s(-x), and m'' = m' (s(-x) - s(x)). So with r = m' / m, which is at most
// 1 in size,
//   gradient = a m^gamma (gamma r c + c')
//   Hessian  = a m^gamma (gamma r (c ((gamma - 1) r + s(-x) - s(x)) + 2 c') + c'')
// and no negative power of m appears. An alpha of NaN stands for None.
FORMULA loss_terms sigmoid_focal_loss(lane x, lane t, lane alpha, lane gamma) {
    t = clip_to_unit(t);
    gamma = at_most(gamma, K(LARGEST_GAMMA));
    loss_terms c = sigmoid_loss(x, t);
    lane e = exp_neg_abs(x);
    lane lesser = finite_quotient(e, K(1) + e); // s(-|x|)
    lane wrong = magnitude(outer_slope(x, t));  // the target's share on the other side of 0
    lane m = mul_add(mul_add(wrong, K(-2), K(1)), lesser, wrong);
    lane r = finite_quotient(mul_add(t, K(-2), K(1)) * mul_add(-lesser, lesser, lesser),
                             at_least(m, K(REAL_MIN)));

    // m^gamma is applied in two halves, as alone it may underflow beside a huge c.
    lane root = m;
    if (any_lane(differs(gamma, K(2)))) // a flushed m gets a subnormal target's share back
        root = power_of_fraction(at_least(m, at_least(at_most(wrong, K(0.5)), K(REAL_TRUE_MIN))),
                                 K(0.5) * gamma);
    lane a = mul_add(where(is_nan(alpha), K(1), alpha), t,
                     where(is_nan(alpha), K(1), K(1) - alpha) * (K(1) - t));
    lane finite_c = at_most(c.loss, K(REAL_MAX)); // r is 0 where c is infinite
    lane bend = mul_add(gamma - K(1), r, flip_sign(mul_add(lesser, K(2), K(-1)), x));
    lane grad = mul_add(gamma * r, finite_c, c.grad);
    lane hess = mul_add(gamma * r, mul_add(finite_c, bend, K(2) * c.grad), c.hess);
    return terms_of(weigh(a * root, root * c.loss), a * root * (root * grad),
                    a * root * (root * hess));
}
