// What the engine does to a segment's logits and target before any op sees them.
#pragma once

#include "cpu/kernels/rows/strips.h"

INLINE lane load_up_to(const real *from, int64_t left) {
    return left >= LANES ? load(from) : load_partial(from, (int)left);
}

INLINE void store_up_to(real *to, int64_t left, lane value) {
    if (left >= LANES)
        store(to, value);
    else
        store_partial(to, (int)left, value);
}

// A softcap caps the logits on their way into a tile, and leaves its slopes in another.
static void cap_logits(const strips *all, strip_array to) {
    const row_job *job = all->job;
    const row_options options = OPTIONS_OF_JOB;
    int64_t length = all->length;
    for (int64_t number = 0; number < all->count; number++) {
        const real *x = strip_in(all->x, number);
        real *capped = strip_in(to, number);
        real *slope = strip_in(all->slopes, number);
        int64_t at = is_skipped(all, number) ? length : 0;
        for (; at + MOST_STEP_VECTORS * LANES <= length; at += MOST_STEP_VECTORS * LANES) {
            capped_logit found[MOST_STEP_VECTORS];
            FOR_VECTORS(MOST_STEP_VECTORS) found[v] = cap_logit(load(x + at + v * LANES), &options);
            FOR_VECTORS(MOST_STEP_VECTORS) {
                store(capped + at + v * LANES, found[v].x);
                store(slope + at + v * LANES, found[v].slope);
            }
        }
        for (; at < length; at += LANES) {
            capped_logit found = cap_logit(load_up_to(x + at, length - at), &options);
            store_up_to(capped + at, length - at, found.x);
            store_up_to(slope + at, length - at, found.slope);
        }
    }
}

// Gives each class its part in the target. `weights` may be NULL.
static void weigh_targets(const strips *all, strip_array to, const real *weights, bool is_inner) {
    smoothing smooth = smoothing_of(all->job);
    int64_t length = all->length;
    for (int64_t number = 0; number < all->count; number++) {
        const real *target = strip_in(all->t, number);
        real *t = strip_in(to, number);
        for (int64_t at = 0; at < length; at += LANES) {
            lane weight = !weights   ? K(1)
                          : is_inner ? load_up_to(weights + at, length - at)
                                     : splat(weights[at / STRIP_ROWS]);
            lane given = target ? load_up_to(target + at, length - at) : K(0);
            store_up_to(t + at, length - at, smoothed_target(given, weight, smooth));
        }
    }
}
