// The linear-chain CRF: its loss, its marginals and its best path.
#include "ops/items.h"
#include "ops/rows.h"
#include "ops/scratch.h"
#include "ops/sequences.h"

enum { WIDEST_LANES = 8, MOST_GROUPS = 256, ALL_SUMS_BYTES = 64 << 20, NO_TAG = -100 };
enum { OF_EMISSIONS = -1 }; // beside the numbers of the parameters

static bool is_batch(const op_call *c) { return c->x->array.ndim == 3; }
static bool is_paddles(const op_call *c) { return c->has_end_tags->given; }

static const argument *parameter_of(const op_call *c, int which) {
    return which == TRANSITIONS ? c->transitions : which == START ? c->start : c->end;
}

// Without the axis of the tags, and then without that of the steps too.
static view shape_without(const op_call *c, int axes) {
    view shape;
    view_assign(&shape, &c->x->array);
    shape.ndim -= axes;
    if (is_paddles(c) && axes == 1) // its mask ends with the longest sequence
        shape.shape[1] = smaller(shape.shape[1], c->mask->array.shape[1]);
    lay_out_densely(&shape, NULL);
    return shape;
}

static bool require_shape(op_call *c, const argument *given, const view *expected) {
    return !given->given || same_shape(&given->array, expected) ||
           fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected %s, as %s has shape %s",
                name_of(given), shape_text(&given->array).text, shape_text(expected).text,
                name_of(c->x), shape_text(&c->x->array).text);
}

static bool plan_inputs(op_call *c) {
    const view *emissions = &c->x->array;
    if (!is_batch(c) && (emissions->ndim != 2 || is_paddles(c)))
        return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected (N, T, K)%s", name_of(c->x),
                    shape_text(emissions).text, is_paddles(c) ? "" : " or (T, K)");
    if (!find_class_axis(c, -1))
        return false;
    view steps = shape_without(c, 1);
    view square = {.ndim = 2, .shape = {c->classes.count, c->classes.count}};
    view tags = {.ndim = 1, .shape = {c->classes.count}};
    return require_shape(c, c->target, &steps) && require_shape(c, c->mask, &steps) &&
           require_shape(c, c->transitions, &square) && require_shape(c, c->start, &tags) &&
           require_shape(c, c->end, &tags);
}

// `wrt` has a bit for the emissions, and then one for each parameter.
static bool is_wanted(const op_call *c, int which) {
    return c->return_grad->integer && c->wrt->integer >> (1 + which) & 1;
}

static bool plan_loss(op_call *c) {
    if (!plan_inputs(c))
        return false;
    view items = shape_without(c, 2);
    dtype compute = compute_dtype(c->x->array.type);
    if (!require_sample_weight_shape(c, &items, "the unreduced loss") ||
        !declare_loss(c, compute, &items))
        return false;
    warn_if(c, c->upstream->given && !c->return_grad->integer,
            "out_grad has no effect without return_grad=True");
    c->output = is_wanted(c, OF_EMISSIONS) ? declare_like_x(c) : NULL;
    bool fine = c->output || !is_wanted(c, OF_EMISSIONS);
    for (int which = 0; fine && which < CRF_PARAMETERS; which++) {
        // Beside 16-bit emissions, as in mixed precision, a parameter of another dtype keeps its
        // range.
        const view *given = &parameter_of(c, which)->array;
        fine = !is_wanted(c, which) ||
               declare_result(
                   c, given->type == c->x->array.type ? result_dtype(given->type) : compute, given);
    }
    return fine && require_broadcast(c, c->upstream, &c->loss->array, "the loss");
}

static bool plan_marginals(op_call *c) {
    c->output = plan_inputs(c) ? declare_like_x(c) : NULL;
    return c->output != NULL;
}

