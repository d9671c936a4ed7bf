// The formulas that only Paddle's ops have. Those give no Hessian.
#pragma once

#include "math/losses/classification.h"
#include "math/losses/regression.h"

// Its gradient is floored in the denominator.
FORMULA loss_terms paddle_bce_loss(lane p, lane z) {
    return terms_of(probability_loss(p, z).loss, (p - z) / at_least(p * (K(1) - p), K(1e-12)),
                    K(0));
}

// -z log(p + epsilon) - (1 - z) log(1 - p + epsilon)
FORMULA loss_terms paddle_log_loss(lane p, lane z, lane epsilon) {
    lane yes = where(equal(epsilon, K(0)), p, p + epsilon); // adding 0 would flush a subnormal
    lane no = (K(1) - p) + epsilon;
    lane log_yes = log_of_rounded(yes, (at_least(p, epsilon) - K(1)) + at_most(p, epsilon));
    return terms_of(K(0) - weigh(z, log_yes) - weigh(K(1) - z, log_of_rounded(no, epsilon - p)),
                    weigh_inverse(K(1) - z, no) - weigh_inverse(z, yes), K(0));
}

FORMULA loss_terms paddle_hinge_loss(lane x, lane z) {
    return signed_hinge(x, mul_add(z, K(2), K(-1)));
}

// The gradients for the prediction and for the label, from residual = label - prediction.
FORMULA results paddle_huber_loss_grad(lane residual, lane g, lane delta) {
    lane for_label = g * huber_loss(residual, K(0), delta).grad;
    return two_results(-for_label, for_label);
}

// t (log t - x), for a log-probability x and a probability t. `scale` is that of a mean.
FORMULA loss_terms kl_divergence(lane x, lane t, lane scale) {
    mask absent = less_equal(t, K(0));
    return linear_terms(where(absent, K(0), t * ((logarithm(t) - x) * scale)),
                        where(absent, K(0), -t * scale));
}

FORMULA loss_terms kl_divergence_of_logs(lane x, lane log_t, lane scale) {
    exp_parts loss = times_exponential((log_t - x) * scale, log_t);
    exp_parts slope = times_exponential(-scale, log_t);
    return linear_terms(where(equal(log_t, K(-INFINITY)), K(0), loss.factor * loss.exp),
                        slope.factor * slope.exp);
}

FORMULA lane smoothed_label(lane label, lane prior, lane epsilon) {
    return mul_add(K(1) - epsilon, label, epsilon * prior);
}
