// What every pointwise loss gets around its formula: ignoring, weights, checks and counting.
#pragma once

#include "math/results.h"

// An element's loss, and its first and second derivatives in x. Those that a kernel does not give
// compile away, and the others share what they have in common, such as an exponential.
typedef struct {
    lane loss, grad, hess;
    bool is_linear; // in each of its pieces, so a derivative of 0 ignores the upstream gradient
} loss_terms;

FORMULA loss_terms terms_of(lane loss, lane grad, lane hess) {
    loss_terms terms = {loss, grad, hess, false};
    return terms;
}

FORMULA loss_terms linear_terms(lane loss, lane slope) {
    loss_terms terms = {loss, slope, K(0), true};
    return terms;
}

FORMULA loss_terms scale_derivatives(loss_terms terms, lane factor) {
    return terms_of(terms.loss, terms.grad * factor, terms.hess * factor);
}

// As scale_derivatives, but a 0 stays, even beside an infinite or NaN factor.
FORMULA loss_terms scale_nonzero_derivatives(loss_terms terms, lane factor) {
    return terms_of(terms.loss, where(equal(terms.grad, K(0)), terms.grad, terms.grad * factor),
                    where(equal(terms.hess, K(0)), terms.hess, terms.hess * factor));
}

FORMULA loss_terms drop_terms(loss_terms terms, mask of_loss, mask of_derivatives) {
    return terms_of(where(of_loss, K(0), terms.loss), where(of_derivatives, K(0), terms.grad),
                    where(of_derivatives, K(0), terms.hess));
}

FORMULA mask is_whole(lane t) { return equal(nearest_whole(t), t); }

// No rule takes a NaN target.
FORMULA mask follows_rule(lane x, lane t, real least, real largest, int traits) {
    mask valid = traits & EXCLUDES_LEAST ? greater(t, K(least)) : greater_equal(t, K(least));
    if (traits & EXCLUDES_LARGEST)
        valid = both(valid, less(t, K(largest)));
    else if (largest < (real)INFINITY)
        valid = both(valid, less_equal(t, K(largest)));
    if (traits & ONLY_WHOLE)
        valid = both(valid, is_whole(t));
    if (traits & CHECKS_PREDICTION)
        valid = both(valid, negated(either(less(x, K(0)), greater(x, K(1)))));
    return valid;
}

#define DEFINE_TARGET_RULE(name, least, largest, traits, expected)         \
    FORMULA mask follows_##name##_rule(lane x, lane t) {                   \
        return follows_rule(x, t, (real)(least), (real)(largest), traits); \
    }
TARGET_RULES(DEFINE_TARGET_RULE)

FORMULA mask is_near(lane t, lane ignored) { return less(magnitude(t - ignored), K(1e-5)); }

FORMULA mask is_ignored(lane t, lane ignored) {
    return either(is_near(t, ignored), both(is_nan(ignored), is_nan(t)));
}

FORMULA mask has_zero_weight(const lane weights[], int count) { // 1 or 2
    return either(equal(weights[0], K(0)), equal(weights[count - 1], K(0)));
}

FORMULA lane count_of(mask ignored, mask valid, const lane fixed[]) {
    return where(ignored, K(0), where(valid, K(1), fixed[LOSS_INVALID]));
}

// `weights` are weight and sample_weight.
FORMULA results check_target(lane t, mask valid, const lane weights[], const lane fixed[]) {
    mask ignored = is_ignored(t, fixed[LOSS_IGNORED]);
    lane share = where(ignored, K(0), weights[1]);
    lane count = count_of(ignored, either(valid, has_zero_weight(weights, 2)), fixed);
    return two_results(share, where(less(share, fixed[CHECK_LEAST_WEIGHT]), K(NAN), count));
}

// The next two take the `factors` that the form does: its weights, and then the upstream gradient.

// What an element adds to the count, unless the form guesses.
FORMULA lane count_in_form(loss_form form, lane t, mask valid, const lane factors[],
                           const lane fixed[]) {
    mask ignored = is_ignored(t, fixed[LOSS_IGNORED]);
    if (HAS(form, TAKES_WEIGHT))
        valid = either(valid, has_zero_weight(factors, WEIGHTS_OF(form)));
    return form == GRAD_ALONE ? where(ignored, K(0), K(1)) : count_of(ignored, valid, fixed);
}

FORMULA results apply_form(loss_form form, loss_terms terms, lane t, mask valid,
                           const lane factors[], const lane fixed[]) {
    bool is_linear = terms.is_linear;
    // A constant Hessian would hide a NaN.
    terms.hess = where(is_nan(terms.loss), terms.loss, terms.hess);
    mask dropped = HAS(form, GIVES_COUNT) ? is_ignored(t, fixed[LOSS_IGNORED])
                                          : is_near(t, fixed[LOSS_IGNORED]);
    if (HAS(form, TAKES_WEIGHT)) {
        lane weight = HAS(form, TAKES_SECOND_WEIGHT) ? factors[0] * factors[1] : factors[0];
        terms = terms_of(weight * terms.loss, weight * terms.grad, weight * terms.hess);
        dropped = either(dropped, has_zero_weight(factors, WEIGHTS_OF(form)));
    }
    if (HAS(form, TAKES_UPSTREAM))
        terms = is_linear ? scale_nonzero_derivatives(terms, factors[WEIGHTS_OF(form)])
                          : scale_derivatives(terms, factors[WEIGHTS_OF(form)]);
    terms = scale_derivatives(terms, fixed[LOSS_SCALE]);
    if (form == LOSS_ALONE)
        terms.loss *= fixed[LOSS_SCALE];
    if (HAS(form, GUESSES))
        return three_results(terms.loss, terms.grad, where(valid, K(1), K(0)));

    // A training loss may also be masked afterwards. Paddle's gradients, which have no loss, may
    // not.
    bool may_be_masked = HAS(form, TAKES_UPSTREAM) && HAS(form, GIVES_LOSS);
    terms = drop_terms(terms, dropped,
                       may_be_masked ? either(dropped, equal(factors[WEIGHTS_OF(form)], K(0)))
                                     : dropped);
    results all = one_result(terms.loss);
    all.value[HAS(form, GIVES_LOSS)] = terms.grad;
    all.value[2] = terms.hess;
    if (HAS(form, GIVES_COUNT))
        all.value[OUTPUTS_OF(form) - 1] = count_in_form(form, t, valid, factors, fixed);
    return all;
}
