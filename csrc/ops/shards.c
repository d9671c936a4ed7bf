#include "ops/shards.h"

enum { STEP, FIRST_CLASS, CLASSES, GATHERED };

const char *const step_names[] = {"whole", "measure", "finish", NULL};

static int64_t shard_width(const op_call *c) { return main_operand(c)->shape[c->axis]; }

static int64_t row_count(const op_call *c) {
    int order[MAX_DIMS];
    return shard_rows(main_operand(c), order);
}

static int64_t fields_for(int64_t labels) { return STAT_PICKED + larger(labels, 1); }

bool place_shard(op_call *c) {
    const argument *given = c->arguments + c->op->variant;
    if (step_of(c) == WHOLE || main_operand(c)->ndim == 0 || !given[CLASSES].given ||
        given[CLASSES].integer == 0)
        return find_class_axis(c, -1);
    c->axis = main_operand(c)->ndim - 1;
    c->first_class = given[FIRST_CLASS].integer;
    c->classes = given[CLASSES].integer;
    return (c->first_class >= 0 && c->first_class <= c->classes &&
            shard_width(c) <= c->classes - c->first_class) ||
           fail(&c->failed, VALUE_ERROR, "the shard lies outside the %lld classes",
                (long long)c->classes);
}

bool place_equal_shard(op_call *c, int rank_index) {
    int64_t rank = c->arguments[rank_index].integer;
    int64_t ranks = c->arguments[rank_index + 1].integer;
    if (!find_class_axis(c, -1))
        return false;
    if (rank < 0 || rank >= ranks)
        return fail(&c->failed, VALUE_ERROR,
                    "rank is %lld, expected 0 or more and less than nranks, which is %lld",
                    (long long)rank, (long long)ranks);
    if (__builtin_mul_overflow(ranks, shard_width(c), &c->classes))
        return fail(&c->failed, VALUE_ERROR,
                    "nranks is %lld, expected fewer than 2^63 classes in all", (long long)ranks);
    c->first_class = rank * shard_width(c);
    return true;
}

bool plan_step(op_call *c, int64_t labels) {
    dtype compute = compute_dtype(main_operand(c)->type);
    view stats = {.ndim = 1};
    if (__builtin_mul_overflow(fields_for(labels), row_count(c), &stats.shape[0]) ||
        stats.shape[0] > INT64_MAX / 64)
        return fail(&c->failed, MEMORY_ERROR, "there are too many rows and labels");
    if (step_of(c) == FINISH)
        c->warning_count = 0; // measuring has given them
    if (step_of(c) == MEASURE) {
        c->result_count = 0;
        return declare_result(c, compute, &stats);
    }
    const argument *gathered = &c->arguments[c->op->variant + GATHERED];
    const view *all = &gathered->array;
    return step_of(c) == WHOLE ||
           (gathered->given && all->type == compute &&
            (all->ndim == 1 || (all->ndim == 2 && all->shape[0] > 0)) &&
            all->shape[all->ndim - 1] == stats.shape[0]) ||
           fail(&c->failed, VALUE_ERROR, "the gathered statistics do not fit the shard");
}

shard_job shard_job_for(const softmax_job *job, int64_t labels) {
    shard_job made = {.task = {.rules = label_rules_of(job),
                               .compute = job->compute,
                               .first_class = job->first_class,
                               .width = job->x->shape[job->axis],
                               .labels = labels,
                               .fields = fields_for(labels)}};
    made.arrays[SHARD_X] = job->x;
    made.arrays[SHARD_LABELS] = job->labels;
    return made;
}

bool run_shard_job(op_call *c, shard_job *job, shard_step step) {
    job->task.step = step;
    return c->place.backend->shard(&c->place, job);
}

// Field after field, each with its rows in C order and `step` bytes apart.
static void space_fields(view *block, const op_call *c, int64_t fields, int64_t step) {
    block->ndim = c->axis + 1;
    for (int axis = c->axis - 1; axis >= 0; axis--) {
        block->shape[axis] = main_operand(c)->shape[axis];
        block->strides[axis] = step;
        step *= block->shape[axis];
    }
    block->shape[c->axis] = fields;
    block->strides[c->axis] = step;
}

void lay_out_fields(view *block, const op_call *c, void *data, dtype type, int64_t fields) {
    block->data = data;
    block->type = type;
    block->swapped = false;
    block->device = c->place.device;
    space_fields(block, c, fields, dtype_size(type));
}

static void respace(view *block, const op_call *c, const view *flat, int64_t fields) {
    view_assign(block, flat);
    space_fields(block, c, fields, flat->strides[flat->ndim - 1]);
}

static bool measure(op_call *c, const view *stats, const softmax_job *job, shard_job *labels,
                    bool validate) {
    softmax_job measuring = *job;
    measuring.steps = ONLY_MEASURE;
    measuring.stats = stats;
    softmax_job check = check_of(&measuring, true);
    check.counted = NULL;
    if (!run_shard_job(c, labels, PICK_LABELS))
        return false;
    return shard_width(c) == 0 ||
           (run_softmax(c, &measuring) && (!(validate && job->target) || run_softmax(c, &check)));
}

static bool merge(op_call *c, const shard_job *labels) {
    const view *all = array_argument(c, c->op->variant + GATHERED);
    view first;
    respace(&first, c, all, labels->task.fields);
    shard_job job = *labels;
    job.arrays[SHARD_GATHERED] = &first;
    job.task.ranks = all->ndim == 2 ? all->shape[0] : 1;
    job.task.rank_stride = all->strides[0];
    return run_shard_job(c, &job, MERGE_RANKS);
}

bool find_stats(op_call *c, view *stats, const softmax_job *job, shard_job *labels, bool validate) {
    int64_t fields = labels->task.fields;
    if (step_of(c) == MEASURE) {
        respace(stats, c, &c->results[0].array, fields);
    } else {
        int64_t bytes = fields * row_count(c) * dtype_size(job->compute);
        lay_out_fields(stats, c, c->place.backend->scratch(&c->place, bytes), job->compute, fields);
        if (!stats->data)
            return false;
    }
    labels->arrays[SHARD_STATS] = stats;
    return step_of(c) == FINISH ? merge(c, labels) : measure(c, stats, job, labels, validate);
}

bool check_shard_labels(op_call *c, const row_work *work) {
    row_work each = *work;
    use_each_as_label(&each.job, &each.labels, array_argument(c, work->checked));
    return check_rows(c, &each);
}

bool finish_from(op_call *c, const view *stats, row_work *work, bool validate) {
    validate &= !work->job.labels;
    work->job.steps = AFTER_MEASURING;
    work->job.stats = stats;
    softmax_job emitting = work->job;
    emitting.sum = emitting.losses = NULL;

    // The order of a sum follows the shape and strides of x. So that it is the same on every rank,
    // the statistics stand in for the shard in all but emitting.
    softmax_job *scoring = &work->job;
    scoring->x = stats;
    scoring->target = scoring->target ? stats : NULL;
    scoring->output = EMIT_NOTHING;
    scoring->emitted = NULL;
    if (validate ? !check_rows(c, work) : scoring->mean && !count_rows(c, work, false))
        return false;
    emitting.counted = scoring->counted;
    return (!emitting.emitted || shard_width(c) == 0 || run_softmax(c, &emitting)) &&
           (!(scoring->sum || scoring->losses) || run_softmax(c, scoring));
}
