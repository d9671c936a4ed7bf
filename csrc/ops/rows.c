#include "ops/rows.h"

bool find_class_axis(op_call *c, int64_t requested) {
    const view *x = &c->x->array;
    const char *name = name_of(c->x);
    if (x->ndim == 0)
        return fail(&c->failed, VALUE_ERROR, "%s has shape (), expected an axis of classes", name);
    if (requested < -x->ndim || requested >= x->ndim)
        return fail(&c->failed, VALUE_ERROR, "axis is %lld, expected %d to %d, as %s has shape %s",
                    (long long)requested, -x->ndim, x->ndim - 1, name, shape_text(x).text);
    c->classes.axis = (int)(requested < 0 ? requested + x->ndim : requested);
    c->classes.count = x->shape[c->classes.axis];
    return c->classes.count > 0 ||
           fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected at least one class on axis %d",
                name, shape_text(x).text, c->classes.axis);
}

void shape_of_rows(view *rows, const op_call *c, bool with_axis) {
    view_assign(rows, &c->x->array);
    rows->shape[c->classes.axis] = 1;
    if (!with_axis)
        view_drop_axis(rows, c->classes.axis);
}

static bool require_labels(op_call *c) {
    const view *labels = &c->target->array;
    view rows;
    shape_of_rows(&rows, c, labels->ndim == c->x->array.ndim);
    if (same_shape(labels, &rows))
        return true;
    shape_of_rows(&rows, c, false);
    return fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected %s: a label for each row of %s, which has shape %s with "
                "classes on axis %d",
                name_of(c->target), shape_text(labels).text, shape_text(&rows).text, name_of(c->x),
                shape_text(&c->x->array).text, c->classes.axis);
}

bool require_targets(op_call *c, bool probabilities) {
    c->classes.probabilities = probabilities;
    warn_if(c, probabilities && c->ignore_index->given && c->ignore_index->integer >= 0,
            "ignore_index has no effect on probabilities; to drop a row, make it all 0");
    const view *weights = &c->weight->array;
    return (probabilities ? require_same_shape(c, c->target, c->x) : require_labels(c)) &&
           (!c->weight->given || (weights->ndim == 1 && weights->shape[0] == c->classes.count) ||
            fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected (%lld,), one for each class",
                 name_of(c->weight), shape_text(weights).text, (long long)c->classes.count));
}

bool plan_cross_entropy(op_call *c, bool takes_one_hot) {
    const view *logits = &c->x->array;
    bool probabilities =
        same_shape(&c->target->array, logits) &&
        (is_float(c->target->array.type) || (takes_one_hot && c->classes.count > 1));
    if (probabilities && c->classes.count < 2)
        return fail(&c->failed, VALUE_ERROR,
                    "target has shape %s and holds probabilities, expected two classes or more on "
                    "axis %d; for one logit, see binary_cross_entropy_with_logits",
                    shape_text(logits).text, c->classes.axis);
    view rows;
    shape_of_rows(&rows, c, false);
    return require_targets(c, probabilities) && require_numbers(c) &&
           declare_loss(c, compute_dtype(logits->type), &rows) && declare_derivatives(c);
}

bool plan_paddle_pair(op_call *c) {
    view rows;
    shape_of_rows(&rows, c, true);
    c->classes.in_loss = true;
    c->output = require_targets(c, c->soft_label->integer) ? declare_like_x(c) : NULL;
    return c->output && (c->upstream->given ? require_broadcast(c, c->upstream, &rows, "the loss")
                                            : declare_loss(c, c->output->array.type, &rows));
}

bool plan_classes_on_axis_1(op_call *c) {
    const view *scores = &c->x->array;
    if (scores->ndim < 2)
        return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected (N, C) or (N, C, D1, ...)",
                    name_of(c->x), shape_text(scores).text);
    if (!find_class_axis(c, 1) || !require_targets(c, false))
        return false;
    view loss;
    shape_of_rows(&loss, c, false);
    if (c->reduction->integer != REDUCE_NONE)
        loss.ndim = 0;
    if (c->upstream->given ? !require_broadcast(c, c->upstream, &loss, "the loss")
                           : !declare_loss(c, result_dtype(scores->type), &loss))
        return false;
    bool has_output = c->upstream->given || c->return_log_prob->integer;
    c->output = has_output ? declare_like_x(c) : NULL;
    return c->output || !has_output;
}

// Gives an array of rows a class axis of size 1, unless it has one or would broadcast past it.
static const view *with_class_axis(view *to, const view *array, const row_job *job, bool has_axis) {
    int axes_after = job->x->ndim - 1 - job->axis;
    if (!array || has_axis || array->ndim <= axes_after)
        return array;
    view_assign(to, array);
    int axis = to->ndim++ - axes_after;
    for (int i = to->ndim - 1; i > axis; i--) {
        to->shape[i] = to->shape[i - 1];
        to->strides[i] = to->strides[i - 1];
    }
    to->shape[axis] = 1;
    to->strides[axis] = 0;
    return to;
}

void start_rows(row_work *work, const op_call *c, row_op formula) {
    const view *x = &c->x->array;
    const view *target = c->target->given ? &c->target->array : NULL;
    bool ignores = c->ignore_index->given;
    row_job *job = &work->job;
    *job = (row_job){.op = formula,
                     .compute = compute_dtype(x->type),
                     .x = x,
                     .axis = c->classes.axis,
                     .first_class = c->classes.first,
                     .rules = {c->classes.count, ignores ? c->ignore_index->integer : 0, ignores},
                     .weights = c->weight->given ? &c->weight->array : NULL,
                     .smoothing = c->label_smoothing->real,
                     .upstream = input_from(c, c->upstream),
                     .emitted = array_of(c->output)};
    if (c->classes.probabilities)
        job->target = target;
    else if (target)
        job->labels = with_class_axis(&work->labels, target, job, target->ndim == x->ndim);
    job->upstream.array =
        with_class_axis(&work->upstream, job->upstream.array, job, c->classes.in_loss);
    if (c->loss && c->loss->reduced)
        job->sum = &c->loss->array;
    else
        job->losses = with_class_axis(&work->losses, array_of(c->loss), job, c->classes.in_loss);
    int order[MAX_DIMS];
    work->rows = row_order(x, job->axis, true, order);
}

bool run_rows(op_call *c, row_op formula) {
    row_work work;
    start_rows(&work, c, formula);
    bool checks_labels = c->validate->integer && work.job.labels;
    // Paddle's soft labels may hold anything.
    if (c->validate->integer && work.job.target && !c->soft_label->integer &&
        !require_probabilities(c, &work.job))
        return false;
    bool mean = c->reduction->integer == REDUCE_MEAN;
    if (!checks_labels && !mean)
        return run_row_job(c, &work.job);
    const tally *counted = count_labels(c, &work.job, work.rows, mean);
    work.job.mean = mean ? counted : NULL;
    // An in-place call checks first. Any other queues the job first, so a GPU works while we wait.
    return counted && (!checks_labels || !c->in_place || require_good_labels(c, counted)) &&
           run_row_job(c, &work.job) &&
           (!checks_labels || c->in_place || require_good_labels(c, counted));
}
