// The sum or mean of a binary loss of 16-bit logits, once more with ex2 for the exponential. So few
// bytes leave no time for a polynomial. Rounding a derivative to 16 bits hides the larger error,
// and the sum has room for it beside one weight.
#define SUMS_16_BIT 1
#include "cuda/map/passes.cuh"

bool cuda_sum_16_bit(context *ctx, const loss_job *job) { return run_loss(ctx, job); }
