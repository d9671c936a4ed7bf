// What the ops over a class axis share: planning from their arguments, and running their job.
#pragma once

#include "ops/targets.h"

// clang-format off
#define IGNORED_LABEL_PARAMETER NAMED(ignore_index, INTEGER, .optional = true)
#define CLASS_WEIGHTS(name) {name, ARRAY, AS(weight), .optional = true, .shared = true}
#define TEMPERATURE NAMED(temperature, REAL, .rule = POSITIVE | BOUNDED)
#define SOFTCAP NAMED(softcap, REAL, .optional = true, .rule = POSITIVE | BOUNDED)
#define ROW_TRAINING_PARAMETERS \
    NAMED(sample_weight, WEIGHTS, .optional = true, .as_array = true, .shared = true), REDUCTION, \
    NAMED(return_grad, FLAG), OUT_GRAD(.optional = true), VALIDATE
#define CROSS_ENTROPY_PARAMETERS \
    {"logits", ARRAY, AS(x)}, NAMED(target, ARRAY), CLASS_WEIGHTS("weight"), \
    IGNORED_LABEL_PARAMETER, LABEL_SMOOTHING, SOFTCAP, \
    NAMED(z_loss, REAL, .rule = NOT_NEGATIVE | BOUNDED), ROW_TRAINING_PARAMETERS
// clang-format on

// Adds an axis to the call's `classes`, which everything below uses. Fails if it is missing or
// empty.
bool find_class_axis(op_call *, int64_t requested);

// The shape of x with one value a row, and the class axes dropped or left with size 1.
void shape_of_rows(view *rows, const op_call *, bool with_axis);

// Checks the shapes of the class weights and the target, which holds probabilities or labels.
bool require_targets(op_call *, bool probabilities);

// Ends the plan of a training loss: checks its options and sample_weight, and declares its results.
bool plan_training_results(op_call *);
// Plans cross_entropy. `takes_one_hot` lets integers count as probabilities.
bool plan_cross_entropy(op_call *, bool takes_one_hot);
// Plans Paddle's pair: (softmax, loss) or, given an upstream gradient, the gradient.
bool plan_paddle_pair(op_call *);

// Plans a loss of labels with the layout of ONNX or, given an upstream gradient, its gradient.
bool plan_classes_on_axis_1(op_call *);

// A job, with the views that it points to.
typedef struct {
    row_job job;
    view labels, upstream, sample_weights, losses;
    const tally *counted; // the count or check of its targets, once that has started
} row_work;

// The op's own, unless a softcap or z_loss calls for the regularized cross-entropy.
static inline row_op formula_of(const op_call *c) {
    return c->softcap->given || c->z_loss->real != 0 ? ROW_REGULARIZED : (row_op)c->op->formula;
}

// Gives an array of rows the class axes, with size 1, unless it has them. It may be NULL.
const view *with_class_axes(view *to, const view *array, const row_job *, bool has_axes);

// Describes the call: all of its arguments and results.
void start_rows(row_work *, const op_call *, row_op);

// Runs the job, and has `require` look at what `counted` has found, if the call validates.
typedef bool target_check(op_call *, const row_work *);
bool run_and_check(op_call *, row_work *, target_check *require);
// The check for count_labels: of the labels, and of a mean's weights.
target_check require_counted_rows;

// Checks and counts labels or probabilities as far as that is needed, and runs the job or op.
bool run_row_work(op_call *, row_work *);
bool run_rows(op_call *, row_op);

static inline bool run_row_job(op_call *c, const row_job *job) {
    return c->ctx.backend->rows(&c->ctx, job);
}
