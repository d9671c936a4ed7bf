// The dice loss of p = sigmoid(x) and a mask t. With hits = 2 sum(p t) + smooth and
// misses = sum(p (1 - t) + (1 - p) t), it is misses / (hits + misses), in which nothing cancels.
// Its gradient is p (1 - p) ((1 - t) hits - t (hits + 2 misses)) / (hits + misses)^2.
#pragma once

#include "math/losses/classification.h"
#include "math/product.h"
#include "math/rows/formulas.h"

enum { OVERLAP, MISSES }; // sum(p t), and the misses

// Whether every target lies in [0, 1] or is NaN, so that it needs no clipping, and is not ignored
// under these options. A GPU's threads would lose more by the branch than they save.
FORMULA bool is_ordinary_mask(lane t, const row_options *options) {
#ifdef ISA_scalar
    (void)t, (void)options;
    return false;
#else
    bool may_be =
        options->dice_smooth != 0 && (options->ignored < -1e-4F || options->ignored > 1.0001F);
    return !UNLIKELY(!may_be || any_lane(less(t * (K(1) - t), K(0))));
#endif
}

FORMULA lane unless_ignored(lane value, lane t, const row_options *options) {
    return where(is_ignored(t, splat(options->ignored)), K(0), value);
}

// The lesser of p and 1 - p, which is e / (1 + e), rounded less.
FORMULA lane lesser_probability(lane e) { return mul_add(-e, finite_quotient(e, K(1) + e), e); }

FORMULA class_terms dice_terms(lane x, lane e, lane t, const row_options *options) {
    lane lesser = lesser_probability(e);
    mask is_positive = greater(x, K(0));
    lane p = where(is_positive, K(1) - lesser, lesser);
    lane one_minus_p = where(is_positive, lesser, K(1) - lesser);
    // Beside any smoothing, this is too small to count. It shows that the element is not ignored.
    lane trace = at_most(splat(options->dice_smooth), K(REAL_MIN));
    return class_terms_of(mul_add(p, t, trace), mul_add(p, K(1) - t, one_minus_p * t));
}

FORMULA class_terms measure_dice(row_class c) {
    if (is_ordinary_mask(c.t, c.options))
        return dice_terms(c.x, c.e[0], c.t, c.options);
    // Without smoothing, only an infinite logit is certain. If a finite one's p underflowed, an
    // empty mask would have the denominator 0, and the loss 0 for 1.
    lane e = c.e[0];
    if (c.options->dice_smooth == 0)
        e = where(is_finite(c.x), at_least(e, K(2 * REAL_MIN)), e);
    class_terms terms = dice_terms(c.x, e, clip_to_unit(c.t), c.options);
    return class_terms_of(unless_ignored(terms.sum[OVERLAP], c.t, c.options),
                          unless_ignored(terms.sum[MISSES], c.t, c.options));
}

// part / sum^2, where `lost` is what rounding has taken from the sum. Squaring doubles that error,
// for which the gradient's many other roundings leave no room.
FORMULA lane over_square(lane part, lane sum, lane lost) {
    lane share = part / sum;
    lane remainder = (part - share * sum) - product_error(share, sum);
    return (share + mul_add(K(-2) * share, lost, remainder) / sum) / sum;
}

// Both sums are 0 if every element is ignored, or else if the denominator is 0.
FORMULA void finish_dice(row_result *row, row_stats stats, row_target target) {
    lane misses = stats.sum[MISSES];
    lane hits = mul_add(stats.sum[OVERLAP], K(2), splat(target.options->dice_smooth));
    lane sum = hits + misses;
    lane lost = at_most(hits, misses) - (sum - at_least(hits, misses));
    row->counts = both(row->counts, differs(stats.sum[OVERLAP] + misses, K(0)));
    row->loss = misses / sum;
    row->factors.scale = target.upstream * over_square(hits, sum, lost);
    lane of_target = target.upstream * over_square(mul_add(misses, K(2), hits), sum, lost);
    // It may overflow beside an empty mask, whose t of 0 must still remove it.
    row->factors.target_scale = clip(of_target, K(-REAL_MAX), K(REAL_MAX));
}

FORMULA lane dice_gradient(row_factors row, lane e, lane t) {
    lane lesser = lesser_probability(e);
    return mul_add(-lesser, lesser, lesser) * mul_add(K(1) - t, row.scale, -t * row.target_scale);
}

FORMULA lane emit_dice(row_factors row, row_class c) {
    if (is_ordinary_mask(c.t, c.options))
        return dice_gradient(row, c.e[0], c.t);
    return unless_ignored(dice_gradient(row, c.e[0], clip_to_unit(c.t)), c.t, c.options);
}

// The check of a mask, in x. A row counts if any of its elements does.

FORMULA class_terms measure_mask(row_class c) {
    if (is_ordinary_mask(c.x, c.options))
        return class_terms_of(mul_add(c.x, K(0), K(1)), K(0));
    lane count = where(follows_binary_rule(c.x, c.x), K(1), K(NAN));
    return class_terms_of(unless_ignored(count, c.x, c.options), K(0));
}

FORMULA void finish_mask_check(row_result *row, row_stats stats, row_target target) {
    (void)target;
    row->counts = both(row->counts, differs(stats.sum[0], K(0)));
    row->loss = at_most(stats.sum[0], K(1));
}
