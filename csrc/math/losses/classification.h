// The other losses of a binary target t: on a margin, on a probability, and the focal loss.
#pragma once

#include "math/losses/binary.h"
#include "math/power.h"

FORMULA lane clip_to_unit(lane t) { return clip(t, K(0), K(1)); }

// max(0, 1 - sign x). The flat side's slope is the loss itself, which is 0 or NaN.
FORMULA loss_terms signed_hinge(lane x, lane sign) {
    lane loss = at_least(mul_add(-sign, x, K(1)), K(0));
    return linear_terms(loss, where(greater(loss, K(0)), -sign, loss));
}

FORMULA loss_terms hinge_loss(lane x, lane t) {
    return signed_hinge(x, at_least(mul_add(t, K(2), K(-1)), K(-1)));
}

// 1 / x from an estimate whose few roundings leave too little room for weights and a mean.
FORMULA lane refined_inverse(lane x, lane estimate) {
    return MUL_ADD_IS_FUSED ? mul_add(mul_add(-x, estimate, K(1)), estimate, estimate) : K(1) / x;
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
    // An unvalidated p outside [0, 1] gets NaN, as its loss does. A lean kernel needs only the
    // loss's.
    lane stand_in = MAY_GIVE_NAN ? K(1e-12) : where(less(lesser, K(0)), K(NAN), K(1e-12));
    lesser = where(less(lesser, K(REAL_MIN)), stand_in, lesser);
    lane inverse = finite_quotient(K(1), lesser * greater_one);
    lane over_lesser = refined_inverse(lesser, inverse * greater_one);
    lane over_greater = refined_inverse(greater_one, inverse * lesser);
    lane slope = mul_add(v, over_greater, -w * over_lesser);
    return terms_of(loss, where(mirrored, -slope, slope),
                    mul_add(v * over_greater, over_greater, w * over_lesser * over_lesser));
}

FORMULA loss_terms binary_cross_entropy(lane p, lane t) {
    return probability_loss(p, clip_to_unit(t));
}

// Beyond this a rounding of m changes m^gamma past recognition, and gamma^2 may overflow.
#define LARGEST_GAMMA BY_PRECISION(0x1p40, 0x1p80)

// a m^gamma c, where c is the sigmoid loss and m = t s(-x) + (1 - t) s(x) the chance of a miss.
// m' = (1 - 2t) s(x) s(-x), and m'' = m' (s(-x) - s(x)). With u = m^(gamma / 2) and v = u m' / m,
//   loss     = a u u c
//   gradient = a u (gamma v c + u c')
//   Hessian  = a (gamma v (c ((gamma - 1) v + u (s(-x) - s(x))) + 2 u c') + u u c'')
// As |m'| <= m, nothing blows up at m = 0. u^2 is never formed: it may underflow beside a huge c.
// `squares` says that gamma is 2, so that u = m and v = m'. An alpha of NaN stands for None.
FORMULA loss_terms focal_loss_given(lane x, lane t, lane e, lane alpha, lane gamma, bool squares) {
    t = clip_to_unit(t);
    loss_terms c = sigmoid_loss_given(x, t, e);
    lane lesser = finite_quotient(e, K(1) + e); // s(-|x|)
    lane wrong = magnitude(outer_slope(x, t));  // the target's share on the other side of 0
    lane u = mul_add(mul_add(wrong, K(-2), K(1)), lesser, wrong);
    lane v = mul_add(t, K(-2), K(1)) * mul_add(-lesser, lesser, lesser);
    if (!squares) {
        gamma = at_most(gamma, K(LARGEST_GAMMA));
        // If m was flushed, it is a subnormal target's share.
        lane m = at_least(u, at_least(at_most(wrong, K(0.5)), K(REAL_TRUE_MIN)));
        u = power_of_fraction(m, K(0.5) * gamma);
        v = u * finite_quotient(v, at_least(m, K(REAL_MIN)));
    } else if (!MAY_GIVE_NAN) {
        u = at_least(u, K(REAL_MIN)); // for an infinite c
    }
    lane a = mul_add(where(is_nan(alpha), K(1), alpha), t,
                     where(is_nan(alpha), K(1), K(1) - alpha) * (K(1) - t));
    a = where(equal(alpha, K(1)), t, a);                                  // which may be subnormal
    lane finite_c = MAY_GIVE_NAN ? c.loss : at_most(c.loss, K(REAL_MAX)); // v is 0 beside infinity
    lane bend = mul_add(gamma - K(1), v, u * flip_sign(mul_add(lesser, K(2), K(-1)), x));
    lane hess = mul_add(gamma * v, mul_add(finite_c, bend, K(2) * (u * c.grad)), u * (u * c.hess));
    return terms_of(weigh(a, u * (u * c.loss)), a * (u * mul_add(gamma * v, finite_c, u * c.grad)),
                    a * hess);
}

FORMULA loss_terms sigmoid_focal_loss(lane x, lane t, lane alpha, lane gamma) {
    return focal_loss_given(x, t, exp_neg_abs(x), alpha, gamma, !any_lane(differs(gamma, K(2))));
}
