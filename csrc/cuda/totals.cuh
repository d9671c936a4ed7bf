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
    totals *parts; // one for each block; null if the pass neither counts nor sums
    int64_t blocks, size;
    tally *counted;
    char *sum;
    dtype sum_type;
    const tally *divisor; // of the sum; may be `counted`
    bool is_guess, is_correction;
};

// Any of the three may be null.
inline totals_plan totals_into(tally *counted, const view *sum, const tally *divisor) {
    return {nullptr, 0, 0, counted, sum ? sum->data : nullptr, sum ? sum->type : REAL_DTYPE,
            divisor};
}

DEVICE void count_item(totals *own, real weight, bool is_bad, int64_t position) {
    add_term(&own->count, weight);
    if (is_bad)
        own->first_bad = smaller(own->first_bad, position);
}

DEVICE bool is_skipped(const totals_plan &plan) {
    return plan.is_correction && !plan.counted->guess_failed;
}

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
    double count = sum_over(all.count, 1);
    if (plan.counted)
        record_tally(plan.counted, count, all.first_bad);
    if (plan.is_guess)
        plan.counted->guess_failed = count != (double)plan.size;
    if (plan.sum)
        store_element(plan.sum, plan.sum_type,
                      (real)sum_over(all.sum, plan.divisor ? plan.divisor->count : 1));
}

// Launches a kernel whose plan has a `totals` member, and then the merge if it counts.
template <class Plan>
bool launch_counting(context *place, void (*kernel)(Plan), int64_t blocks, Plan &plan,
                     int threads = BLOCK) {
    if (!plan.totals.counted && !plan.totals.sum)
        return launch(place, kernel, blocks, plan, threads);
    plan.totals.blocks = blocks;
    plan.totals.parts = (totals *)cuda_scratch(place, blocks * (int64_t)sizeof(totals));
    return plan.totals.parts && launch(place, kernel, blocks, plan, threads) &&
           launch(place, merge_parts, 1, plan.totals);
}

} // namespace
