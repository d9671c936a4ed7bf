// The sum and count of a pass. Each block leaves its part in scratch memory, and one more block
// merges the parts, so the count never has to visit the host.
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

DEVICE totals no_totals() { return {{}, {}, NO_POSITION}; }

DEVICE totals merged(totals a, totals b) {
    add_sum(&a.sum, b.sum);
    add_sum(&a.count, b.count);
    a.first_bad = smaller(a.first_bad, b.first_bad);
    return a;
}

struct totals_plan {
    tally *counted;
    char *sum;
    dtype sum_type;
    const tally *divisor; // of the sum; may be `counted`
    bool counts_by_sum;   // the tally gets the sum as its count

    // The host does not wait to learn whether a later pass is needed. That pass is launched anyway,
    // and returns at once if its `skip` points to true. One of the next two is what sets it.
    const bool *skip;
    bool *found_bad;
    bool *guess_held; // whether the count is `guess`; a pass may give up once it cannot be
    int64_t guess;

    totals *parts; // one for each block; null if the pass neither counts nor sums
    int64_t blocks;
};

// Any of the three may be null.
inline totals_plan totals_into(tally *counted, const view *sum, const tally *divisor) {
    return {counted, sum ? sum->data : nullptr, sum ? sum->type : REAL_DTYPE, divisor};
}

DEVICE void count_item(totals *own, real weight, bool is_bad, int64_t position) {
    add_term(&own->count, weight);
    if (is_bad)
        own->first_bad = smaller(own->first_bad, position);
}

DEVICE bool is_skipped(const totals_plan &plan) { return plan.skip && *plan.skip; }

DEVICE void leave_part(const totals_plan &plan, totals own) {
    if (!plan.parts)
        return;
    own = reduce_block(own);
    if (threadIdx.x == 0)
        plan.parts[blockIdx.x] = own;
}

__global__ void __launch_bounds__(BLOCK) merge_parts(totals_plan plan) {
    if (is_skipped(plan))
        return;
    totals all = no_totals();
    for (int64_t block = threadIdx.x; block < plan.blocks; block += BLOCK)
        all = merged(all, plan.parts[block]);
    all = reduce_block(all);
    if (threadIdx.x != 0)
        return;
    double count = sum_over(plan.counts_by_sum ? all.sum : all.count, 1);
    if (plan.counted)
        *plan.counted = tally_of(count, all.first_bad);
    if (plan.found_bad)
        *plan.found_bad = all.first_bad != NO_POSITION;
    if (plan.guess_held)
        *plan.guess_held = count == (double)plan.guess;
    if (plan.sum)
        store_element(plan.sum, plan.sum_type,
                      (real)sum_over(all.sum, plan.divisor ? plan.divisor->count : 1));
}

// Launches a kernel whose plan has a `totals` member, and then the merge if it counts.
template <class Plan>
bool launch_counting(context *ctx, void (*kernel)(Plan), int64_t blocks, Plan &plan,
                     int threads = BLOCK) {
    if (!plan.totals.counted && !plan.totals.sum)
        return launch(ctx, kernel, blocks, plan, threads);
    plan.totals.blocks = blocks;
    plan.totals.parts = (totals *)cuda_scratch(ctx, blocks * (int64_t)sizeof(totals));
    return plan.totals.parts && launch(ctx, kernel, blocks, plan, threads) &&
           launch(ctx, merge_parts, 1, plan.totals);
}

} // namespace
