// The recurrences that run in float64 whatever their input is: alignment, RNN-T and the CRF.
#define REAL_BITS 64
#include "cuda/sequences/blocks.cuh"

#include "math/sequences/crf_tasks.h"
#include "math/sequences/lattices.h"

namespace {

template <class Job> struct team_plan {
    Job job;
    sequence_outcome *outcomes;
    char *memory;
    int64_t block_bytes;

    METHOD team own_team() const { return {memory + blockIdx.x * block_bytes}; }
};

__global__ void __launch_bounds__(BLOCK, 1)
    run_lattices(GRID_CONSTANT team_plan<sequence_job> plan) {
    const sequence_job *job = &plan.job;
    team own = plan.own_team();
    for_own_sequences(*job, [&](target_sequence sequence, int64_t) {
        double scale = gradient_scale(job, sequence, upstream_of(job, sequence));
        double loss = weighted_loss(job, sequence, run_lattice(&own, job, sequence, scale));
        leave_outcome(&plan.outcomes[sequence.number], {loss});
    });
}

__global__ void __launch_bounds__(BLOCK, 1) run_crf_tasks(GRID_CONSTANT team_plan<crf_job> plan) {
    team own = plan.own_team();
    for (int64_t task = blockIdx.x; task < count_crf_tasks(&plan.job); task += gridDim.x)
        run_crf_task(&own, &plan.job, task);
}

template <class Job>
bool launch_teams(context *ctx, void (*kernel)(team_plan<Job>), team_plan<Job> plan, int64_t tasks,
                  int64_t lanes) {
    int64_t blocks = blocks_for_tasks(ctx, tasks, plan.block_bytes);
    plan.memory = blocks ? (char *)cuda_scratch(ctx, blocks * plan.block_bytes) : nullptr;
    int threads = WARP; // a power of two, for the block's reductions
    while (threads < smaller(lanes, BLOCK))
        threads *= 2;
    return plan.memory && launch(ctx, kernel, blocks, plan, threads);
}

} // namespace

// The lengths stay on the GPU, so each block has room for the longest that there could be.
bool cuda_lattices(context *ctx, const sequence_job *job, sequence_outcome *outcomes) {
    int64_t bytes = lattice_bytes(job, job->frames, job->target_width);
    return launch_teams(
        ctx, run_lattices, {*job, outcomes, nullptr, bytes}, job->sequences,
        larger(job->target_width + 1, job->topology == ALIGNMENT ? job->classes : job->frames));
}

bool cuda_crf(context *ctx, const crf_job *job) {
    return launch_teams(ctx, run_crf_tasks, {*job, nullptr, nullptr, crf_bytes(job)},
                        count_crf_tasks(job), job->pitch);
}
