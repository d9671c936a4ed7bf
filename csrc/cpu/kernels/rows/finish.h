// Finishes a panel's statistics into its losses, and the factors that emitting takes.
#pragma once

#include "cpu/kernels/rows/panel.h"
#include "cpu/kernels/rows/strips.h"

INLINE row_target target_at_row(const panel *rows, int64_t row, smoothing smooth, lane scale,
                                bool emits, const row_options *options) {
    return target_of_row(load(rows->labels.weight + row), smooth,
                         load(rows->upstream + row) * scale, load_mask(rows->counts + row),
                         load_mask(rows->has_gradient + row), emits, options);
}

INLINE lane mean_scale(const row_job *job) { return K(job->mean ? job->mean->inverse : 1); }

INLINE void finish_rows(const row_job *job, panel *rows, const panel_stats *stats, row_op op,
                        bool emits, bool has_loss) {
    smoothing smooth = smoothing_of(job);
    const row_options options = OPTIONS_OF_JOB;
    lane scale = mean_scale(job);
    int64_t count = rows->count;
    for (int64_t row = 0; row < count; row += LANES) {
        row_result result = finish_row(op, load_stats(stats, row),
                                       target_at_row(rows, row, smooth, scale, emits, &options));
        if (has_loss) {
            store(rows->loss + row, result.loss);
            store_mask(rows->counts + row, result.counts);
            store_mask(rows->has_gradient + row, result.has_gradient);
            store(rows->exp_sum + row, result.exp_sum);
            store(rows->teacher_max + row, result.teacher_max);
        }
        store(rows->max + row, result.max);
        store(rows->scale + row, result.scale);
        store(rows->upstream + row, result.upstream);
        store(rows->at_label + row, result.at_label);
    }
}

// Replaces the lean losses that are not finite by the general formula's.
static void recompute_nonfinite_losses(const row_job *job, panel *rows, const panel_stats *stats) {
    for (int64_t row = 0; row < rows->count; row += LANES) {
        row_target target = target_at_row(rows, row, smoothing_of(job), K(1), false, NULL);
        lane lean = load(rows->loss + row);
        store(rows->loss + row,
              where(less(magnitude(lean), K(INFINITY)), lean,
                    finish_row(ROW_LOG_SOFTMAX, load_stats(stats, row), target).loss));
    }
}

// Takes `vectors` vectors of rows. Returns zeros, or NaN where a loss is not finite.
INLINE lane find_losses_from(panel *rows, const panel_stats *stats, int64_t first, int vectors) {
    lane losses[STEP_VECTORS];
    lane zeros = K(0);
    FOR_VECTORS(vectors) {
        int64_t row = first + v * LANES;
        losses[v] =
            where(load_mask(rows->counts + row),
                  one_label_loss(load_stats(stats, row), load(rows->labels.weight + row)), K(0));
        zeros = mul_add(losses[v], K(0), zeros);
    }
    FOR_VECTORS(vectors) store(rows->loss + first + v * LANES, losses[v]);
    return zeros;
}

// The lean form of the loss. Returns whether every loss is finite, as otherwise a statistic may not
// have been.
NOINLINE bool find_labelled_losses(panel *rows, const panel_stats *stats) {
    int64_t count = rows->count;
    lane zeros = K(0);
    int64_t row = 0;
    for (; row + STEP_REALS <= count; row += STEP_REALS)
        zeros += find_losses_from(rows, stats, row, STEP_VECTORS);
    for (; row < count; row += LANES)
        zeros += find_losses_from(rows, stats, row, 1);
    return !any_lane(is_nan(zeros));
}

INLINE row_target target_of_label(const panel *rows, int64_t row, lane mean) {
    return (row_target){.hard = load(rows->labels.weight + row),
                        .upstream = load(rows->upstream + row) * mean,
                        .has_gradient = load_mask(rows->has_gradient + row)};
}

// A loop apart from the losses', so that each one's chains are short enough to overlap.
INLINE void finish_labelled_rows(const row_job *job, panel *rows, const panel_stats *stats) {
    int64_t count = rows->count;
    lane mean = mean_scale(job);
    for (int64_t row = 0; row < count; row += LANES) {
        row_stats found = load_stats(stats, row);
        found.exp_sum = exp_sum_or_nan(found);
        row_result result =
            finish_one_label(found, saved_exp_at_label(found), target_of_label(rows, row, mean));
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
    bool only_loss = !emits && row_op_has(job->op, HAS_LEAN_PATH);
    if (job->labels && !has_dense_target(job) && (only_loss || plain_gradient)) {
        if (UNLIKELY(!find_labelled_losses(rows, stats)))
            recompute_nonfinite_losses(job, rows, stats);
        if (plain_gradient)
            finish_labelled_rows(job, rows, stats);
    } else if (is_softmax_alone(job)) {
        finish_rows(job, rows, stats, ROW_SOFTMAX, true, false);
    } else {
        finish_rows(job, rows, stats, job->op, emits, true);
    }
    for (int64_t row = 0; job->checked && row < rows->count; row++) {
        if (isnan(rows->loss[row])) {
            totals->first_bad = smaller(totals->first_bad, rows->first + row);
            rows->loss[row] = COUNT_OF_BAD_ROW;
        }
    }
    for (int64_t row = 0; job->sample_weights && row < rows->count; row += LANES)
        store(rows->loss + row,
              times_sample_weight(load(rows->loss + row), load(rows->sample_weight + row),
                                  load_mask(rows->counts + row)));
    if (job->losses)
        write_reals(plan->kernels, &plan->losses, rows->first, rows->count, (char *)rows->loss);
    if (job->sum || job->checked)
        plan->kernels->tiles->accumulate(job->sum ? &totals->sum : &totals->count, rows->loss,
                                         rows->count);
}
