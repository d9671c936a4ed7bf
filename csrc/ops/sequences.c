// CTC, forced alignment and RNN-T. A row job measures each softmax, and a sequence_job does the
// rest.
#include "ops/sequences.h"

#include "ops/rows.h"
#include "ops/scratch.h"

#include <stdlib.h>

// RNN-T's logits are (N, T, U + 1, C), and the others' (T, N, C). One sequence has no N.
static bool is_rnnt(const op_call *c) { return c->op->formula == RNNT; }
static bool is_batch(const op_call *c) { return c->x->array.ndim == 3 + is_rnnt(c); }
static int sequence_axis(const op_call *c) { return is_batch(c) ? !is_rnnt(c) : NO_AXIS; }
static int frame_axis(const op_call *c) { return is_rnnt(c) && is_batch(c); }

static int64_t count_sequences(const op_call *c) {
    return is_batch(c) ? c->x->array.shape[sequence_axis(c)] : 1;
}

static bool lie_end_to_end(const op_call *c) { return is_batch(c) && c->target->array.ndim == 1; }

static bool require_rnnt_targets(op_call *c) {
    const view *logits = &c->x->array;
    view expected = {.ndim = 1 + is_batch(c), .shape = {count_sequences(c)}};
    expected.shape[is_batch(c)] = logits->shape[logits->ndim - 2] - 1;
    if (expected.shape[is_batch(c)] < 0)
        return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected 1 or more for U + 1",
                    name_of(c->x), shape_text(logits).text);
    return same_shape(&c->target->array, &expected) ||
           fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected %s, as %s has shape %s, which is (%sT, U + 1, C)",
                name_of(c->target), shape_text(&c->target->array).text, shape_text(&expected).text,
                name_of(c->x), shape_text(logits).text, is_batch(c) ? "N, " : "");
}

static bool require_target_shape(op_call *c) {
    const view *targets = &c->target->array;
    if (is_rnnt(c))
        return require_rnnt_targets(c);
    if (!is_batch(c))
        return targets->ndim == 1 ||
               fail(&c->failed, VALUE_ERROR,
                    "%s has shape %s, expected (S,), as logits has shape %s: one sequence",
                    name_of(c->target), shape_text(targets).text, shape_text(&c->x->array).text);
    bool fits = lie_end_to_end(c)
                    ? c->target_lengths->given && (count_sequences(c) > 0 || targets->shape[0] == 0)
                    : targets->ndim == 2 && targets->shape[0] == count_sequences(c);
    return fits || fail(&c->failed, VALUE_ERROR,
                        "%s has shape %s, expected (%lld, S), or one axis beside %s, as logits has "
                        "shape %s, which is (T, N, C)",
                        name_of(c->target), shape_text(targets).text, (long long)count_sequences(c),
                        name_of(c->target_lengths), shape_text(&c->x->array).text);
}

static bool require_lengths(op_call *c, const argument *lengths) {
    const view *array = &lengths->array;
    return !lengths->given || array->ndim == 0 ||
           (array->ndim == 1 && array->shape[0] == count_sequences(c)) ||
           fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected (%lld,), one for each sequence of %s, which has "
                "shape %s",
                name_of(lengths), shape_text(array).text, (long long)count_sequences(c),
                name_of(c->x), shape_text(&c->x->array).text);
}

static bool plan_inputs(op_call *c) {
    const view *logits = &c->x->array;
    if (!is_batch(c) && logits->ndim != 2 + is_rnnt(c))
        return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected %s", name_of(c->x),
                    shape_text(logits).text,
                    is_rnnt(c) ? "(N, T, U + 1, C) or (T, U + 1, C)" : "(T, N, C) or (T, C)");
    if (!find_class_axis(c, -1))
        return false;
    long long classes = c->classes.count;
    if (c->blank->integer < -classes || c->blank->integer >= classes)
        return fail(&c->failed, VALUE_ERROR, "blank is %lld, expected %lld to %lld",
                    (long long)c->blank->integer, -classes, classes - 1);
    return require_target_shape(c) && require_lengths(c, c->input_lengths) &&
           require_lengths(c, c->target_lengths) && require_numbers(c);
}

