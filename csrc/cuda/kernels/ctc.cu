// Runs a ctc_job, with a block for each sequence.
#include "cuda/ctc/sequence.cuh"

// What a sequence's block leaves behind.
struct ctc_outcome {
    double loss; // weighted
    bool needs_float64;
};

// The grid and memory of the recursion in one precision. The float32 build launches both.
struct ctc_launch {
    int64_t pitch, blocks, block_bytes, shared_bytes;
    char *memory;
    ctc_outcome *outcomes;
};

bool cuda_prepare_ctc_64(context *, const ctc_job *, ctc_launch *);
bool cuda_launch_ctc_64(context *, const ctc_job *, const ctc_launch *);

namespace {

enum { TABLE_BYTES = 8 << 20, ALL_BLOCKS_BYTES = 1 << 30, MOST_THREADS = 512 };

struct ctc_plan {
    ctc_job job;
    ctc_outcome *outcomes;
    bool is_float64_retry; // in float64, at the sequences that float32 has left
    totals_plan totals;
    sequence_memory first_block; // without `pairs` if those lie in shared memory
    int64_t block_bytes;
};

struct target_offset {
    int64_t start, limit;
};

DEVICE target_offset merged(target_offset a, target_offset b) {
    return {smaller(a.start + b.start, a.limit), a.limit};
}

// Where a sequence's target starts, given where that of the block's last sequence did.
DEVICE int64_t find_start(const ctc_job &job, int64_t number, int64_t last_start) {
    if (!job.end_to_end)
        return 0;
    target_offset own = {threadIdx.x == 0 ? last_start : 0, job.target_width + 1};
    for (int64_t n = larger(number - gridDim.x, 0) + threadIdx.x; n < number; n += blockDim.x)
        own.start = after_target(&job, own.start, n);
    return reduce_block(own).start;
}

DEVICE ctc_sequence read_in_block(const ctc_job &job, int64_t number, int64_t start) {
    return read_sequence(&job, number, start, (int)threadIdx.x, (int)blockDim.x);
}

__global__ void __launch_bounds__(BLOCK, 1) check_sequences(GRID_CONSTANT ctc_plan plan) {
    totals own = no_totals();
    for (int64_t n = blockIdx.x, start = 0; n < plan.job.sequences; n += gridDim.x) {
        start = find_start(plan.job, n, start);
        ctc_sequence sequence = read_in_block(plan.job, n, start);
        if (threadIdx.x == 0)
            count_item(&own, (real)sequence.weight, true,
                       reported_fault(&plan.job, sequence, start));
    }
    leave_part(plan.totals, own);
}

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

DEVICE void fill_gradient(const ctc_job &job, int64_t number, int64_t first, int64_t end,
                          real value) {
    for (int64_t t = first + threadIdx.x / WARP; t < end; t += blockDim.x / WARP)
        for (int64_t c = threadIdx.x % WARP; c < job.classes; c += WARP)
            set_value(frame_of(job.grad, number, t), c, value);
}

DEVICE ctc_outcome run_sequence(const ctc_plan &plan, ctc_sequence sequence) {
    const ctc_job &job = plan.job;
    double factor = sequence_factor(sequence.weight, sequence.length, job.mean);
    double upstream = upstream_of(&job, sequence);
    real scale = (real)gradient_scale(upstream, factor, job.mean);
    double loss = loss_from_lengths(sequence);
    if (needs_recursion(sequence) &&
        !run_recursion({memory_of_block(plan), job, sequence}, scale, &loss))
        return {0, true};
    if (job.emits && !(loss < INFINITY))
        fill_gradient(job, sequence.number, 0, sequence.frames,
                      (real)gradient_without_paths(loss, upstream));
    if (job.emits)
        fill_gradient(job, sequence.number, sequence.frames, job.frames, 0);
    return {weighted_loss(loss, factor, job.zero_infinity), false};
}

__global__ void __launch_bounds__(MOST_THREADS, 1) run_sequences(GRID_CONSTANT ctc_plan plan) {
    for (int64_t n = blockIdx.x, start = 0; n < plan.job.sequences; n += gridDim.x) {
        start = find_start(plan.job, n, start);
        if (plan.is_float64_retry && !plan.outcomes[n].needs_float64)
            continue;
        ctc_outcome outcome = run_sequence(plan, read_in_block(plan.job, n, start));
        __syncthreads(); // all are done with the outcome, and with the block's memory
        if (threadIdx.x == 0)
            plan.outcomes[n] = outcome;
    }
}

__global__ void __launch_bounds__(BLOCK, 1) store_losses(GRID_CONSTANT ctc_plan plan) {
    totals own = no_totals();
    FOR_OWN(n, plan.job.sequences) {
        add_term(&own.sum, (real)plan.outcomes[n].loss);
        if (plan.job.losses.data)
            set_value(plan.job.losses, n, (real)plan.outcomes[n].loss);
    }
    leave_part(plan.totals, own);
}

// Without memory, it only counts.
int64_t lay_out(sequence_memory *to, char *memory, const ctc_job *job, bool shares_pairs) {
    int64_t row_bytes = saturated_product(to->pitch, sizeof(real));
    to->segment_frames = ctc_segment_frames(job->frames, 2 * row_bytes, TABLE_BYTES);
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
bool JOIN(cuda_prepare_ctc_, REAL_BITS)(context *ctx, const ctc_job *job, ctc_launch *found) {
    sequence_memory sizes = {};
    sizes.pitch = round_up(smaller(job->target_width, job->frames) + 1, WARP);
    found->pitch = sizes.pitch;
    found->shared_bytes = saturated_product(sizes.pitch, PAIR_ROWS * sizeof(real));
    found->shared_bytes *= found->shared_bytes <= USUAL_SHARED_BYTES;
    found->block_bytes = lay_out(&sizes, nullptr, job, found->shared_bytes);
    found->blocks = smaller(grid_for(ctx, saturated_product(job->sequences, BLOCK), 2),
                            larger(ALL_BLOCKS_BYTES / found->block_bytes, 1));
    return found->blocks;
}

bool JOIN(cuda_launch_ctc_, REAL_BITS)(context *ctx, const ctc_job *job, const ctc_launch *how) {
    ctc_plan plan = {*job, how->outcomes, job->compute != REAL_DTYPE};
    plan.first_block.pitch = how->pitch;
    plan.block_bytes = lay_out(&plan.first_block, how->memory, job, how->shared_bytes);
    int threads = larger(how->pitch, job->classes) > BLOCK ? (int)MOST_THREADS : (int)BLOCK;
    return launch(ctx, run_sequences, how->blocks, plan, threads, how->shared_bytes);
}

// Both tries share their memory, which is found first, so that a call in place cannot fail half
// done.
bool JOIN(cuda_ctc_, REAL_BITS)(context *ctx, const ctc_job *job) {
    ctc_plan plan = {*job};
    if (job->checked) {
        plan.totals = totals_into(job->checked, nullptr, nullptr);
        int64_t blocks = grid_for(ctx, saturated_product(job->sequences, BLOCK), 2);
        return blocks && launch_counting(ctx, check_sequences, blocks, plan);
    }
    ctc_launch own = {}, wide = {};
    if (!JOIN(cuda_prepare_ctc_, REAL_BITS)(ctx, job, &own) ||
        !cuda_prepare_ctc_64(ctx, job, &wide))
        return false;
    plan.outcomes =
        (ctc_outcome *)cuda_scratch(ctx, saturated_product(job->sequences, sizeof(ctc_outcome)));
    int64_t bytes = larger(own.blocks * own.block_bytes, wide.blocks * wide.block_bytes);
    own.memory = wide.memory = plan.outcomes ? (char *)cuda_scratch(ctx, bytes) : nullptr;
    own.outcomes = wide.outcomes = plan.outcomes;
    plan.totals = {nullptr, job->sum.data, job->sum.type, job->mean};
    return own.memory && JOIN(cuda_launch_ctc_, REAL_BITS)(ctx, job, &own) &&
           (REAL_BITS == 64 || cuda_launch_ctc_64(ctx, job, &wide)) &&
           launch_counting(ctx, store_losses, 1, plan);
}
