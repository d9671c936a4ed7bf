// Runs a ctc_job: shares its sequences among threads. cpu/kernels/ctc.c has the recursion.
#include "cpu/row_values.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#define REAL_BITS 64
#include "math/ctc/loss.h"
#include "math/ctc/sequence.h"

enum { FRAME_COST = 100, COST_PER_THREAD = 30000 }; // in pairs of states, about 1 ns each

typedef struct {
    ctc_sequence sequence;
    double cost;
} queued_sequence;

typedef struct {
    const ctc_job *job;
    queued_sequence *queue; // the costliest first, so that the threads end together
    atomic_llong next;
    double *losses; // weighted
    char *memory;
    int64_t thread_bytes;
} ctc_plan;

static void check_sequences(const ctc_job *job) {
    chunk_totals all = NO_TOTALS;
    for (int64_t n = 0, start = 0; n < job->sequences; n++) {
        ctc_sequence sequence = read_sequence(job, n, start, 0, 1);
        total_add(&all.count, sequence.weight);
        all.first_bad = smaller(all.first_bad, reported_fault(job, sequence, start));
        start = job->end_to_end ? after_target(job, start, n) : 0;
    }
    *job->checked = tally_of_totals(&all);
}

static void fill_gradient(const ctc_job *job, int64_t number, int64_t first, int64_t end,
                          double value) {
    if (first == end)
        return;
    row_values row = frame_of(job->grad, number, first);
    view frames = {row.data,
                   row.type,
                   false,
                   HOST,
                   2,
                   {end - first, job->classes},
                   {job->grad.frame_stride, row.stride}};
    char values[TILE_BYTES];
    int64_t size = dtype_size(row.type);
    int64_t count = view_size(&frames);
    int64_t step = smaller(count, TILE_BYTES / size);
    store_element(values, row.type, row.swapped, value);
    for (int64_t filled = 1; filled < step; filled *= 2)
        memcpy(values + filled * size, values, (size_t)(filled * size));
    for (int64_t done = 0; done < count; done += step)
        scatter_bytes(&frames, done, smaller(step, count - done), values);
}

static void run_sequence(const ctc_plan *plan, const ctc_sequence *sequence, char *memory) {
    const ctc_job *job = plan->job;
    int64_t n = sequence->number;
    double factor = sequence_factor(sequence->weight, sequence->length, job->mean);
    double upstream = upstream_of(job, *sequence);
    double scale = gradient_scale(upstream, factor, job->mean);
    double loss = loss_from_lengths(*sequence);
    if (needs_recursion(*sequence) &&
        !kernels_for(job->compute)->ctc->run(job, sequence, scale, memory, &loss))
        kernels_for(DT_FLOAT64)->ctc->run(job, sequence, scale, memory, &loss);
    plan->losses[n] = weighted_loss(loss, factor, job->zero_infinity);
    if (!job->emits)
        return;
    if (!(loss < INFINITY))
        fill_gradient(job, n, 0, sequence->frames, gradient_without_paths(loss, upstream));
    fill_gradient(job, n, sequence->frames, job->frames, 0);
}

static void work_through_queue(void *shared_plan, int64_t chunk, int thread) {
    (void)chunk;
    ctc_plan *plan = shared_plan;
    for (int64_t i = plan->next++; i < plan->job->sequences; i = plan->next++)
        run_sequence(plan, &plan->queue[i].sequence, plan->memory + thread * plan->thread_bytes);
}

static int costlier_first(const void *a, const void *b) {
    double difference = ((const queued_sequence *)b)->cost - ((const queued_sequence *)a)->cost;
    return (difference > 0) - (difference < 0);
}

// Returns the cost of all.
static double fill_queue(ctc_plan *plan) {
    const ctc_job *job = plan->job;
    double all = 0;
    for (int64_t n = 0, start = 0; n < job->sequences; n++) {
        ctc_sequence sequence = read_sequence(job, n, start, 0, 1);
        start = job->end_to_end ? after_target(job, start, n) : 0;
        int64_t frame_cost = FRAME_COST + sequence.length + (job->emits ? job->classes / 4 : 0);
        plan->queue[n] = (queued_sequence){sequence, (double)sequence.frames * (double)frame_cost};
        all += plan->queue[n].cost;
        if (needs_recursion(sequence))
            plan->thread_bytes =
                larger(plan->thread_bytes,
                       larger(kernels_for(job->compute)->ctc->working_bytes(job, &sequence),
                              kernels_for(DT_FLOAT64)->ctc->working_bytes(job, &sequence)));
    }
    qsort(plan->queue, (size_t)job->sequences, sizeof *plan->queue, costlier_first);
    return all;
}

// All memory is found first, so that a call in place cannot fail half done.
static bool run_sequences(context *ctx, const ctc_job *job) {
    ctc_plan plan = {job};
    plan.queue = cpu_scratch(ctx, saturated_product(job->sequences, sizeof *plan.queue));
    plan.losses = plan.queue ? cpu_scratch(ctx, job->sequences * (int64_t)sizeof(double)) : NULL;
    if (!plan.losses)
        return false;
    double worthwhile = fmin(fill_queue(&plan) / COST_PER_THREAD, (double)job->sequences);
    int threads = threads_for(larger((int64_t)worthwhile, 1));
    plan.memory = cpu_scratch(ctx, saturated_product(threads, plan.thread_bytes));
    if (!plan.memory)
        return false;
    parallel_for(threads, threads, work_through_queue, &plan);
    total sum = {0};
    for (int64_t n = 0; n < job->sequences; n++) {
        total_add(&sum, plan.losses[n]);
        if (job->losses.data)
            set_value(job->losses, n, plan.losses[n]);
    }
    if (job->sum.data)
        set_value(job->sum, 0, total_over(&sum, job->mean ? job->mean->count : 1));
    return true;
}

bool cpu_ctc(context *ctx, const ctc_job *job) {
    if (job->checked)
        check_sequences(job);
    return job->checked || run_sequences(ctx, job);
}
