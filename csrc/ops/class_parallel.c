// Cross-entropy with the classes spread over ranks: Paddle's c_ ops and the training loss.
#include "ops/cross_entropy.h"
#include "ops/shards.h"

enum { SHARD, LABELS };

// The training loss

static bool plan_training(op_call *c) {
    return place_shard(c) && plan_cross_entropy(c) && plan_step(c, 1);
}

static bool run_training(op_call *c) {
    bool validate = c->arguments[CROSS_ENTROPY_VALIDATE].integer;
    row_work work;
    view stats;
    describe_cross_entropy(&work, c);
    shard_job labels = shard_job_for(&work.job, work.job.labels ? 1 : 0);
    if (step_of(c) == MEASURE && validate && work.job.labels && !check_shard_labels(c, &work))
        return false;
    if (step_of(c) != WHOLE && !find_stats(c, &stats, &work.job, &labels, validate))
        return false;
    if (step_of(c) == MEASURE)
        return true;
    use_cross_entropy_results(&work, c);
    return step_of(c) == WHOLE ? run_rows(c, &work, validate)
                               : finish_from(c, &stats, &work, validate);
}

// One label a row

enum { IGNORE_INDEX = 2, VALIDATE, AFTER_SINGLE };
enum { LOSS_GRAD = 2, GRAD_IGNORE_INDEX, GRAD_VALIDATE, GRAD_RANK };

static bool plan_single(op_call *c) {
    if (!place_shard(c) || !require_labels(c, LABELS) || !declare_like_main(c))
        return false;
    view loss;
    shape_of_rows(&loss, c, true);
    return declare_result(c, c->results[0].array.type, &loss) && plan_step(c, 1);
}

// Without the labels, by which the engine would skip rows whose softmax is still wanted.
static softmax_job every_row_of(const row_work *work) {
    softmax_job job = work->job;
    job.labels = NULL;
    return job;
}

static bool run_single(op_call *c) {
    bool validate = c->arguments[VALIDATE].integer;
    row_work work;
    view stats;
    start_rows(&work, c, FROM_LOGITS, EMIT_NOTHING);
    use_labels(&work, c, LABELS, &c->arguments[IGNORE_INDEX]);
    softmax_job measured = every_row_of(&work);
    shard_job labels = shard_job_for(&work.job, 1);
    if (step_of(c) == MEASURE && validate && !check_shard_labels(c, &work))
        return false;
    if (step_of(c) != WHOLE && !find_stats(c, &stats, &measured, &labels, validate))
        return false;
    if (step_of(c) == MEASURE)
        return true;
    use_loss(&work, &c->results[1], true);
    work.job.output = EMIT_SOFTMAX;
    work.job.emitted = &c->results[0].array;
    return step_of(c) == WHOLE ? run_rows(c, &work, validate)
                               : finish_from(c, &stats, &work, validate);
}

static bool plan_single_grad(op_call *c) {
    if (!place_equal_shard(c, GRAD_RANK) || !require_labels(c, LABELS))
        return false;
    view loss;
    shape_of_rows(&loss, c, true);
    return require_broadcast(c, LOSS_GRAD, &loss, "the loss") && declare_like_main(c);
}

static bool run_single_grad(op_call *c) {
    row_work work;
    start_rows(&work, c, FROM_SOFTMAX, EMIT_GRADIENT);
    use_labels(&work, c, LABELS, &c->arguments[GRAD_IGNORE_INDEX]);
    use_upstream(&work, c, LOSS_GRAD, true);
    work.job.emitted = &c->results[0].array;
    return run_rows(c, &work, c->arguments[GRAD_VALIDATE].integer);
}

// Several labels a row. The gradient has loss_grad before the options.

enum { SMOOTH_WEIGHT = 2, FORWARD_OPTIONS, MULTI_LOSS_GRAD = FORWARD_OPTIONS, GRAD_OPTIONS };
enum { MULTI_IGNORE_INDEX, MULTI_SUMS, MULTI_VALIDATE, AFTER_MULTI };

static int64_t labels_per_row(const op_call *c) {
    return array_argument(c, LABELS)->shape[c->axis];
}

// Checks the labels and weights, and gives the shape of the loss.
static bool plan_terms(op_call *c, view *loss, const argument options[]) {
    const view *labels = array_argument(c, LABELS);
    shape_of_rows(loss, c, true);
    loss->shape[c->axis] = labels->ndim == loss->ndim ? labels_per_row(c) : 1;
    if (!same_shape(labels, loss) || labels->ndim == MAX_DIMS)
        return fail(&c->failed, VALUE_ERROR,
                    "label has shape %s, expected %s, the shape of %s, but for its last axis",
                    shape_text(labels).text, shape_text(main_operand(c)).text,
                    parameter_name(c, SHARD));
    if (options[MULTI_SUMS].integer)
        loss->shape[c->axis] = 1;
    return require_same_shape(c, SMOOTH_WEIGHT, LABELS);
}

// Checks the labels, each as a row of its own, and starts the job on their terms.
static bool start_terms(op_call *c, shard_job *terms, const argument options[], bool validate) {
    row_work work;
    start_rows(&work, c, FROM_LOGITS, EMIT_NOTHING);
    use_labels(&work, c, LABELS, &options[MULTI_IGNORE_INDEX]);
    *terms = shard_job_for(&work.job, labels_per_row(c));
    terms->arrays[SHARD_WEIGHTS] = array_argument(c, SMOOTH_WEIGHT);
    terms->task.sums = options[MULTI_SUMS].integer;
    return !validate || check_shard_labels(c, &work);
}

