// The CUDA library, which is loaded on first use.
#pragma once

#include "core/gpu_backend.h"
#include "python/python.h"

// NULL until `require_gpu` has passed.
extern const gpu_backend *_Atomic gpu;

// Raises CudaError unless that GPU, or for HOST any GPU, exists.
bool require_gpu(const char *function, int device);

// Sets `device` to the GPU for which this managed memory was allocated.
bool locate_managed(const char *function, const void *memory, int *device);

// Raises CudaError if work on that stream would invalidate a CUDA graph capture, or be left out of
// one that PyTorch or CuPy is making on this thread. For HOST, only the latter is checked.
bool require_no_capture(const char *function, const gpu_backend *, int device, void *stream);

// Whether require_no_capture passes for the default stream. Leaves any pending exception as it is.
bool may_free(const gpu_backend *, int device);

const backend *backend_of(int device);

// Holds `owners` until the work queued on the context's stream is done. Steals the reference.
bool hold_until_done(const char *function, const context *, PyObject *owners);

// Holds `owners` until `release_finished` next runs. Steals the reference.
void hold_for_now(PyObject *owners);

// Releases the held owners whose GPU work is done, waiting for it if asked to. It does nothing
// during a capture, which an owner could invalidate by freeing its memory.
void release_finished(bool wait);

bool empty_gpu_cache(const char *function);

extern PyMethodDef gpu_methods[], gpu_memory_methods[];
