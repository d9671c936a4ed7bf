// A strip is a run of vectors over a segment's classes: part of one row if `along`, and otherwise a
// vector's worth of rows. `along` is a constant after inlining.
#pragma once

#include "cpu/cpu.h"
#include "math/rows.h"

enum { STEP_VECTORS = 4, STEP_REALS = STEP_VECTORS * LANES };
enum { PREFETCH_DISTANCE = 2048, L2_PREFETCH_DISTANCE = 4096 };

#define FOR_EACH_IN_STEP FOR_VECTORS(STEP_VECTORS)

// Asks for as many bytes as a step has.
INLINE void prefetch_lines(const void *from, int64_t distance) {
    UNROLL
    for (int line = 0; line < STEP_VECTORS * VECTOR_BYTES; line += CACHE_LINE)
        __builtin_prefetch((const char *)from + distance + line);
}

// For memory that is needed much later. Fetched into L1, it can slow a loop by a third.
INLINE void prefetch_into_l2(const void *from, int vectors) {
    UNROLL
    for (int line = 0; line < vectors * VECTOR_BYTES; line += CACHE_LINE)
        __builtin_prefetch((const char *)from + line, 0, 2);
}

INLINE bool any_infinite(lane x) { return any_lane(equal(magnitude(x), K(INFINITY))); }

INLINE mask is_normal(lane x) {
    return both(greater_equal(magnitude(x), K(REAL_MIN)), less(magnitude(x), K(INFINITY)));
}

// NaN is passed over here; it reaches the row through the sum.
INLINE lane max_of_step(const real *x, lane max) {
    UNROLL
    for (int v = 0; v < STEP_VECTORS; v++)
        max = at_least(max, load(x + v * LANES));
    return max;
}

static real row_max(const real *x, int64_t classes) {
    lane max = at_least(K(-INFINITY), load(x + classes - LANES));
    int64_t c = 0;
    for (; c + STEP_REALS <= classes; c += STEP_REALS)
        max = at_least(max, max_of_step(x + c, K(-INFINITY)));
    for (; c + LANES < classes; c += LANES)
        max = at_least(max, load(x + c));
    return max_lanes(max);
}

typedef struct {
    const real *x, *target, *weights; // the last two may be NULL
    real *out;                        // while measuring, where x is saved, or NULL
    real *saved_target;               // where a teacher is
    int64_t classes;
    int64_t pitch;     // reals from one class to the next, unless `along`
    bool plain_target; // neither weighted nor smoothed; even multiplying by 1 would flush it
    smoothing smooth;
    row_options options;
} strip;

INLINE int64_t whole_vectors(const strip *s, bool along) {
    return along ? s->classes / LANES : s->classes;
}

// The lanes that a last, partial vector uses.
INLINE int tail_lanes(const strip *s, bool along) { return along ? (int)(s->classes % LANES) : 0; }

INLINE int64_t offset_of(const strip *s, bool along, int64_t vector) {
    return vector * (along ? LANES : s->pitch);
}

INLINE lane load_lanes(const real *from, int count, lane padding) {
    return count == LANES ? load(from)
                          : where(first_lanes(count), load_partial(from, count), padding);
}

INLINE void store_lanes(real *to, int count, lane value) {
    if (count == LANES)
        store(to, value);
    else
        store_partial(to, count, value);
}

INLINE lane logits_at(const strip *s, bool along, int64_t vector, int count) {
    return load_lanes(s->x + offset_of(s, along, vector), count, K(-INFINITY));
}

INLINE lane target_at(const strip *s, bool along, row_op op, int64_t vector, int count) {
    if (row_op_has(op, NEEDS_TARGET))
        return load_lanes(s->target + offset_of(s, along, vector), count, K(0));
    lane target =
        s->target ? load_lanes(s->target + offset_of(s, along, vector), count, K(0)) : K(0);
    if (s->plain_target)
        return target;
    lane weight = !s->weights ? K(1)
                  : along     ? load_lanes(s->weights + vector * LANES, count, K(0))
                              : splat(s->weights[vector]);
    return smoothed_target(target, weight, s->smooth);
}

// Along a row, the ops of a teacher or a mask take this many vectors at once. That fills the gaps
// in their long formulas, and one branch tells whether that much of a mask is ordinary.
enum { UNROLLED_VECTORS = VECTOR_BYTES == 64 ? 4 : 2 };

#define FOR_EACH_UNROLLED FOR_VECTORS(UNROLLED_VECTORS)

INLINE bool takes_unrolled_steps(row_op op, bool along) {
    return along && row_op_has(op, HAS_TEACHER | HAS_MASK);
}

INLINE void prefetch_unrolled_step(const real *from, int64_t distance) {
    prefetch_into_l2((const char *)from + distance, UNROLLED_VECTORS);
}

INLINE bool has_ordinary_mask(const strip *s, row_op op, int64_t first) {
    if (!row_op_has(op, HAS_MASK) || !may_have_ordinary_mask(&s->options))
        return false;
    const real *targets = (row_op_has(op, CHECKS) ? s->x : s->target) + first * LANES;
    lane least = K(0);
    FOR_EACH_UNROLLED least = at_most(least, mask_margin(load(targets + v * LANES)));
    return !any_lane(less(least, K(0)));
}

INLINE row_class class_at(const strip *s, bool along, row_op op, int64_t v, int count, bool dense) {
    return (row_class){logits_at(s, along, v, count),
                       dense ? target_at(s, along, op, v, count) : K(0), .dense = dense,
                       .options = &s->options};
}
