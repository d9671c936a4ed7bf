// Cross-entropy with the classes spread over ranks: Paddle's c_ ops and the training loss.
#include "ops/shards.h"

// Integers of a shard's shape are labels, since a shard may be one class wide.
static bool plan_training(op_call *c) {
    return locate_shard(c) && plan_cross_entropy(c, false) && plan_step(c, 1);
}

static bool plan_one_label(op_call *c) {
    return locate_shard(c) && plan_paddle_pair(c) && (c->upstream->given || plan_step(c, 1));
}

// Several labels a row, each a term of the loss

static int64_t labels_per_row(const op_call *c) { return c->target->array.shape[c->classes.axis]; }

static bool plan_multi_label(op_call *c) {
    if (!locate_shard(c))
        return false;
    const view *labels = &c->target->array;
    view loss;
    shape_of_rows(&loss, c, true);
    loss.shape[c->classes.axis] = labels->ndim == loss.ndim ? labels_per_row(c) : 1;
    if (!same_shape(labels, &loss))
        return fail(&c->failed, VALUE_ERROR,
                    "label has shape %s, expected %s, the shape of %s, but for its last axis",
                    shape_text(labels).text, shape_text(&c->x->array).text, name_of(c->x));
    if (c->sum_multi_label_loss->integer)
        loss.shape[c->classes.axis] = 1;
    c->classes.in_loss = true;
    c->output = require_same_shape(c, c->weight, c->target) ? declare_like_x(c) : NULL;
    return c->output && (c->upstream->given ? require_broadcast(c, c->upstream, &loss, "the loss")
                                            : declare_loss(c, c->output->array.type, &loss) &&
                                                  plan_step(c, labels_per_row(c)));
}

// Checks the labels, and moves all that concerns them from the row job to a job of their own.
static bool start_terms(op_call *c, row_work *work, multi_label_job *terms) {
    row_job *job = &work->job;
    start_rows(work, c, c->op->formula);
    *terms = (multi_label_job){
        .task = {.compute = job->compute,
                 .rules = job->rules,
                 .rows = count_rows(job->x, job->axis),
                 .first_class = job->first_class,
                 .width = job->x->shape[job->axis],
                 .labels = labels_per_row(c),
                 .sums = c->sum_multi_label_loss->integer},
        .arrays = {[MULTI_X] = job->x,
                   [MULTI_LABELS] = job->labels,
                   [MULTI_WEIGHTS] = job->weights,
                   [MULTI_UPSTREAM] = c->upstream->given ? &c->upstream->array : NULL,
                   [MULTI_OUT] = job->losses ? job->losses : job->emitted}};
    bool fine = check_shard_labels(c, job);
    job->labels = job->weights = job->losses = NULL;
    return fine;
}

static bool run_terms(op_call *c, multi_label_job *terms, multi_label_step step) {
    terms->task.step = step;
    return c->ctx.backend->multi_label(&c->ctx, terms);
}

static bool run_multi_label(op_call *c) {
    row_work work;
    multi_label_job terms;
    if (!start_terms(c, &work, &terms))
        return false;
    multi_label_task *task = &terms.task;
    int64_t bytes =
        (STAT_PICKED + larger(task->labels, 1)) * task->rows * dtype_size(task->compute);
    task->stats = task->picks =
        c->step->integer == MEASURE
            ? parts_in(&c->results[0].array)
            : (row_parts){c->ctx.backend->scratch(&c->ctx, bytes), 1, 0, SHARD_STATS};
    if (c->step->integer != MEASURE && !task->stats.data)
        return false;
    bool has_stats = false;
    if (c->step->integer == FINISH) {
        task->picks = parts_in(&c->gathered->array);
        view storage;
        row_job merge = merging_job(work.job, &storage, task->picks);
        merge.measured = task->stats;
        has_stats = run_row_job(c, &merge);
    } else {
        has_stats = measure_shard(c, work.job, task->stats) && run_terms(c, &terms, PICK_LABELS);
    }
    return has_stats && (c->step->integer == MEASURE || (emit_shard(c, work.job, task->stats) &&
                                                         run_terms(c, &terms, WEIGH_TERMS)));
}

