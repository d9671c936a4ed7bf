// The Tversky loss of a class's probabilities p. With hits = 2 TP + smooth and
// misses = 2 alpha FP + 2 beta FN, it is misses / (hits + misses), in which nothing cancels.
//
// Its slope v in a position's p is b = 2 alpha hits / (hits + misses)^2, but where the class is the
// label it is -a = -2 (beta hits + misses) / (hits + misses)^2. Through the softmax, the gradient
// is p (v - sum(p v)). At the label that is -p (a (1 - p) + the others' sum(p b)), which keeps the
// digits of a confident position.
#pragma once

#include "core/softmax_dice_job.h"
#include "core/total.h"
#include "math/items.h"
#include "math/rows/softmax.h"

typedef struct {
    lane label;   // as class_of gives it
    lane rest;    // of the softmax
    lane inverse; // turns an exponential into p. It is NaN for a bad label
} dice_position;

FORMULA dice_position position_of(lane label, normalizer n) {
    lane rest = rest_or_nan(n);
    dice_position at = {label, rest, label_weight(label, K(1)) * top_probability(rest)};
    return at;
}

FORMULA mask position_counts(dice_position at) { return differs(at.label, K(IGNORED_LABEL)); }

enum { TRUE_POSITIVES, FALSE_POSITIVES, FALSE_NEGATIVES, DICE_SUMS };

typedef struct {
    lane sum[DICE_SUMS];
} overlap_terms;

// Without smoothing, a finite logit's p may not underflow: an absent class would then have the
// denominator 0, and the loss 0 for 1.
FORMULA lane least_probability(lane x) {
    return where(greater(x, K(-INFINITY)), K(REAL_MIN), K(0));
}

FORMULA void add_position(overlap_terms *terms, dice_position at, int64_t c, lane e, lane least) {
    mask is_label = equal(at.label, K(c));
    lane p = where(position_counts(at), at_least(e * at.inverse, least), K(0));
    terms->sum[TRUE_POSITIVES] += where(is_label, p, K(0));
    terms->sum[FALSE_POSITIVES] += where(is_label, K(0), p);
    terms->sum[FALSE_NEGATIVES] -= where(is_label, shortfall(e, at.rest) * at.inverse, K(0));
}

// A class's sums over one chunk of positions.
typedef struct {
    compensated sum[DICE_SUMS];
    bool has_positions;
} dice_part;

// An item's slopes in a position's p, as above.
typedef struct {
    real a, b;
} dice_slopes;

// `parts` has each class of each chunk of each group.
FORMULA void finish_dice_item(const softmax_dice_job *job, const dice_part *parts, int64_t chunks,
                              int64_t item) {
    int64_t classes = job->softmax.rules.classes;
    dice_part all = {{{0, 0}}, false};
    parts += item / classes * chunks * classes + item % classes;
    for (int64_t chunk = 0; chunk < chunks; chunk++, parts += classes) {
        UNROLL
        for (int i = 0; i < DICE_SUMS; i++)
            compensated_merge(&all.sum[i], parts->sum[i]);
        all.has_positions |= parts->has_positions;
    }
    if (!all.has_positions)
        ignore_item(job->items, item);
    // A common factor keeps the product of alpha and a least probability from underflowing.
    const double lift = 0x1p20;
    double hits = lift * (2 * compensated_value(all.sum[TRUE_POSITIVES]) + job->smooth);
    double misses = 2 * (job->alpha * (lift * compensated_value(all.sum[FALSE_POSITIVES])) +
                         job->beta * (lift * compensated_value(all.sum[FALSE_NEGATIVES])));
    double sum = hits + misses == 0 ? HUGE_VAL : hits + misses;
    set_item_loss(job->items, item, misses / sum);
    dice_slopes *slopes = (dice_slopes *)job->slopes + item;
    slopes->a = (real)(2 * lift * (job->beta * (hits / sum) + misses / sum) / sum);
    slopes->b = (real)(2 * lift * (job->alpha * (hits / sum)) / sum);
}

// The slopes of the call's loss, and not just of the item's own.
INLINE dice_slopes slopes_of_item(const softmax_dice_job *job, int64_t item) {
    dice_slopes own = ((const dice_slopes *)job->slopes)[item];
    dice_slopes slopes = {times_item_factor(job->items, item, own.a),
                          times_item_factor(job->items, item, own.b)};
    return slopes;
}

// What a position's gradient needs of all its classes.
typedef struct {
    lane others;           // sum(e b), without the label
    lane_sum earlier;      // the same, for the blocks of classes before
    lane label_e, label_a; // 0 without a label
} slope_sums;

FORMULA void add_slope(slope_sums *sums, dice_position at, int64_t c, lane e, dice_slopes own) {
    mask is_label = equal(at.label, K(c));
    if (UNLIKELY(c % 16 == 15)) {
        add_finite(&sums->earlier, sums->others);
        sums->others = K(0);
    }
    sums->others += where(is_label, K(0), e * splat(own.b));
    sums->label_e = where(is_label, e, sums->label_e);
    sums->label_a = where(is_label, splat(own.a), sums->label_a);
}

typedef struct {
    lane mean;     // sum(p v)
    lane at_label; // v - sum(p v)
} centred_slopes;

FORMULA centred_slopes centre_slopes(slope_sums sums, dice_position at) {
    lane others = sums.earlier.sum + sums.others;
    centred_slopes found = {at.inverse * mul_add(-sums.label_e, sums.label_a, others),
                            at.inverse *
                                mul_add(sums.label_a, shortfall(sums.label_e, at.rest), -others)};
    return found;
}

FORMULA lane softmax_dice_gradient(centred_slopes centred, dice_position at, int64_t c, lane e,
                                   dice_slopes own) {
    lane slope = where(equal(at.label, K(c)), centred.at_label, splat(own.b) - centred.mean);
    return where(position_counts(at), (e * at.inverse) * slope, K(0));
}
