// A panel's values for each row: its labels on the way in, and its losses on the way out.
#pragma once

#include "cpu/kernels/label_batch.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "math/rows.h"

_Static_assert(sizeof(per_row) == PANEL_BYTES, "a panel has one batch of labels");

typedef struct {
    per_row field[STAT_COUNT];
} panel_stats;

// Rows of reals, in an array or a tile.
typedef struct {
    real *first;
    int64_t step;
} row_block;

typedef struct panel {
    per_row upstream, counts;           // for row_target
    per_row loss, max, scale, at_label; // as in row_result
    label_batch labels;
    int32_t label_at[BATCH_LABELS]; // in a tile of columns
    int64_t first, count;
    // A thread's panels overlap: measuring one also emits the one before, and looks into the next.
    row_block pending;           // where its rows are still to be written, if anywhere
    const struct panel *earlier; // the panel before, if that is pending
    bool has_later;
    bool knows_max; // of the row that is measured next
    real first_max;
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
    rows->pending = (row_block){NULL};
    rows->earlier = NULL;
    rows->has_later = rows->knows_max = false;
    rows->first_max = 0;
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

INLINE void finish_rows(const row_job *job, panel *rows, const panel_stats *stats, row_op op,
                        bool emits, bool has_loss) {
    smoothing smooth = smoothing_of(job);
    lane scale = mean_scale(job);
    int64_t count = rows->count;
    for (int64_t row = 0; row < count; row += LANES) {
        row_result result =
            finish_row(op, load_stats(stats, row), target_at_row(rows, row, smooth, scale, emits));
        if (has_loss)
            store(rows->loss + row, result.loss);
        store(rows->max + row, result.max);
        store(rows->scale + row, result.scale);
        store(rows->upstream + row, result.upstream);
        store(rows->at_label + row, result.at_label);
    }
}

// Replaces the lean losses that are not finite by the general formula's.
static void mend_losses(const row_job *job, panel *rows, const panel_stats *stats) {
    for (int64_t row = 0; row < rows->count; row += LANES) {
        row_target target = target_at_row(rows, row, smoothing_of(job), K(1), false);
        lane lean = load(rows->loss + row);
        store(rows->loss + row,
              where(less(magnitude(lean), K(INFINITY)), lean,
                    finish_row(ROW_LOG_SOFTMAX, load_stats(stats, row), target).loss));
    }
}

// The lean form of the loss. Returns whether every loss is finite, as otherwise a statistic may not
// have been.
INLINE bool find_labelled_losses(panel *rows, const panel_stats *stats) {
    int64_t count = rows->count;
    lane zeros = K(0);
    for (int64_t row = 0; row < count; row += LANES) {
        lane loss =
            where(greater(load(rows->counts + row), K(0)),
                  one_label_loss(load_stats(stats, row), load(rows->labels.weight + row)), K(0));
        zeros = mul_add(loss, K(0), zeros);
        store(rows->loss + row, loss);
    }
    return !any_lane(is_nan(zeros));
}

INLINE row_target target_of_label(const panel *rows, int64_t row, lane mean) {
    return (row_target){.hard = load(rows->labels.weight + row),
                        .upstream = load(rows->upstream + row) * mean,
                        .counts = greater(load(rows->counts + row), K(0))};
}

// A loop apart from the losses', so that each one's chains are short enough to overlap.
INLINE void finish_labelled_rows(const row_job *job, panel *rows, const panel_stats *stats) {
    int64_t count = rows->count;
    lane mean = mean_scale(job);
    for (int64_t row = 0; row < count; row += LANES) {
        row_stats found = load_stats(stats, row);
        found.exp_sum = exp_sum_or_nan(found);
        lane e = exp_of_rounded(below_max(found.picked, found.max));
        row_result result = finish_one_label(found, e, target_of_label(rows, row, mean));
        store(rows->scale + row, result.scale);
        store(rows->at_label + row, result.at_label);
    }
}

// `emits` says whether the rows are still to be emitted.
static void finish_panel(const row_plan *plan, panel *rows, panel_stats *stats, bool emits,
                         chunk_totals *totals) {
    const row_job *job = plan->job;
    if (job->measured.data) {
        copy_part(plan, rows, stats, job->measured, 0, true);
        return;
    }
    bool plain_gradient = emits && plan->plain && job->op == ROW_CROSS_ENTROPY;
    bool only_loss = !emits && row_op_has(job->op, NORMALIZES);
    if (job->labels && !has_dense_target(job) && (only_loss || plain_gradient)) {
        if (UNLIKELY(!find_labelled_losses(rows, stats)))
            mend_losses(job, rows, stats);
        if (plain_gradient)
            finish_labelled_rows(job, rows, stats);
    } else if (is_softmax_alone(job)) {
        finish_rows(job, rows, stats, ROW_SOFTMAX, true, false);
    } else {
        finish_rows(job, rows, stats, job->op, emits, true);
    }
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