static bool plan_multi(op_call *c) {
    view loss;
    return place_shard(c) && plan_terms(c, &loss, c->arguments + FORWARD_OPTIONS) &&
           declare_like_main(c) && declare_result(c, c->results[0].array.type, &loss) &&
           plan_step(c, labels_per_row(c));
}

static bool run_multi(op_call *c) {
    const argument *options = c->arguments + FORWARD_OPTIONS;
    row_work work;
    view stats;
    shard_job terms;
    start_rows(&work, c, FROM_LOGITS, EMIT_NOTHING);
    if (!start_terms(c, &terms, options, options[MULTI_VALIDATE].integer && step_of(c) != FINISH) ||
        !find_stats(c, &stats, &work.job, &terms, false))
        return false;
    if (step_of(c) == MEASURE)
        return true;
    work.job.output = EMIT_SOFTMAX;
    work.job.emitted = &c->results[0].array;
    terms.arrays[SHARD_OUT] = &c->results[1].array;
    return finish_from(c, &stats, &work, false) && run_shard_job(c, &terms, WEIGH_TERMS);
}

static bool plan_multi_grad(op_call *c) {
    view loss;
    return place_equal_shard(c, GRAD_OPTIONS + AFTER_MULTI) &&
           plan_terms(c, &loss, c->arguments + GRAD_OPTIONS) &&
           require_broadcast(c, MULTI_LOSS_GRAD, &loss, "the loss") && declare_like_main(c);
}

static bool allocate_slopes(op_call *c, shard_task *task) {
    int order[MAX_DIMS];
    int64_t rows = shard_rows(main_operand(c), order);
    int64_t slots = 0;
    if (__builtin_mul_overflow(rows, task->labels, &slots) || larger(slots, rows) > INT64_MAX / 64)
        return fail(&c->failed, MEMORY_ERROR, "there are too many rows and labels");
    slots *= 2;
    task->slots =
        c->place.backend->scratch(&c->place, (slots + rows) * (int64_t)sizeof(label_slot));
    if (!task->slots)
        return false;
    task->stand_in_labels = (int64_t *)(task->slots + slots);
    task->stand_in_upstream = (double *)(task->stand_in_labels + rows);
    return true;
}

static bool run_multi_grad(op_call *c) {
    const argument *options = c->arguments + GRAD_OPTIONS;
    shard_job terms;
    if (!start_terms(c, &terms, options, options[MULTI_VALIDATE].integer) ||
        !allocate_slopes(c, &terms.task))
        return false;
    terms.arrays[SHARD_UPSTREAM] = array_argument(c, MULTI_LOSS_GRAD);
    terms.arrays[SHARD_OUT] = &c->results[0].array;

    row_work work;
    start_rows(&work, c, FROM_SOFTMAX, EMIT_GRADIENT);
    lay_out_fields(&work.labels, c, terms.task.stand_in_labels, DT_INT64, 1);
    lay_out_fields(&work.upstream, c, terms.task.stand_in_upstream, DT_FLOAT64, 1);
    work.job.labels = &work.labels;
    work.job.upstream.array = &work.upstream;
    work.job.ignores = true;
    work.job.ignore_index = IGNORED_LABEL;
    work.job.emitted = &c->results[0].array;
    return run_shard_job(c, &terms, FIND_SLOPES) && run_softmax(c, &work.job) &&
           run_shard_job(c, &terms, PATCH_LABELS);
}

// clang-format off
#define TERM_PARAMETERS {"label", ARRAY, .shared = true}, {"smooth_weight", ARRAY, .shared = true}
#define MULTI_OPTIONS IGNORE_PARAMETER, {"sum_multi_label_loss", FLAG}, {"validate", FLAG}
#define RANK_PARAMETERS {"rank", INTEGER}, {"nranks", INTEGER}

const op class_parallel_ops[] = {
    {"distributed.cross_entropy", plan_training, run_training, .variant = AFTER_CROSS_ENTROPY,
     .parameters = {CROSS_ENTROPY_PARAMETERS, STEP_PARAMETERS}},
    {"c_softmax_with_cross_entropy", plan_single, run_single, .variant = AFTER_SINGLE,
     .parameters = {{"logits", ARRAY}, {"label", ARRAY, .shared = true}, IGNORE_PARAMETER,
                    {"validate", FLAG}, STEP_PARAMETERS}},
    {"c_softmax_with_cross_entropy_grad", plan_single_grad, run_single_grad,
     .parameters = {{"softmax", ARRAY}, {"label", ARRAY}, {"loss_grad", UPSTREAM}, IGNORE_PARAMETER,
                    {"validate", FLAG}, RANK_PARAMETERS}},
    {"c_softmax_with_multi_label_cross_entropy", plan_multi, run_multi,
     .variant = FORWARD_OPTIONS + AFTER_MULTI,
     .parameters = {{"logits", ARRAY}, TERM_PARAMETERS, MULTI_OPTIONS, STEP_PARAMETERS}},
    {"c_softmax_with_multi_label_cross_entropy_grad", plan_multi_grad, run_multi_grad,
     .parameters = {{"softmax", ARRAY}, TERM_PARAMETERS, {"loss_grad", UPSTREAM, .as_array = true},
                    MULTI_OPTIONS, RANK_PARAMETERS}},
    {NULL},
};
// clang-format on
