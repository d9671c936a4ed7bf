// The loops of the row ops. A strip is a run of vectors over a segment's classes: part of
// one row if `along`, and otherwise a vector's worth of rows. `along` is a constant after inlining.
#pragma once

#include "cpu/kernels/rows/pending_store.h"
#include "math/rows.h"

typedef struct {
    const real *x, *target, *weights; // the last two may be NULL
    real *out;
    int64_t classes;
    int64_t pitch;         // reals from one class to the next, unless `along`
    const char *ahead;     // the memory that will be measured next
    pending_store pending; // an earlier row in `out`; each step leaves before it is overwritten
    bool plain_target;     // neither weighted nor smoothed; even multiplying by 1 would flush it
    smoothing smooth;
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

INLINE lane target_at(const strip *s, bool along, int64_t vector, int count) {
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

// NaN is passed over here; it reaches the row through the sum.
INLINE lane strip_max(const strip *s, bool along) {
    lane max[4] = {K(-INFINITY), K(-INFINITY), K(-INFINITY), K(-INFINITY)};
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; v + 4 <= vectors; v += 4) {
        UNROLL
        for (int i = 0; i < 4; i++)
            max[i] = at_least(max[i], logits_at(s, along, v + i, LANES));
    }
    for (; v < vectors; v++)
        max[0] = at_least(max[0], logits_at(s, along, v, LANES));
    if (tail_lanes(s, along))
        max[1] = at_least(max[1], logits_at(s, along, v, tail_lanes(s, along)));
    lane all = at_least(at_least(max[0], max[1]), at_least(max[2], max[3]));
    return along ? splat(max_lanes(all)) : all;
}

// add_exponential for a step's vectors. Returns their sum. Along a row few steps hold the maximum,
// and the others need none of that care.
INLINE lane step_exponentials(const strip *s, bool along, int64_t first, lane max, lane e[],
                              lane *others) {
    lane top = logits_at(s, along, first, LANES);
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        e[i] = logits_at(s, along, first + i, LANES);
        top = i ? at_least(top, e[i]) : top;
    }
    lane sum = K(0);
    if (!along || UNLIKELY(any_lane(equal(top, max)))) {
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++)
            e[i] = add_exponential(e[i], max, &sum, others);
        return sum;
    }
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        e[i] = exp_of_rounded(e[i] - max);
        sum = i ? sum + e[i] : e[i];
    }
    *others += K(STEP_VECTORS);
    return sum;
}

// Memory is idle behind the exponentials unless it is given the next row to fetch, and the last to
// write. It is all asked for here, since a branch among them would keep them from overlapping.
INLINE void overlap_memory_traffic(const strip *s, bool saves, int64_t vector,
                                   pending_store *pending) {
    const char *results = (const char *)(s->pending.to ? s->x : s->out);
    UNROLL
    for (int line = 0; line < STEP_VECTORS * VECTOR_BYTES; line += CACHE_LINE) {
        __builtin_prefetch(s->ahead + vector * VECTOR_BYTES + line, 0, 2);
        if (saves)
            __builtin_prefetch(results + vector * VECTOR_BYTES + line + 1024);
    }
    if (saves)
        store_one_step(pending);
}

// A row_stats's `exp_sum`. With `saves`, the exponentials are left in `out`, which may be `x`.
INLINE lane strip_exp_sum(const strip *s, bool along, bool saves, lane max) {
    pending_store pending = s->pending;
    lane_sum exp_sum = no_sum();
    lane others = K(0);
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; v + STEP_VECTORS <= vectors; v += STEP_VECTORS) {
        if (along)
            overlap_memory_traffic(s, saves, v, &pending);
        lane e[STEP_VECTORS];
        lane step = step_exponentials(s, along, v, max, e, &others);
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++)
            if (saves)
                store(s->out + offset_of(s, along, v + i), e[i]);
        add_finite(&exp_sum, step);
    }
    lane block = K(0);
    for (; v < vectors + (tail_lanes(s, along) != 0); v++) {
        int count = v < vectors ? LANES : tail_lanes(s, along);
        lane e = add_exponential(logits_at(s, along, v, count), max, &block, &others);
        if (saves)
            store_lanes(s->out + offset_of(s, along, v), count, e);
    }
    add_finite(&exp_sum, block);
    // Each maximum but one counts as 1.
    lane maxima = K(v) - others;
    return row_total(exp_sum.sum, along) + (row_total(maxima, along) - K(1));
}

