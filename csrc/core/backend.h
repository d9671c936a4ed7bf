// What ops/ may ask of a CPU or a GPU, without knowing which it has.
#pragma once

#include "core/failure.h"
#include "core/map_job.h"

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
    void (*finish)(context *);
    // Copies to the host, once the work so far is done.
    bool (*read)(context *, void *host, const void *memory, int64_t bytes);
    // Copies between arrays of one shape and dtype that do not overlap.
    bool (*copy)(context *, const view *to, const view *from);

    bool (*map)(context *, const map_job *);
};

static inline void start_context(context *place, const backend *table, int device, void *stream,
                                 failure *failed) {
    place->backend = table;
    place->device = device;
    place->stream = stream;
    place->failed = failed;
    place->scratch_count = 0;
}
