// How a row job is cut up on a CPU. A panel is a few neighbouring rows, and a segment a range
// of classes; one segment of one panel stays in the cache from being measured to being emitted.
// The cuts depend on shapes and strides alone, so the bits do not depend on the thread count.
#pragma once

#include "cpu/cpu.h"
#include "cpu/kernels.h"

enum { PANEL_BYTES = 1024 }; // of reals, one for each of a panel's rows
enum { FEW_CLASSES = 16, ALONG_PANEL_ROWS = 64 };
enum { MAX_SHARED_TASKS = 128 };

// An operand with a value for each row and class.
typedef struct {
    bool present;
    bool transposes;   // its classes lie together, so lanes that run across rows must transpose it
    bool is_scattered; // its classes lie on several axes, which no one stride describes
    int64_t class_stride;
    view whole; // row after row
    view rows;  // the first class of each row
} class_operand;

typedef struct row_plan {
    const row_job *job;
    const kernel_set *kernels;
    int64_t rows, classes;
    // Whether a vector holds neighbouring classes of one row. If not it holds one class of
    // neighbouring rows, which suits short rows and a class axis that is not last.
    bool along;
    bool plain;    // whole rows of logits, and no dense target
    bool is_large; // the result would not stay in the caches
    int64_t panel_rows, panels;
    int64_t block_rows; // taken at once, if rows are plain and short and lie together; else 0
    int64_t segment_classes, segments;
    int64_t pitch; // reals from one row of a tile to the next if `along`, else one class
    int64_t parts; // how many tasks share a panel's segments, when panels are too few to share
    int64_t chunk_panels, chunks;
    int threads;
    bool saves_in_result; // measuring leaves a row's exponentials there, and not in a tile
    bool streams;         // results are written with non-temporal stores

    class_operand x, target, emitted;
    view labels, upstream, sample_weights, losses;
    const void *weights; // as reals, or NULL

    char *tiles; // `tile_count` of `tile_bytes` for each thread
    int tile_count;
    int64_t tile_bytes;
} row_plan;

// Only two jobs have the last: for a softcap's slopes, or a teacher's exponentials.
enum { X_TILE, TARGET_TILE, STAGING_TILE, EXTRA_TILE };

// Whether measuring leaves its exponentials behind, so that emitting need not take them again.
static inline bool saves_exponentials(const row_plan *plan) {
    return (plan->segments == 1 || plan->saves_in_result) && plan->emitted.present &&
           !plan->job->given.data &&
           row_op_has(plan->job->op, plan->along ? EMITS_FROM_EXP | NEEDS_TARGET : EMITS_FROM_EXP);
}

static inline void *tile_of(const row_plan *plan, int thread, int which) {
    return plan->tiles + (thread * plan->tile_count + which) * plan->tile_bytes;
}
