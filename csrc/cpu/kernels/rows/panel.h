// A panel's values for each row: its labels on the way in, and its losses on the way out.
#pragma once

#include "cpu/kernels/label_batch.h"
#include "cpu/kernels/rows/pending_store.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "math/rows.h"

_Static_assert(sizeof(per_row) == PANEL_BYTES, "a panel has one batch of labels");

typedef struct {
    per_row field[STAT_COUNT];
} panel_stats;

typedef struct {
    per_row upstream, counts;           // for row_target
    per_row loss, max, scale, at_label; // as in row_result
    label_batch labels;
    int64_t first, count;
    pending_store pending[STREAMED_PANEL_ROWS]; // the panel before, if the plan streams
} panel;

INLINE row_stats load_stats(const panel_stats *stats, int64_t row) {
#define LOAD_STAT(name) load(stats->field[STAT_##name] + row),
    return (row_stats){ROW_STATS(LOAD_STAT)};
}

INLINE void store_stats(panel_stats *stats, int64_t row, row_stats vector) {
#define STORE_STAT(name) store(stats->field[STAT_##name] + row, vector.name);
    ROW_STATS(STORE_STAT)
}

INLINE void clear_stats(panel_stats *stats, const panel *rows) {
    for (int64_t row = 0; row < rows->count; row += LANES)
        store_stats(stats, row, no_stats());
}

// Copies a panel's statistics to a part or, without `writes`, from it.
static void copy_part(const row_plan *plan, const panel *rows, panel_stats *stats, row_parts parts,
                      int64_t part, bool writes) {
    for (int i = 0; i < parts.fields; i++) {
        real *field = (real *)field_of(parts, part, i, plan->rows, REAL_DTYPE) + rows->first;
        // NOLINTNEXTLINE(*UninitializedRead): measuring has set each row
        memcpy(writes ? field : stats->field[i], writes ? stats->field[i] : field,
               (size_t)rows->count * sizeof(real));
    }
}

// It needs no loss, and so has no use for the digits that leaving the maximum out of a sum saves.
INLINE bool is_softmax_alone(const row_job *job) {
    return job->op == ROW_SOFTMAX && !job->losses && !job->sum && !job->checked &&
           !job->measured.data;
}

INLINE smoothing smoothing_of(const row_job *job) {
    double amount = job->smoothing;
    return (smoothing){K(1 - amount), amount == 0 ? K(0) : K(amount / (double)job->rules.classes)};
}

static void open_panel(const row_plan *plan, panel *rows, int64_t number) {
    const row_job *job = plan->job;
    rows->first = number * plan->panel_rows;
    rows->count = smaller(plan->panel_rows, plan->rows - rows->first);
    read_labels(&rows->labels, job->labels ? &plan->labels : NULL, rows->first, rows->count,
                job->rules, job->labels ? plan->weights : NULL);
    lane counts = K(job->mean && job->mean->count == 0 ? 0 : 1); // a mean over nothing ignores all
    lane upstream = K(job->upstream.constant);
    for (int64_t row = 0; row < rows->count; row += LANES) {
        store(rows->counts + row,
              where(equal(load(rows->labels.code + row), K(IGNORED_LABEL)), K(0), counts));
        store(rows->upstream + row, upstream);
    }
    if (job->upstream.array)
        read_reals(plan->kernels, (char *)rows->upstream, &plan->upstream, rows->first,
                   rows->count);
}

INLINE row_target target_at_row(const panel *rows, int64_t row, smoothing smooth, lane scale,
                                bool emits) {
    return target_of_row(load(rows->labels.weight + row), smooth,
                         load(rows->upstream + row) * scale,
                         greater(load(rows->counts + row), K(0)), emits);
}

INLINE lane mean_scale(const row_job *job) { return K(job->mean ? job->mean->inverse : 1); }

