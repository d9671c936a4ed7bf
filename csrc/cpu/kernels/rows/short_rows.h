// Takes short rows of logits that lie together through a lean schedule, a block at a time.
#pragma once

#include "cpu/kernels/rows/few_classes.h"
#include "cpu/kernels/rows/flat_rows.h"

// What to prefetch from an operand's element on. If it is not dense, the tile is a harmless
// address.
INLINE const char *memory_ahead(const class_operand *operand, int64_t start, const real *tile) {
    const char *own = operand->present ? dense_stretch(&operand->whole, start, 1) : NULL;
    return own ? own + L2_PREFETCH_DISTANCE : (const char *)tile;
}

INLINE bool has_few_classes(const short_block *block) {
    return MOST_SHORT_CLASSES == (int)FEW_CLASSES || block->classes <= FEW_CLASSES;
}

static void run_short_block(const short_block *block, flat_state *state) {
    if (has_few_classes(block))
        run_few_class_block(block);
    else
        run_flat_block(block, state);
}

static void run_block_through_tiles(const segment *piece, short_block *block, flat_state *state) {
    const row_plan *plan = piece->plan;
    int64_t start = row_start(piece, block->first);
    int64_t size = block->count * block->classes;
    int64_t read_rows = round_up(block->count, has_few_classes(block) ? LANES : GROUP_LANES);
    size_t padding = (size_t)(read_rows * block->classes + LANES - size) * sizeof(real);
    real *staged = tile_of(plan, piece->thread, X_TILE);
    flush_flat_block(block, state);
    memset(staged + size, 0, padding);
    memset(block->tile + size, 0, padding);
    read_reals(plan->kernels, (char *)staged, &plan->x.whole, start, size);
    block->x = staged;
    block->out = plan->emitted.present ? tile_of(plan, piece->thread, STAGING_TILE) : NULL;
    run_short_block(block, state);
    flush_flat_block(block, state);
    if (block->out)
        write_reals(plan->kernels, &plan->emitted.whole, start, size, (char *)block->out);
}

// A row of less than a group is read and written with a little of the next, and the last vector of
// rows may be partial. Where that could do harm, rows go through tiles.
static void run_short_panel(const segment *piece, short_block *block, flat_state *state) {
    const row_plan *plan = piece->plan;
    int64_t classes = plan->classes;
    int64_t count = piece->rows->count;
    int64_t start = row_start(piece, 0);
    bool overruns = classes < GROUP_LANES;
    bool emits = plan->emitted.present;
    real *x = reals_in_place(&plan->x.whole, start, count * classes);
    real *out = emits ? reals_in_place(&plan->emitted.whole, start, count * classes) : NULL;
    int64_t in_place =
        x && (out || !emits) && !(overruns && x == out) ? (count - overruns) & -LANES : 0;
    for (block->first = 0; block->first < count; block->first += block->count) {
        bool is_in_place = block->first < in_place;
        int64_t end = is_in_place ? in_place : count;
        block->count = smaller(plan->block_rows, end - block->first);
        int64_t done = block->first * classes;
        block->later_x = memory_ahead(&plan->x, start + done, block->tile) +
                         plan->block_rows * classes * dtype_size(plan->x.whole.type);
        block->later_out = memory_ahead(&plan->emitted, start + done, block->tile);
        if (is_in_place) {
            block->x = x + done;
            block->out = out ? out + done : NULL;
            run_short_block(block, state);
        } else {
            run_block_through_tiles(piece, block, state);
        }
    }
}

static void run_short_panels(void *shared_plan, int64_t chunk, int thread, chunk_totals *totals) {
    const row_plan *plan = shared_plan;
    const row_job *job = plan->job;
    panel rows;
    panel_stats stats;
    block_values values;
    short_block block = {.tile = tile_of(plan, thread, TARGET_TILE),
                         .classes = plan->classes,
                         .rows = &rows,
                         .stats = &stats,
                         .values = &values,
                         .label_offsets = rows.label_offsets,
                         .op = job->op,
                         .has_labels = job->labels != NULL,
                         .mean_scale = mean_scale(job)[0]};
    flat_state state;
    start_flat_state(&state, plan->classes, plan->streams);
    int64_t end = smaller((chunk + 1) * plan->chunk_panels, plan->panels);
    for (int64_t number = chunk * plan->chunk_panels; number < end; number++) {
        open_panel(plan, &rows, number);
        if (number == chunk * plan->chunk_panels)
            clear_stats(&stats, &rows); // for the two sums that stay 0
        segment piece = segment_of(plan, &rows, thread, 0);
        run_short_panel(&piece, &block, &state);
        if (job->labels)
            finish_panel(plan, &rows, &stats, false, totals);
    }
    flush_flat_block(&block, &state);
    if (plan->streams)
        finish_streaming();
}
