// The dice loss of p = sigmoid(x) and a mask t. With hits = 2 sum(p t) + smooth and
// misses = sum(p (1 - t) + (1 - p) t), it is misses / (hits + misses), in which nothing cancels.
// Its gradient is p (1 - p) ((1 - t) hits - t (hits + 2 misses)) / (hits + misses)^2.
//
// `target_sum` holds the sum of p t, and `weighted_gap` the misses.
#pragma once

#include "math/losses/classification.h"
#include "math/product.h"
#include "math/rows/steps.h"

// An ordinary target lies in [0, 1] or is NaN, so it needs no clipping. Under these options it is
// not ignored either.
FORMULA bool may_have_ordinary_mask(const row_options *options) {
    return options->dice_smooth != 0 && (options->ignored < -1e-4F || options->ignored > 1.0001F);
}

// Negative for any other.
FORMULA lane mask_margin(lane t) { return t * (K(1) - t); }

FORMULA lane unless_ignored(lane value, lane t, row_class c) {
    return c.is_ordinary ? value : where(is_ignored(t, splat(c.options->ignored)), K(0), value);
}

FORMULA lane clipped_target(row_class c) { return c.is_ordinary ? c.t : clip_to_unit(c.t); }

// Without smoothing, only an infinite logit is certain. If a finite one's p underflowed, an empty
// mask would have the denominator 0, and the loss 0 for 1.
FORMULA class_terms dice_terms(row_class c, bool for_gradient) {
    lane size = negative_magnitude(c.x);
    if (!c.is_ordinary && c.options->dice_smooth == 0)
        size = where(equal(size, K(-INFINITY)), size, at_least(size, K(EXP_LOWEST + 1)));
    // The gradient's many roundings leave no room for a GPU's faster exponential.
    lane e = for_gradient ? accurate_exp_nonpositive(size) : exp_nonpositive(size);
    lane lesser = mul_add(-e, finite_quotient(e, K(1) + e), e); // e / (1 + e), rounded less
    mask is_positive = greater(c.x, K(0));
    lane p = where(is_positive, K(1) - lesser, lesser);
    lane one_minus_p = where(is_positive, lesser, K(1) - lesser);
    lane t = clipped_target(c);
    // Beside any smoothing, this is too small to count. It shows that the element is not ignored.
    lane trace = at_most(splat(c.options->dice_smooth), K(REAL_MIN));
    class_terms terms =
        class_terms_of(unless_ignored(mul_add(p, t, trace), c.t, c),
                       unless_ignored(mul_add(p, K(1) - t, one_minus_p * t), c.t, c));
    terms.saved_x = mul_add(-lesser, lesser, lesser);
    return terms;
}

FORMULA class_terms measure_dice(row_class c) { return dice_terms(c, false); }

// part / sum^2, where `lost` is what rounding has taken from the sum. Squaring doubles that error,
// for which the gradient's many other roundings leave no room.
FORMULA lane over_square(lane part, lane sum, lane lost) {
    lane share = part / sum;
    lane remainder = (part - share * sum) - product_error(share, sum);
    return (share + mul_add(K(-2) * share, lost, remainder) / sum) / sum;
}

// Both sums are 0 if every element is ignored, or else if the denominator is 0.
FORMULA void finish_dice(row_result *row, row_stats stats, row_target target) {
    lane misses = stats.weighted_gap;
    lane hits = mul_add(stats.target_sum, K(2), splat(target.options->dice_smooth));
    lane sum = hits + misses;
    lane lost = at_most(hits, misses) - (sum - at_least(hits, misses));
    row->counts = both(row->counts, differs(stats.target_sum + misses, K(0)));
    row->loss = misses / sum;
    row->scale = target.upstream * over_square(hits, sum, lost);
    row->upstream = target.upstream * over_square(mul_add(misses, K(2), hits), sum, lost);
    // It may overflow beside an empty mask, whose t of 0 must still remove it.
    row->upstream = clip(row->upstream, K(-REAL_MAX), K(REAL_MAX));
}

// From p (1 - p).
FORMULA lane emit_dice(row_result row, row_class c) {
    lane t = clipped_target(c);
    return unless_ignored(c.x * mul_add(K(1) - t, row.scale, -t * row.upstream), c.t, c);
}

// The check of a mask, in x. A row counts if any of its elements does.

FORMULA class_terms measure_mask(row_class c) {
    lane count = c.is_ordinary ? mul_add(c.x, K(0), K(1))
                               : where(follows_binary_rule(c.x, c.x), K(1), K(NAN));
    return class_terms_of(unless_ignored(count, c.x, c), K(0));
}

FORMULA void finish_mask_check(row_result *row, row_stats stats, row_target target) {
    (void)target;
    row->counts = both(row->counts, differs(stats.target_sum, K(0)));
    row->loss = at_most(stats.target_sum, K(1));
}