static bool plan_decoding(op_call *c) {
    if (!plan_inputs(c))
        return false;
    if (c->has_end_tags->integer && c->classes.count < 2)
        return fail(&c->failed, VALUE_ERROR,
                    "include_bos_eos_tag is True, expected two tags or more");
    view steps = shape_without(c, 1);
    view items = shape_without(c, 2);
    return declare_result(c, DT_INT64, &steps) &&
           declare_result(c, compute_dtype(c->x->array.type), &items);
}

// Of an array with a value for each step.
static frame_rows steps_of(const view *array) {
    return rows_along(array, array && array->ndim == 2 ? 0 : NO_AXIS, NO_AXIS);
}

static frame_rows tags_of_steps(const view *array) {
    return array ? rows_along(array, array->ndim == 3 ? 0 : NO_AXIS, array->ndim == 3)
                 : (frame_rows){{NULL}};
}

static frame_rows parameter_rows(const view *array) {
    return rows_along(array, NO_AXIS, array && array->ndim == 2 ? 0 : NO_AXIS);
}

static bool run_pass(op_call *c, crf_job *job, crf_pass pass) {
    job->pass = pass;
    return c->ctx.backend->crf(&c->ctx, job);
}

static double *allocate_rows(op_call *c, const crf_job *job, int64_t rows) {
    return c->ctx.backend->scratch(&c->ctx,
                                   saturated_product(rows, job->pitch * (int64_t)sizeof(double)));
}

static bool start_job(op_call *c, crf_job *job) {
    view steps = shape_without(c, 1);
    *job = (crf_job){
        .kind = (crf_kind)c->op->formula,
        .sequences = is_batch(c) ? steps.shape[0] : 1,
        .steps = steps.shape[steps.ndim - 1],
        .rules = {c->classes.count, c->ignore_index->given ? c->ignore_index->integer : 0,
                  c->ignore_index->given},
        .emissions = tags_of_steps(&c->x->array),
        .tags = steps_of(array_if_given(c->target)),
        .mask = steps_of(array_if_given(c->mask)),
        .emitted = tags_of_steps(array_of(c->output)),
        .has_backward = c->output != NULL,
        .no_tag = is_paddles(c) ? 0 : NO_TAG,
        .pitch = round_up(c->classes.count, WIDEST_LANES),
    };
    job->groups = larger(smaller(job->sequences, MOST_GROUPS), 1);
    for (int which = 0; which < CRF_PARAMETERS; which++)
        job->parameters[which] = parameter_rows(array_if_given(parameter_of(c, which)));
    if (c->has_end_tags->integer) {
        frame_rows transitions = job->parameters[TRANSITIONS];
        job->parameters[START].first = frame_of(transitions, 0, c->classes.count - 1);
        job->parameters[END].first = frame_of(transitions, 0, c->classes.count - 2);
    }
    job->model = allocate_rows(c, job, rows_in_model(job));
    return job->model != NULL;
}

// `weights` leave a value unchecked where they are 0.
static bool require_below(op_call *c, const argument *given, label_rules rules, const view *weights,
                          const char *expected) {
    label_job check = {&given->array, &given->array,         weights,
                       rules,         .compute = DT_FLOAT64, .counted = new_tally(c)};
    int64_t position = NO_POSITION;
    return check.counted && c->ctx.backend->labels(&c->ctx, &check) &&
           read_first_bad(c, check.counted, &position) &&
           (position == NO_POSITION || refuse_label(c, given, position, rules.classes, expected));
}

// An additive mask of 0 and -inf would otherwise keep just the steps that it means to take out.
// Without `validate`, only a call on the host checks, so that one on a GPU never waits.
static bool require_good_mask(op_call *c) {
    bool checks = c->validate->given ? c->validate->integer : c->ctx.device == HOST;
    return !checks || !c->mask->given || c->mask->array.type == DT_BOOL ||
           require_below(c, c->mask, (label_rules){2}, NULL, "1 for a step that counts, or else 0");
}

