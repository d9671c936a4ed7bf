#include "ops/rows.h"

static bool is_among_class_axes(const op_call *c, int axis) {
    return axis == c->classes.axis || c->classes.more_axes >> axis & 1;
}

bool find_class_axis(op_call *c, int64_t requested) {
    const view *x = &c->x->array;
    const char *name = name_of(c->x);
    // An op that takes several axes sums over an image's elements.
    bool of_classes = !c->axis->spec || c->axis->spec->kind != AXES;
    if (x->ndim == 0)
        return fail(&c->failed, VALUE_ERROR, "%s has shape (), expected an axis of %s", name,
                    of_classes ? "classes" : "elements");
    if (requested < -x->ndim || requested >= x->ndim)
        return fail(&c->failed, VALUE_ERROR, "axis is %lld, expected %d to %d, as %s has shape %s",
                    (long long)requested, -x->ndim, x->ndim - 1, name, shape_text(x).text);
    int axis = (int)(requested < 0 ? requested + x->ndim : requested);
    if (x->shape[axis] == 0)
        return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected at least one %s on axis %d",
                    name, shape_text(x).text, of_classes ? "class" : "element", axis);
    if (c->classes.count == 0) {
        c->classes.axis = axis;
        c->classes.count = x->shape[axis];
        return true;
    }
    if (is_among_class_axes(c, axis))
        return fail(&c->failed, VALUE_ERROR, "axis names axis %d twice, expected each once", axis);
    c->classes.more_axes |= (uint64_t)1 << axis;
    c->classes.count = (int64_t)((uint64_t)c->classes.count * (uint64_t)x->shape[axis]);
    return true;
}

void shape_of_rows(view *rows, const op_call *c, bool with_axis) {
    view_assign(rows, &c->x->array);
    for (int axis = rows->ndim - 1; axis >= 0; axis--) {
        if (!is_among_class_axes(c, axis))
            continue;
        rows->shape[axis] = 1;
        if (!with_axis)
            view_drop_axis(rows, axis);
    }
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
            "ignore_index has no effect on probabilities; to drop a row, make it all 0 or, "
            "beside a z_loss, give it a sample_weight of 0");
    const view *weights = &c->weight->array;
    return (probabilities ? require_same_shape(c, c->target, c->x) : require_labels(c)) &&
           (!c->weight->given || (weights->ndim == 1 && weights->shape[0] == c->classes.count) ||
            fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected (%lld,), one for each class",
                 name_of(c->weight), shape_text(weights).text, (long long)c->classes.count));
}

