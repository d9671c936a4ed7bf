// What a panel holds for each of its rows: the label, the statistics and the results.
#pragma once

#include "cpu/kernels/label_batch.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "math/rows.h"

_Static_assert(sizeof(per_row) == PANEL_BYTES, "a panel has one batch of labels");

// An outer reduction takes this many rows at once. A panel's arrays are filled up to a multiple.
enum { STRIP_VECTORS = VECTOR_BYTES == 64 ? 2 : 4, STRIP_ROWS = STRIP_VECTORS * LANES };

// With a constant `op`, these leave straight code.
#define FOR_EACH_SIDE_BELOW(count) \
    UNROLL for (int side = 0; side < MOST_SOFTMAXES; side++) if (side < (count))
#define FOR_EACH_SOFTMAX(op) FOR_EACH_SIDE_BELOW(softmaxes_of(op))
#define FOR_EACH_ROW_VECTOR(rows) \
    for (int64_t row = 0, end_ = (rows)->padded_count; row < end_; row += LANES)

typedef struct { // as in row_terms
    per_row largest[MOST_SOFTMAXES], rest[MOST_SOFTMAXES], picked, sum[MOST_SUMS];
} panel_terms;

typedef struct {
    per_row max[MOST_SOFTMAXES];
    panel_terms terms;
} panel_stats;

// Strips of reals at even steps: see strips.h.
typedef struct {
    real *first; // NULL if there are none
    int64_t step;
} strip_array;

typedef struct panel {
    label_batch labels;
    per_row upstream, second_upstream, sample_weight, label_e; // as in row_target
    panel_stats stats;
    per_row loss, second_output, has_gradient, at_label, scale, target_scale,
        shift; // as in row_result
    int64_t first, count, padded_count;
    strip_array own[CLASS_OPERANDS]; // of an operand that is used where it lies

    // See overlap.h.
    bool is_pending;       // the next panel's measuring is to emit this one
    struct panel *earlier; // the panel before, if that is pending
    strip_array later;     // the next panel's x, if measuring this one is to find its maxima
    per_row later_max;
} panel;

INLINE bool is_ignored_row(const row_job *job, const panel *rows, int64_t row) {
    return rows->labels.class[row] == IGNORED_LABEL ||
           (job->sample_weights && rows->sample_weight[row] == 0);
}

INLINE row_terms load_terms(const panel_terms *from, int64_t row) {
    row_terms terms = {.picked = load(from->picked + row)};
    FOR_VECTORS(MOST_SOFTMAXES)
    terms.e[v] = (exp_terms){load(from->largest[v] + row), load(from->rest[v] + row)};
    FOR_VECTORS(MOST_SUMS) terms.sum[v] = load(from->sum[v] + row);
    return terms;
}

INLINE void store_terms(panel_terms *to, int64_t row, row_terms terms) {
    store(to->picked + row, terms.picked);
    FOR_VECTORS(MOST_SOFTMAXES) {
        store(to->largest[v] + row, terms.e[v].largest);
        store(to->rest[v] + row, terms.e[v].rest);
    }
    FOR_VECTORS(MOST_SUMS) store(to->sum[v] + row, terms.sum[v]);
}

// Measuring sets only the terms that its op has, so the others stay 0.
INLINE void clear_terms(panel_terms *terms, const panel *rows) {
    FOR_EACH_ROW_VECTOR(rows) store_terms(terms, row, (row_terms){0});
}

INLINE void clear_maxima(per_row max[], const panel *rows, int softmaxes) {
    for (int side = 0; side < softmaxes; side++)
        FOR_EACH_ROW_VECTOR(rows) store(max[side] + row, K(-INFINITY));
}

INLINE row_stats load_stats(const panel_stats *stats, int64_t row) {
    const lane max[] = {load(stats->max[STUDENT] + row), load(stats->max[TEACHER] + row)};
    return stats_of(max, load_terms(&stats->terms, row));
}

// Whole vectors, with zeros past the last row.
static inline void read_per_row(const row_plan *plan, const panel *rows, per_row to,
                                const view *array) {
    for (int64_t row = rows->count & -LANES; row < rows->padded_count; row += LANES)
        store(to + row, K(0));
    read_reals(plan->kernels, (char *)to, array, rows->first, rows->count);
}

INLINE smoothing smoothing_of(const row_job *job) {
    double amount = job->smoothing;
    return (smoothing){K(1 - amount), amount == 0 ? K(0) : K(amount / (double)job->rules.classes)};
}

// Parts that other ranks have measured, or are to merge.

INLINE real *stat_in(row_parts parts, int64_t part, int field, const row_plan *plan) {
    return (real *)field_of(parts, part, field, plan->rows, REAL_DTYPE);
}

static inline row_stats load_given(const row_plan *plan, const panel *rows, int64_t part,
                                   int64_t row) {
    row_parts given = plan->job->given;
    int count = (int)smaller(rows->count - row, LANES);
    row_stats stats = no_stats();
#define LOAD_STAT(name, member)                                        \
    if (STAT_##name < given.fields && part < given.count && count > 0) \
        stats.member =                                                 \
            load_partial(stat_in(given, part, STAT_##name, plan) + rows->first + row, count);
    ROW_STATS(LOAD_STAT)
    return stats;
}

static inline void store_measured(const row_plan *plan, const panel *rows) {
    row_parts measured = plan->job->measured;
    for (int64_t row = 0; row < rows->count; row += LANES) {
        int count = (int)smaller(rows->count - row, LANES);
        row_stats stats = load_stats(&rows->stats, row);
#define STORE_STAT(name, member)                                                          \
    if (STAT_##name < measured.fields)                                                    \
        store_partial(stat_in(measured, 0, STAT_##name, plan) + rows->first + row, count, \
                      stats.member);
        ROW_STATS(STORE_STAT)
    }
}