// One value for each row, in C order.
static const view *row_values_at(view *values, const op_call *c, void *data, dtype type) {
    shape_of_rows(values, c, true);
    values->data = data;
    values->type = type;
    values->swapped = false;
    lay_out_densely(values, NULL);
    return values;
}

static bool run_multi_label_grad(op_call *c) {
    row_work work;
    multi_label_job terms;
    if (!start_terms(c, &work, &terms))
        return false;
    multi_label_task *task = &terms.task;
    int64_t slots = 0;
    if (__builtin_mul_overflow(task->rows, task->labels, &slots) ||
        larger(slots, task->rows) > INT64_MAX / 64)
        return fail(&c->failed, MEMORY_ERROR, "there are too many rows and labels");
    task->slots =
        c->ctx.backend->scratch(&c->ctx, (2 * slots + task->rows) * (int64_t)sizeof(label_slot));
    if (!task->slots)
        return false;
    task->stand_in_labels = (int64_t *)(task->slots + 2 * slots);
    task->stand_in_upstream = (double *)(task->stand_in_labels + task->rows);
    work.job.labels = row_values_at(&work.labels, c, task->stand_in_labels, DT_INT64);
    work.job.upstream.array = row_values_at(&work.upstream, c, task->stand_in_upstream, DT_FLOAT64);
    work.job.rules.ignores = true;
    work.job.rules.ignore_index = IGNORED_LABEL;
    return run_terms(c, &terms, FIND_SLOPES) && run_row_job(c, &work.job) &&
           run_terms(c, &terms, PATCH_LABELS);
}

// clang-format off
#define SHARD(name) {name, ARRAY, AS(x)}
#define LABEL(...) {"label", ARRAY, AS(target), __VA_ARGS__}
#define LOSS_GRAD(...) {"loss_grad", UPSTREAM, AS(upstream), __VA_ARGS__}
#define TERMS LABEL(.shared = true), {"smooth_weight", ARRAY, AS(weight), .shared = true}
#define TERM_OPTIONS IGNORED_LABEL_PARAMETER, NAMED(sum_multi_label_loss, FLAG), VALIDATE
#define RANKS NAMED(rank, INTEGER), NAMED(nranks, INTEGER)

const op class_parallel_ops[] = {
    {"distributed.cross_entropy", plan_training, run_step, ROW_CROSS_ENTROPY,
     .parameters = {CROSS_ENTROPY_PARAMETERS, STEP_PARAMETERS}},
    {"c_softmax_with_cross_entropy", plan_one_label, run_step, ROW_SOFTMAX,
     .parameters = {SHARD("logits"), LABEL(.shared = true), IGNORED_LABEL_PARAMETER, VALIDATE,
                    STEP_PARAMETERS}},
    {"c_softmax_with_cross_entropy_grad", plan_one_label, run_step, ROW_FROM_SOFTMAX,
     .parameters = {SHARD("softmax"), LABEL(), LOSS_GRAD(), IGNORED_LABEL_PARAMETER, VALIDATE, RANKS}},
    {"c_softmax_with_multi_label_cross_entropy", plan_multi_label, run_multi_label, ROW_SOFTMAX,
     .parameters = {SHARD("logits"), TERMS, TERM_OPTIONS, STEP_PARAMETERS}},
    {"c_softmax_with_multi_label_cross_entropy_grad", plan_multi_label, run_multi_label_grad,
     ROW_FROM_SOFTMAX,
     .parameters = {SHARD("softmax"), TERMS, LOSS_GRAD(.as_array = true), TERM_OPTIONS, RANKS}},
    {NULL},
};
// clang-format on
