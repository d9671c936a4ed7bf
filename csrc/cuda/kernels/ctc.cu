// Runs the CTC loss, with a block for each sequence.
#include "cuda/sequences/ctc.cuh"

// The grid and memory of the recursion in one precision. The float32 build launches both.
struct ctc_launch {
    int64_t pitch, blocks, block_bytes, shared_bytes;
    char *memory;
    sequence_outcome *outcomes;
};

bool cuda_prepare_ctc_64(context *, const sequence_job *, ctc_launch *);
bool cuda_launch_ctc_64(context *, const sequence_job *, const ctc_launch *);

namespace {

enum { TABLE_BYTES = 8 << 20, MOST_THREADS = 512 };

struct ctc_plan {
    sequence_job job;
    sequence_outcome *outcomes;
    bool is_float64_retry;       // in float64, at the sequences that float32 has left
    sequence_memory first_block; // without `pairs` if those lie in shared memory
    int64_t block_bytes;
};

template <class T> DEVICE T *of_block(const ctc_plan &plan, T *first) {
    return (T *)((char *)first + blockIdx.x * plan.block_bytes);
}

DEVICE sequence_memory memory_of_block(const ctc_plan &plan) {
    DYNAMIC_SHARED(shared);
    const sequence_memory &first = plan.first_block;
    return {of_block(plan, first.classes),
            of_block(plan, first.later_label),
            of_block(plan, first.is_first),
            first.pairs ? of_block(plan, first.pairs) : (real *)shared,
            of_block(plan, first.checkpoints),
            of_block(plan, first.table),
            of_block(plan, first.maxima),
            first.pitch,
            first.segment_frames};
}

DEVICE void fill_gradient(const sequence_job &job, int64_t number, int64_t first, int64_t end,
                          real value) {
    for (int64_t t = first + threadIdx.x / WARP; t < end; t += blockDim.x / WARP)
        for (int64_t c = threadIdx.x % WARP; c < job.classes; c += WARP)
            set_value(frame_of(job.grad, number, t), c, value);
}

DEVICE sequence_outcome run_sequence(const ctc_plan &plan, target_sequence sequence) {
    const sequence_job &job = plan.job;
    double upstream = upstream_of(&job, sequence);
    real scale = (real)gradient_scale(&job, sequence, upstream);
    double loss = loss_from_lengths(&job, sequence);
    if (needs_recursion(&job, sequence) &&
        !run_recursion({memory_of_block(plan), job, sequence}, scale, &loss))
        return {0, true};
    if (job.emits && !(loss < INFINITY))
        fill_gradient(job, sequence.number, 0, sequence.frames,
                      (real)gradient_without_paths(loss, upstream));
    if (job.emits)
        fill_gradient(job, sequence.number, sequence.frames, job.frames, 0);
    return {weighted_loss(&job, sequence, loss), false};
}

__global__ void __launch_bounds__(MOST_THREADS, 1) run_sequences(GRID_CONSTANT ctc_plan plan) {
    for_own_sequences(plan.job, [&](target_sequence sequence, int64_t) {
        sequence_outcome *outcome = &plan.outcomes[sequence.number];
        if (!plan.is_float64_retry || outcome->needs_float64)
            leave_outcome(outcome, run_sequence(plan, sequence));
    });
}

// Without memory, it only counts.
int64_t lay_out(sequence_memory *to, char *memory, const sequence_job *job, bool shares_pairs) {
    int64_t row_bytes = saturated_product(to->pitch, sizeof(real));
    to->segment_frames = frames_in_segment(job->frames, 2 * row_bytes, TABLE_BYTES);
    int64_t checkpoints = job->emits ? larger(job->frames - 1, 0) / to->segment_frames : 0;
    int64_t used = 0;
    to->classes = (int64_t *)take_rows(memory, &used, to->pitch, sizeof(int64_t));
    to->later_label = (int64_t *)take_rows(memory, &used, to->pitch, sizeof(int64_t));
    to->is_first = (bool *)take_rows(memory, &used, to->pitch, sizeof(bool));
    to->pairs = shares_pairs ? nullptr : (real *)take_rows(memory, &used, PAIR_ROWS, row_bytes);
    to->checkpoints = (real *)take_rows(memory, &used, CHECKPOINT_ROWS * checkpoints, row_bytes);
    to->table =
        (real *)take_rows(memory, &used, job->emits ? 2 * to->segment_frames : 0, row_bytes);
    to->maxima = (real *)take_rows(memory, &used, job->frames, sizeof(real));
    return used;
}

} // namespace

// The lengths stay on the GPU, so each block has room for the longest target that could be
// possible.
bool JOIN(cuda_prepare_ctc_, REAL_BITS)(context *ctx, const sequence_job *job, ctc_launch *found) {
    sequence_memory sizes = {};
    sizes.pitch = round_up(smaller(job->target_width, job->frames) + 1, WARP);
    found->pitch = sizes.pitch;
    found->shared_bytes = saturated_product(sizes.pitch, PAIR_ROWS * sizeof(real));
    found->shared_bytes *= found->shared_bytes <= USUAL_SHARED_BYTES;
    found->block_bytes = lay_out(&sizes, nullptr, job, found->shared_bytes);
    found->blocks = blocks_for_tasks(ctx, job->sequences, found->block_bytes);
    return found->blocks;
}

bool JOIN(cuda_launch_ctc_, REAL_BITS)(context *ctx, const sequence_job *job,
                                       const ctc_launch *how) {
    ctc_plan plan = {*job, how->outcomes, job->compute != REAL_DTYPE};
    plan.first_block.pitch = how->pitch;
    plan.block_bytes = lay_out(&plan.first_block, how->memory, job, how->shared_bytes);
    int threads = larger(how->pitch, job->classes) > BLOCK ? (int)MOST_THREADS : (int)BLOCK;
    return launch(ctx, run_sequences, how->blocks, plan, threads, how->shared_bytes);
}

// Both tries share their memory, which is found first, so that a call in place cannot fail half
// done.
bool JOIN(cuda_ctc_, REAL_BITS)(context *ctx, const sequence_job *job, sequence_outcome *outcomes) {
    ctc_launch own = {}, wide = {};
    if (!JOIN(cuda_prepare_ctc_, REAL_BITS)(ctx, job, &own) ||
        !cuda_prepare_ctc_64(ctx, job, &wide))
        return false;
    int64_t bytes = larger(own.blocks * own.block_bytes, wide.blocks * wide.block_bytes);
    own.memory = wide.memory = (char *)cuda_scratch(ctx, bytes);
    own.outcomes = wide.outcomes = outcomes;
    return own.memory && JOIN(cuda_launch_ctc_, REAL_BITS)(ctx, job, &own) &&
           (REAL_BITS == 64 || cuda_launch_ctc_64(ctx, job, &wide));
}
