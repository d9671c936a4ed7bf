// The CUDA library, which is loaded on first use.
#pragma once

#include "core/gpu_backend.h"
#include "python/python.h"

// NULL until `require_gpu` has passed.
extern const gpu_backend *gpu;

// Raises CudaError unless that GPU, or for HOST any GPU, can be used.
bool require_gpu(const char *function, int device);

const backend *backend_of(int device);

// Holds `owners` until the work so far in that place is done, and takes over the reference.
bool keep_until_done(const char *function, const context *, PyObject *owners);

// Lets go of whatever is no longer in use, after waiting for it if asked to.
void release_finished(bool wait);

extern PyMethodDef gpu_methods[], gpu_memory_methods[];
