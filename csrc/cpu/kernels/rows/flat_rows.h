// The lean schedule for short rows of more than a few classes. Only the maxima and the sums go row
// by row. A block's result stays pending, to be written behind the next block's exponentials.
//
// A sum has to leave out the maximum's 1 only if the label has the maximum, as otherwise the loss
// is log(2) at least. So it leaves out the label, whose place is known.
#pragma once

#include "cpu/kernels/rows/flat_loops.h"
#include "cpu/kernels/rows/reduce_rows.h"

static void flush_flat_block(const short_block *block, flat_state *state) {
    if (state->pending)
        emit_flat_scaled(block, state, state->pending_size);
    state->pending = NULL;
}

INLINE void find_flat_exponentials(const short_block *block, flat_state *state) {
    int64_t size = block->count * block->classes;
    find_row_maxima(block->values->max, block->x, block->count, block->classes);
    lane widest = K(0);
    FOR_EACH_VECTOR_OF(*block) {
        lane max = load(block->values->max + row);
        store(stat_of(block, STAT_max) + row, max);
        widest = at_least(widest, magnitude(max));
    }
    bool is_special = any_infinite(widest);
    if (is_special || state->pending_size != size)
        flush_flat_block(block, state);
    if (emits_logs(block))
        (is_special ? save_flat_exp_and_any_gaps : save_flat_exp_and_gaps)(block, state, size);
    else if (state->pending)
        (state->streams ? stream_and_save_flat_exp : emit_and_save_flat_exp)(block, state, size);
    else
        (is_special ? save_flat_exp_of_any_max : save_flat_exp)(block, state, size);
}

// A log-softmax needs the other classes' digits at the maximum, whatever the label. A sum below 2
// has only one 1 to leave out.
INLINE void find_flat_exp_sums(const short_block *shared, bool left_out_labels) {
    const short_block block = *shared;
    real *sums = stat_of(&block, STAT_exp_sum);
    real *without_ones = block.values->scale; // free, as a log-softmax leaves nothing pending
    if (left_out_labels)
        find_label_exponentials(shared);
    sum_rows(sums, block.tile, block.count, block.classes);
    if (emits_logs(&block))
        sum_rows_without_ones(without_ones, block.tile, block.count, block.classes);
    FOR_EACH_VECTOR_OF(block) {
        lane e = left_out_labels ? load(block.values->label_exp + row) : K(0);
        lane exp_sum = load(sums + row) + (e - K(1));
        if (emits_logs(&block))
            exp_sum = where(less(exp_sum, K(1)), load(without_ones + row), exp_sum);
        store(sums + row, exp_sum);
    }
}

// For the rare rows that a product with their scale would get wrong.
static void scale_rows_now(const short_block *block) {
    for (int64_t row = 0; row < block->count; row++) {
        real *scale = &block->values->scale[row];
        real *e = block->tile + row * block->classes;
        if (block->rows->has_gradient[block->first + row] == 0)
            memset(e, 0, (size_t)block->classes * sizeof(real));
        if (isnormal(*scale) || (*scale == 0 && block->values->at_label[row] == 0))
            continue;
        for (int64_t c = 0; c < block->classes; c++)
            e[c] *= *scale;
        *scale = 1;
    }
}

// Leaves the tile such that it only has to be scaled, so a label gets its gradient over the scale.
INLINE void prepare_flat_gradient(const short_block *shared, bool has_nan) {
    const short_block block = *shared;
    real *at_label = block.values->at_label;
    bool has_rare_row = has_nan;
    FOR_EACH_VECTOR_OF(block) {
        lane scale = load(block.values->scale + row);
        lane value = load(at_label + row);
        mask divides = is_normal(scale);
        mask is_zero = both(equal(scale, K(0)), equal(value, K(0)));
        has_rare_row |= any_lane(negated(either(divides, is_zero)));
        store(at_label + row, value / where(divides, scale, K(1)));
    }
    if (UNLIKELY(has_rare_row))
        scale_rows_now(shared);
    put_at_labels(shared, block.tile, at_label);
}

NOINLINE void run_flat_block(const short_block *shared, flat_state *state) {
    const short_block block = *shared; // a copy, which no store can be thought to change
    bool leaves_out_labels = block.has_labels && !emits_logs(&block);
    if (block.has_labels)
        pick_label_logits(shared);
    find_flat_exponentials(shared, state);
    if (leaves_out_labels)
        FOR_EACH_ROW_OF(block) block.tile[block.label_offsets[row]] = 0;
    find_flat_exp_sums(shared, leaves_out_labels);
    if (!block.out)
        return;
    bool has_nan = finish_block(shared);
    if (emits_logs(&block)) {
        emit_flat_logs(shared, state, block.count * block.classes);
        return;
    }
    if (block.op == ROW_CROSS_ENTROPY)
        prepare_flat_gradient(shared, has_nan);
    else if (leaves_out_labels)
        put_at_labels(shared, block.tile, block.values->label_exp);
    state->pending = block.out;
    state->pending_size = block.count * block.classes;
}
