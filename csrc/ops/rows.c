#include "ops/rows.h"

#include "ops/map.h"

bool find_class_axis(op_call *c, int64_t requested) {
    const view *x = main_operand(c);
    const char *name = parameter_name(c, c->op->main);
    if (x->ndim == 0)
        return fail(&c->failed, VALUE_ERROR, "%s has shape (), expected an axis of classes", name);
    if (requested < -x->ndim || requested >= x->ndim)
        return fail(&c->failed, VALUE_ERROR, "axis is %lld, expected %d to %d, as %s has shape %s",
                    (long long)requested, -x->ndim, x->ndim - 1, name, shape_text(x).text);
    c->axis = (int)(requested < 0 ? requested + x->ndim : requested);
    c->first_class = 0;
    c->classes = x->shape[c->axis];
    return c->classes > 0 ||
           fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected at least one class on axis %d",
                name, shape_text(x).text, c->axis);
}

void shape_of_rows(view *rows, const op_call *c, bool keep_axis) {
    view_assign(rows, main_operand(c));
    rows->shape[c->axis] = 1;
    if (keep_axis)
        return;
    rows->ndim--;
    for (int i = c->axis; i < rows->ndim; i++) {
        rows->shape[i] = rows->shape[i + 1];
        rows->strides[i] = rows->strides[i + 1];
    }
}

bool declare_like_main(op_call *c) {
    return declare_result(c, result_dtype(main_operand(c)->type), main_operand(c));
}

void shape_of_loss(view *loss, const op_call *c, int64_t how) {
    shape_of_rows(loss, c, false);
    if (how != REDUCE_NONE)
        loss->ndim = 0;
}

bool declare_loss(op_call *c, dtype type, const view *shape, int64_t how) {
    return how == REDUCE_NONE ? declare_result(c, type, shape) : declare_reduced(c, type);
}

bool require_labels(op_call *c, int index) {
    const view *labels = array_argument(c, index);
    view rows;
    shape_of_rows(&rows, c, labels->ndim == main_operand(c)->ndim);
    if (same_shape(labels, &rows))
        return true;
    shape_of_rows(&rows, c, false);
    return fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected %s: a label for each row of %s, which has shape %s with "
                "classes on axis %d",
                parameter_name(c, index), shape_text(labels).text, shape_text(&rows).text,
                parameter_name(c, c->op->main), shape_text(main_operand(c)).text, c->axis);
}

bool require_class_weights(op_call *c, int index) {
    const view *weights = array_argument(c, index);
    return !c->arguments[index].given || (weights->ndim == 1 && weights->shape[0] == c->classes) ||
           fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected (%lld,), one for each class",
                parameter_name(c, index), shape_text(weights).text, (long long)c->classes);
}

void warn_of_unused_ignore_index(op_call *c, const argument *ignore_index, bool probabilities) {
    warn_if(c, probabilities && ignore_index->given && ignore_index->integer >= 0,
            "ignore_index has no effect on probabilities; to drop a row, make it all 0");
}

