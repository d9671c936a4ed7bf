// What a row op's four formulas take and give:
//   class_terms measure(row_class)
//       A class's term in each of the op's sums. The row's maxima are known. So are its softmaxes
//       if the op SUMS_LATE.
//   class_terms rebase(row_stats part, const lane max[], const row_options *)
//       The sums of a part that was measured against its own maxima, as they would be against the
//       row's. They are `unchanged` if no term depends on a maximum.
//   void finish(row_result *, row_stats, row_target)
//       The row's loss, and the factors that `emit` takes.
//   lane emit(row_factors, row_class)
//       A class's probability, gradient or the like.
#pragma once

#include "math/rows/stats.h"
#include "math/sigmoid.h"

typedef struct {
#define DECLARE_REAL_OPTION(name) real name;
    ROW_OPTIONS(DECLARE_REAL_OPTION)
} row_options;

// Their initialiser, where `job` is a pointer to a row_job.
#define JOBS_OPTION(name) (real) job->name,
#define OPTIONS_OF_JOB {ROW_OPTIONS(JOBS_OPTION)}

typedef struct {
    lane x;
    lane t;                        // its part in the target, but for the label's own
    lane gap[MOST_SOFTMAXES];      // (x - max) / T, and the same for a teacher
    lane half_gap[MOST_SOFTMAXES]; // (max - x) / 2, which is finite if both are
    lane e[MOST_SOFTMAXES];        // the exponential of the gap
    lane p[MOST_SOFTMAXES];        // the probability, if the op SUMS_LATE
    lane kept;                     // as `measure` of such an op has given it
    const row_options *options;
    bool dense; // otherwise t is 0, and is better left out than multiplied
} row_class;

typedef struct {
    lane sum[MOST_SUMS];
    lane kept; // for `emit`, if the op SUMS_LATE
} class_terms;

FORMULA class_terms class_terms_of(lane first, lane second) {
    class_terms terms = {{first, second}};
    return terms;
}

FORMULA class_terms unchanged(row_stats part, const lane max[], const row_options *options) {
    (void)max, (void)options;
    return class_terms_of(part.sum[0], part.sum[1]);
}

// (x - max) / T from the half gap, with one more rounding.
FORMULA lane tempered(lane half, const row_options *options) {
    if (!MUL_ADD_IS_FUSED)
        return half / (K(-0.5) * splat(options->temperature));
    return mul_add(half, splat(-options->two_over_temperature),
                   half * splat(-options->two_over_temperature_low));
}

// What a softmax takes the exponential of.
FORMULA lane gap_of(lane x, lane max, bool is_tempered, const row_options *options) {
    return is_tempered ? tempered(half_gap(x, max), options) : below_max(x, max);
}

// A schedule that has seen that the row's maxima are finite saves two operations on each.
FORMULA void set_gaps(row_class *c, row_op op, const lane max[], bool are_finite) {
    UNROLL
    for (int side = 0; side < MOST_SOFTMAXES; side++) {
        if (side >= softmaxes_of(op))
            break;
        lane x = side == STUDENT ? c->x : c->t;
        c->half_gap[side] = are_finite ? finite_half_gap(x, max[side]) : half_gap(x, max[side]);
        c->gap[side] = row_op_has(op, TEMPERED) ? tempered(c->half_gap[side], c->options)
                       : are_finite             ? x - max[side]
                                                : below_max(x, max[side]);
    }
}

// The class's gaps must have been set.
FORMULA lane exponential_of(row_op op, row_class c, int side) {
    return row_op_has(op, HAS_SIGMOID) ? exp_neg_abs(c.x) : exp_of_rounded(c.gap[side]);
}

// A class without any probability adds nothing, even if its gap is infinite. Adding 0 drops the
// sign of a gap of 0, on which the two forms of a half gap differ at a subnormal maximum.
FORMULA lane times_exp(lane e, lane gap) {
    return where(equal(e, K(0)), K(0), mul_add(e, gap, K(0)));
}

FORMULA void set_probabilities(row_class *c, const lane rest[]) {
    UNROLL
    for (int side = 0; side < MOST_SOFTMAXES; side++)
        c->p[side] = c->e[side] * top_probability(rest[side]);
}

// With label smoothing, t = weight (retained target + spread).
typedef struct {
    lane retained, spread; // 1 - smoothing, and smoothing / classes
} smoothing;

FORMULA lane smoothed_target(lane target, lane weight, smoothing smooth) {
    return weigh(mul_add(target, smooth.retained, smooth.spread), weight);
}

typedef struct {
    // The label's t has two parts, of which the sums over classes hold only the second.
    lane hard, smoothed;
    lane upstream;        // already divided for a mean
    lane second_upstream; // if the op HAS_TWO_OUTPUTS
    lane label_e;         // the label's exponential, if the row `emits` or LOSS_READS_LABEL_E
    mask counts;          // the row is not ignored
    mask has_gradient;    // nor masked afterwards: see has_gradient_of
    bool dense;           // as in row_class
    bool emits, has_loss; // what is not wanted may be left out
    bool assumes_finite;  // the caller asks again if the loss is not, so rare cases may be left out
    const row_options *options;
} row_target;

// `code` is a label as class_of gives it. A bad one makes its row NaN.
FORMULA lane label_weight(lane code, lane class_weight) {
    return where(less(code, K(0)), where(equal(code, K(BAD_LABEL)), K(NAN), K(0)), class_weight);
}

// `weight` is from label_weight.
FORMULA void set_label_weight(row_target *target, lane weight, smoothing smooth) {
    target->hard = target->dense ? weigh(smooth.retained, weight) : weight;
    target->smoothed = target->dense ? weigh(smooth.spread, weight) : K(0);
}

// What a row adds to a sum of losses, or to their count.
FORMULA lane times_sample_weight(lane value, lane weight, mask counts) {
    return where(counts, value * weight, K(0));
}

// `upstream` is as it was given, as its product with a weight may underflow or be NaN.
FORMULA mask has_gradient_of(row_op op, row_target target, lane upstream) {
    mask is_used = differs(upstream, K(0));
    if (row_op_has(op, HAS_TWO_OUTPUTS))
        is_used = either(is_used, differs(target.second_upstream, K(0)));
    return row_op_has(op, TRAINS) ? both(target.counts, is_used) : target.counts;
}

// Only an op's own formulas read these, so it may use them as it likes. All are lanes.
typedef struct {
    lane scale;        // of a class's e or x
    lane target_scale; // of its t
    lane shift;
} row_factors;

typedef struct { // NOLINT(*Padding): see `has_gradient`
    lane loss;
    row_factors factors;
    mask counts;
    lane at_label; // the gradient at the label, where the formula for other classes would cancel
    mask has_gradient; // apart from `counts`, or nvcc spends instructions on packing the two
    lane second_output;
} row_result;