static bool require_good_tags(op_call *c, const crf_job *job) {
    const view *used = array_if_given(c->mask);
    view of_sequence;
    view product = shape_without(c, 1);
    if (c->sample_weight->given) {
        view_assign(&of_sequence, &c->sample_weight->array);
        of_sequence.shape[of_sequence.ndim] = 1;
        of_sequence.strides[of_sequence.ndim++] = 0;
        if (used && !multiply_weights(c, &product, used, &of_sequence))
            return false;
        used = used ? &product : &of_sequence;
    }
    char expected[80];
    (void)snprintf(expected, sizeof expected, "a tag from 0 to %lld%s",
                   (long long)c->classes.count - 1,
                   c->ignore_index->given ? ", or ignore_index" : "");
    return require_below(c, c->target, job->rules, used, expected);
}

static bool plan_parameter_sums(op_call *c, crf_job *job) {
    const result *next = c->output ? c->output + 1 : c->loss + 1;
    bool has_any = false;
    for (int which = 0; which < CRF_PARAMETERS; which++) {
        has_any |= is_wanted(c, which);
        if (is_wanted(c, which))
            job->parameter_grads[which] = parameter_rows(array_of(next++));
    }
    if (!has_any)
        return true;
    int64_t fitting = ALL_SUMS_BYTES / (int64_t)sizeof(double) / rows_in_sums(job) / job->pitch;
    job->has_backward = true;
    job->groups = smaller(job->groups, larger(fitting, 4));
    job->sums = allocate_rows(c, job, job->groups * rows_in_sums(job));
    return job->sums != NULL;
}

static bool run_loss(op_call *c) {
    crf_job job;
    item_work items;
    view shape = shape_without(c, 2);
    if (!start_job(c, &job) || !plan_parameter_sums(c, &job) || !start_items(c, &items, &shape))
        return false;
    job.items = items.arrays;
    return require_good_mask(c) && (!c->validate->integer || require_good_tags(c, &job)) &&
           run_pass(c, &job, PREPARE_PASS) && find_item_factors(c, &items) &&
           run_pass(c, &job, SEQUENCE_PASS) && (!job.sums || run_pass(c, &job, SUM_PASS)) &&
           give_item_losses(c, &items);
}

static bool run_without_tags(op_call *c) {
    crf_job job;
    if (!start_job(c, &job))
        return false;
    if (job.kind == CRF_DECODING) {
        job.best_tags = steps_of(&c->results[0].array);
        job.best_scores = last_axis_of(&c->results[1].array);
    }
    return require_good_mask(c) && run_pass(c, &job, PREPARE_PASS) &&
           run_pass(c, &job, SEQUENCE_PASS);
}

// clang-format off
#define EMISSIONS {"emissions", ARRAY, AS(x)}
#define MODEL \
    NAMED(transitions, ARRAY), NAMED(start, ARRAY, .optional = true), \
    NAMED(end, ARRAY, .optional = true), NAMED(mask, ARRAY, .optional = true)
const op crf_ops[] = {
    {"crf_loss", plan_loss, run_loss, CRF_LOSS, .may_be_long = true,
     .parameters = {EMISSIONS, {"tags", ARRAY, AS(target)}, MODEL, IGNORED_LABEL_PARAMETER,
                    NAMED(wrt, INTEGER), ROW_TRAINING_PARAMETERS}},
    {"crf_marginals", plan_marginals, run_without_tags, CRF_MARGINALS, .may_be_long = true,
     .parameters = {EMISSIONS, MODEL}},
    {"crf_decode", plan_decoding, run_without_tags, CRF_DECODING, .may_be_long = true,
     .parameters = {EMISSIONS, MODEL}},
    {"viterbi_decode", plan_decoding, run_without_tags, CRF_DECODING, .may_be_long = true,
     .parameters = {{"potentials", ARRAY, AS(x)}, {"transition_params", ARRAY, AS(transitions)},
                    {"the mask of lengths", ARRAY, AS(mask)},
                    {"include_bos_eos_tag", FLAG, AS(has_end_tags)}}},
    {NULL},
};
// clang-format on
