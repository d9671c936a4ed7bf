#include "ops/rows.h"

#include <math.h>

tally *count_labels(op_call *c, const row_job *job, bool weighs) {
    view rows;
    if (!job->labels)
        shape_of_rows(&rows, c, true);
    label_job count = {job->labels ? job->labels : &rows,
                       job->labels,
                       job->sample_weights,
                       job->rules,
                       weighs && job->labels ? job->weights : NULL,
                       job->compute,
                       checks_weights(c),
                       new_tally(c)};
    return count.counted && c->ctx.backend->labels(&c->ctx, &count) ? count.counted : NULL;
}

bool refuse_label(op_call *c, const argument *given, int64_t position, int64_t count,
                  const char *expected) {
    const view *labels = &given->array;
    position = labels->ndim ? position : 0;
    char label[8];
    if (!read_element(c, given, position, label))
        return false;
    int64_t rounded = first_rounded_class(labels->type, count);
    if (!rounded || !(element_value(label, labels->type, labels->swapped) >= (double)rounded))
        return refuse_element(c, given, position, expected);
    char exact[200];
    (void)snprintf(exact, sizeof exact,
                   "a %s below %lld: %s rounds the others of the %lld, so pass integers",
                   given == c->target ? "class" : "length", (long long)rounded,
                   dtype_name(labels->type), (long long)count);
    return refuse_element(c, given, position, exact);
}

bool require_good_labels(op_call *c, const row_job *job, const tally *counted) {
    int64_t position = NO_POSITION;
    if (!read_first_bad(c, counted, &position))
        return false;
    if (position == NO_POSITION)
        return true;
    view rows;
    shape_of_rows(&rows, c, true);
    if (!require_weight_at(c, (map_input){job->sample_weights, 1}, &rows, position))
        return false;
    if (!job->labels)
        return refuse_as_changed(c, c->sample_weight);
    char expected[80];
    (void)snprintf(expected, sizeof expected, "a class from 0 to %lld%s",
                   (long long)c->classes.count - 1,
                   c->ignore_index->given ? ", or ignore_index" : "");
    return refuse_label(c, c->target, position, c->classes.count, expected);
}

static row_parts probability_sums_in(row_parts parts, const row_job *job) {
    if (parts.data && parts.count > 0)
        parts.data = field_of(parts, 0, STAT_PICKED, count_rows(job->x, job->axis), job->compute);
    parts.fields = STAT_FIRST_SUM + 1;
    return parts;
}

row_job probability_check(const row_job *job) {
    return (row_job){.op = ROW_CHECK_PROBABILITIES,
                     .compute = job->compute,
                     .x = job->target ? job->target : job->x,
                     .axis = job->axis,
                     .rules = job->rules,
                     .in_c_order = job->in_c_order,
                     .sample_weights = job->sample_weights,
                     .given = probability_sums_in(job->given, job),
                     .measured = probability_sums_in(job->measured, job)};
}

// The sum and the least of the values along one axis, wherever they are.
static bool sum_on_host(op_call *c, const view *row, double *sum, double *least) {
    char values[4096];
    int size = dtype_size(row->type);
    view part = *row;
    view dense = *row;
    dense.swapped = false;
    dense.strides[0] = size;
    dense.data = c->ctx.backend->scratch(&c->ctx, sizeof values);
    for (int64_t done = 0; dense.data && done < row->shape[0]; done += part.shape[0]) {
        part.shape[0] = dense.shape[0] =
            smaller(row->shape[0] - done, (int64_t)sizeof values / size);
        part.data = row->data + done * row->strides[0];
        if (!c->ctx.backend->copy(&c->ctx, &dense, &part) ||
            !c->ctx.backend->read(&c->ctx, values, dense.data, part.shape[0] * size))
            return false;
        for (int64_t i = 0; i < part.shape[0]; i++) {
            double value = element_value(values + i * size, row->type, false);
            *sum += value;
            *least = fmin(*least, value);
        }
    }
    return dense.data != NULL;
}

static bool refuse_probabilities(op_call *c, const row_job *check, int64_t position) {
    view rows = *check->x;
    view row = rows;
    row.ndim = 1;
    row.shape[0] = rows.shape[check->axis];
    row.strides[0] = rows.strides[check->axis];
    view_drop_axis(&rows, check->axis);
    row.data = view_element(&rows, position);
    if (check->given.data) // a sum from each rank
        row = (view){check->given.data + position * dtype_size(check->compute),
                     check->compute,
                     false,
                     c->ctx.device,
                     1,
                     {check->given.count},
                     {check->given.stride}};
    double sum = 0;
    double least = 0;
    if (!sum_on_host(c, &row, &sum, &least))
        return false;
    char found[96] = "holds NaN or a negative value";
    if (!isnan(sum))
        (void)snprintf(found, sizeof found,
                       least < 0 ? "sums to %.7g and holds %.7g" : "sums to %.7g", sum, least);
    return fail(&c->failed, VALUE_ERROR,
                "%s has a row at position %s that is not probabilities: it %s, expected values of "
                "0 or more that sum to at most %g along axis %d",
                name_of(c->target), position_text(&rows, position).text, found, LARGEST_TARGET_SUM,
                check->axis);
}

// A second pass, in C order, finds the position of the first bad row.
bool require_probabilities(op_call *c, const row_job *job) {
    row_job check = probability_check(job);
    check.checked = new_tally(c);
    int64_t position = NO_POSITION;
    if (!check.checked || !c->ctx.backend->rows(&c->ctx, &check) ||
        !read_first_bad(c, check.checked, &position))
        return false;
    check.in_c_order = true;
    return position == NO_POSITION ||
           (c->ctx.backend->rows(&c->ctx, &check) && read_first_bad(c, check.checked, &position) &&
            (position == NO_POSITION ? refuse_as_changed(c, c->target)
                                     : refuse_probabilities(c, &check, position)));
}