INLINE void add_class_terms(const strip *s, bool along, row_op op, int64_t v, int count, lane max,
                            class_terms *sums) {
    row_class c = {logits_at(s, along, v, count), target_at(s, along, v, count), true, max};
    class_terms terms = measure_class(op, c);
    if (count != LANES)
        terms = class_terms_of(where(first_lanes(count), terms.target_sum, K(0)),
                               where(first_lanes(count), terms.weighted_gap, K(0)));
    *sums = class_terms_of(sums->target_sum + terms.target_sum,
                           sums->weighted_gap + terms.weighted_gap);
}

INLINE void sum_over_classes(const strip *s, bool along, row_op op, row_stats *stats) {
    lane_sum target_sum = no_sum();
    lane_sum weighted_gap = no_sum();
    int64_t vectors = whole_vectors(s, along);
    for (int64_t start = 0; start <= vectors; start += SUM_BLOCK) {
        class_terms block = class_terms_of(K(0), K(0));
        for (int64_t v = start; v < smaller(start + SUM_BLOCK, vectors); v++)
            add_class_terms(s, along, op, v, LANES, stats->max, &block);
        if (start + SUM_BLOCK > vectors && tail_lanes(s, along))
            add_class_terms(s, along, op, vectors, tail_lanes(s, along), stats->max, &block);
        add_any(&target_sum, block.target_sum);
        add_any(&weighted_gap, block.weighted_gap);
    }
    stats->target_sum = row_total(target_sum.sum, along);
    stats->weighted_gap = row_total(weighted_gap.sum, along);
}

// The exponentials come last, as they may be saved over x.
INLINE row_stats measure_strip(strip s, bool along, const row_job *job, bool saves) {
    row_stats stats = no_stats();
    bool normalizes = row_op_has(job->op, NORMALIZES);
    if (normalizes)
        stats.max = strip_max(&s, along);
    if (sums_over_classes(job))
        switch (job->op) {
#define SUM_CASE(name, ...) \
    case ROW_##name: sum_over_classes(&s, along, ROW_##name, &stats); break;
            ROW_OPS(SUM_CASE)
        }
    if (normalizes)
        stats.exp_sum = saves ? strip_exp_sum(&s, along, true, stats.max)
                              : strip_exp_sum(&s, along, false, stats.max);
    return stats;
}

// Several vectors at once fill the gaps in an exponential. Unless the row has just been measured,
// neither array is in the cache.
INLINE void emit_step(real *out, const real *x, row_op op, bool saved, row_result row) {
    UNROLL
    for (int line = 0; !saved && line < STEP_VECTORS * VECTOR_BYTES; line += CACHE_LINE) {
        __builtin_prefetch((const char *)x + line + 2048);
        __builtin_prefetch((const char *)out + line + 2048);
    }
    lane values[STEP_VECTORS];
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++)
        values[i] = emit_class(op, row, (row_class){load(x + i * LANES)}, saved);
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++)
        store(out + i * LANES, values[i]);
}

INLINE void emit_vector(const strip *s, bool along, row_op op, bool saved, bool dense,
                        row_result row, int64_t v, int count) {
    row_class c = {logits_at(s, along, v, count), dense ? target_at(s, along, v, count) : K(0),
                   dense};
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
    if (dense && row_op_has(op, EMITS_GRADIENT))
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