// Gives an array of rows a class axis of size 1, unless it has one or would broadcast past it.
static const view *with_class_axis(view *to, const view *array, const softmax_job *job,
                                   bool has_axis) {
    int axes_after = job->x->ndim - 1 - job->axis;
    if (has_axis || array->ndim <= axes_after)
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

void start_rows(row_work *work, const op_call *c, row_input input, row_output output) {
    const view *x = main_operand(c);
    work->job = (softmax_job){.input = input,
                              .output = output,
                              .compute = compute_dtype(x->type),
                              .x = x,
                              .axis = c->axis,
                              .first_class = c->first_class,
                              .classes = c->classes,
                              .upstream = {NULL, 1}};
    work->checked = -1;
}

void use_labels(row_work *work, const op_call *c, int index, const argument *ignore_index) {
    const view *labels = array_argument(c, index);
    work->job.labels =
        with_class_axis(&work->labels, labels, &work->job, labels->ndim == work->job.x->ndim);
    work->job.ignores = ignore_index->given;
    work->job.ignore_index = ignore_index->given ? ignore_index->integer : 0;
    work->checked = index;
}

void use_each_as_label(softmax_job *job, view *storage, const view *labels) {
    view_assign(storage, labels);
    job->axis = storage->ndim++;
    storage->shape[job->axis] = 1;
    storage->strides[job->axis] = 0;
    job->x = job->labels = storage;
}

void use_class_weights(row_work *work, const op_call *c, int index) {
    work->job.weights = c->arguments[index].given ? array_argument(c, index) : NULL;
}

void use_upstream(row_work *work, const op_call *c, int index, bool has_axis) {
    map_input *upstream = &work->job.upstream;
    *upstream = input_from(c, index);
    if (upstream->array)
        upstream->array = with_class_axis(&work->upstream, upstream->array, &work->job, has_axis);
}

void use_loss(row_work *work, const result *loss, bool has_axis) {
    if (loss->reduced)
        work->job.sum = &loss->array;
    else
        work->job.losses = with_class_axis(&work->losses, &loss->array, &work->job, has_axis);
}

// Without validation, probabilities need only be counted, as rows without a label are.
softmax_job check_of(const softmax_job *job, bool validate) {
    bool reads_rows = job->target && validate;
    return (softmax_job){.input = reads_rows ? CHECK_ROWS : CHECK_LABELS,
                         .compute = job->compute,
                         .x = reads_rows ? job->target : job->x,
                         .axis = job->axis,
                         .classes = job->classes,
                         .steps = reads_rows ? job->steps : ALL_STEPS,
                         .stats = reads_rows ? job->stats : NULL,
                         .labels = job->labels,
                         .weights = job->labels && job->mean ? job->weights : NULL,
                         .ignores = job->ignores,
                         .ignore_index = job->ignore_index,
                         .counted = job->counted};
}

static bool refuse_label(op_call *c, const row_work *work, int64_t position) {
    dtype type = work->job.labels->type;
    int64_t rounded = first_rounded_class(type, c->classes);
    char expected[200];
    int used = snprintf(expected, sizeof expected, "a class from 0 to %lld%s",
                        (long long)(rounded ? rounded : c->classes) - 1,
                        work->job.ignores ? ", or ignore_index" : "");
    if (rounded)
        (void)snprintf(expected + used, sizeof expected - (size_t)used,
                       ": %s rounds the rest of the %lld classes, so pass integers",
                       dtype_name(type), (long long)c->classes);
    return refuse_element(c, work->checked, position, expected);
}

// The sum and the least of the values along one axis, wherever they are.
static bool sum_on_host(op_call *c, const view *row, double *sum, double *least) {
    char values[4096];
    int size = dtype_size(row->type);
    view part = *row;
    view dense = *row;
    dense.swapped = false;
    dense.strides[0] = size;
    dense.data = c->place.backend->scratch(&c->place, sizeof values);
    for (int64_t done = 0; dense.data && done < row->shape[0]; done += part.shape[0]) {
        part.shape[0] = dense.shape[0] = smaller(row->shape[0] - done, 4096 / size);
        part.data = row->data + done * row->strides[0];
        if (!c->place.backend->copy(&c->place, &dense, &part) ||
            !c->place.backend->read(&c->place, values, dense.data, part.shape[0] * size))
            return false;
        for (int64_t i = 0; i < part.shape[0]; i++) {
            double value = element_value(values + i * size, row->type, false);
            *sum += value;
            *least = fmin(*least, value);
        }
    }
    return dense.data != NULL;
}

static bool refuse_probabilities(op_call *c, const row_work *work, int64_t position) {
    view rows;
    view_assign(&rows, work->job.target);
    view row = rows;
    row.ndim = 1;
    row.shape[0] = rows.shape[c->axis];
    row.strides[0] = rows.strides[c->axis];
    rows.shape[c->axis] = 1;
    row.data = view_element(&rows, position);
    if (work->job.steps == AFTER_MEASURING) { // the ranks have summed it
        row.data += STAT_PICKED * row.strides[0];
        row.shape[0] = 1;
    }
    double sum = 0;
    double least = 0;
    if (!sum_on_host(c, &row, &sum, &least))
        return false;
    char found[96] = "holds NaN or a negative value";
    if (!isnan(sum))
        (void)snprintf(found, sizeof found,
                       least < 0 ? "sums to %.7g and holds %.7g" : "sums to %.7g", sum, least);
    shape_of_rows(&rows, c, false);
    return fail(
        &c->failed, VALUE_ERROR,
        "%s has a row at position %s that is not probabilities: it %s, expected values of 0 "
        "or more that sum to at most %g along axis %d",
        parameter_name(c, work->checked), position_text(&rows, position).text, found,
        LARGEST_TARGET_SUM, c->axis);
}

static bool require_good_rows(op_call *c, const row_work *work) {
    int64_t position = NO_POSITION;
    if (!read_first_bad(c, work->job.counted, &position))
        return false;
    if (position == NO_POSITION)
        return true;
    softmax_job search = check_of(&work->job, true);
    search.in_c_order = true;
    return run_softmax(c, &search) && read_position(c, search.counted, work->checked, &position) &&
           (work->job.labels ? refuse_label : refuse_probabilities)(c, work, position);
}

bool count_rows(op_call *c, row_work *work, bool validate) {
    work->job.counted = c->place.backend->scratch(&c->place, sizeof(tally));
    softmax_job check = check_of(&work->job, validate);
    return work->job.counted && run_softmax(c, &check);
}

bool check_rows(op_call *c, row_work *work) {
    return count_rows(c, work, true) && require_good_rows(c, work);
}

bool run_rows(op_call *c, row_work *work, bool validate) {
    validate &= work->checked >= 0;
    if ((validate || work->job.mean) && !count_rows(c, work, validate))
        return false;
    if (validate && c->in_place)
        return require_good_rows(c, work) && run_softmax(c, &work->job);
    // A GPU has the job in its queue while the host waits for the check.
    return run_softmax(c, &work->job) && (!validate || require_good_rows(c, work));
}
