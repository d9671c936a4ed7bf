// One pass of an elementwise op over arrays, as a back end receives it.
#pragma once

#include "core/elementwise_ops.h"
#include "core/view.h"

#define NO_POSITION INT64_MAX

// What a pass has counted. It lives in the back end's memory, so that the next pass can use it
// without the host waiting.
typedef struct {
    double count;      // of the items that are not ignored, or the sum of their weights
    double inverse;    // 1 / count, or 0
    int64_t first_bad; // NO_POSITION if no item is bad; a true position if the pass was in C order
    bool guess_failed; // only a guess writes this
} tally;

typedef struct {
    const view *array; // broadcast to the job's shape; NULL stands for `constant`
    double constant;
} map_input;

typedef struct {
    elementwise_op op;
    dtype compute;
    const view *shape; // the pass visits this array's elements, in its memory order
    bool in_c_order;   // ... or in C order, to learn a position
    map_input inputs[MAX_INPUTS];
    double attributes[MAX_ATTRIBUTES];
    const view *outputs[MAX_OUTPUTS]; // NULL drops an output

    // The rest is for ops that count.
    tally *counted;       // receives the count; may be NULL if nothing below is set
    const view *sum;      // receives the sum of the first output, in the compute type
    bool mean;            // ... divided by the count
    bool divide_by_count; // the first attribute is 1 / the count that is already in `counted`
    bool is_guess;        // the results are of no use unless all is kept, so the pass may give up
    bool is_correction;   // the pass is skipped unless the guess before it failed
} map_job;

INLINE double inverse_or_zero(double count) { return count == 0 ? 0 : 1 / count; }

INLINE void record_tally(tally *counted, double count, int64_t first_bad) {
    counted->count = count;
    counted->inverse = inverse_or_zero(count);
    counted->first_bad = first_bad;
}

static inline void visiting_order(const view *array, bool in_c_order, int order[]) {
    if (!in_c_order)
        stride_order(array, order);
    for (int axis = 0; in_c_order && axis < array->ndim; axis++)
        order[axis] = axis;
}
