// As much of CUDA as csrc/cuda/ uses, for a host compiler. See docs/contributing/gpu.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __CUDA_ARCH_LIST__ 900
#define CUDART_VERSION 13000

// Device code: threads.cpp

struct dim3 {
    unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
uint32_t __shfl_xor_sync(unsigned lanes, uint32_t value, int lane_mask);
inline void __syncwarp() { __shfl_xor_sync(0xffffffffU, 0, 0); }

// One thread runs at a time.
template <class T> void atomicAdd(T *sum, T term) { *sum += term; }
inline unsigned atomicInc(unsigned *count, unsigned last) {
    return std::exchange(*count, *count >= last ? 0 : *count + 1);
}
inline void __threadfence() {}

inline uint32_t __umulhi(uint32_t a, uint32_t b) { return (uint32_t)((uint64_t)a * b >> 32); }
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
    return (uint32_t)(((uint64_t)high << 32 | low) >> shift % 32);
}

// The project's own inline PTX. A copy is made only when its thread waits for it.
void copy_async(void *to_shared, const void *from);
void wait_for_copies();
float ex2_approx(float); // these three are in approximate.cpp
float rcp_approx(float);
float rsqrt_approx(float);

namespace emulator {
void *shared_memory(const void *declaration, size_t bytes);
void *dynamic_shared_memory();
void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()> &kernel);
[[noreturn]] void fault(const char *what);
} // namespace emulator

#define SHARED(type, name, count)   \
    static char name##_declaration; \
    type *name = (type *)emulator::shared_memory(&name##_declaration, sizeof(type) * (count))
#define DYNAMIC_SHARED(name) char *name = (char *)emulator::dynamic_shared_memory()

// Host code: runtime.cpp

enum cudaError_t {
    cudaSuccess,
    cudaErrorInvalidValue,
    cudaErrorMemoryAllocation,
    cudaErrorInvalidConfiguration = 9,
    cudaErrorDevicesUnavailable = 46,
    cudaErrorInvalidDeviceFunction = 98,
    cudaErrorInvalidDevice = 101,
    cudaErrorNoKernelImageForDevice = 209,
    cudaErrorUnsupportedPtxVersion = 222,
    cudaErrorJitCompilationDisabled,
    cudaErrorInvalidResourceHandle = 400,
    cudaErrorNotReady = 600,
    cudaErrorLaunchFailure = 719,
    cudaErrorNotSupported = 801,
    cudaErrorStreamCaptureUnsupported = 900,
    cudaErrorStreamCaptureInvalidated,
    cudaErrorStreamCaptureIsolation = 905,
    cudaErrorStreamCaptureImplicit,
    cudaErrorCapturedEvent,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaDeviceAttr {
    cudaDevAttrMultiProcessorCount,
    cudaDevAttrMemoryPoolsSupported,
    cudaDevAttrComputeMode,
    cudaDevAttrComputeCapabilityMajor,
    cudaDevAttrComputeCapabilityMinor,
    cudaDevAttrMaxSharedMemoryPerBlockOptin,
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum { cudaComputeModeDefault, cudaComputeModeProhibited };
enum { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice, cudaMemoryTypeManaged };
enum { cudaEventDisableTiming, cudaMemPoolAttrReleaseThreshold };
enum { cudaMemAllocationTypePinned, cudaMemLocationTypeDevice };

typedef struct emulated_stream *cudaStream_t;
typedef struct emulated_event *cudaEvent_t;
typedef struct emulated_pool *cudaMemPool_t;

struct cudaDeviceProp {
    char name[256];
    int major, minor;
    size_t totalGlobalMem;
};
struct cudaPointerAttributes {
    int type, device;
};
struct cudaFuncAttributes {
    size_t sharedSizeBytes;
};
struct cudaMemPoolProps {
    int allocType;
    struct {
        int type, id;
    } location;
};
struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

cudaError_t cudaGetLastError();
const char *cudaGetErrorName(cudaError_t);
const char *cudaGetErrorString(cudaError_t);
cudaError_t cudaDriverGetVersion(int *);
cudaError_t cudaGetDeviceCount(int *);
cudaError_t cudaGetDevice(int *);
cudaError_t cudaSetDevice(int);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *, int device);
cudaError_t cudaDeviceGetAttribute(int *, cudaDeviceAttr, int device);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, const void *kernel);
cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute, int value);
cudaError_t cudaDeviceSynchronize();

cudaError_t cudaMemPoolCreate(cudaMemPool_t *, const cudaMemPoolProps *);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int attribute, void *);
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t);
cudaError_t cudaMallocFromPoolAsync(void **, size_t, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFreeAsync(void *, cudaStream_t);
cudaError_t cudaMemcpyAsync(void *, const void *, size_t, cudaMemcpyKind, cudaStream_t);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *, const void *);

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *);
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus *);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t);
cudaError_t cudaEventQuery(cudaEvent_t);
cudaError_t cudaEventSynchronize(cudaEvent_t);
cudaError_t cudaEventDestroy(cudaEvent_t);

namespace emulator {
cudaError_t queue_kernel(const cudaLaunchConfig_t &, const void *kernel, const void *plan,
                         size_t plan_bytes, std::function<void()> run);
}

template <class Plan>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Plan), Plan plan) {
    return emulator::queue_kernel(*config, (const void *)kernel, &plan, sizeof plan,
                                  [=] { kernel(plan); });
}
