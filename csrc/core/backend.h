// What ops/ may ask of a CPU or a GPU, without knowing which it has.
#pragma once

#include "core/crf_job.h"
#include "core/failure.h"
#include "core/loss_job.h"
#include "core/multi_label_job.h"
#include "core/pooling_job.h"
#include "core/row_job.h"
#include "core/sequence_job.h"
#include "core/softmax_dice_job.h"
#include "core/ssim_job.h"

typedef struct backend backend;

enum { MAX_SCRATCH_BLOCKS = 64 };

// A call's device, stream and scratch. Failing functions set `failed` and return false or NULL.
typedef struct {
    const backend *backend;
    int device;
    void *stream;
    failure *failed;
    struct interrupts *interrupts; // if a signal may stop the call: see cpu/interrupts.h
    unsigned *arrivals; // in a GPU's scratch memory, once it is zeroed: see cuda/totals.cuh
    int scratch_count;
    void *scratch[MAX_SCRATCH_BLOCKS];
} context;

struct backend {
    // Memory that lasts until `finish`.
    void *(*scratch)(context *, int64_t bytes);
    bool (*finish)(context *);
    // Copies to the host, once the work so far is done.
    bool (*read)(context *, void *host, const void *memory, int64_t bytes);
    // Copies between arrays of one shape and dtype that do not overlap.
    bool (*copy)(context *, const view *to, const view *from);

    bool (*map)(context *, const map_job *);
    bool (*loss)(context *, const loss_job *);
    bool (*labels)(context *, const label_job *);
    bool (*rows)(context *, const row_job *);
    bool (*multi_label)(context *, const multi_label_job *);
    bool (*softmax_dice)(context *, const softmax_dice_job *);
    bool (*ssim)(context *, const ssim_job *);
    bool (*sequences)(context *, const sequence_job *);
    bool (*crf)(context *, const crf_job *);
    bool (*pooling)(context *, const pooling_job *);
    bool (*pooling_grad)(context *, const pooling_grad_job *);
};

static inline void start_context(context *ctx, const backend *table, int device, void *stream,
                                 failure *failed) {
    ctx->backend = table;
    ctx->device = device;
    ctx->stream = stream;
    ctx->failed = failed;
    ctx->interrupts = NULL;
    ctx->arrivals = NULL;
    ctx->scratch_count = 0;
}

static inline bool scratch_has_room(context *ctx) {
    return ctx->scratch_count < MAX_SCRATCH_BLOCKS ||
           fail(ctx->failed, MEMORY_ERROR, "too many blocks of scratch memory");
}

// Notes a block, unless it is NULL, for `finish` to free.
static inline void *track_scratch(context *ctx, void *block) {
    if (block)
        // NOLINTNEXTLINE(*ArrayBound): callers ask scratch_has_room first
        ctx->scratch[ctx->scratch_count++] = block;
    return block;
}
