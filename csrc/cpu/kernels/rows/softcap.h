// A softcap comes before and after the steps of a row op: it caps a run of logits on their way into
// a tile, and multiplies the gradient by the slopes that it has left in another.
#pragma once

#include "cpu/kernels/rows/strips.h"

INLINE void cap_vector(real *capped, real *slopes, const real *x, int count,
                       const row_options *options) {
    capped_logit found = cap_logit(load_lanes(x, count, K(0)), options);
    store_lanes(capped, count, found.x);
    store_lanes(slopes, count, found.slope);
}

// `capped` may be x itself.
static void cap_logits(const row_job *job, real *capped, real *slopes, const real *x,
                       int64_t count) {
    const row_options options = OPTIONS_OF_JOB;
    int64_t c = 0;
    for (; c + STEP_REALS <= count; c += STEP_REALS) {
        prefetch_lines(x + c, PREFETCH_DISTANCE);
        capped_logit found[STEP_VECTORS];
        FOR_EACH_IN_STEP found[v] = cap_logit(load(x + c + v * LANES), &options);
        FOR_EACH_IN_STEP {
            store(capped + c + v * LANES, found[v].x);
            store(slopes + c + v * LANES, found[v].slope);
        }
    }
    for (; c < count; c += LANES)
        cap_vector(capped + c, slopes + c, x + c, (int)smaller(count - c, LANES), &options);
}

static void apply_slopes(real *gradient, const real *slopes, int64_t count) {
    int64_t c = 0;
    for (; c + LANES <= count; c += LANES)
        store(gradient + c, through_cap(load(gradient + c), load(slopes + c)));
    int left = (int)(count - c);
    if (left > 0)
        store_partial(
            gradient + c, left,
            through_cap(load_partial(gradient + c, left), load_partial(slopes + c, left)));
}
