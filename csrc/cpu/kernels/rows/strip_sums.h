// Measures a strip: the sums over its classes, for any row op.
#pragma once

#include "cpu/kernels/rows/strips.h"

// Terms are added plainly in blocks of this many vectors, and the blocks with compensation.
enum { SUM_BLOCK = 8 };

INLINE int64_t vectors_in_block(row_op op, bool along) {
    if (takes_unrolled_steps(op, along))
        return SUM_BLOCK / 2 * UNROLLED_VECTORS;
    return row_op_has(op, COMPENSATES) ? 2 : SUM_BLOCK;
}

INLINE lane row_total(row_op op, lane_sum running, bool along) {
    if (!along || !row_op_has(op, COMPENSATES))
        return along ? splat(sum_lanes(running.sum)) : running.sum;
    lane_sum all = no_sum();
    for (int i = 0; i < LANES; i++)
        all = merge_finite(all, (lane_sum){splat(running.sum[i]), splat(running.excess[i])});
    return all.sum - all.excess;
}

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

INLINE class_terms terms_of_class(row_op op, row_class c, const row_stats *stats,
                                  bool is_ordinary) {
    c.max = stats->max;
    c.teacher_max = stats->picked;
    c.is_ordinary = is_ordinary;
    return measure_class(op, c);
}

INLINE void save_terms(const strip *s, row_op op, int64_t v, int count, class_terms terms) {
    if (!row_op_has(op, NEEDS_TARGET) || !s->out)
        return;
    store_lanes(s->out + v * LANES, count, terms.saved_x);
    if (row_op_has(op, HAS_TEACHER))
        store_lanes(s->saved_target + v * LANES, count, terms.saved_t);
}

INLINE void add_class_terms(const strip *s, bool along, row_op op, int64_t v, int count,
                            const row_stats *stats, class_terms *sums) {
    class_terms terms = terms_of_class(op, class_at(s, along, op, v, count, true), stats, false);
    FOR_EACH_SUM(op)
    sums->sum[i] += count == LANES ? terms.sum[i] : where(first_lanes(count), terms.sum[i], K(0));
    if (along)
        save_terms(s, op, v, count, terms);
}

INLINE void add_terms_of_step(const strip *s, row_op op, int64_t first, const row_stats *stats,
                              bool is_ordinary, class_terms *sums) {
    class_terms terms[UNROLLED_VECTORS];
    FOR_EACH_UNROLLED
    terms[v] =
        terms_of_class(op, class_at(s, true, op, first + v, LANES, true), stats, is_ordinary);
    FOR_EACH_UNROLLED save_terms(s, op, first + v, LANES, terms[v]);
    FOR_EACH_SUM(op) {
        lane pair = terms[0].sum[i] + terms[1].sum[i];
        sums->sum[i] +=
            UNROLLED_VECTORS == 2
                ? pair
                : pair + (terms[UNROLLED_VECTORS - 2].sum[i] + terms[UNROLLED_VECTORS - 1].sum[i]);
    }
}

// One in the step that is not ordinary. NaN may be passed over, as it spoils the row either way.
INLINE mask has_rare_logit(const real *x, lane max) {
    lane least = K(INFINITY);
    lane largest = K(-INFINITY);
    FOR_EACH_UNROLLED {
        least = at_most(least, load(x + v * LANES));
        largest = at_least(largest, load(x + v * LANES));
    }
    return negated(are_ordinary_logits(least, largest, max));
}

// A teacher's rows were just read for their maxima, so it prefetches the next ones instead.
INLINE void add_unrolled_step(const strip *s, row_op op, int64_t first, const row_stats *stats,
                              class_terms *sums) {
    int64_t distance =
        row_op_has(op, HAS_TEACHER) ? s->classes * (int64_t)sizeof(real) : 2 * PREFETCH_DISTANCE;
    prefetch_unrolled_step(s->x + first * LANES, distance);
    if (row_op_has(op, NEEDS_TARGET))
        prefetch_unrolled_step(s->target + first * LANES, distance);
    if (row_op_has(op, NEEDS_TARGET) && s->out)
        prefetch_unrolled_step(s->out + first * LANES, 2 * PREFETCH_DISTANCE);
    bool is_ordinary =
        row_op_has(op, HAS_TEACHER)
            ? !any_lane(either(has_rare_logit(s->x + first * LANES, stats->max),
                               has_rare_logit(s->target + first * LANES, stats->picked)))
            : has_ordinary_mask(s, op, first);
    if (is_ordinary)
        add_terms_of_step(s, op, first, stats, true, sums);
    else
        add_terms_of_step(s, op, first, stats, false, sums);
}

INLINE void sum_over_classes(const strip *s, bool along, row_op op, row_stats *shared) {
    row_stats stats = *shared;
    if (row_op_has(op, HAS_TEACHER)) {
        stats.max = strip_max(s, along, s->x);
        stats.picked = strip_max(s, along, s->target);
    }
    lane_sum running[MOST_SUMS] = {0};
    int64_t vectors = whole_vectors(s, along);
    int64_t in_block = vectors_in_block(op, along);
    int64_t start = 0;
    if (row_op_has(op, COMPENSATES) && takes_unrolled_steps(op, along))
        for (; start + UNROLLED_VECTORS <= vectors; start += UNROLLED_VECTORS) {
            class_terms step = class_terms_of(K(-0.0), K(-0.0)); // adding to these is no operation
            add_unrolled_step(s, op, start, &stats, &step);
            FOR_EACH_SUM(op) add_finite(&running[i], step.sum[i]);
        }
    for (; start <= vectors; start += in_block) {
        class_terms block = {0};
        int64_t v = start;
        int64_t end = smaller(start + in_block, vectors);
        for (; takes_unrolled_steps(op, along) && !row_op_has(op, COMPENSATES) &&
               v + UNROLLED_VECTORS <= end;
             v += UNROLLED_VECTORS)
            add_unrolled_step(s, op, v, &stats, &block);
        for (; v < end; v++)
            add_class_terms(s, along, op, v, LANES, &stats, &block);
        if (start + in_block > vectors && tail_lanes(s, along))
            add_class_terms(s, along, op, v, tail_lanes(s, along), &stats, &block);
        FOR_EACH_SUM(op)(row_op_has(op, COMPENSATES) ? add_finite : add_any)(&running[i],
                                                                             block.sum[i]);
    }
    class_terms all = {0};
    FOR_EACH_SUM(op) all.sum[i] = row_total(op, running[i], along);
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
