// The CTC loss. The row engine measures each frame's softmax, and a ctc_job does the rest.
#include "ops/rows.h"

#include <stdlib.h>

static bool is_batch(const op_call *c) { return c->x->array.ndim == 3; }
static int64_t count_sequences(const op_call *c) { return is_batch(c) ? c->x->array.shape[1] : 1; }
static bool lie_end_to_end(const op_call *c) { return is_batch(c) && c->target->array.ndim == 1; }

static bool require_target_shape(op_call *c) {
    const view *targets = &c->target->array;
    if (!is_batch(c))
        return targets->ndim == 1 ||
               fail(&c->failed, VALUE_ERROR,
                    "targets has shape %s, expected (S,), as logits has shape %s: one sequence",
                    shape_text(targets).text, shape_text(&c->x->array).text);
    bool fits = lie_end_to_end(c)
                    ? c->target_lengths->given && (count_sequences(c) > 0 || targets->shape[0] == 0)
                    : targets->ndim == 2 && targets->shape[0] == count_sequences(c);
    return fits || fail(&c->failed, VALUE_ERROR,
                        "targets has shape %s, expected (%lld, S), or one axis beside "
                        "target_lengths, as logits has shape %s, which is (T, N, C)",
                        shape_text(targets).text, (long long)count_sequences(c),
                        shape_text(&c->x->array).text);
}

static bool require_lengths(op_call *c, const argument *lengths) {
    const view *array = &lengths->array;
    return !lengths->given || array->ndim == 0 ||
           (array->ndim == 1 && array->shape[0] == count_sequences(c)) ||
           fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected (%lld,), one for each sequence of logits, which has "
                "shape %s",
                name_of(lengths), shape_text(array).text, (long long)count_sequences(c),
                shape_text(&c->x->array).text);
}

static bool plan_ctc(op_call *c) {
    const view *logits = &c->x->array;
    if (logits->ndim != 2 && logits->ndim != 3)
        return fail(&c->failed, VALUE_ERROR, "logits has shape %s, expected (T, N, C) or (T, C)",
                    shape_text(logits).text);
    if (!find_class_axis(c, -1))
        return false;
    long long classes = c->classes.count;
    if (c->blank->integer < -classes || c->blank->integer >= classes)
        return fail(&c->failed, VALUE_ERROR, "blank is %lld, expected %lld to %lld",
                    (long long)c->blank->integer, -classes, classes - 1);
    view items = {.ndim = is_batch(c), .shape = {count_sequences(c)}};
    return require_target_shape(c) && require_lengths(c, c->input_lengths) &&
           require_lengths(c, c->target_lengths) &&
           require_sample_weight_shape(c, &items, "the unreduced loss") &&
           declare_loss(c, compute_dtype(logits->type), &items) && declare_derivatives(c);
}

// The last axis, along which a single value repeats.
static row_values last_axis_of(const view *array) {
    if (!array)
        return (row_values){NULL};
    int last = array->ndim - 1;
    int64_t stride = last >= 0 && array->shape[last] != 1 ? array->strides[last] : 0;
    return (row_values){array->data, stride, array->type, array->swapped};
}

static frame_rows frames_of(const view *array) {
    if (!array)
        return (frame_rows){{NULL}};
    return (frame_rows){last_axis_of(array), array->strides[0],
                        array->ndim == 3 ? array->strides[1] : 0};
}

static ctc_job describe_call(const op_call *c) {
    const view *logits = &c->x->array;
    const view *targets = &c->target->array;
    map_input upstream = input_from(c, c->upstream);
    return (ctc_job){
        .compute = compute_dtype(logits->type),
        .frames = logits->shape[0],
        .sequences = count_sequences(c),
        .classes = c->classes.count,
        .blank = c->blank->integer + (c->blank->integer < 0 ? c->classes.count : 0),
        .use_softmax = c->use_softmax->integer,
        .zero_infinity = c->zero_infinity->integer,
        .logits = frames_of(logits),
        .targets = last_axis_of(targets),
        .target_width = smaller(targets->shape[targets->ndim == 2], CTC_FAULT_STEP),
        .target_stride = targets->ndim == 2 ? targets->strides[0] : 0,
        .end_to_end = lie_end_to_end(c),
        .input_lengths = last_axis_of(array_if_given(c->input_lengths)),
        .target_lengths = last_axis_of(array_if_given(c->target_lengths)),
        .sample_weights = last_axis_of(array_if_given(c->sample_weight)),
        .upstream = last_axis_of(upstream.array),
        .single_upstream = upstream.constant,
        .losses = last_axis_of(c->loss->reduced ? NULL : &c->loss->array),
        .sum = last_axis_of(c->loss->reduced ? &c->loss->array : NULL),
        .grad = frames_of(array_of(c->output)),
        .emits = c->output != NULL,
    };
}

