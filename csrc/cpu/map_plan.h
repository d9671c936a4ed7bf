// How an elementwise pass meets its operands on a CPU, a tile at a time.
#pragma once

#include "cpu/cpu.h"
#include "cpu/strided.h"

#include <stdatomic.h>

enum { MAX_PERIOD_BYTES = 2048 };

typedef struct {
    view flat;
    bool present; // otherwise a constant input or a dropped output
    bool direct;  // the kernel can use the array itself
    // An input that repeats after this many elements, as a per-class weight does, is unrolled into
    // its tile once. 0 if it does not.
    int64_t period;
} operand;

typedef struct {
    const map_job *job;
    const kernel_set *kernels;
    op_arity arity;
    int real_size;
    int wanted;                // of the totals
    const loss_job *summed;    // see cpu_map_totals
    loss_sum_kernel *lean_sum; // its kernel, which is tried on each tile before the general one
    bool ignores_valid_targets;
    bool sums_without_tiles; // it can use every operand where it lies
    bool streams;
    bool needs_tiles; // for more than a last, partial block
    int64_t size, tile_size, chunk_size;
    int64_t head; // the first chunk is this much longer, so that the others start on cache lines
    int64_t row_width;  // of an operand that can be used in place only within a row, or 0
    int64_t band_width; // of the rows that are walked in bands, or 0
    operand inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
    atomic_bool gave_up;
} map_plan;

typedef struct {
    _Alignas(64) char inputs[MAX_INPUTS][TILE_BYTES + MAX_PERIOD_BYTES];
    char outputs[MAX_OUTPUTS][TILE_BYTES];
    lean_totals lean;
} tile_set;

// A division by `real_size` would be a real one, which a small call feels.
static inline int64_t reals_in(const map_plan *plan, int64_t bytes) {
    return plan->real_size == 4 ? bytes / 4 : bytes / 8;
}

static inline int64_t padded_bytes(const map_plan *plan, int64_t count) {
    return round_up(count * plan->real_size, BLOCK_BYTES);
}

static inline char *usable_in_place(const map_plan *plan, const operand *array, int64_t start,
                                    int64_t count) {
    bool whole_blocks = count * plan->real_size % BLOCK_BYTES == 0;
    return array->direct && whole_blocks ? dense_stretch(&array->flat, start, count) : NULL;
}

static inline const char *stage_input(const map_plan *plan, const operand *input, char *tile,
                                      int64_t start, int64_t count) {
    if (!input->present)
        return tile;
    if (input->period)
        return tile + start % input->period * plan->real_size;
    const char *own = usable_in_place(plan, input, start, count);
    if (own)
        return own;
    int64_t padded = padded_bytes(plan, count);
    memset(tile + padded - BLOCK_BYTES, 0, BLOCK_BYTES);
    read_reals(plan->kernels, tile, &input->flat, start, count);
    return tile;
}

// A loss that is only summed tries its lean kernel first. `summed` may be NULL. sum_stretch takes
// whole blocks, more than a tile only if `sums_without_tiles`, and returns how many elements it
// did.
void plan_lean_sum(map_plan *, const loss_job *summed);
int64_t sum_stretch(const map_plan *, tile_set *, int64_t start, int64_t count);
void add_lean_totals(const map_plan *, chunk_totals *, lean_totals *);
