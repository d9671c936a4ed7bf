// Checks and counts class labels.
#include "cpu/kernels/label_batch.h"

#include "cpu/thread_pool.h"

enum { CHUNK_LABELS = 16384, RUN_LABELS = 1024 };

typedef struct {
    const label_job *job;
    const kernel_set *kernels;
    const real *weights;
    int64_t size, chunk_size;
    view labels, sample_weights;
} label_plan;

// The usual case, which two bit operations a label can tell: all are classes that count.
static bool all_count_as_one(const label_plan *plan, int64_t start, int64_t count) {
    label_rules rules = plan->job->rules;
    const char *raw = plan->job->sample_weights ? NULL : dense_stretch(&plan->labels, start, count);
    if (!raw || plan->weights ||
        (rules.ignores && (uint64_t)rules.ignore_index < (uint64_t)rules.classes))
        return false;
    uint64_t signs = 0;
    switch (plan->labels.type) {
#define COLLECT_SIGNS(id, c_type, name)                                                 \
    case id:                                                                            \
        for (int64_t i = 0; i < count; i++) {                                           \
            c_type label;                                                               \
            memcpy(&label, raw + i * (int64_t)sizeof label, sizeof label);              \
            signs |= (uint64_t)label | ((uint64_t)rules.classes - 1 - (uint64_t)label); \
        }                                                                               \
        return signs >> 63 == 0;
        INTEGER_DTYPES(COLLECT_SIGNS)
    case DT_BOOL: return rules.classes > 1;
    default: return false;
    }
}

// A label whose sample weight is 0 counts as ignored, whatever it is.
static void apply_sample_weights(const label_plan *plan, label_batch *batch, per_row weights,
                                 int64_t start, int64_t count) {
    store(weights + (count - 1) / LANES * LANES, K(0));
    read_reals(plan->kernels, (char *)weights, &plan->sample_weights, start, count);
    lane least = K(plan->job->checks_weights ? 0 : -INFINITY);
    for (int64_t i = 0; i < count; i += LANES) {
        lane weight = load(weights + i);
        lane code = where(less(weight, least), K(BAD_LABEL), load(batch->code + i));
        mask is_ignored =
            either(equal(weight, K(0)), equal(load(batch->code + i), K(IGNORED_LABEL)));
        store(batch->code + i, where(is_ignored, K(IGNORED_LABEL), code));
        if (!plan->job->labels)
            store(batch->weight + i, K(1));
    }
}

static void count_labels(const label_plan *plan, int64_t start, int64_t count, chunk_totals *own) {
    const label_job *job = plan->job;
    label_batch batch;
    per_row sample_weights;
    read_labels(&batch, job->labels ? &plan->labels : NULL, start, count, round_up(count, LANES),
                job->rules, plan->weights);
    if (job->sample_weights)
        apply_sample_weights(plan, &batch, sample_weights, start, count);
    lane least = K(0);
    for (int64_t i = 0; i < count; i += LANES)
        least = at_most(least, load(batch.code + i));
    for (int64_t i = 0; UNLIKELY(any_lane(equal(least, K(BAD_LABEL)))) && i < count; i++) {
        if (batch.code[i] == BAD_LABEL) { // NOLINT(*UndefinedBinary*): read_labels has set it
            own->first_bad = smaller(own->first_bad, start + i);
            batch.weight[i] = 1;
        }
    }
    for (int64_t i = 0; job->sample_weights && i < count; i += LANES)
        store(batch.weight + i,
              times_sample_weight(load(batch.weight + i), load(sample_weights + i),
                                  differs(load(batch.code + i), K(IGNORED_LABEL))));
    plan->kernels->tiles->accumulate(&own->count, batch.weight, count);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread, chunk_totals *own) {
    (void)thread;
    const label_plan *plan = shared_plan;
    int64_t end = smaller((chunk + 1) * plan->chunk_size, plan->size);
    int64_t start = chunk * plan->chunk_size;
    for (; start < end && all_count_as_one(plan, start, smaller(RUN_LABELS, end - start));
         start += RUN_LABELS)
        total_add(&own->count, (double)smaller(RUN_LABELS, end - start));
    for (; start < end; start += BATCH_LABELS)
        count_labels(plan, start, smaller(BATCH_LABELS, end - start), own);
}

static bool run(context *ctx, const label_job *job) {
    label_plan plan;
    plan.size = view_size(job->shape);
    *job->counted = tally_of((double)plan.size, NO_POSITION);
    if ((!job->labels && !job->sample_weights) || plan.size == 0)
        return true;
    plan.job = job;
    plan.kernels = kernels_for(REAL_DTYPE);
    plan.weights = job->weights ? as_reals(ctx, plan.kernels, job->weights) : NULL;
    plan.chunk_size = larger(CHUNK_LABELS, divide_up(plan.size, MAX_CHUNKS));
    int order[MAX_DIMS];
    visiting_order(job->shape, true, order);
    if (job->labels)
        view_flatten(&plan.labels, job->labels, job->shape, order, job->shape->ndim);
    if (job->sample_weights)
        view_flatten(&plan.sample_weights, job->sample_weights, job->shape, order,
                     job->shape->ndim);
    int64_t chunks = divide_up(plan.size, plan.chunk_size);
    chunk_totals all;
    if ((job->weights && !plan.weights) ||
        !parallel_totals(ctx, chunks, threads_for(chunks), run_chunk, &plan, &all))
        return false;
    *job->counted = tally_of_totals(&all);
    return true;
}

const label_kernels KERNEL_TABLE(labels) = {run};
