// The passes over a segment work on strips: runs of reals that belong to the same rows throughout.
// In an inner reduction a strip is one row, and its last vector may overlap the one before. In an
// outer one it is STRIP_ROWS rows, which lie side by side for one class after another. A pass takes
// a step of a few vectors at once, which fills the gaps in its chains of dependent operations.
#pragma once

#include "cpu/kernels/rows/panel.h"

enum { MOST_STEP_VECTORS = 4, PREFETCH_BYTES = 2048 };

// clang-format off
#define FEW_CLASS_COUNTS(X) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
// clang-format on

// Memory that is needed later, and how far to go on in it for each strip and each STRIP_ROWS reals.
typedef struct {
    const char *first;
    int64_t strip_step, step;
} prefetch_range;

typedef struct {
    const row_job *job;
    const panel *rows;
    bool skips_ignored; // rows, in an inner reduction
    int64_t count, length;
    strip_array x, t;              // without a t, every class has the smoothing's spread
    strip_array e[MOST_SOFTMAXES]; // where measuring saves them, if anywhere
    strip_array slopes;            // of a softcap, if there is one
    strip_array out;
    // An outer reduction emits a line of rows for each class, this many reals apart. With a pitch
    // of 1 it emits row after row.
    int64_t pitch;
    const real *labels; // of an outer reduction's rows: indices in the segment, or negative
    prefetch_range ahead[CLASS_OPERANDS];
} strips;

INLINE real *strip_in(strip_array array, int64_t number) {
    return array.first ? array.first + number * array.step : NULL;
}

INLINE bool is_skipped(const strips *all, int64_t number) {
    return all->skips_ignored && is_ignored_row(all->job, all->rows, number);
}

// What a pass is compiled for.
typedef struct {
    row_op op;
    bool dense, inner;
    bool late; // it takes the sums of an op that SUMS_LATE, from the saved exponentials
} pass_kind;

// What the classes of a row have in common.
typedef struct {
    lane max[MOST_SOFTMAXES], rest[MOST_SOFTMAXES];
    row_factors factors;
} row_constants;

typedef struct { // NOLINT(*Padding): it lives in registers
    pass_kind kind;
    const panel *rows;
    int64_t row; // its first
    const real *x, *t, *slopes;
    real *e[MOST_SOFTMAXES], *out;
    lane spread;
    bool has_infinite_max;
    const row_options *options;
    row_constants own; // in an inner reduction
} strip;

// The vectors of a step that have rows of their own. Vector v has those of v % row_vectors.
INLINE int row_vectors(bool inner) { return inner ? 1 : STRIP_VECTORS; }

INLINE int step_vectors(bool inner) { return inner ? MOST_STEP_VECTORS : STRIP_VECTORS; }

INLINE lane value_of_rows(const per_row values, int64_t row, int v, bool inner) {
    return inner ? splat(values[row]) : load(values + row + v * LANES);
}

INLINE void set_value_of_rows(per_row values, int64_t row, int v, bool inner, lane value) {
    if (inner)
        values[row] = value[0];
    else
        store(values + row + v * LANES, value);
}

INLINE lane value_for(const strip *s, int v, const per_row values) {
    return value_of_rows(values, s->row, v, s->kind.inner);
}

INLINE row_constants load_constants(const strip *s, int v) {
    const panel *rows = s->rows;
    row_constants found = {.factors = {value_for(s, v, rows->scale),
                                       value_for(s, v, rows->target_scale),
                                       value_for(s, v, rows->shift)}};
    FOR_EACH_SOFTMAX(s->kind.op) {
        found.max[side] = value_for(s, v, rows->stats.max[side]);
        found.rest[side] = value_for(s, v, rows->stats.terms.rest[side]);
    }
    return found;
}

// Those of an outer reduction are too many to hold.
INLINE row_constants constants_for(const strip *s, int v) {
    return s->kind.inner ? s->own : load_constants(s, v);
}

INLINE strip strip_of(pass_kind kind, const strips *all, int64_t number, const row_options *options,
                      lane spread) {
    strip s = {kind,
               all->rows,
               number * (kind.inner ? 1 : STRIP_ROWS),
               strip_in(all->x, number),
               strip_in(all->t, number),
               strip_in(all->slopes, number),
               {strip_in(all->e[STUDENT], number), strip_in(all->e[TEACHER], number)},
               strip_in(all->out, number),
               spread,
               false,
               options};
    s.own = load_constants(&s, 0);
    lane widest = K(0);
    FOR_EACH_SOFTMAX(kind.op)
    FOR_VECTORS(row_vectors(kind.inner))
    widest = at_least(widest, magnitude(value_for(&s, v, s.rows->stats.max[side])));
    s.has_infinite_max = any_lane(equal(widest, K(INFINITY)));
    return s;
}

INLINE void set_gaps_of_step(row_class c[], const strip *s, int vectors, bool are_finite) {
    FOR_VECTORS(vectors) {
        row_constants row = constants_for(s, v);
        set_gaps(&c[v], s->kind.op, row.max, are_finite);
    }
}

INLINE void load_classes(row_class c[], const strip *s, int64_t at, int vectors, bool reads_x) {
    bool dense = s->kind.dense;
    FOR_VECTORS(vectors)
    c[v] = (row_class){reads_x ? load(s->x + at + v * LANES) : K(0), dense ? s->spread : K(0),
                       .options = s->options, .dense = dense};
    if (dense && (row_op_has(s->kind.op, NEEDS_TARGET) || s->t))
        FOR_VECTORS(vectors) c[v].t = load(s->t + at + v * LANES);
    if (UNLIKELY(s->has_infinite_max))
        set_gaps_of_step(c, s, vectors, false);
    else
        set_gaps_of_step(c, s, vectors, true);
}

// The exponentials that measuring may save for emitting.
#define FOR_EACH_SAVED(op) \
    FOR_EACH_SIDE_BELOW(row_op_has(op, EMITS_FROM_E) ? exponentials_of(op) : 0)

INLINE void load_saved(row_class *c, const strip *s, int64_t at, int v) {
    FOR_EACH_SAVED(s->kind.op) c->e[side] = load(s->e[side] + at + v * LANES);
    row_constants row = constants_for(s, v);
    set_probabilities(c, row.rest);
    if (row_op_has(s->kind.op, SUMS_LATE)) // for emitting: see save_step
        c->kept = c->e[TEACHER];
}

// Locality 3 is for memory that is needed soon. If it is needed much later, 2 leaves it in L2, as
// fetching it into L1 can slow a loop by a third.
#define PREFETCH_VECTORS(from, vectors, locality)                                  \
    UNROLL for (int line = 0; line < (vectors) * VECTOR_BYTES; line += CACHE_LINE) \
        __builtin_prefetch((const char *)(from) + line, 0, locality)