static bool plan_loss(op_call *c) {
    if (!plan_inputs(c))
        return false;
    view items = {.ndim = is_batch(c), .shape = {count_sequences(c)}};
    return require_sample_weight_shape(c, &items, "the unreduced loss") &&
           declare_loss(c, compute_dtype(c->x->array.type), &items) && declare_derivatives(c);
}

// Paddle's has a column of losses.
static bool plan_warpctc(op_call *c) {
    if (!plan_loss(c))
        return false;
    view *losses = &c->results[0].array;
    losses->shape[losses->ndim] = 1;
    losses->strides[losses->ndim++] = dtype_size(losses->type);
    return true;
}

enum { PATH, SCORES, SPANS };

static bool plan_alignment(op_call *c) {
    if (!plan_inputs(c))
        return false;
    const view *targets = &c->target->array;
    view frames;
    shape_of_rows(&frames, c, false);
    view spans = {.type = DT_INT64, .ndim = 2 + is_batch(c), .shape = {count_sequences(c)}};
    spans.shape[is_batch(c)] =
        lie_end_to_end(c) ? c->longest_target->integer : targets->shape[is_batch(c)];
    spans.shape[is_batch(c) + 1] = 2;
    lay_out_densely(&spans, NULL);
    return declare_result(c, DT_INT64, &frames) &&
           declare_result(c, compute_dtype(c->x->array.type), &frames) &&
           declare_result(c, DT_INT64, &spans);
}

static row_values first_axis_of(const view *array) {
    row_values values = last_axis_of(array);
    values.stride = array && array->ndim > 0 ? array->strides[0] : 0;
    return values;
}

// Of an array whose first axes are those of the logits.
static frame_rows frames_of(const op_call *c, const view *array) {
    frame_rows rows = rows_along(array, sequence_axis(c), frame_axis(c));
    rows.node_stride = array && is_rnnt(c) ? array->strides[frame_axis(c) + 1] : 0;
    return rows;
}

static sequence_job describe_call(const op_call *c) {
    const view *logits = &c->x->array;
    const view *targets = &c->target->array;
    map_input upstream = input_from(c, c->upstream);
    bool is_reduced = c->loss && c->loss->reduced;
    return (sequence_job){
        .topology = (lattice_topology)c->op->formula,
        .compute = compute_dtype(logits->type),
        .frames = logits->shape[frame_axis(c)],
        .sequences = count_sequences(c),
        .classes = c->classes.count,
        .blank = c->blank->integer + (c->blank->integer < 0 ? c->classes.count : 0),
        .use_softmax = c->use_softmax->integer,
        .zero_infinity = c->zero_infinity->integer,
        .fastemit = as_computed(c, c->fastemit->real),
        .logits = frames_of(c, logits),
        .targets = last_axis_of(targets),
        .target_width = smaller(targets->shape[targets->ndim == 2], FAULT_STEP),
        .target_stride = targets->ndim == 2 ? targets->strides[0] : 0,
        .end_to_end = lie_end_to_end(c),
        .input_lengths = last_axis_of(array_if_given(c->input_lengths)),
        .target_lengths = last_axis_of(array_if_given(c->target_lengths)),
        .sample_weights = last_axis_of(array_if_given(c->sample_weight)),
        .upstream = last_axis_of(upstream.array),
        .single_upstream = upstream.constant,
        .losses = first_axis_of(is_reduced ? NULL : array_of(c->loss)),
        .sum = last_axis_of(is_reduced ? array_of(c->loss) : NULL),
        .grad = frames_of(c, array_of(c->output)),
        .emits = c->output != NULL,
    };
}

enum { STAT_FIELDS = STAT_REST + 1 };

