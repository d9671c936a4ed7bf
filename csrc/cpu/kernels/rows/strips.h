// The loops of the row ops. A strip is a run of vectors over a segment's classes: part of
// one row if `along`, and otherwise a vector's worth of rows. `along` is a constant after inlining.
#pragma once

#include "cpu/cpu.h"
#include "math/rows.h"

enum { STEP_VECTORS = 4, STEP_REALS = STEP_VECTORS * LANES, PREFETCH_DISTANCE = 2048 };

#define FOR_EACH_IN_STEP UNROLL for (int v = 0; v < STEP_VECTORS; v++)

// Asks for as many bytes as a step has.
INLINE void prefetch_lines(const void *from, int64_t distance) {
    UNROLL
    for (int line = 0; line < STEP_VECTORS * VECTOR_BYTES; line += CACHE_LINE)
        __builtin_prefetch((const char *)from + distance + line);
}

INLINE bool any_infinite(lane x) { return any_lane(equal(magnitude(x), K(INFINITY))); }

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
    real *out;
    int64_t classes;
    int64_t pitch;     // reals from one class to the next, unless `along`
    bool plain_target; // neither weighted nor smoothed; even multiplying by 1 would flush it
    smoothing smooth;
    row_options options;
} strip;

// Terms are added plainly in blocks of this many vectors, and the blocks with compensation.
enum { SUM_BLOCK = 8 };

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

INLINE lane row_total(lane sums, bool along) { return along ? splat(sum_lanes(sums)) : sums; }

static lane column_max(const real *x, int64_t classes, int64_t pitch) {
    lane max = K(-INFINITY);
    for (int64_t c = 0; c < classes; c++)
        max = at_least(max, load(x + c * pitch));
    return max;
}

INLINE lane strip_max(const strip *s, bool along, const real *array) {
    return along ? splat(row_max(array, s->classes)) : column_max(array, s->classes, s->pitch);
}

#define FOR_EACH_SUM(op) UNROLL for (int i = 0; i < count_sums(op); i++)

INLINE void add_class_terms(const strip *s, bool along, row_op op, int64_t v, int count,
                            const row_stats *stats, class_terms *sums) {
    row_class c = {logits_at(s, along, v, count),
                   target_at(s, along, op, v, count),
                   true,
                   stats->max,
                   stats->picked,
                   &s->options};
    class_terms terms = measure_class(op, c);
    FOR_EACH_SUM(op)
    sums->sum[i] += count == LANES ? terms.sum[i] : where(first_lanes(count), terms.sum[i], K(0));
}

INLINE void sum_over_classes(const strip *s, bool along, row_op op, row_stats *shared) {
    row_stats stats = *shared;
    if (row_op_has(op, HAS_TEACHER)) {
        stats.max = strip_max(s, along, s->x);
        stats.picked = strip_max(s, along, s->target);
    }
    lane_sum running[MOST_SUMS] = {0};
    int64_t vectors = whole_vectors(s, along);
    for (int64_t start = 0; start <= vectors; start += SUM_BLOCK) {
        class_terms block = {0};
        for (int64_t v = start; v < smaller(start + SUM_BLOCK, vectors); v++)
            add_class_terms(s, along, op, v, LANES, &stats, &block);
        if (start + SUM_BLOCK > vectors && tail_lanes(s, along))
            add_class_terms(s, along, op, vectors, tail_lanes(s, along), &stats, &block);
        FOR_EACH_SUM(op) add_any(&running[i], block.sum[i]);
    }
    class_terms all = {0};
    FOR_EACH_SUM(op) all.sum[i] = row_total(running[i].sum, along);
    take_sums(op, &stats, all);
    *shared = stats;
}

// Fills in the statistics that an op's `measure` gives.
INLINE void sum_strip(strip s, bool along, row_op op, row_stats *stats) {
    switch (op) {
#define SUM_CASE(name, ...) \
    case ROW_##name: sum_over_classes(&s, along, ROW_##name, stats); break;
        ROW_OPS(SUM_CASE)
    }
}

// Several vectors at once fill the gaps in an exponential. Unless the row has just been measured,
// neither array is in the cache.
INLINE void emit_step(real *out, const real *x, row_op op, bool saved, row_result row) {
    if (!saved) {
        prefetch_lines(x, PREFETCH_DISTANCE);
        prefetch_lines(out, PREFETCH_DISTANCE);
    }
    lane values[STEP_VECTORS];
    FOR_EACH_IN_STEP values[v] = emit_class(op, row, (row_class){load(x + v * LANES)}, saved);
    FOR_EACH_IN_STEP store(out + v * LANES, values[v]);
}

INLINE void emit_vector(const strip *s, bool along, row_op op, bool saved, bool dense,
                        row_result row, int64_t v, int count) {
    row_class c = {logits_at(s, along, v, count), dense ? target_at(s, along, op, v, count) : K(0),
                   dense, .options = &s->options};
    store_lanes(s->out + offset_of(s, along, v), count, emit_class(op, row, c, saved));
}

INLINE void emit_loop(const strip *s, bool along, row_op op, bool saved, bool dense,
                      row_result row) {
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; along && !dense && v + STEP_VECTORS <= vectors; v += STEP_VECTORS)
        emit_step(s->out + v * LANES, s->x + v * LANES, op, saved, row);
    for (; v < vectors; v++)
        emit_vector(s, along, op, saved, dense, row, v, LANES);
    if (tail_lanes(s, along))
        emit_vector(s, along, op, saved, dense, row, vectors, tail_lanes(s, along));
}

// Each case that an op can meet gets a loop without branches.
INLINE void emit_cases(const strip *s, bool along, row_op op, bool saved, bool dense,
                       row_result row) {
    if (row_op_has(op, CHECKS))
        return;
    if (row_op_has(op, NEEDS_TARGET) || (dense && row_op_has(op, EMITS_GRADIENT)))
        emit_loop(s, along, op, saved, true, row);
    else if (saved && row_op_has(op, EMITS_FROM_EXP))
        emit_loop(s, along, op, true, false, row);
    else
        emit_loop(s, along, op, false, false, row);
}

INLINE void emit_strip(strip s, bool along, const row_job *job, bool saved, row_result row) {
    switch (job->op) {
#define STRIP_CASE(name, ...) \
    case ROW_##name: emit_cases(&s, along, ROW_##name, saved, has_dense_target(job), row); break;
        ROW_OPS(STRIP_CASE)
    }
}
