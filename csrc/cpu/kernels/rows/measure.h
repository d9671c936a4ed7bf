// The second pass: each class's exponentials and terms, summed over its row.
#pragma once

#include "cpu/kernels/rows/overlap.h"

// Steps are added plainly in blocks of this many, and the blocks with compensation.
enum { BLOCK_STEPS = 4 };

INLINE int sums_in(pass_kind kind) {
    bool are_due = kind.late == row_op_has(kind.op, SUMS_LATE);
    return are_due && (kind.dense || !row_op_has(kind.op, SUMS_TARGET)) ? sums_of(kind.op) : 0;
}

#define FOR_EACH_SUM(kind) UNROLL for (int i = 0; i < MOST_SUMS; i++) if (i < sums_in(kind))
#define FOR_EACH_REST(kind) FOR_EACH_SIDE_BELOW((kind).late ? 0 : softmaxes_of((kind).op))

// Of one vector of rows, lane by lane.
typedef struct {
    row_terms block;
    lane_sum rest[MOST_SOFTMAXES], sum[MOST_SUMS]; // of the blocks before
} running_terms;

// Adds up those of a step's terms that have the same rows, pairwise.
INLINE void fold(lane terms[], int vectors, bool inner) {
    UNROLL
    for (int half = MOST_STEP_VECTORS / 2; half > 0; half /= 2)
        if (half >= row_vectors(inner) && half < vectors)
            FOR_VECTORS(half) terms[v] += terms[v + half];
}

// The short strips of an outer reduction take their exponentials in a loop of their own, as the
// sums would leave it too few registers, and make its chains too long for a core to overlap.
INLINE bool saves_e_first(pass_kind kind) {
    return !kind.inner && !kind.late && softmaxes_of(kind.op) > 0;
}

// Leaves the classes' exponentials in c. The first `repeated` lanes add nothing.
INLINE void measure_step(running_terms running[], row_class c[], const strip *s, int64_t at,
                         int vectors, int repeated) {
#define OWN(term) (repeated ? where(first_lanes(repeated), K(0), term) : (term))
    pass_kind kind = s->kind;
    int rows = row_vectors(kind.inner);
    load_classes(c, s, at, vectors, true);
    if (kind.late)
        FOR_VECTORS(vectors) load_saved(&c[v], s, at, v);
    lane terms[MOST_STEP_VECTORS];
    FOR_EACH_SIDE_BELOW(kind.late ? 0 : exponentials_of(kind.op))
    FOR_VECTORS(vectors)
    c[v].e[side] = saves_e_first(kind) ? load(s->e[side] + at + v * LANES)
                                       : exponential_of(kind.op, c[v], side);
    FOR_EACH_REST(kind) {
        FOR_VECTORS(vectors)
        terms[v] = all_but_largest(OWN(c[v].e[side]), &running[v % rows].block.e[side].largest);
        fold(terms, vectors, kind.inner);
        FOR_VECTORS(rows) running[v].block.e[side].rest += terms[v];
    }
    class_terms own[MOST_STEP_VECTORS];
    FOR_VECTORS(vectors) {
        own[v] = measure_class(kind.op, c[v]);
        c[v].kept = own[v].kept;
    }
    FOR_EACH_SUM(kind) {
        FOR_VECTORS(vectors) terms[v] = OWN(own[v].sum[i]);
        fold(terms, vectors, kind.inner);
        FOR_VECTORS(rows) running[v].block.sum[i] += terms[v];
    }
#undef OWN
}

INLINE void save_step(const row_class c[], const strip *s, int64_t at, int vectors) {
    if (s->kind.late) // what it keeps goes over the teacher's exponentials, which it reads last
        FOR_VECTORS(vectors) store(s->e[TEACHER] + at + v * LANES, c[v].kept);
    else if (s->e[STUDENT] && !saves_e_first(s->kind))
        FOR_EACH_SAVED(s->kind.op) {
            FOR_VECTORS(vectors) store(s->e[side] + at + v * LANES, c[v].e[side]);
        }
}

INLINE void end_block(running_terms *running, pass_kind kind) {
    FOR_EACH_REST(kind) {
        add_finite(&running->rest[side], running->block.e[side].rest);
        running->block.e[side].rest = K(0);
    }
    FOR_EACH_SUM(kind) {
        (row_op_has(kind.op, COMPENSATES) ? add_finite : add_any)(&running->sum[i],
                                                                  running->block.sum[i]);
        running->block.sum[i] = K(0);
    }
}

INLINE void add_earlier_blocks(running_terms *running, pass_kind kind) {
#define WITH_EARLIER(last, earlier) (last) = (earlier).sum + ((last) - (earlier).excess)
    FOR_EACH_REST(kind) WITH_EARLIER(running->block.e[side].rest, running->rest[side]);
    FOR_EACH_SUM(kind) WITH_EARLIER(running->block.sum[i], running->sum[i]);
#undef WITH_EARLIER
}

INLINE void start_prefetching(prefetch_range ahead[], const strips *all, int64_t number) {
    FOR_VECTORS(CLASS_OPERANDS) {
        ahead[v] = all->ahead[v];
        ahead[v].first += number * ahead[v].strip_step;
    }
}

