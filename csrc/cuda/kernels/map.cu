// The activations and pointwise losses.
#define BFLOAT16_SUMS 0
#include "cuda/map/passes.cuh"
#include "cuda/parts.cuh"

namespace {

dense_kernel *dense_kernel_for(elementwise_op op, dtype type) {
    return (dense_kernel *)find_in_part<PARTS>(op, [&](auto part) {
        return find_dense_kernel<REAL_BITS, decltype(part)::value>(op, type);
    });
}

} // namespace

static constexpr bool is_binary_loss(pointwise_loss formula) {
#define MATCHES_LOSS(name, ...) formula == LOSS_##name ||
    return BINARY_LOSSES(MATCHES_LOSS) false;
}

bool JOIN(cuda_map_, REAL_BITS)(context *ctx, const map_job *job) {
    return run_pass(ctx, job, totals_into(nullptr, nullptr, nullptr), nullptr);
}

bool JOIN(cuda_loss_, REAL_BITS)(context *ctx, const loss_job *job) {
    int weights = job->has_weight + job->has_sample_weight + (job->formula != LOSS_sigmoid_loss);
    bool takes_ex2 = REAL_BITS == 32 && job->sum && job->shape->type == DT_BFLOAT16 &&
                     is_binary_loss(job->formula) && weights <= 1;
    return takes_ex2 ? cuda_bfloat16_sum(ctx, job) : run_loss(ctx, job);
}
