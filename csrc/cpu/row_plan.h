// How a row job is cut up on a CPU. A panel is a few neighbouring rows, and a segment a range of
// their classes. Each row's maximum is found first, and then its segments are summed in a fixed
// tree. Where classes lie side by side, their count alone decides the schedule and the segments, so
// a row has the same bits in any batch and on any number of threads.
#pragma once

#include "cpu/cpu.h"
#include "cpu/kernels.h"

enum { PANEL_BYTES = 1024 }; // of reals, one for each of a panel's rows

// An operand with a value for each row and class.
typedef struct {
    bool present;
    bool lies_by_row;  // its classes lie closer together than its rows
    bool is_scattered; // its classes lie on several axes, which no one stride describes
    int64_t class_stride;
    view whole; // row after row
    view rows;  // the first class of each row
} class_operand;

enum { TARGET, X, EMITTED, CLASS_OPERANDS };

// A thread has a tile for each operand, which holds it as reals unless it can be used where it
// lies. Exponentials are saved in that of EMITTED. There are two more:
enum {
    EXTRA_TILE = CLASS_OPERANDS, // a softcap's slopes, or a teacher's exponentials
    STAGING_TILE,                // an outer reduction's segment, on its way from or to an operand
    TILES,
};

typedef enum { MAXIMA_PASS, MEASURE_PASS, LATE_PASS, EMIT_PASS, PASSES } row_pass;

typedef struct row_plan {
    const row_job *job;
    const kernel_set *kernels;
    int64_t rows, classes;
    // Whether a vector holds neighbouring classes of one row. In an outer reduction it holds one
    // class of neighbouring rows, which suits short rows and a class axis that is not last.
    bool is_inner;
    bool is_by_panel;     // see kernels/rows/by_panel.h
    bool is_resident;     // the tiles hold all of a panel's classes, from one pass to the next
    bool has_few_classes; // see kernels/rows/few_classes.h
    bool overlaps;        // see kernels/rows/overlap.h
    bool streams;         // the result would not stay in the caches, so it may bypass them
    int64_t panel_rows, panels;
    int64_t segment_classes, segments; // the last segment takes what is left, which may be more
    // With too few panels for the threads, each is split into parts of a power of two of segments.
    int64_t part_segments, parts;
    int64_t chunk_panels, chunks;
    int threads;

    class_operand operands[CLASS_OPERANDS];
    int reads[PASSES]; // a bit for each operand
    view labels, upstream, second_upstream, sample_weights, losses, second_outputs;
    struct interrupts *interrupts;
    const void *weights; // as reals, or NULL

    char *tiles;
    int64_t tile_step;           // reals from one strip to the next
    int64_t tile_offsets[TILES]; // within a thread's
    int64_t thread_bytes;
} row_plan;

// For a softmax that its caller takes a panel at a time, on that many threads: an outer reduction,
// whose tiles hold all the classes. The caller may use EXTRA_TILE. The job has a row at least.
bool plan_whole_panels(context *, row_plan *, const row_job *, int threads);

enum { MOST_FEW_CLASSES = 16 };

// The fast paths serve these ops, in a job without a dense target or a softcap.
INLINE bool has_fast_paths(row_op op) { return softmaxes_of(op) == 1; }

static inline bool is_transposed(const row_plan *plan, int operand) {
    return !plan->is_inner && plan->operands[operand].lies_by_row && plan->segments == 1;
}

static inline void *tile_of(const row_plan *plan, int thread, int which) {
    return plan->tiles + thread * plan->thread_bytes + plan->tile_offsets[which];
}
