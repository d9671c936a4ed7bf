// Gives each sequence of a sequence_job to a block.
#pragma once

#include "cuda/sequences/team.cuh"

#include "math/sequences/targets.h"

// What a sequence's block leaves behind.
struct sequence_outcome {
    double loss; // weighted
    bool needs_float64;
};

// Each runs one topology, or in float64 all the others.
bool cuda_ctc_32(context *, const sequence_job *, sequence_outcome *);
bool cuda_ctc_64(context *, const sequence_job *, sequence_outcome *);
bool cuda_lattices(context *, const sequence_job *, sequence_outcome *);

namespace {

struct target_offset {
    int64_t start, limit;
};

DEVICE target_offset merged(target_offset a, target_offset b) {
    return {smaller(a.start + b.start, a.limit), a.limit};
}

// Where a sequence's target starts, given where that of the block's last sequence did.
DEVICE int64_t find_start(const sequence_job &job, int64_t number, int64_t last_start) {
    if (!job.end_to_end)
        return 0;
    target_offset own = {threadIdx.x == 0 ? last_start : 0, job.target_width + 1};
    for (int64_t n = larger(number - gridDim.x, 0) + threadIdx.x; n < number; n += blockDim.x)
        own.start = after_target(&job, own.start, n);
    return reduce_block(own).start;
}

// Calls visit(sequence, where its target starts) for each of the block's.
template <class Visit> DEVICE void for_own_sequences(const sequence_job &job, Visit visit) {
    for (int64_t n = blockIdx.x, start = 0; n < job.sequences; n += gridDim.x) {
        start = find_start(job, n, start);
        visit(read_sequence(&job, n, start, (int)threadIdx.x, (int)blockDim.x), start);
    }
}

DEVICE void leave_outcome(sequence_outcome *to, sequence_outcome outcome) {
    __syncthreads(); // all are done with the last one, and with the block's memory
    if (threadIdx.x == 0)
        *to = outcome;
}

} // namespace
