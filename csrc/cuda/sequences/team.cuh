// A block as the team of math/sequences/team.h.
#pragma once

#include "cuda/reduce.cuh"
#include "cuda/row_values.cuh"

#define FOR_OWN(i, count) for (int64_t i = threadIdx.x; i < (count); i += blockDim.x)
#define FOR_OWN_LANES(i, from, to) for (int64_t i = (from) + threadIdx.x; i < (to); i += blockDim.x)

namespace {

enum { ALL_BLOCKS_BYTES = 1 << 30 };

struct team {
    char *memory;
};

struct least {
    int64_t value;
};
struct largest_real {
    real value;
};
struct summed_real {
    real value;
};

DEVICE least merged(least a, least b) { return {smaller(a.value, b.value)}; }
DEVICE largest_real merged(largest_real a, largest_real b) { return {at_least(a.value, b.value)}; }
DEVICE summed_real merged(summed_real a, summed_real b) { return {a.value + b.value}; }

DEVICE void team_wait() { __syncthreads(); }
DEVICE bool team_leads() { return threadIdx.x == 0; }
DEVICE bool keeps_going(team *, int64_t) { return true; }
DEVICE int64_t least_in_team(int64_t value) { return reduce_block(least{value}).value; }
DEVICE real max_in_team(real x) { return reduce_block(largest_real{x}).value; }
DEVICE real sum_in_team(real x) { return reduce_block(summed_real{x}).value; }
DEVICE real gather(const real *x, const int64_t *indices) { return x[*indices]; }

DEVICE void read_row(real *to, row_values row, int64_t count) {
    FOR_OWN(i, count)
        to[i] = value_at(row, i);
    team_wait();
}

DEVICE void write_row(row_values row, const real *from, int64_t count) {
    FOR_OWN(i, count)
        set_value(row, i, from[i]);
    team_wait();
}

// A block for each task, as far as the GPU and that much memory for each allow. 0 after a failure.
inline int64_t blocks_for_tasks(context *ctx, int64_t tasks, int64_t block_bytes) {
    return smaller(grid_for(ctx, saturated_product(tasks, BLOCK), 2),
                   larger(ALL_BLOCKS_BYTES / larger(block_bytes, 1), 1));
}

} // namespace
