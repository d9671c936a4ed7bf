// How max pooling is cut up on a CPU. A block is some rows and columns of windows in some planes.
// Its input is brought into a tile as keys, of the kernels' width, that compare as the values do.
#pragma once

#include "core/pooling_job.h"
#include "cpu/kernels.h"

typedef enum {
    ALONG_ROWS,    // a vector holds neighbouring windows of one plane; the tile is padded
    ACROSS_PLANES, // a vector holds one window of neighbouring planes, for channels-last input
    TRANSPOSED,    // the same for small planes, which are transposed in registers
    SEPARABLE,     // down the columns and then along the row, for large windows and strides
    WHOLE_PLANES,  // a vector holds neighbouring elements of a plane that is one window
} pooling_lanes;

enum {
    INPUT_TILE,
    RAW_TILE,
    VALUE_TILE,
    INDEX_TILE,
    COLUMN_VALUE_TILE,
    COLUMN_INDEX_TILE,
    POOLING_TILES
};

// So that a last vector can run past its row, at any stride that has a fast path.
enum { POOLING_SLACK = 64 };

typedef struct pooling_plan {
    const pooling_job *job;
    pooling_lanes lanes;
    int64_t block[POOLING_DIMS], blocks[POOLING_DIMS]; // the size of one, and how many there are
    int64_t block_count, chunk_blocks;
    bool streams;
    uintptr_t dense_end; // of x, if it has no gaps; else 0
    char *tiles;         // of `tile_bytes` each
    int64_t tile_keys, tile_bytes;
} pooling_plan;

static inline int tiles_per_thread(const pooling_plan *plan) {
    return plan->lanes == SEPARABLE ? POOLING_TILES : COLUMN_VALUE_TILE;
}

// How many positions `windows` neighbouring windows cover.
static inline int64_t covered_by(window_axis axis, int64_t windows) {
    return (windows - 1) * axis.stride + window_span(axis);
}
