// Runs a sequence_job: checks its sequences, or shares them among threads and weighs their losses.
#define REAL_BITS 64
#include "cpu/team.h"

#include "math/sequences/targets.h"

enum { FRAME_COST = 100 }; // beside about a nanosecond for each label

typedef struct {
    const sequence_job *job;
    const sequence_kernels *first_try, *in_float64;
    target_sequence *sequences;
    double *losses; // weighted
} sequence_plan;

static void check_sequences(const sequence_job *job) {
    chunk_totals all = NO_TOTALS;
    for (int64_t n = 0, start = 0; n < job->sequences; n++) {
        target_sequence sequence = read_sequence(job, n, start, 0, 1);
        total_add(&all.count, sequence.weight);
        all.first_bad = smaller(all.first_bad, reported_fault(job, sequence, start));
        start = job->end_to_end ? after_target(job, start, n) : 0;
    }
    *job->checked = tally_of_totals(&all);
}

static void run_sequence(const void *shared_plan, int64_t number, team *own) {
    const sequence_plan *plan = shared_plan;
    const sequence_job *job = plan->job;
    const target_sequence *sequence = &plan->sequences[number];
    double scale = gradient_scale(job, *sequence, upstream_of(job, *sequence));
    double loss = 0;
    if (!plan->first_try->run(own, job, sequence, scale, &loss))
        plan->in_float64->run(own, job, sequence, scale, &loss);
    plan->losses[number] = weighted_loss(job, *sequence, loss);
}

static double cost_of(const sequence_job *job, target_sequence sequence) {
    int64_t per_label = job->topology == RNNT ? 30 : job->topology == RNNT_PATCH ? 5 : 1;
    int64_t of_classes = job->topology == CTC && job->emits ? job->classes / 4 : 0;
    return (double)sequence.frames *
           (double)(FRAME_COST + per_label * sequence.length + of_classes);
}

static bool run_sequences(context *ctx, const sequence_job *job) {
    const kernel_set *wide = kernels_for(DT_FLOAT64);
    sequence_plan plan = {job, kernels_for(job->compute)->ctc, wide->ctc};
    if (job->topology != CTC)
        plan.first_try = plan.in_float64 = wide->lattices;
    int64_t count = job->sequences;
    plan.sequences = cpu_scratch(ctx, saturated_product(count, sizeof *plan.sequences));
    plan.losses = plan.sequences ? cpu_scratch(ctx, count * (int64_t)sizeof(double)) : NULL;
    queued_task *tasks = plan.losses ? cpu_scratch(ctx, count * (int64_t)sizeof *tasks) : NULL;
    if (!tasks)
        return false;
    int64_t bytes = 0;
    for (int64_t n = 0, start = 0; n < count; n++) {
        target_sequence *sequence = &plan.sequences[n];
        *sequence = read_sequence(job, n, start, 0, 1);
        start = job->end_to_end ? after_target(job, start, n) : 0;
        tasks[n] = (queued_task){n, cost_of(job, *sequence)};
        if (needs_recursion(job, *sequence))
            bytes = larger(bytes, larger(plan.first_try->working_bytes(job, sequence),
                                         plan.in_float64->working_bytes(job, sequence)));
    }
    if (!run_queue(ctx, tasks, count, bytes, run_sequence, &plan))
        return false;
    total sum = {0};
    for (int64_t n = 0; n < count; n++) {
        total_add(&sum, plan.losses[n]);
        if (job->losses.data)
            set_value(job->losses, n, plan.losses[n]);
    }
    if (job->sum.data)
        set_value(job->sum, 0, total_over(&sum, job->mean ? job->mean->count : 1));
    return true;
}

bool cpu_sequences(context *ctx, const sequence_job *job) {
    if (job->checked)
        check_sequences(job);
    return job->checked || run_sequences(ctx, job);
}
