// What every CUDA file starts with: checked statuses, the current device, and launches.
#pragma once

#include <cuda_runtime.h>

// Included here first, as C++'s versions of these cannot have C linkage.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern "C" {
#include "core/gpu_backend.h"
#include "core/total.h"
}

#define DEVICE static __device__ __forceinline__
#define METHOD __device__ __forceinline__
// For long code that is seldom reached, or reached from many places.
#define OUT_OF_LINE [[maybe_unused]] NOINLINE __device__

// For a kernel's large parameter, which nvcc may otherwise copy to each thread's local memory.
#if __CUDA_ARCH__ >= 700
#define GRID_CONSTANT const __grid_constant__
#else
#define GRID_CONSTANT const
#endif

// Shared memory is declared through these, so that the tests' emulator can poison and guard it.
#ifndef SHARED
#define SHARED(type, name, count) __shared__ type name[count]
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) char name[]
#endif

enum { WARP = 32, BLOCK = 256, PACK_BYTES = 16 };
// Without asking, a block has 48 KiB of static and dynamic shared memory together. Any kernel may
// take this much of it as dynamic. tools/check_shared_memory.py checks that the static part fits.
enum { USUAL_SHARED_BYTES = 36 * 1024 };

// Turns a status into a failure. `doing` completes "CUDA failed while ...".
bool check(failure *, cudaError_t status, const char *doing);

// While a graph is captured, even by another thread, CUDA by default answers calls that it cannot
// record, such as creating a pool or querying an event, by invalidating the capture. No graph
// depends on ours being replayed, so relaxed mode permits them.
template <class Work> cudaError_t in_relaxed_capture_mode(Work work, cudaStream_t stream) {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaError_t status = cudaThreadExchangeStreamCaptureMode(&mode);
    if (status != cudaSuccess)
        return status;
    status = work(stream);
    cudaError_t restored = cudaThreadExchangeStreamCaptureMode(&mode);
    return status != cudaSuccess ? status : restored;
}

// Runs `work` with the context's device current, and then restores the caller's.
template <class Work> bool on_device(context *ctx, const char *doing, Work work) {
    int callers = 0;
    cudaError_t status = cudaGetDevice(&callers);
    bool switches = status == cudaSuccess && callers != ctx->device;
    if (switches)
        status = cudaSetDevice(ctx->device);
    if (status == cudaSuccess)
        status = in_relaxed_capture_mode(work, (cudaStream_t)ctx->stream);
    cudaError_t restored = switches ? cudaSetDevice(callers) : cudaSuccess;
    return check(ctx->failed, status != cudaSuccess ? status : restored, doing);
}

template <class Plan>
bool launch(context *ctx, void (*kernel)(Plan), int64_t blocks, const Plan &plan,
            int threads = BLOCK, int64_t shared_bytes = 0) {
    static_assert(sizeof(Plan) <= 4096, "a kernel's parameters are limited to 4 KiB");
    return on_device(ctx, "launching a kernel", [&](cudaStream_t stream) {
        cudaLaunchConfig_t config = {};
        config.gridDim.x = (unsigned)blocks;
        config.blockDim.x = (unsigned)threads;
        config.gridDim.y = config.gridDim.z = config.blockDim.y = config.blockDim.z = 1;
        config.dynamicSmemBytes = (size_t)shared_bytes;
        config.stream = stream;
        return cudaLaunchKernelEx(&config, kernel, plan);
    });
}

int count_multiprocessors(context *); // 0 after a failure

// Lets the kernel have all of the dynamic shared memory that a block can, and gives its size.
bool allow_shared_memory(context *, const void *kernel, int64_t *bytes);

// A grid for kernels that stride over `items`, one a thread, with at most that many blocks for
// each multiprocessor. It depends on the size and the GPU alone, so sums repeat. 0 after a failure.
int64_t grid_for(context *, int64_t items, int blocks_per_multiprocessor);

DEVICE int64_t grid_thread() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int64_t grid_threads() { return (int64_t)gridDim.x * blockDim.x; }

// The parts of the back end. Those under kernels/ are built once for each precision.
void *cuda_scratch(context *, int64_t bytes);
bool cuda_copy(context *, const view *to, const view *from);
bool cuda_multi_label(context *, const multi_label_job *);
bool cuda_crf(context *, const crf_job *);
bool cuda_bfloat16_sum(context *, const loss_job *);
#define DECLARE_FOR_EACH_PRECISION(name, job)      \
    bool cuda_##name##_32(context *, const job *); \
    bool cuda_##name##_64(context *, const job *)
DECLARE_FOR_EACH_PRECISION(map, map_job);
DECLARE_FOR_EACH_PRECISION(loss, loss_job);
DECLARE_FOR_EACH_PRECISION(labels, label_job);
DECLARE_FOR_EACH_PRECISION(rows, row_job);
DECLARE_FOR_EACH_PRECISION(softmax_dice, softmax_dice_job);
DECLARE_FOR_EACH_PRECISION(ssim, ssim_job);
DECLARE_FOR_EACH_PRECISION(sequences, sequence_job);
DECLARE_FOR_EACH_PRECISION(pooling, pooling_job);
DECLARE_FOR_EACH_PRECISION(pooling_grad, pooling_grad_job);
