// The tables that each build of cpu/kernels/ exports, one build per instruction set and precision.
// "Reals" are values of that precision.
#pragma once

#include "core/loss_job.h"
#include "cpu/totals.h"

enum {
    TILE_BYTES = 4096, // the tiles of all of an op's operands fit in L1 together
    BLOCK_BYTES = 128, // two of the widest vectors; map kernels work in whole multiples of it
};

// One stretch of an elementwise op: `bytes` of reals for each operand.
typedef struct {
    const char *inputs[MAX_INPUTS];
    char *outputs[MAX_OUTPUTS];
    bool streams[MAX_OUTPUTS]; // the output is aligned, and is to bypass the caches
    const double *attributes;
    int64_t bytes;
} map_stretch;

typedef void map_kernel(const map_stretch *);

typedef struct {
    map_kernel *ops[ELEMENTWISE_OP_COUNT];
} map_kernels;

// What the lean kernels have added up in one chunk. It starts as zeros.
typedef struct {
    _Alignas(64) char reals[2 * BLOCK_BYTES]; // whose sum is that of the losses
    int64_t count;                            // of the elements that are not ignored
    bool met_special_tile; // an ignored target or a special value, so later tiles likely do too
} lean_totals;

// Whole blocks of a loss that is only summed. An array holds reals or, beside float32, 16-bit
// floats.
typedef struct {
    const char *inputs[MAX_INPUTS];
    dtype types[MAX_INPUTS];
    // Targets to prefetch: the stretch's own or, if those are in a tile, the next stretch's.
    const char *coming_targets;
    int coming_target_size;
    char *derivatives[2]; // the gradient and the Hessian, apart from the inputs, or NULL
    dtype derivative_types[2];
    bool streams[2];
    double upstream; // finite
    bool ignores_valid_targets;
    const double *attributes;
    int64_t count;
} summed_stretch;

// Goes a tile at a time, and returns how many elements it has added. It stops at a tile that needs
// the general kernel: for a special value, or a target that is bad or that it cannot ignore.
typedef int64_t loss_sum_kernel(const summed_stretch *, lean_totals *);

// The first three give that many derivatives. The last takes any stretch, also with an upstream
// gradient. A table loss's others take only arrays of reals.
typedef enum { SUM_ALONE, SUM_AND_GRAD, SUM_AND_HESS, ANY_SUM, SUM_FORMS } sum_form;

typedef struct {
    loss_sum_kernel *by_loss[LOSS_COUNT][SUM_FORMS];
    loss_sum_kernel *squared_focal[SUM_FORMS]; // the focal loss at its default gamma of 2
} loss_sum_kernels;

typedef struct {
    // Converts elements that lie side by side, at any alignment, to reals.
    void (*widen)(void *reals, const void *elements, dtype type, int64_t count);
    // Rounds reals to a float type.
    void (*narrow)(void *elements, dtype type, const void *reals, int64_t count);
    void (*fill)(void *reals, double value, int64_t count);
    // Adds up to a tile of reals to a total. The tile's contents are lost.
    void (*accumulate)(total *, void *tile, int64_t count);
    // Copies past the caches. The thread ends with finish_streaming.
    void (*stream)(char *to, const char *from, int64_t bytes);
} tile_kernels;

typedef struct {
    bool (*run)(context *, const label_job *);
} label_kernels;

struct row_plan;
typedef struct {
    bool (*run)(context *, struct row_plan *, chunk_totals *all);
    int lanes, strip_rows;
} row_kernels;

typedef struct {
    bool (*run)(context *, const softmax_dice_job *);
} softmax_dice_kernels;

typedef struct {
    bool (*run)(context *, const ssim_job *);
} ssim_kernels;

struct team;
typedef struct {
    int64_t (*working_bytes)(const sequence_job *, const target_sequence *);
    // Gives the loss, and writes `scale` times its gradient. Returns false, with nothing written,
    // if it needs float64.
    bool (*run)(struct team *, const sequence_job *, const target_sequence *, double scale,
                double *loss);
} sequence_kernels;

typedef struct {
    bool (*run)(context *, const crf_job *);
} crf_kernels;

typedef struct {
    void (*run_chunk)(void *pooling_plan, int64_t chunk, int thread);
} pooling_kernels;

// X(table type, name)
#define KERNEL_TABLES(X, build)                  \
    X(map_kernels, map, build)                   \
    X(loss_sum_kernels, loss_sums, build)        \
    X(pooling_kernels, pooling, build)           \
    X(row_kernels, rows, build)                  \
    X(softmax_dice_kernels, softmax_dice, build) \
    X(ssim_kernels, ssim, build)                 \
    X(sequence_kernels, ctc, build)              \
    X(sequence_kernels, lattices, build)         \
    X(crf_kernels, crf, build)                   \
    X(label_kernels, labels, build)              \
    X(tile_kernels, tiles, build)

#define KERNEL_TABLE_MEMBER(type, name, build) const type *name;
typedef struct {
    dtype compute;
    KERNEL_TABLES(KERNEL_TABLE_MEMBER, )
} kernel_set;

// The name that this build exports a table under, such as map_avx2_32.
#define KERNEL_TABLE(name) JOIN(name##_, KERNEL_BUILD)

// Picks the best instruction set that the CPU has, up to `cap` unless that is NULL. Returns its
// name, or NULL if `cap` is not one.
const char *choose_isa(const char *cap);

const kernel_set *kernels_for(dtype compute);
