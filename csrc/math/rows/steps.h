// What a row op's three formulas take and give:
//   class_terms measure(row_class)
//   void finish(row_result *, row_stats, row_target)
//   lane emit(row_result, row_class)
#pragma once

#include "math/rows/stats.h"

typedef struct {
#define DECLARE_REAL_OPTION(name) real name;
    ROW_OPTIONS(DECLARE_REAL_OPTION)
} row_options;

// Their initialiser, where `job` is a pointer to a row_job.
#define JOBS_OPTION(name) (real) job->name,
#define OPTIONS_OF_JOB {ROW_OPTIONS(JOBS_OPTION)}

typedef struct {
    lane x;
    lane t;                // its part in the target, but for the label's own
    lane max, teacher_max; // of the row, while measuring
    const row_options *options;
    bool dense;       // otherwise t is 0, and is better left out than multiplied
    bool is_ordinary; // a schedule has seen that it is, as dice.h or divergence.h defines that
} row_class;

// What one class adds to the sums of that name in row_stats. Only a teacher's op has the others.
enum { TARGET_SUM, WEIGHTED_GAP, USUAL_SUMS };
enum { SHRUNK_GAP = USUAL_SUMS, EXP_SUM, MAXIMA, TEACHER_MAXIMA, MOST_SUMS };

typedef struct {
    lane sum[MOST_SUMS];
    lane saved_x, saved_t; // of an op that NEEDS_TARGET: see as_saved
} class_terms;

FORMULA class_terms class_terms_of(lane target_sum, lane weighted_gap) {
    class_terms terms = {{target_sum, weighted_gap}};
    return terms;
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
    lane upstream;     // already divided for a mean
    mask counts;       // the row is not ignored
    mask has_gradient; // nor masked afterwards: see has_gradient_of
    bool emits;        // otherwise only the loss is wanted
    const row_options *options;
} row_target;

// `code` is a label as class_of gives it. A bad one makes its row NaN.
FORMULA lane label_weight(lane code, lane class_weight) {
    return where(less(code, K(0)), where(equal(code, K(BAD_LABEL)), K(NAN), K(0)), class_weight);
}

// What a row adds to a sum of losses, or to their count.
FORMULA lane times_sample_weight(lane value, lane weight, mask counts) {
    return where(counts, value * weight, K(0));
}

// `upstream` is as it was given, as its product with a weight may underflow or be NaN.
FORMULA mask has_gradient_of(row_op op, mask counts, lane upstream) {
    return row_op_has(op, TRAINS) ? both(counts, differs(upstream, K(0))) : counts;
}

// `weight` is from label_weight.
FORMULA row_target target_of_row(lane weight, smoothing smooth, lane upstream, mask counts,
                                 mask has_gradient, bool emits, const row_options *options) {
    row_target target = {weigh(smooth.retained, weight),
                         weigh(smooth.spread, weight),
                         upstream,
                         counts,
                         has_gradient,
                         emits,
                         options};
    return target;
}

// A row's loss, and what emitting it takes.
typedef struct { // NOLINT(*Padding): see `has_gradient`
    lane loss;
    lane max;
    lane scale;    // of the class's probability, or what to subtract from its x or t
    lane upstream; // what the gradient takes t times
    lane at_label; // the gradient at the label, where the formula for other classes would cancel
    mask counts;
    lane exp_sum, teacher_max;
    mask has_gradient; // apart from `counts`, or nvcc spends instructions on packing the two
} row_result;
