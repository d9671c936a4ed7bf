#include "ops/shards.h"

const char *const step_names[] = {"whole", "measure", "finish", NULL};

static int64_t shard_width(const op_call *c) { return c->x->array.shape[c->classes.axis]; }

static bool locate_equal_shard(op_call *c, int64_t rank, int64_t ranks) {
    if (rank < 0 || rank >= ranks)
        return fail(&c->failed, VALUE_ERROR,
                    "rank is %lld, expected 0 or more and less than nranks, which is %lld",
                    (long long)rank, (long long)ranks);
    if (__builtin_mul_overflow(ranks, shard_width(c), &c->classes.count))
        return fail(&c->failed, VALUE_ERROR,
                    "nranks is %lld, expected fewer than 2^63 classes in all", (long long)ranks);
    c->classes.first = rank * shard_width(c);
    return true;
}

bool locate_shard(op_call *c) {
    int64_t count = c->all_classes->given ? c->all_classes->integer : 0;
    if (c->step->integer == WHOLE || c->x->array.ndim == 0 || count == 0)
        return find_class_axis(c, -1) &&
               (!c->rank->given || locate_equal_shard(c, c->rank->integer, c->nranks->integer));
    int64_t first = c->first_class->integer;
    c->classes = (class_axis){.axis = c->x->array.ndim - 1, .first = first, .count = count};
    return (first >= 0 && first <= count && shard_width(c) <= count - first) ||
           fail(&c->failed, VALUE_ERROR, "the shard lies outside the %lld classes",
                (long long)count);
}

bool plan_step(op_call *c, int64_t labels) {
    dtype compute = compute_dtype(c->x->array.type);
    view part = {.ndim = 1};
    if (__builtin_mul_overflow(STAT_PICKED + larger(labels, 1),
                               count_rows(&c->x->array, c->classes.axis), &part.shape[0]) ||
        part.shape[0] > INT64_MAX / 64)
        return fail(&c->failed, MEMORY_ERROR, "there are too many rows and labels");
    if (c->step->integer == MEASURE) {
        c->result_count = 0;
        c->loss = c->output = NULL;
        return declare_result(c, compute, &part);
    }
    if (c->step->integer == WHOLE)
        return true;
    c->warning_count = 0; // measuring has given them
    const view *all = &c->gathered->array;
    return (c->gathered->given && all->type == compute && !all->swapped &&
            (all->ndim == 1 || (all->ndim == 2 && all->shape[0] > 0)) &&
            all->shape[all->ndim - 1] == part.shape[0] &&
            (part.shape[0] == 0 || all->strides[all->ndim - 1] == dtype_size(compute))) ||
           fail(&c->failed, VALUE_ERROR, "the gathered statistics do not fit the shard");
}

row_parts parts_in(const view *array) {
    return (row_parts){array->data, array->ndim == 2 ? array->shape[0] : 1, array->strides[0],
                       SHARD_STATS};
}

bool check_shard_labels(op_call *c, const row_job *job) {
    if (!c->validate->integer || c->classes.probabilities || c->step->integer == FINISH)
        return true;
    return require_good_labels(c, job, count_labels(c, job, false));
}

// The job that merges the given parts, and reads no logit. The order of a sum follows the shape and
// strides of x, so these are made the same on every rank.
row_job merging_job(row_job job, view *storage, row_parts given) {
    view_assign(storage, job.x);
    storage->shape[job.axis] = 1;
    memset(storage->strides, 0, sizeof storage->strides);
    job.x = storage;
    job.target = job.emitted = NULL;
    job.given = given;
    job.in_c_order = true;
    return job;
}

bool measure_shard(op_call *c, row_job job, row_parts measured) {
    view storage;
    if (shard_width(c) == 0) // merging no parts gives the statistics of no classes
        job = merging_job(job, &storage, (row_parts){measured.data, 0});
    job.emitted = job.losses = job.sum = NULL;
    job.measured = measured;
    job.in_c_order = true;
    row_job check = probability_check(&job);
    return run_row_job(c, &job) &&
           (!c->validate->integer || !c->classes.probabilities || run_row_job(c, &check));
}

bool emit_shard(op_call *c, row_job job, row_parts given) {
    job.losses = job.sum = NULL;
    job.given = given;
    job.in_c_order = true;
    return !job.emitted || shard_width(c) == 0 || run_row_job(c, &job);
}

static bool count_for_mean(op_call *c, row_work *work) {
    work->job.mean = work->counted = count_labels(c, &work->job, true);
    return work->counted && (!checks_weights(c) || require_counted_rows(c, work));
}

static bool finish_shard(op_call *c, row_work *work, row_parts given) {
    if (c->reduction->integer == REDUCE_MEAN && !count_for_mean(c, work))
        return false;
    view storage;
    row_job losses = merging_job(work->job, &storage, given);
    return (!c->validate->integer || !c->classes.probabilities ||
            require_probabilities(c, &losses)) &&
           emit_shard(c, work->job, given) && run_row_job(c, &losses);
}

bool run_step(op_call *c) {
    if (c->step->integer == WHOLE)
        return run_rows(c, formula_of(c));
    row_work work;
    start_rows(&work, c, formula_of(c));
    if (c->step->integer == FINISH)
        return finish_shard(c, &work, parts_in(&c->gathered->array));
    // Smoothing puts class weights into the statistics, so both steps have to rescale them alike.
    bool measures_weights = c->weight->given && work.job.smoothing != 0 && checks_weights(c);
    return check_shard_labels(c, &work.job) && (!measures_weights || count_for_mean(c, &work)) &&
           measure_shard(c, work.job, parts_in(&c->results[0].array));
}
