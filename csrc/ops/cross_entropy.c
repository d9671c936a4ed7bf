// The softmax training loss, with its gradient.
#include "ops/cross_entropy.h"

enum { LOGITS, TARGET, WEIGHT, IGNORE_INDEX, SMOOTHING, REDUCTION, RETURN_GRAD, OUT_GRAD };
enum { AXIS = AFTER_CROSS_ENTROPY };

// One-hot integers count too, but not beside a shard, which may be one class wide as labels are.
static bool holds_probabilities(const op_call *c) {
    const view *target = array_argument(c, TARGET);
    bool takes_one_hot = c->op == &cross_entropy_ops[0] && c->classes > 1;
    return (is_float(target->type) || takes_one_hot) &&
           same_shape(target, array_argument(c, LOGITS));
}

bool plan_cross_entropy(op_call *c) {
    const view *logits = array_argument(c, LOGITS);
    if (holds_probabilities(c) && c->classes < 2)
        return fail(&c->failed, VALUE_ERROR,
                    "target has shape %s and holds probabilities, expected two classes or more on "
                    "axis %d; for one logit, see binary_cross_entropy_with_logits",
                    shape_text(logits).text, c->axis);
    warn_of_unused_ignore_index(c, &c->arguments[IGNORE_INDEX], holds_probabilities(c));
    warn_of_unused_upstream(c, OUT_GRAD, RETURN_GRAD);
    int64_t how = c->arguments[REDUCTION].integer;
    view loss;
    shape_of_loss(&loss, c, how);
    return (holds_probabilities(c) || require_labels(c, TARGET)) &&
           require_class_weights(c, WEIGHT) && require_unit_interval(c, SMOOTHING) &&
           require_broadcast(c, OUT_GRAD, &loss, "the loss") &&
           declare_loss(c, compute_dtype(logits->type), &loss, how) &&
           (!c->arguments[RETURN_GRAD].integer || declare_like_main(c));
}

void describe_cross_entropy(row_work *work, const op_call *c) {
    start_rows(work, c, FROM_LOGITS, EMIT_NOTHING);
    if (holds_probabilities(c)) {
        work->job.target = array_argument(c, TARGET);
        work->checked = TARGET;
    } else {
        use_labels(work, c, TARGET, &c->arguments[IGNORE_INDEX]);
    }
    use_class_weights(work, c, WEIGHT);
    work->job.smoothing = c->arguments[SMOOTHING].real;
}

void use_cross_entropy_results(row_work *work, const op_call *c) {
    use_upstream(work, c, OUT_GRAD, false);
    use_loss(work, &c->results[0], false);
    work->job.mean = c->arguments[REDUCTION].integer == REDUCE_MEAN;
    if (c->arguments[RETURN_GRAD].integer) {
        work->job.output = EMIT_GRADIENT;
        work->job.emitted = &c->results[1].array;
    }
}

static bool plan(op_call *c) {
    return find_class_axis(c, c->arguments[AXIS].integer) && plan_cross_entropy(c);
}

static bool run(op_call *c) {
    row_work work;
    describe_cross_entropy(&work, c);
    use_cross_entropy_results(&work, c);
    return run_rows(c, &work, c->arguments[CROSS_ENTROPY_VALIDATE].integer);
}

const op cross_entropy_ops[] = {
    {"cross_entropy", plan, run, .parameters = {CROSS_ENTROPY_PARAMETERS, {"axis", INTEGER}}},
    {NULL},
};