bool plan_training_results(op_call *c) {
    view rows;
    shape_of_rows(&rows, c, false);
    return require_numbers(c) && require_sample_weight_shape(c, &rows, "the unreduced loss") &&
           declare_loss(c, compute_dtype(c->x->array.type), &rows) && declare_derivatives(c);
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
    if (!require_targets(c, probabilities) || !plan_training_results(c))
        return false;
    if (!c->hess)
        return true;
    c->results[c->hess - c->results].has_own_pass = true;
    return formula_of(c) != ROW_REGULARIZED ||
           fail(&c->failed, VALUE_ERROR,
                "return_hess is True, expected False with softcap or z_loss");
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

const view *with_class_axes(view *to, const view *array, const row_job *job, bool has_axes) {
    if (!array || has_axes || array->ndim == 0)
        return array;
    view_assign(to, array);
    to->ndim = job->x->ndim;
    for (int axis = to->ndim - 1, own = array->ndim - 1; axis >= 0; axis--) {
        bool is_own = own >= 0 && !is_class_axis(job, axis);
        to->shape[axis] = is_own ? array->shape[own] : 1;
        to->strides[axis] = is_own ? array->strides[own--] : 0;
    }
    return to;
}

void start_rows(row_work *work, const op_call *c, row_op formula) {
    const view *x = &c->x->array;
    const view *target = array_if_given(c->target);
    bool ignores = c->ignore_index->given && !c->classes.probabilities;
    row_job *job = &work->job;
    *job = (row_job){.op = formula,
                     .compute = compute_dtype(x->type),
                     .x = x,
                     .axis = c->classes.axis,
                     .more_axes = c->classes.more_axes,
                     .first_class = c->classes.first,
                     .rules = {c->classes.count, ignores ? c->ignore_index->integer : 0, ignores},
                     .weights = array_if_given(c->weight),
                     .smoothing = c->label_smoothing->real,
                     .z_loss = c->z_loss->real,
                     .upstream = input_from(c, c->upstream),
                     .emitted = array_of(c->output)};
    if (c->softcap->given) {
        job->softcap = as_computed(c, c->softcap->real);
        job->two_over_softcap = 2 / job->softcap;
    }
    if (c->temperature->given) {
        // The first part of 2 / T is a little low, so that the second is positive. Then an infinite
        // gap times each has one sign.
        job->temperature = as_computed(c, c->temperature->real);
        job->two_over_temperature = as_computed(c, 2 / job->temperature * (1 - 0x1p-12));
        job->two_over_temperature_low =
            fma(-job->two_over_temperature, job->temperature, 2) / job->temperature;
    }
    if (c->classes.probabilities)
        job->target = target;
    else if (target)
        job->labels = with_class_axes(&work->labels, target, job, target->ndim == x->ndim);
    job->upstream.array =
        with_class_axes(&work->upstream, job->upstream.array, job, c->classes.in_loss);
    job->sample_weights =
        with_class_axes(&work->sample_weights, array_if_given(c->sample_weight), job, false);
    if (c->loss && c->loss->reduced)
        job->sum = &c->loss->array;
    else
        job->losses = with_class_axes(&work->losses, array_of(c->loss), job, c->classes.in_loss);
    work->counted = NULL;
}

// The Hessian's pass comes first, as the gradient may overwrite an input, unless it does so itself.
static bool run_passes(op_call *c, const row_job *job) {
    if (!c->hess)
        return run_row_job(c, job);
    row_job hessian = *job;
    hessian.op = ROW_HESSIAN;
    hessian.emitted = &c->hess->array;
    hessian.losses = hessian.sum = NULL;
    return c->hess->lies_over_input ? run_row_job(c, job) && run_row_job(c, &hessian)
                                    : run_row_job(c, &hessian) && run_row_job(c, job);
}

// An in-place call checks first. Any other queues the job first, so a GPU works while we wait.
bool run_and_check(op_call *c, row_work *work, target_check *require) {
    bool checks = require && c->validate->integer;
    if (c->reduction->integer == REDUCE_MEAN && !work->job.mean)
        work->job.mean = work->counted;
    return (!checks || !c->in_place || require(c, work)) && run_passes(c, &work->job) &&
           (!checks || c->in_place || require(c, work));
}

static const tally *count_rows_of_call(op_call *c) {
    row_work work;
    start_rows(&work, c, formula_of(c));
    return count_labels(c, &work.job, true);
}

bool require_counted_rows(op_call *c, const row_work *work) {
    const row_job *job = &work->job;
    return require_good_labels(c, job, work->counted) &&
           (job->mean != work->counted ||
            require_weight_scale(c, work->counted, count_rows(job->x, job->axis),
                                 count_rows_of_call));
}

bool run_row_work(op_call *c, row_work *work) {
    const row_job *job = &work->job;
    // Paddle's soft labels may hold anything.
    if (c->validate->integer && job->target && !c->soft_label->integer &&
        !row_op_has(job->op, NEEDS_TARGET) && !require_probabilities(c, job))
        return false;
    bool weighs = c->returns_total_weight || (c->reduction->integer == REDUCE_MEAN && !job->mean);
    if (weighs || (c->validate->integer && job->labels)) {
        work->counted = count_labels(c, job, weighs);
        if (!work->counted)
            return false;
    }
    return run_and_check(c, work, job->labels || checks_weights(c) ? require_counted_rows : NULL);
}

bool run_rows(op_call *c, row_op formula) {
    row_work work;
    start_rows(&work, c, formula);
    return run_row_work(c, &work);
}