// Gives `stats` the logits' shape, with the fields in place of the classes. Each field's rows lie
// in the order of the logits' memory, in which they are read.
static bool measure_frames(op_call *c, const sequence_job *job, view *stats) {
    const view *logits = &c->x->array;
    row_job rows = {.op = ROW_LOG_SOFTMAX,
                    .compute = job->compute,
                    .x = logits,
                    .axis = logits->ndim - 1,
                    .rules = {job->classes},
                    .upstream = {NULL, 1},
                    .measured = {.count = 1, .fields = STAT_FIELDS}};
    row_layout axes;
    lay_out_rows(&axes, &rows);
    int order[MAX_DIMS] = {rows.axis};
    memcpy(order + 1, axes.order, (size_t)axes.row_axes * sizeof *order);
    view_assign(stats, logits);
    stats->type = job->compute;
    stats->swapped = false;
    stats->shape[rows.axis] = STAT_FIELDS; // NOLINT(*ArrayBound): the logits have axes
    int64_t bytes = lay_out_densely(stats, order);
    stats->data = rows.measured.data =
        c->ctx.backend->scratch(&c->ctx, bytes < 0 ? TOO_MANY_BYTES : bytes);
    return stats->data && (bytes == 0 || !job->use_softmax || run_row_job(c, &rows));
}

// The lattice has left each node's factor in a field of its statistics, and 0 for those that are
// not used. As a weight of the cross-entropy, that gives all but the classes of the node's arcs.
static bool emit_rnnt_gradient(op_call *c, sequence_job job, const view *stats) {
    view blank = {0};
    view factors;
    view_assign(&factors, stats);
    factors.shape[factors.ndim - 1] = 1;
    factors.data += SOFTMAX_FACTOR * factors.strides[factors.ndim - 1];
    row_job rows = {.op = ROW_CROSS_ENTROPY,
                    .compute = job.compute,
                    .x = &c->x->array,
                    .axis = factors.ndim - 1,
                    .rules = {job.classes},
                    .labels = &blank,
                    .upstream = {NULL, 1},
                    .sample_weights = &factors,
                    .emitted = &c->output->array};
    job.topology = RNNT_PATCH;
    job.losses = job.sum = (row_values){NULL};
    return fill_scratch(c, &blank, DT_FLOAT64, (double)job.blank) && run_row_job(c, &rows) &&
           c->ctx.backend->sequences(&c->ctx, &job);
}

static bool run_lattices(op_call *c, sequence_job *job) {
    view stats;
    bool emits_by_rows = is_rnnt(c) && job->emits;
    if (job->use_softmax || emits_by_rows) {
        if (!measure_frames(c, job, &stats))
            return false;
        job->stats = frames_of(c, &stats);
    }
    if (job->topology == ALIGNMENT) {
        const view *spans = &c->results[SPANS].array;
        job->path = frames_of(c, &c->results[PATH].array);
        job->scores = frames_of(c, &c->results[SCORES].array);
        job->spans = rows_along(spans, is_batch(c) ? 0 : NO_AXIS, is_batch(c));
        job->span_count = spans->shape[is_batch(c)];
    }
    return c->ctx.backend->sequences(&c->ctx, job) &&
           (!emits_by_rows || emit_rnnt_gradient(c, *job, &stats));
}

// Only its weight ignores a sequence, so they can be checked alone.
static bool require_good_weights(op_call *c) {
    const view *weights = &c->sample_weight->array;
    const tally *counted = count_sample_weights(c);
    int64_t position = NO_POSITION;
    return read_first_bad(c, counted, &position) &&
           (position == NO_POSITION ||
            require_weight_at(c, (map_input){weights}, weights, position)) &&
           require_weight_scale(c, counted, view_size(weights), count_sample_weights);
}

