// The dice loss of p = sigmoid(x) and a mask t. With hits = 2 sum(p t) + smooth and
// misses = sum(p (1 - t) + (1 - p) t), it is misses / (hits + misses), in which nothing cancels.
// Its gradient is p (1 - p) ((1 - t) hits - t (hits + 2 misses)) / (hits + misses)^2.
//
// `target_sum` holds the sum of p t, and `weighted_gap` the misses.
#pragma once

#include "math/losses/classification.h"
#include "math/product.h"
#include "math/rows/steps.h"

FORMULA mask is_ignored_element(lane t, const row_options *options) {
    return is_ignored(t, splat(options->ignored));
}

// Only an infinite logit is certain. If a finite one's p underflowed, an empty mask without
// smoothing would have the denominator 0, and the loss 0 for 1.
FORMULA class_terms measure_dice(row_class c) {
    lane e = exp_nonpositive(at_least(negative_magnitude(c.x), K(EXP_LOWEST + 1)));
    lane lesser = where(equal(magnitude(c.x), K(INFINITY)), K(0), finite_quotient(e, K(1) + e));
    mask is_positive = greater(c.x, K(0));
    lane p = where(is_positive, K(1) - lesser, lesser);
    lane one_minus_p = where(is_positive, lesser, K(1) - lesser);
    lane t = clip_to_unit(c.t);
    mask ignored = is_ignored_element(c.t, c.options);
    return class_terms_of(where(ignored, K(0), p * t),
                          where(ignored, K(0), mul_add(p, K(1) - t, one_minus_p * t)));
}

// part / sum^2, where `lost` is what rounding has taken from the sum. Squaring doubles that error,
// for which the gradient's many other roundings leave no room.
FORMULA lane over_square(lane part, lane sum, lane lost) {
    lane share = part / sum;
    lane remainder = (part - share * sum) - product_error(share, sum);
    return (share + mul_add(K(-2) * share, lost, remainder) / sum) / sum;
}

// Both sums are 0 if every element is ignored. Otherwise that takes an empty mask and logits of
// -inf.
FORMULA void finish_dice(row_result *row, row_stats stats, row_target target) {
    lane misses = stats.weighted_gap;
    lane hits = mul_add(stats.target_sum, K(2), splat(target.options->smooth));
    lane sum = hits + misses;
    lane lost = at_most(hits, misses) - (sum - at_least(hits, misses));
    row->counts = both(row->counts, differs(stats.target_sum + misses, K(0)));
    row->loss = misses / sum;
    row->scale = target.upstream * over_square(hits, sum, lost);
    row->upstream = target.upstream * over_square(mul_add(misses, K(2), hits), sum, lost);
}

FORMULA lane emit_dice(row_result row, row_class c) {
    lane t = clip_to_unit(c.t);
    lane slope = mul_add(K(1) - t, row.scale, -weigh(t, row.upstream));
    return where(is_ignored_element(c.t, c.options), K(0),
                 sigmoid_derivative(exp_neg_abs(c.x)) * slope);
}

// The check of a mask, in x. A row counts if any of its elements does.

FORMULA class_terms measure_mask(row_class c) {
    lane count = where(follows_binary_rule(c.x, c.x), K(1), K(NAN));
    return class_terms_of(where(is_ignored_element(c.x, c.options), K(0), count), K(0));
}

FORMULA void finish_mask_check(row_result *row, row_stats stats, row_target target) {
    (void)target;
    row->counts = both(row->counts, differs(stats.target_sum, K(0)));
    row->loss = at_most(stats.target_sum, K(1));
}