INLINE void prefetch_step(prefetch_range ahead[], pass_kind kind) {
    int vectors = step_vectors(kind.inner);
    UNROLL
    for (int which = 0; which < CLASS_OPERANDS; which++) {
        if (which == TARGET && !kind.dense)
            continue;
        PREFETCH_VECTORS(ahead[which].first, vectors, 2);
        ahead[which].first += ahead[which].step * vectors / STRIP_VECTORS;
    }
}

INLINE void save_exponentials(const strip *s, const strips *all, int64_t number) {
    prefetch_range ahead[CLASS_OPERANDS];
    start_prefetching(ahead, all, number);
    for (int64_t at = 0; at < all->length; at += STRIP_ROWS) {
        prefetch_step(ahead, s->kind);
        row_class c[STRIP_VECTORS];
        load_classes(c, s, at, STRIP_VECTORS, true);
        FOR_EACH_SOFTMAX(s->kind.op) {
            FOR_VECTORS(STRIP_VECTORS) c[v].e[side] = exp_of_rounded(c[v].gap[side]);
            FOR_VECTORS(STRIP_VECTORS) store(s->e[side] + at + v * LANES, c[v].e[side]);
        }
    }
}

// Exponentials may be saved over x, so an overlapping vector is read first and saved last.
INLINE void measure_strip(running_terms running[], const strip *s, const strips *all,
                          const neighbours *others, int64_t number) {
    pass_kind kind = s->kind;
    int vectors = step_vectors(kind.inner);
    int64_t step = vectors * LANES;
    int64_t block = (!row_op_has(kind.op, COMPENSATES) ? BLOCK_STEPS : kind.inner ? 1 : 2) * step;
    int64_t length = all->length;
    int64_t in_steps = length & -step;
    int repeated = kind.inner ? (int)(-length & (LANES - 1)) : 0;
    prefetch_range ahead[CLASS_OPERANDS];
    start_prefetching(ahead, all, number);
    overlap beside = {.end = 0};
    if (may_overlap(kind))
        beside = begin_overlap(s, others, number, length);
    row_class c[MOST_STEP_VECTORS];
    row_class last = {0};
    if (repeated)
        measure_step(running, &last, s, length - LANES, 1, repeated);
    int64_t at = 0;
    for (; at < in_steps; at += step) {
        if (UNLIKELY(at % block == 0) && at)
            FOR_VECTORS(row_vectors(kind.inner)) end_block(&running[v], kind);
        if (!saves_e_first(kind))
            prefetch_step(ahead, kind);
        measure_step(running, c, s, at, vectors, 0);
        if (may_overlap(kind))
            overlap_step(&beside, at);
        save_step(c, s, at, vectors);
    }
    if (may_overlap(kind))
        end_overlap(&beside, others, number, at, length);
    if (kind.inner && at < length)
        prefetch_step(ahead, kind);
    for (; kind.inner && at + LANES <= length; at += LANES) {
        measure_step(running, c, s, at, 1, 0);
        save_step(c, s, at, 1);
    }
    if (repeated)
        save_step(&last, s, length - LANES, 1);
    if (in_steps > block)
        FOR_VECTORS(row_vectors(kind.inner)) add_earlier_blocks(&running[v], kind);
}

INLINE row_terms add_lanes(row_terms terms, pass_kind kind) {
    lane_sum exact[MOST_SUMS];
    FOR_EACH_SUM(kind) exact[i] = (lane_sum){terms.sum[i], K(0)};
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        row_terms other = {0};
        FOR_EACH_REST(kind)
        other.e[side] = (exp_terms){butterfly(terms.e[side].largest, distance),
                                    butterfly(terms.e[side].rest, distance)};
        FOR_EACH_SUM(kind) {
            other.sum[i] = butterfly(terms.sum[i], distance);
            exact[i] = merge_finite(exact[i], (lane_sum){butterfly(exact[i].sum, distance),
                                                         butterfly(exact[i].excess, distance)});
        }
        terms = add_terms(terms, other);
    }
    if (row_op_has(kind.op, COMPENSATES))
        FOR_EACH_SUM(kind) terms.sum[i] = exact[i].sum - exact[i].excess;
    return terms;
}

// `all` and `others` are copies, which no store can be thought to change.
INLINE void measure_strips(pass_kind kind, const strips all, const neighbours others,
                           panel_terms *found) {
    const row_job *job = all.job;
    const row_options options = OPTIONS_OF_JOB;
    lane spread = smoothing_of(job).spread;
    for (int64_t number = 0; saves_e_first(kind) && number < all.count; number++) {
        strip s = strip_of(kind, &all, number, &options, spread);
        save_exponentials(&s, &all, number);
    }
    for (int64_t number = 0; number < all.count; number++) {
        strip s = strip_of(kind, &all, number, &options, spread);
        running_terms running[STRIP_VECTORS];
        FOR_VECTORS(row_vectors(kind.inner)) running[v] = (running_terms){0};
        if (!kind.inner || !is_skipped(&all, number))
            measure_strip(running, &s, &all, &others, number);
        FOR_VECTORS(row_vectors(kind.inner)) {
            row_terms terms = kind.inner ? add_lanes(running[v].block, kind) : running[v].block;
            FOR_EACH_REST(kind) {
                set_value_of_rows(found->largest[side], s.row, v, kind.inner,
                                  terms.e[side].largest);
                set_value_of_rows(found->rest[side], s.row, v, kind.inner, terms.e[side].rest);
            }
            FOR_EACH_SUM(kind) set_value_of_rows(found->sum[i], s.row, v, kind.inner, terms.sum[i]);
        }
    }
}