static bool require_good_sequences(op_call *c, const sequence_job *job, const tally *checked) {
    int64_t fault = NO_POSITION;
    if (!read_first_bad(c, checked, &fault))
        return false;
    if (fault == NO_POSITION)
        return !checks_weights(c) || job->sequences == 0 || require_good_weights(c);
    int64_t position = fault % FAULT_STEP;
    long long width = job->target_width;
    char expected[200];
    switch ((sequence_fault)(fault / FAULT_STEP)) {
    case BAD_INPUT_LENGTH:
        (void)snprintf(expected, sizeof expected,
                       "a whole number from 0 to %lld, the frames on axis %d of %s",
                       (long long)job->frames, frame_axis(c), name_of(c->x));
        return refuse_label(c, c->input_lengths, position, job->frames + 1, expected);
    case BAD_TARGET_LENGTH:
        (void)snprintf(expected, sizeof expected,
                       job->end_to_end
                           ? "whole numbers of 0 or more that add up to %lld, the size of %s"
                           : "a whole number from 0 to %lld, the width of %s",
                       width, name_of(c->target));
        return refuse_label(c, c->target_lengths, position, width + 1, expected);
    case TARGETS_LEFT_OVER:
        return fail(&c->failed, VALUE_ERROR,
                    "%s adds up to less than %lld, the size of %s, expected targets end to end "
                    "without padding, or of shape (N, S)",
                    name_of(c->target_lengths), width, name_of(c->target));
    default:
        (void)snprintf(expected, sizeof expected,
                       "a class from 0 to %lld other than the blank, %lld; padding must %s%s",
                       (long long)job->classes - 1, (long long)job->blank,
                       c->target_lengths->given
                           ? "lie past "
                           : "be negative and follow the last label, unless you pass ",
                       name_of(c->target_lengths));
        return refuse_label(c, c->target, position, job->classes, expected);
    }
}

// An in-place call checks first. Any other queues its work first, so a GPU works while we wait.
static bool run(op_call *c) {
    sequence_job job = describe_call(c);
    sequence_job check = job;
    bool validates = c->validate->integer;
    bool is_mean = c->reduction->integer == REDUCE_MEAN;
    if (validates || is_mean) {
        check.checked = new_tally(c);
        if (!check.checked || !c->ctx.backend->sequences(&c->ctx, &check))
            return false;
    }
    job.mean = is_mean ? check.checked : NULL;
    return (!validates || !c->in_place || require_good_sequences(c, &job, check.checked)) &&
           run_lattices(c, &job) &&
           (!validates || c->in_place || require_good_sequences(c, &job, check.checked));
}

// clang-format off
#define NAMED_INPUTS(logits_name, targets_name, input_lengths_name, target_lengths_name) \
    {logits_name, ARRAY, AS(x)}, {targets_name, ARRAY, AS(target), .shared = true}, \
    {input_lengths_name, ARRAY, AS(input_lengths), .optional = true, .shared = true}, \
    {target_lengths_name, ARRAY, AS(target_lengths), .optional = true, .shared = true}, \
    NAMED(blank, INTEGER), NAMED(use_softmax, FLAG)
#define INPUTS NAMED_INPUTS("logits", "targets", "input_lengths", "target_lengths")
#define FASTEMIT(name) {name, REAL, AS(fastemit), .rule = NOT_NEGATIVE | BOUNDED}
const op sequence_ops[] = {
    {"ctc_loss", plan_loss, run, CTC, .may_be_long = true,
     .parameters = {INPUTS, NAMED(zero_infinity, FLAG), ROW_TRAINING_PARAMETERS}},
    {"warpctc", plan_warpctc, run, CTC, .may_be_long = true,
     .parameters = {NAMED_INPUTS("logits", "label", "logits_length", "labels_length"),
                    NAMED(zero_infinity, FLAG), {"norm_by_times", FLAG}, VALIDATE}},
    {"rnnt_loss", plan_loss, run, RNNT, .may_be_long = true,
     .parameters = {INPUTS, FASTEMIT("fastemit"), NAMED(zero_infinity, FLAG),
                    ROW_TRAINING_PARAMETERS}},
    {"warprnnt", plan_loss, run, RNNT, .may_be_long = true,
     .parameters = {NAMED_INPUTS("input", "label", "input_lengths", "label_lengths"),
                    FASTEMIT("fastemit_lambda"), VALIDATE}},
    {"forced_align", plan_alignment, run, ALIGNMENT, .may_be_long = true,
     .parameters = {INPUTS, NAMED(longest_target, INTEGER), VALIDATE}},
    {NULL},
};
// clang-format on
