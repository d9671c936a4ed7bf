// The sum or mean of a binary loss of bfloat16 logits, once more with ex2 for the exponential. So
// few bytes leave no time for a polynomial. Rounding a derivative to 8 bits all but hides the
// larger error, and the sum has room for it beside one weight.
#define BFLOAT16_SUMS 1
#include "cuda/map/passes.cuh"

namespace {

dense_kernel *dense_kernel_for(elementwise_op op, dtype type) {
    return dense_kernel_in_part<1, 0>(op, type);
}

} // namespace

bool cuda_bfloat16_sum(context *ctx, const loss_job *job) { return run_loss(ctx, job); }
