// Runs a sequence_job: checks its sequences, or has them run and gives their losses.
#include "cuda/sequences/blocks.cuh"
#include "cuda/totals.cuh"

namespace {

struct sequence_plan {
    sequence_job job;
    sequence_outcome *outcomes;
    totals_plan totals;
};

__global__ void __launch_bounds__(BLOCK, 1) check_sequences(GRID_CONSTANT sequence_plan plan) {
    totals own = no_totals();
    for_own_sequences(plan.job, [&](target_sequence sequence, int64_t start) {
        if (threadIdx.x == 0)
            count_item(&own, (real)sequence.weight, true,
                       reported_fault(&plan.job, sequence, start));
    });
    leave_part(plan.totals, own);
}

__global__ void __launch_bounds__(BLOCK, 1) store_losses(GRID_CONSTANT sequence_plan plan) {
    totals own = no_totals();
    FOR_OWN(n, plan.job.sequences) {
        add_term(&own.sum, (real)plan.outcomes[n].loss);
        if (plan.job.losses.data)
            set_value(plan.job.losses, n, (real)plan.outcomes[n].loss);
    }
    leave_part(plan.totals, own);
}

} // namespace

bool JOIN(cuda_sequences_, REAL_BITS)(context *ctx, const sequence_job *job) {
    sequence_plan plan = {*job};
    if (job->checked) {
        plan.totals = totals_into(job->checked, nullptr, nullptr);
        int64_t blocks = blocks_for_tasks(ctx, job->sequences, 0);
        return blocks && launch_counting(ctx, check_sequences, blocks, plan);
    }
    plan.outcomes = (sequence_outcome *)cuda_scratch(
        ctx, saturated_product(job->sequences, sizeof(sequence_outcome)));
    plan.totals = {nullptr, job->sum.data, job->sum.type, job->mean};
    auto run = job->topology == CTC ? JOIN(cuda_ctc_, REAL_BITS) : cuda_lattices;
    return plan.outcomes && run(ctx, job, plan.outcomes) &&
           (!(job->losses.data || job->sum.data) || launch_counting(ctx, store_losses, 1, plan));
}
