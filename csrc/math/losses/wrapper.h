// What every pointwise loss gets around its formula: ignoring, weights, checks and counting.
#pragma once

#include "math/results.h"

// An element's loss, and its first and second derivatives in x. Those that a kernel does not give
// compile away, and the others share what they have in common, such as an exponential.
typedef struct {
    lane loss, grad, hess;
    // The loss again, as linear + log1p(excess), since a sum of those needs few logarithms. It may
    // be NaN for an infinite x. Without `has_logarithm`, `linear` is all of it.
    lane linear, excess;
    bool has_logarithm;
} loss_terms;

FORMULA loss_terms terms_of(lane loss, lane grad, lane hess) {
    loss_terms terms = {loss, grad, hess, loss, K(0), false};
    return terms;
}

#define DEFINE_TARGET_RULE(name, least, largest, expected)                  \
    FORMULA mask is_##name##_target(lane t) {                               \
        return both(greater_equal(t, K(least)), less_equal(t, K(largest))); \
    }
TARGET_RULES(DEFINE_TARGET_RULE)

FORMULA mask is_near(lane t, lane ignored) { return less(magnitude(t - ignored), K(1e-5)); }

FORMULA mask is_ignored(lane t, lane ignored) {
    return either(is_near(t, ignored), both(is_nan(ignored), is_nan(t)));
}

FORMULA mask has_zero_weight(const lane weights[]) {
    return either(equal(weights[0], K(0)), equal(weights[1], K(0)));
}

FORMULA lane count_of(mask ignored, mask valid, const lane fixed[]) {
    return where(ignored, K(0), where(valid, K(1), fixed[LOSS_INVALID]));
}

// `weights` are weight and sample_weight.
FORMULA results check_target(lane t, mask valid, const lane weights[], const lane fixed[]) {
    mask ignored = is_ignored(t, fixed[LOSS_IGNORED]);
    return two_results(where(ignored, K(0), weights[1]),
                       count_of(ignored, either(valid, has_zero_weight(weights)), fixed));
}

// `factors` are those that the form takes: weight, sample_weight and the upstream gradient.
FORMULA results apply_form(loss_form form, loss_terms terms, lane t, mask valid,
                           const lane factors[], const lane fixed[]) {
    // A constant Hessian would hide a NaN.
    terms.hess = where(is_nan(terms.loss), terms.loss, terms.hess);
    mask ignored = HAS(form, GIVES_COUNT) ? is_ignored(t, fixed[LOSS_IGNORED])
                                          : is_near(t, fixed[LOSS_IGNORED]);
    mask dropped = ignored;
    if (HAS(form, TAKES_WEIGHTS)) {
        lane weight = factors[0] * factors[1];
        terms = terms_of(weight * terms.loss, weight * terms.grad, weight * terms.hess);
        dropped = either(dropped, has_zero_weight(factors));
        valid = either(valid, has_zero_weight(factors));
    }
    if (HAS(form, TAKES_UPSTREAM)) {
        lane upstream = factors[HAS(form, TAKES_WEIGHTS) ? 2 : 0];
        terms = terms_of(terms.loss, terms.grad * upstream, terms.hess * upstream);
    }
    lane scale = fixed[LOSS_SCALE];
    terms = terms_of(form == LOSS_ALONE ? terms.loss * scale : terms.loss, terms.grad * scale,
                     terms.hess * scale);
    if (HAS(form, GUESSES))
        return three_results(terms.loss, terms.grad, where(valid, K(1), K(0)));

    results all = one_result(where(dropped, K(0), terms.loss));
    all.value[HAS(form, GIVES_LOSS)] = where(dropped, K(0), terms.grad);
    all.value[2] = where(dropped, K(0), terms.hess);
    if (HAS(form, GIVES_COUNT))
        all.value[OUTPUTS_OF(form) - 1] =
            form == GRAD_ALONE ? where(ignored, K(0), K(1)) : count_of(ignored, valid, fixed);
    return all;
}
