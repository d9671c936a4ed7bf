// Checks and counts class labels.
#include "cpu/kernels/label_batch.h"

#include "cpu/thread_pool.h"

enum { CHUNK_LABELS = 16384, RUN_LABELS = 1024 };

typedef struct {
    const label_job *job;
    const kernel_set *kernels;
    const real *weights;
    int64_t chunk_size;
    view labels;
} label_plan;

// The usual case, which two bit operations a label can tell: all are classes that count.
static bool all_count_as_one(const label_plan *plan, int64_t start, int64_t count) {
    label_rules rules = plan->job->rules;
    const char *raw = dense_stretch(&plan->labels, start, count);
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

static void count_labels(const label_plan *plan, int64_t start, int64_t count, chunk_totals *own) {
    label_batch batch;
    read_labels(&batch, &plan->labels, start, count, plan->job->rules, plan->weights);
    lane least = K(0);
    for (int64_t i = 0; i < count; i += LANES)
        least = at_most(least, load(batch.code + i));
    for (int64_t i = 0; UNLIKELY(any_lane(equal(least, K(BAD_LABEL)))) && i < count; i++) {
        if (batch.class[i] == BAD_LABEL) { // NOLINT(*UndefinedBinary*): read_labels has set it
            own->first_bad = smaller(own->first_bad, start + i);
            batch.weight[i] = 1;
        }
    }
    plan->kernels->tiles->accumulate(&own->count, batch.weight, count);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread, chunk_totals *own) {
    (void)thread;
    const label_plan *plan = shared_plan;
    int64_t end = smaller((chunk + 1) * plan->chunk_size, plan->job->size);
    int64_t start = chunk * plan->chunk_size;
    for (; start < end && all_count_as_one(plan, start, smaller(RUN_LABELS, end - start));
         start += RUN_LABELS)
        total_add(&own->count, (double)smaller(RUN_LABELS, end - start));
    for (; start < end; start += BATCH_LABELS)
        count_labels(plan, start, smaller(BATCH_LABELS, end - start), own);
}

static bool run(context *ctx, const label_job *job) {
    *job->counted = tally_of((double)job->size, NO_POSITION);
    if (!job->labels || job->size == 0)
        return true;
    label_plan plan;
    plan.job = job;
    plan.kernels = kernels_for(REAL_DTYPE);
    plan.weights = job->weights ? as_reals(ctx, plan.kernels, job->weights) : NULL;
    plan.chunk_size = larger(CHUNK_LABELS, divide_up(job->size, MAX_CHUNKS));
    int order[MAX_DIMS];
    visiting_order(job->labels, true, order);
    view_flatten(&plan.labels, job->labels, job->labels, order, job->labels->ndim);
    int64_t chunks = divide_up(job->size, plan.chunk_size);
    chunk_totals all;
    if ((job->weights && !plan.weights) ||
        !parallel_totals(ctx, chunks, threads_for(chunks), run_chunk, &plan, &all))
        return false;
    *job->counted = tally_of_totals(&all);
    return true;
}

const label_kernels KERNEL_TABLE(labels) = {run};
