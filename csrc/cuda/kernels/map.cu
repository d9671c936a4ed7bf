// The activations and pointwise losses.
#define HALF_SUMS 0
#include "cuda/map/passes.cuh"

static constexpr bool is_binary_loss(pointwise_loss formula) {
#define MATCHES_LOSS(name, ...) formula == LOSS_##name ||
    return BINARY_LOSSES(MATCHES_LOSS) false;
}

bool JOIN(cuda_map_, REAL_BITS)(context *ctx, const map_job *job) {
    return run_pass(ctx, job, totals_into(nullptr, nullptr, nullptr), nullptr);
}

bool JOIN(cuda_loss_, REAL_BITS)(context *ctx, const loss_job *job) {
    bool is_half_sum = job->sum && dtype_size(job->shape->type) == 2 && REAL_BITS == 32 &&
                       is_binary_loss(job->formula);
    return is_half_sum ? cuda_half_sum(ctx, job) : run_loss(ctx, job);
}
