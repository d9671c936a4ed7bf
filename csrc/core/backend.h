// What ops/ may ask of a CPU or a GPU, without knowing which it has.
#pragma once

#include "core/failure.h"
#include "core/map_job.h"
#include "core/pooling_job.h"
#include "core/shard_job.h"
#include "core/softmax_job.h"

typedef struct backend backend;

enum { MAX_SCRATCH_BLOCKS = 24 };

// Where one call runs. Functions that take it return false, or NULL, after filling in `failed`.
typedef struct {
    const backend *backend;
    int device;
    void *stream;
    failure *failed;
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
    bool (*softmax)(context *, const softmax_job *);
    bool (*shard)(context *, const shard_job *);
    bool (*pooling)(context *, const pooling_job *);
    bool (*pooling_grad)(context *, const pooling_grad_job *);
};

static inline void start_context(context *place, const backend *table, int device, void *stream,
                                 failure *failed) {
    place->backend = table;
    place->device = device;
    place->stream = stream;
    place->failed = failed;
    place->scratch_count = 0;
}

static inline bool scratch_has_room(context *place) {
    return place->scratch_count < MAX_SCRATCH_BLOCKS ||
           fail(place->failed, MEMORY_ERROR, "too many blocks of scratch memory");
}

// Notes a block, unless it is NULL, for `finish` to free.
static inline void *keep_scratch(context *place, void *block) {
    if (block)
        // NOLINTNEXTLINE(*ArrayBound): callers ask scratch_has_room first
        place->scratch[place->scratch_count++] = block;
    return block;
}
