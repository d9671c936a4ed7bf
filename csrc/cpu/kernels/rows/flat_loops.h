// Loops that take a block of short rows as one flat array, so that no lane is idle at any class
// count. A permutation gives each lane the maximum and the scale of its own row.
#pragma once

#include "cpu/kernels/rows/short_block.h"

// Longer rows are faster along.h's way, which takes no permutations. The 16-byte vectors have none
// that would make these loops pay.
enum {
    MOST_SHORT_CLASSES = VECTOR_BYTES == 64 ? 32 * LANES
    : VECTOR_BYTES == 32                    ? 16 * LANES
                                            : FEW_CLASSES
};

// What a thread keeps from block to block.
typedef struct {
    real_bits rows_on[MOST_SHORT_CLASSES + STEP_REALS]; // i / classes, as `spread` takes it
    real *pending; // where the tile is still to be emitted, if anywhere
    int64_t pending_size;
    bool streams;
} flat_state;

static void start_flat_state(flat_state *state, int64_t classes, bool streams) {
    float inverse = 1 / (float)classes;
    for (int i = 0; i < classes + STEP_REALS; i++)
        state->rows_on[i] = LANE_INDEX((int)(((float)i + 0.5F) * inverse));
    state->pending = NULL;
    state->pending_size = 0;
    state->streams = streams;
}

// What a loop does: one of the first two, one of the others, or one of each.
enum {
    SAVES_EXP = 1,
    SAVES_EXP_OF_ANY_MAX = 2, // of which one may be infinite
    EMITS_SCALED = 4,         // the pending tile
    STREAMS_SCALED = 8,       // likewise
    EMITS_GAPS = 16,          // x - max, the first half of a log-softmax
    EMITS_LOGS = 32,          // the second half, over those gaps
};

typedef struct {
    int64_t at, row, column;
} flat_position;

// All loads come first. A load waits for an earlier store that is a multiple of 4 KiB away, as the
// same element of two large arrays often is.
INLINE void take_flat_step(int does, const short_block *block, const flat_state *state, real *out,
                           flat_position here, int vectors) {
    lane e[STEP_VECTORS];
    lane emitted[STEP_VECTORS];
    FOR_VECTORS(vectors) {
        const real_bits *rows_on = state->rows_on + here.column + v * LANES;
        int64_t at = here.at + v * LANES;
        if (does & (SAVES_EXP | SAVES_EXP_OF_ANY_MAX)) {
            lane x = load(block->x + at);
            lane max = spread(block->values->max + here.row, rows_on);
            emitted[v] = does & SAVES_EXP ? x - max : below_max(x, max); // for EMITS_GAPS
            e[v] = exp_of_rounded(emitted[v]);
        }
        if (does & (EMITS_SCALED | STREAMS_SCALED | EMITS_LOGS)) {
            row_result row = {.scale = spread(block->values->scale + here.row, rows_on)};
            emitted[v] = does & EMITS_LOGS ? log_probability(row, load(out + at))
                                           : emit_softmax(row, (row_class){load(block->tile + at)});
        }
    }
    FOR_VECTORS(vectors) {
        if (does & STREAMS_SCALED)
            store_streaming(out + here.at + v * LANES, emitted[v]);
        else if (does & (EMITS_SCALED | EMITS_GAPS | EMITS_LOGS))
            store(out + here.at + v * LANES, emitted[v]);
    }
    FOR_VECTORS(vectors)
    if (does & (SAVES_EXP | SAVES_EXP_OF_ANY_MAX))
        store(block->tile + here.at + v * LANES, e[v]);
}

INLINE void prefetch_for_flat_step(int does, const short_block *block, int64_t at) {
    if (does & STREAMS_SCALED)
        prefetch_into_l2(block->later_x + at * (int64_t)sizeof(real), STEP_VECTORS);
    else if (does & (SAVES_EXP | SAVES_EXP_OF_ANY_MAX))
        prefetch_later_step(block, at);
}

INLINE void run_flat_loop(int does, short_block block, const flat_state *state, int64_t size) {
    real *out = does & (EMITS_GAPS | EMITS_LOGS) ? block.out : state->pending;
    int rows_a_step = STEP_REALS / (int)block.classes;
    int columns_a_step = STEP_REALS % (int)block.classes;
    flat_position here = {0};
    for (; here.at + STEP_REALS <= size; here.at += STEP_REALS) {
        prefetch_for_flat_step(does, &block, here.at);
        take_flat_step(does, &block, state, out, here, STEP_VECTORS);
        here.column += columns_a_step;
        bool wraps = here.column >= block.classes;
        here.row += rows_a_step + wraps;
        here.column -= wraps ? block.classes : 0;
    }
    if (here.at < size)
        prefetch_for_flat_step(does, &block, here.at);
    for (; here.at < size; here.at += LANES, here.column += LANES)
        take_flat_step(does, &block, state, out, here, 1);
}

// Each is a function of its own, so that it has the registers to itself.
#define DEFINE_FLAT_LOOP(name, does)                                                      \
    NOINLINE void name(const short_block *block, const flat_state *state, int64_t size) { \
        run_flat_loop(does, *block, state, size);                                         \
    }
DEFINE_FLAT_LOOP(save_flat_exp, SAVES_EXP)
DEFINE_FLAT_LOOP(save_flat_exp_of_any_max, SAVES_EXP_OF_ANY_MAX)
DEFINE_FLAT_LOOP(emit_and_save_flat_exp, SAVES_EXP | EMITS_SCALED)
DEFINE_FLAT_LOOP(stream_and_save_flat_exp, SAVES_EXP | STREAMS_SCALED)
DEFINE_FLAT_LOOP(save_flat_exp_and_gaps, SAVES_EXP | EMITS_GAPS)
DEFINE_FLAT_LOOP(save_flat_exp_and_any_gaps, SAVES_EXP_OF_ANY_MAX | EMITS_GAPS)
DEFINE_FLAT_LOOP(emit_flat_scaled, EMITS_SCALED)
DEFINE_FLAT_LOOP(emit_flat_logs, EMITS_LOGS)
