// What the CUDA library exports: a back end, and the memory and ordering that python/ needs to
// bring arrays to it. Every function leaves the caller's current device as it was.
#pragma once

#include "core/backend.h"

typedef struct {
    backend table;
    // Fails, saying why, if there is no driver or no GPU.
    bool (*count_devices)(failure *, int *count);
    bool (*current_device)(failure *, int *device);
    bool (*describe_device)(context *, char *text, size_t size);
    // Fails, saying why and what to do, unless a kernel can run on the context's device.
    bool (*check_device)(context *);
    // The GPU for which managed memory was allocated. Other addresses leave `device` as it is.
    bool (*find_managed)(failure *, const void *memory, int *device);
    // Whether work on the context's stream goes into a CUDA graph. Fails for the default stream
    // while another stream's capture forbids its use.
    bool (*find_capture)(context *, bool *captured);
    // Copies from the host, whose memory may be reused on return.
    bool (*write)(context *, void *memory, const void *host, int64_t bytes);
    // Makes the context's stream wait for the work queued so far on the stream `other`.
    bool (*wait_for)(context *, void *other);
    // Memory for a DeviceArray, in the order of the context's stream. `in_use_elsewhere` says that
    // unknown streams may still be using it.
    void *(*allocate)(context *, int64_t bytes);
    bool (*release)(context *, void *memory, bool in_use_elsewhere);
    bool (*trim)(failure *);
    // Records a CUDA event on the context's stream. `event_is_done` destroys it on returning true.
    void *(*record_event)(context *);
    bool (*event_is_done)(context *, void *event, bool wait);
} gpu_backend;

typedef const gpu_backend *gpu_backend_getter(void);
#define GPU_BACKEND_SYMBOL "pylossops_gpu_backend"