// With `mends`, only the rows whose loss is not finite so far are changed.
INLINE void finish_rows(const row_job *job, panel *rows, const panel_stats *stats, row_op op,
                        bool emits, bool has_loss, bool mends) {
    smoothing smooth = smoothing_of(job);
    lane scale = mean_scale(job);
    int64_t count = rows->count;
    for (int64_t row = 0; row < count; row += LANES) {
        mask stays = mends ? less(magnitude(load(rows->loss + row)), K(INFINITY)) : first_lanes(0);
        row_result result =
            finish_row(op, load_stats(stats, row), target_at_row(rows, row, smooth, scale, emits));
#define STORE_RESULT(name) \
    store(rows->name + row, mends ? where(stays, load(rows->name + row), result.name) : result.name)
        if (has_loss)
            STORE_RESULT(loss);
        STORE_RESULT(max);
        STORE_RESULT(scale);
        STORE_RESULT(upstream);
        STORE_RESULT(at_label);
    }
}

// The lean form of the loss. It is two loops, so that each one's chains are short enough to
// overlap. Returns whether every loss is finite, as otherwise a statistic may not have been.
INLINE bool finish_labelled_rows(const row_job *job, panel *rows, const panel_stats *stats) {
    int64_t count = rows->count;
    lane scale = mean_scale(job);
    mask finite = first_lanes(LANES);
    for (int64_t row = 0; row < count; row += LANES) {
        lane loss =
            where(greater(load(rows->counts + row), K(0)),
                  one_label_loss(load_stats(stats, row), load(rows->labels.weight + row)), K(0));
        finite = both(finite, less(magnitude(loss), K(INFINITY)));
        store(rows->loss + row, loss);
    }
    for (int64_t row = 0; job->emitted && row < count; row += LANES) {
        row_target target = {.hard = load(rows->labels.weight + row),
                             .upstream = load(rows->upstream + row) * scale};
        row_result result;
        finish_one_label(&result, load_stats(stats, row), target);
        store(rows->max + row, load(stats->field[STAT_max] + row));
        store(rows->scale + row, result.scale);
        store(rows->at_label + row,
              where(greater(load(rows->counts + row), K(0)), result.at_label, K(0)));
    }
    return !any_lane(negated(finite));
}

static void finish_panel(const row_plan *plan, panel *rows, panel_stats *stats,
                         chunk_totals *totals) {
    const row_job *job = plan->job;
    if (job->measured.data) {
        copy_part(plan, rows, stats, job->measured, 0, true);
        return;
    }
    bool only_loss = row_op_has(job->op, NORMALIZES) && !job->emitted;
    bool is_lean =
        job->labels && !has_dense_target(job) && (only_loss || job->op == ROW_CROSS_ENTROPY);
    if (is_lean && UNLIKELY(!finish_labelled_rows(job, rows, stats)))
        finish_rows(job, rows, stats, ROW_CROSS_ENTROPY, job->emitted, true, true);
    else if (!is_lean && is_softmax_alone(job))
        finish_rows(job, rows, stats, ROW_SOFTMAX, true, false, false);
    else if (!is_lean)
        finish_rows(job, rows, stats, job->op, job->emitted, true, false);
    for (int64_t row = 0; job->checked && row < rows->count; row++)
        if (isnan(rows->loss[row]))
            totals->first_bad = smaller(totals->first_bad, rows->first + row);
    if (job->losses)
        write_reals(plan->kernels, &plan->losses, rows->first, rows->count, (char *)rows->loss);
    if (job->sum)
        plan->kernels->tiles->accumulate(&totals->sum, rows->loss, rows->count);
}

// For a strip: one row in every lane if `along`, else a vector of rows.
INLINE row_result result_at(const panel *rows, int64_t row, bool along) {
#define AT(field) (along ? splat(rows->field[row]) : load(rows->field + row))
    return (row_result){.max = AT(max),
                        .scale = AT(scale),
                        .upstream = AT(upstream),
                        .counts = greater(AT(counts), K(0))};
#undef AT
}
