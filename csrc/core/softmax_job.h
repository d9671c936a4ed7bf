// One pass of the softmax engine, as a back end receives it. Every op of the family is the same
// three steps on each row: measure it, finish its statistics, and emit a value for each class.
#pragma once

#include "core/labels.h"
#include "core/map_job.h"

// A row of probabilities may sum to less than 1, as a teacher's top k do, or round to a little
// more.
#define LARGEST_TARGET_SUM 1.05

// What the rows of `x` hold.
typedef enum {
    FROM_LOGITS,
    FROM_SOFTMAX,       // a saved softmax; the gradient is for its logits
    FROM_LOG_SOFTMAX,   // likewise
    FROM_PROBABILITIES, // the loss and gradient are those of these values themselves
    THROUGH_SOFTMAX,    // a saved softmax, with its upstream gradient as `target`
    CHECK_LABELS,       // nothing is read but the labels, which are checked and counted
    CHECK_ROWS,         // probabilities, which are checked and counted
} row_input;

typedef enum { EMIT_NOTHING, EMIT_SOFTMAX, EMIT_LOG_SOFTMAX, EMIT_GRADIENT, EMIT_COPY } row_output;

// Ranks that share a row exchange its statistics between measuring and finishing.
typedef enum { ALL_STEPS, ONLY_MEASURE, AFTER_MEASURING } row_steps;

// The fields of those statistics: a row_stats, and then x at each label. Probabilities have no
// label, so a check of them keeps its `mass` there.
enum { STAT_MAX, STAT_REST, STAT_MASS, STAT_COST, STAT_PICKED };

// Arrays are broadcast to `x`. Those with one value a row have size 1 on the class axis.
typedef struct {
    row_input input;
    row_output output;
    dtype compute;
    const view *x;
    int axis;
    row_steps steps;
    int64_t first_class,
        classes;       // x may hold only some of the classes that labels and weights span
    const view *stats; // with fields along the class axis, unless all steps are taken
    bool in_c_order;   // rows are visited in C order rather than memory order, to learn a position

    // A row's target is weights * ((1 - smoothing) * (its label or `target`) + smoothing /
    // classes).
    const view *labels, *target;
    const view *weights; // one axis, of classes
    double smoothing;
    bool ignores;
    int64_t ignore_index;
    map_input upstream; // one value a row

    const view *emitted, *losses, *sum;
    tally *counted; // a check fills this in
    bool mean;      // the sum and the gradient are divided by that count
} softmax_job;

// Whether any class but the label's has a part in the target.
static inline bool has_dense_target(const softmax_job *job) {
    return job->target || job->smoothing != 0;
}

static inline bool is_check(const softmax_job *job) { return job->input >= CHECK_LABELS; }

static inline label_rules label_rules_of(const softmax_job *job) {
    label_rules rules = {job->classes, job->ignore_index, job->ignores};
    return rules;
}

// The axes of `x` in the order of the pass, with the class axis moved to the end. Returns the
// number of rows.
static inline int64_t softmax_order(const softmax_job *job, int order[]) {
    visiting_order(job->x, job->in_c_order, order);
    int64_t rows = 1;
    int kept = 0;
    for (int place = 0; place < job->x->ndim; place++) {
        if (order[place] == job->axis)
            continue;
        rows *= job->x->shape[order[place]];
        order[kept++] = order[place];
    }
    order[kept] = job->axis;
    return rows;
}
