// The sum and count of a pass. Each block leaves its part in scratch memory, and one block merges
// the parts in order, so the count never has to visit the host. That is the block that arrives
// last, if the call has a zeroed counter of arrivals. If not, merging is a launch of its own, which
// zeroes one for the later passes.
#pragma once

#include "cuda/elements.cuh"
#include "cuda/reduce.cuh"

namespace { // the two precisions define these differently

// A double holds any sum of float32 terms well enough. float64 terms need a `total`.
#if REAL_BITS == 32
typedef double running_sum;
DEVICE void add_term(running_sum *sum, real term) { *sum += term; }
DEVICE void add_count(running_sum *sum, int64_t count) { *sum += (double)count; }
DEVICE void add_sum(running_sum *sum, running_sum other) { *sum += other; }
DEVICE double sum_over(running_sum sum, double count) { return count == 0 ? 0 : sum / count; }
#else
typedef total running_sum;
DEVICE void add_term(running_sum *sum, real term) { total_add(sum, term); }
DEVICE void add_count(running_sum *sum, int64_t count) { total_add(sum, (double)count); }
DEVICE void add_sum(running_sum *sum, running_sum other) { total_merge(sum, &other); }
DEVICE double sum_over(running_sum sum, double count) { return total_over(&sum, count); }
#endif

struct totals {
    running_sum sum, count;
    int64_t first_bad;
};

struct sum_alone {
    running_sum sum;
};

DEVICE sum_alone merged(sum_alone a, sum_alone b) {
    add_sum(&a.sum, b.sum);
    return a;
}

DEVICE totals no_totals() { return {{}, {}, NO_POSITION}; }

DEVICE totals merged(totals a, totals b) {
    add_sum(&a.sum, b.sum);
    add_sum(&a.count, b.count);
    a.first_bad = smaller(a.first_bad, b.first_bad);
    return a;
}

enum { MAX_BLOCK = BY_PRECISION(1024, 512) }; // threads, with 64 or 128 registers each

struct totals_plan {
    tally *counted;
    char *sum;
    dtype sum_type;
    const tally *denominator; // of the sum; may be `counted`
    bool counts_by_sum;       // the tally gets the sum as its count

    // The host does not wait to learn whether a later pass is needed. That pass is launched anyway,
    // and returns at once if its `skip` points to true. One of the next two is what sets it.
    const bool *skip;
    bool *found_bad;
    bool *guess_held; // whether the count is `guess`; once it cannot be, a pass need only count
    int64_t guess;

    totals *parts; // one for each block; null if the pass neither counts nor sums
    int64_t blocks;
    unsigned *arrivals;
    bool merges; // otherwise merge_parts follows
};

// Any of the three may be null.
inline totals_plan totals_into(tally *counted, const view *sum, const tally *denominator) {
    return {counted, sum ? sum->data : nullptr, sum ? sum->type : REAL_DTYPE, denominator};
}

DEVICE void count_item(totals *own, real weight, bool is_bad, int64_t position) {
    add_term(&own->count, weight);
    if (is_bad)
        own->first_bad = smaller(own->first_bad, position);
}

template <int N> DEVICE void add_each_term(running_sum *sum, const real (&terms)[N]) {
    UNROLL
    for (real term : terms)
        add_term(sum, term);
}

// A conversion to float64 is slow, so float32 terms are first added pairwise, unless that
// overflows.
template <int N> DEVICE void add_terms(running_sum *sum, const real (&terms)[N]) {
    real sums[N];
    memcpy(sums, terms, sizeof sums);
    UNROLL
    for (int width = N / 2; width > 0; width /= 2) {
        UNROLL
        for (int i = 0; i < width; i++)
            sums[i] += sums[i + width];
    }
    if (REAL_BITS == 32 && magnitude(sums[0]) < INFINITY)
        add_term(sum, sums[0]);
    else
        add_each_term(sum, terms);
}

DEVICE bool is_skipped(const totals_plan &plan) { return plan.skip && *plan.skip; }

DEVICE void publish(const totals_plan &plan, totals all) {
    *plan.arrivals = 0;
    double count = sum_over(plan.counts_by_sum ? all.sum : all.count, 1);
    if (plan.counted)
        *plan.counted = tally_of(count, all.first_bad);
    if (plan.found_bad)
        *plan.found_bad = all.first_bad != NO_POSITION;
    if (plan.guess_held)
        *plan.guess_held = count == (double)plan.guess;
    if (plan.sum)
        store_element(plan.sum, plan.sum_type,
                      (real)sum_over(all.sum, plan.denominator ? plan.denominator->count : 1));
}

// For the block's first thread.
OUT_OF_LINE totals reduce_totals(totals own, bool counts) {
    if (counts)
        return reduce_block<false>(own);
    own.sum = reduce_block<false>(sum_alone{own.sum}).sum;
    return own;
}

OUT_OF_LINE void merge_in_block(totals_plan plan) {
    totals all = no_totals();
    NO_UNROLL
    for (int64_t block = threadIdx.x; block < plan.blocks; block += blockDim.x)
        all = merged(all, plan.parts[block]);
    all = reduce_totals(all, plan.counted);
    if (threadIdx.x == 0)
        publish(plan, all);
}

__global__ void __launch_bounds__(MAX_BLOCK) merge_parts(totals_plan plan) {
    if (!is_skipped(plan))
        merge_in_block(plan);
}

// Every thread of every block ends with this.
DEVICE void leave_part(const totals_plan &plan, totals own) {
    if (!plan.parts)
        return;
    SHARED(bool, is_last, 1);
    own = reduce_totals(own, plan.counted);
    if (threadIdx.x == 0)
        plan.parts[blockIdx.x] = own;
    if (!plan.merges)
        return;
    if (threadIdx.x == 0) {
        __threadfence(); // the part is written before the arrival counts
        *is_last = gridDim.x == 1 || atomicInc(plan.arrivals, gridDim.x - 1) == gridDim.x - 1;
        __threadfence(); // and the others' are read only after it
    }
    __syncthreads();
    if (*is_last)
        merge_in_block(plan);
}

// Launches a kernel whose plan has a `totals` member.
template <class Plan>
bool launch_counting(context *ctx, void (*kernel)(Plan), int64_t blocks, Plan &plan,
                     int threads = BLOCK, int64_t shared_bytes = 0) {
    totals_plan &sums = plan.totals;
    if (!sums.counted && !sums.sum)
        return launch(ctx, kernel, blocks, plan, threads, shared_bytes);
    sums.blocks = blocks;
    sums.parts = (totals *)cuda_scratch(ctx, (blocks + 1) * (int64_t)sizeof(totals));
    if (!sums.parts)
        return false;
    sums.merges = blocks == 1 || ctx->arrivals;
    if (!ctx->arrivals) // a pass that can be skipped always follows one that cannot
        ctx->arrivals = (unsigned *)(sums.parts + blocks);
    sums.arrivals = ctx->arrivals;
    return launch(ctx, kernel, blocks, plan, threads, shared_bytes) &&
           (sums.merges || launch(ctx, merge_parts, 1, sums, threads));
}

} // namespace
