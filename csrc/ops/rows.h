// What the ops over a class axis share: planning from their arguments, and running their job.
#pragma once

#include "ops/targets.h"

// clang-format off
#define IGNORED_LABEL_PARAMETER NAMED(ignore_index, INTEGER, .optional = true)
#define CLASS_WEIGHTS(name) {name, ARRAY, AS(weight), .optional = true, .shared = true}
#define CROSS_ENTROPY_PARAMETERS \
    {"logits", ARRAY, AS(x)}, NAMED(target, ARRAY), CLASS_WEIGHTS("weight"), \
    IGNORED_LABEL_PARAMETER, LABEL_SMOOTHING, REDUCTION, \
    NAMED(return_grad, FLAG), OUT_GRAD(.optional = true), VALIDATE
// clang-format on

// Sets the call's `classes`, which everything below uses. Fails if the axis is missing or empty.
bool find_class_axis(op_call *, int64_t requested);

// The shape of x with one value a row, and the class axis dropped or left with size 1.
void shape_of_rows(view *rows, const op_call *, bool with_axis);

// Checks the shapes of the class weights and the target, which holds probabilities or labels.
bool require_targets(op_call *, bool probabilities);

// Plans the training loss. `takes_one_hot` lets integers count as probabilities.
bool plan_cross_entropy(op_call *, bool takes_one_hot);
// Plans Paddle's pair: (softmax, loss) or, given an upstream gradient, the gradient.
bool plan_paddle_pair(op_call *);

// Plans a loss of labels with the layout of ONNX or, given an upstream gradient, its gradient.
bool plan_classes_on_axis_1(op_call *);

// A job, with the views that it points to.
typedef struct {
    row_job job;
    view labels, upstream, losses;
    int64_t rows;
} row_work;

// Describes the call: all of its arguments and results.
void start_rows(row_work *, const op_call *, row_op);

// Checks and counts the targets as far as that is needed, and runs the op.
bool run_rows(op_call *, row_op);

static inline bool run_row_job(op_call *c, const row_job *job) {
    return c->ctx.backend->rows(&c->ctx, job);
}