// The statistics lie in the order of the logits' memory, in which they are read.
static bool measure_frames(op_call *c, ctc_job *job) {
    view logits = c->x->array;
    bool is_batch_first = is_batch(c) && llabs(logits.strides[1]) > llabs(logits.strides[0]);
    for (int axis = 0; is_batch_first && axis < 2; axis++) {
        logits.shape[axis] = c->x->array.shape[1 - axis];
        logits.strides[axis] = c->x->array.strides[1 - axis];
    }
    int64_t size = dtype_size(job->compute);
    int64_t field_bytes = saturated_product(job->frames * job->sequences, size);
    row_job rows = {.op = ROW_LOG_SOFTMAX,
                    .compute = job->compute,
                    .x = &logits,
                    .axis = logits.ndim - 1,
                    .rules = {job->classes},
                    .in_c_order = true,
                    .upstream = {NULL, 1},
                    .measured = {.count = 1, .fields = STAT_REST + 1}};
    rows.measured.data = c->ctx.backend->scratch(&c->ctx, rows.measured.fields * field_bytes);
    if (!rows.measured.data)
        return false;
    job->stats = (frame_rows){{rows.measured.data, field_bytes, job->compute},
                              is_batch_first ? size : size * job->sequences,
                              is_batch_first ? size * job->frames : size};
    return field_bytes == 0 || run_row_job(c, &rows);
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

static bool require_good_sequences(op_call *c, const ctc_job *job, const tally *checked) {
    int64_t fault = NO_POSITION;
    if (!read_first_bad(c, checked, &fault))
        return false;
    if (fault == NO_POSITION)
        return !checks_weights(c) || job->sequences == 0 || require_good_weights(c);
    int64_t position = fault % CTC_FAULT_STEP;
    long long width = job->target_width;
    char expected[200];
    switch ((ctc_fault)(fault / CTC_FAULT_STEP)) {
    case BAD_INPUT_LENGTH:
        (void)snprintf(expected, sizeof expected,
                       "a whole number from 0 to %lld, the frames on axis 0 of logits",
                       (long long)job->frames);
        return refuse_label(c, c->input_lengths, position, job->frames + 1, expected);
    case BAD_TARGET_LENGTH:
        (void)snprintf(expected, sizeof expected,
                       job->end_to_end
                           ? "whole numbers of 0 or more that add up to %lld, the size of targets"
                           : "a whole number from 0 to %lld, the width of targets",
                       width);
        return refuse_label(c, c->target_lengths, position, width + 1, expected);
    case TARGETS_LEFT_OVER:
        return fail(&c->failed, VALUE_ERROR,
                    "target_lengths adds up to less than %lld, the size of targets, expected "
                    "targets end to end without padding, or of shape (N, S)",
                    width);
    default:
        (void)snprintf(expected, sizeof expected,
                       "a class from 0 to %lld other than the blank, %lld; padding must %s",
                       (long long)job->classes - 1, (long long)job->blank,
                       c->target_lengths->given
                           ? "lie past target_lengths"
                           : "be negative and follow the last label, or target_lengths be given");
        return refuse_label(c, c->target, position, job->classes, expected);
    }
}

// An in-place call checks first. Any other queues its work first, so a GPU works while we wait.
static bool run_ctc(op_call *c) {
    ctc_job job = describe_call(c);
    ctc_job check = job;
    bool validates = c->validate->integer;
    bool is_mean = c->reduction->integer == REDUCE_MEAN;
    if (validates || is_mean) {
        check.checked = new_tally(c);
        if (!check.checked || !c->ctx.backend->ctc(&c->ctx, &check))
            return false;
    }
    job.mean = is_mean ? check.checked : NULL;
    return (!validates || !c->in_place || require_good_sequences(c, &job, check.checked)) &&
           (!job.use_softmax || measure_frames(c, &job)) && c->ctx.backend->ctc(&c->ctx, &job) &&
           (!validates || c->in_place || require_good_sequences(c, &job, check.checked));
}

// clang-format off
const op ctc_ops[] = {
    {"ctc_loss", plan_ctc, run_ctc,
     .parameters = {{"logits", ARRAY, AS(x)}, {"targets", ARRAY, AS(target), .shared = true},
                    NAMED(input_lengths, ARRAY, .optional = true, .shared = true),
                    NAMED(target_lengths, ARRAY, .optional = true, .shared = true),
                    NAMED(blank, INTEGER), NAMED(use_softmax, FLAG), NAMED(zero_infinity, FLAG),
                    ROW_TRAINING_PARAMETERS}},
    {NULL},
};
// clang-format on
