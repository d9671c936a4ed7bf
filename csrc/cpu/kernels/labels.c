// Reads, checks and counts class labels.
#include "cpu/cpu.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"
#include "simd/lanes.h"

enum { CHUNK_LABELS = 16384 };

static void read_classes(int64_t *classes, const view *labels, int64_t start, int64_t count,
                         label_rules rules) {
    _Alignas(64) char staged[LABELS_AT_ONCE * sizeof(int64_t)];
    const char *raw = dense_stretch(labels, start, count);
    if (!raw || (uintptr_t)raw % sizeof(int64_t)) {
        gather_bytes(staged, labels, start, count);
        raw = staged;
    }
    // The next call would otherwise start with a wait for its labels.
    for (int64_t line = 0; line < count * dtype_size(labels->type); line += CACHE_LINE)
        __builtin_prefetch(raw + count * dtype_size(labels->type) + line);
    switch (labels->type) {
#define READ_CLASSES(id, c_type, name)                                           \
    case id:                                                                     \
        for (int64_t i = 0; i < count; i++)                                      \
            classes[i] = class_of(raw + i * (int64_t)sizeof(c_type), id, rules); \
        break;
        ALL_DTYPES(READ_CLASSES)
    default: break;
    }
}

typedef struct {
    const label_job *job;
    const kernel_set *kernels;
    const real *weights;
    int64_t chunk_size;
    view labels;
} label_plan;

static void count_labels(const label_plan *plan, int64_t start, int64_t count, chunk_totals *own) {
    int64_t classes[LABELS_AT_ONCE];
    read_classes(classes, &plan->labels, start, count, plan->job->rules);
    int64_t ignored = 0;
    int64_t bad = 0;
    for (int64_t i = 0; i < count; i++) {
        ignored += classes[i] == IGNORED_LABEL;
        bad += classes[i] == BAD_LABEL;
    }
    for (int64_t i = 0; bad && i < count; i++)
        if (classes[i] == BAD_LABEL)
            own->first_bad = smaller(own->first_bad, start + i);
    if (!plan->weights) {
        total_add(&own->count, (double)(count - ignored));
        return;
    }
    _Alignas(64) real weights[LABELS_AT_ONCE];
    for (int64_t i = 0; i < count; i++)
        weights[i] = classes[i] >= 0 ? plan->weights[classes[i]] : (real)(classes[i] == BAD_LABEL);
    plan->kernels->tiles->accumulate(&own->count, weights, count);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread, chunk_totals *own) {
    (void)thread;
    const label_plan *plan = shared_plan;
    int64_t end = smaller((chunk + 1) * plan->chunk_size, plan->job->size);
    for (int64_t start = chunk * plan->chunk_size; start < end; start += LABELS_AT_ONCE)
        count_labels(plan, start, smaller(LABELS_AT_ONCE, end - start), own);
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

const label_kernels KERNEL_TABLE(labels) = {read_classes, run};
