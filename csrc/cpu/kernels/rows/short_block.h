// What the two lean schedules for short rows work on: a block of a panel's rows, whose logits lie
// row after row. It stays in the cache from loop to loop. Where a schedule reads past its last row,
// it finds zeros.
#pragma once

#include "cpu/kernels/rows/segment.h"

// A value for each of a block's rows. A vector may be loaded from any of them on.
typedef real per_block_row[BATCH_LABELS + LANES] __attribute__((aligned(64)));

typedef struct {
    per_block_row max, scale, at_label; // as in row_result
    per_block_row label_exp;            // the label's e^(x - max)
} block_values;

typedef struct {
    const real *x;
    real *out;  // may be NULL, or x
    real *tile; // for as many exponentials, and a step more
    int64_t first, count, classes;
    const panel *rows;
    panel_stats *stats;
    block_values *values;
    int32_t *label_offsets; // from x; for a row without a label, that of its first class
    row_op op;
    bool has_labels;
    real mean_scale;
    const char *later_x, *later_out; // a block's worth of each, for the exponentials to prefetch
} short_block;

#define FOR_EACH_VECTOR_OF(block) for (int64_t row = 0; row < (block).count; row += LANES)
#define FOR_EACH_ROW_OF(block) \
    _Pragma("GCC unroll 4") for (int64_t row = 0; row < (block).count; row++)

// One of the panel's statistics, from the block's first row on.
INLINE real *stat_of(const short_block *block, int which) {
    return block->stats->field[which] + block->first;
}

INLINE const real *label_codes(const short_block *block) {
    return block->rows->labels.code + block->first;
}

INLINE bool emits_logs(const short_block *block) {
    return block->out && block->op == ROW_LOG_SOFTMAX;
}

INLINE void prefetch_later_step(const short_block *block, int64_t at) {
    prefetch_into_l2(block->later_x + at * (int64_t)sizeof(real), STEP_VECTORS);
    prefetch_into_l2(block->later_out + at * (int64_t)sizeof(real), STEP_VECTORS);
}

NOINLINE void pick_label_logits(const short_block *shared) {
    const short_block block = *shared; // a copy, which no store can be thought to change
    locate_labels(block.label_offsets, label_codes(&block), block.count, (int)block.classes, 1);
    FOR_EACH_ROW_OF(block) stat_of(&block, STAT_picked)[row] = block.x[block.label_offsets[row]];
}

// `rows` is laid out as the logits are.
NOINLINE void put_at_labels(const short_block *shared, real *rows, const real values[]) {
    const short_block block = *shared;
    FOR_EACH_ROW_OF(block) rows[block.label_offsets[row]] = values[row];
}

NOINLINE void find_label_exponentials(const short_block *shared) {
    const short_block block = *shared;
    FOR_EACH_VECTOR_OF(block) {
        row_stats stats = {.max = load(stat_of(&block, STAT_max) + row),
                           .picked = load(stat_of(&block, STAT_picked) + row)};
        store(block.values->label_exp + row, saved_exp_at_label(stats));
    }
}

// Finds the factors that emitting takes. Returns whether a row has a NaN, which a scale of 0 would
// not clear.
NOINLINE bool finish_block(const short_block *shared) {
    const short_block block = *shared;
    block_values *values = block.values;
    lane zeros = K(0);
    FOR_EACH_VECTOR_OF(block) {
        row_stats stats = {.max = load(stat_of(&block, STAT_max) + row),
                           .exp_sum = load(stat_of(&block, STAT_exp_sum) + row)};
        if (UNLIKELY(any_infinite(stats.max)))
            stats.exp_sum = exp_sum_or_nan(stats);
        if (block.op == ROW_CROSS_ENTROPY) {
            row_result result = finish_one_label(
                stats, load(values->label_exp + row),
                target_of_label(block.rows, block.first + row, splat(block.mean_scale)));
            store(values->scale + row, result.scale);
            store(values->at_label + row, result.at_label);
            zeros = mul_add(stats.exp_sum, K(0), zeros);
        } else {
            store(values->scale + row, block.op == ROW_SOFTMAX ? top_probability(stats.exp_sum)
                                                               : log1p_finite(stats.exp_sum));
        }
    }
    return any_lane(is_nan(zeros));
}
