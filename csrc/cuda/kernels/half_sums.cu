// The sum or mean of a binary loss of 16-bit logits, once more with ex2 for the exponential. So few
// bytes leave no time for a polynomial. A sum averages the larger error, and rounding a derivative
// to 16 bits hides it.
#define HALF_SUMS 1
#include "cuda/map/passes.cuh"

bool cuda_half_sum(context *ctx, const loss_job *job) { return run_loss(ctx, job); }
