// The table that this library exports: devices, memory and the order of streams.
#include "cuda/runtime.cuh"

#include <atomic>
#include <pthread.h>

bool check(failure *failed, cudaError_t status, const char *doing) {
    if (status == cudaSuccess)
        return true;
    (void)cudaGetLastError(); // or the next launch would report it again
    return fail(failed, status == cudaErrorMemoryAllocation ? MEMORY_ERROR : CUDA_ERROR,
                "CUDA failed while %s: %s (%s)", doing, cudaGetErrorString(status),
                cudaGetErrorName(status));
}

static bool ask(context *ctx, int *value, cudaDeviceAttr attribute) {
    return check(ctx->failed, cudaDeviceGetAttribute(value, attribute, ctx->device),
                 "describing a GPU");
}

int count_multiprocessors(context *ctx) {
    int count = 0;
    return ask(ctx, &count, cudaDevAttrMultiProcessorCount) ? count : 0;
}

int64_t grid_for(context *ctx, int64_t items, int blocks_per_multiprocessor) {
    int64_t most = (int64_t)count_multiprocessors(ctx) * blocks_per_multiprocessor;
    return smaller(larger(1, divide_up(items, BLOCK)), most);
}

bool allow_shared_memory(context *ctx, const void *kernel, int64_t *bytes) {
    int most = 0;
    return ask(ctx, &most, cudaDevAttrMaxSharedMemoryPerBlockOptin) &&
           on_device(ctx, "asking for shared memory", [&](cudaStream_t) {
               cudaFuncAttributes declared = {};
               cudaError_t status = cudaFuncGetAttributes(&declared, kernel);
               *bytes = most - (int64_t)declared.sharedSizeBytes;
               // Always all of it, as another thread may be about to launch the same kernel.
               return status != cudaSuccess
                          ? status
                          : cudaFuncSetAttribute(
                                kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)*bytes);
           });
}

// Devices

enum { MAX_DEVICES = 64 };

static bool count_devices(failure *failed, int *count) {
    cudaError_t status = cudaGetDeviceCount(count);
    int driver = 0;
    if (status != cudaSuccess && cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
        return fail(failed, CUDA_ERROR, "no GPU can be used, as no NVIDIA driver is installed");
    *count = (int)smaller(*count, MAX_DEVICES);
    return check(failed, status, "looking for a GPU");
}

static bool current_device(failure *failed, int *device) {
    return check(failed, cudaGetDevice(device), "asking for the current device");
}

static bool describe_device(context *ctx, char *text, size_t size) {
    cudaDeviceProp gpu;
    if (!check(ctx->failed, cudaGetDeviceProperties(&gpu, ctx->device), "describing a GPU"))
        return false;
    (void)snprintf(text, size, "%s, sm_%d%d, %zu MiB", gpu.name, gpu.major, gpu.minor,
                   gpu.totalGlobalMem >> 20);
    return true;
}

static __global__ void do_nothing() {}

// Only loading a kernel shows whether code for another architecture, or PTX from a toolkit newer
// than the driver, will do. That creates a context, so it is left for such cases.
static bool is_sure_to_load(int arch, int compute_mode) {
    static const int built_for[] = {__CUDA_ARCH_LIST__};
    bool built = false;
    for (int each : built_for)
        built |= each == 10 * arch;
    int driver = 0;
    return built && compute_mode == cudaComputeModeDefault &&
           cudaDriverGetVersion(&driver) == cudaSuccess && driver >= CUDART_VERSION;
}

static bool check_loading(context *ctx, int arch) {
    cudaError_t status = cudaSuccess;
    bool loaded = on_device(ctx, "loading a kernel", [&](cudaStream_t) {
        cudaFuncAttributes unused;
        return status = cudaFuncGetAttributes(&unused, (const void *)do_nothing);
    });
    if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction &&
        status != cudaErrorUnsupportedPtxVersion && status != cudaErrorJitCompilationDisabled)
        return loaded;
    return fail(ctx->failed, CUDA_ERROR,
                "this build has no code that runs on cuda:%d, an sm_%d (%s); install pylossops "
                "again with PYLOSSOPS_CUDA_ARCHS=%d, or use another GPU or device='cpu'",
                ctx->device, arch, cudaGetErrorString(status), arch);
}

static bool check_device(context *ctx) {
    static std::atomic<bool> usable[MAX_DEVICES];
    if (usable[ctx->device])
        return true;
    int has_pools = 0, major = 0, minor = 0, mode = 0;
    if (!ask(ctx, &has_pools, cudaDevAttrMemoryPoolsSupported) ||
        !ask(ctx, &mode, cudaDevAttrComputeMode) ||
        !ask(ctx, &major, cudaDevAttrComputeCapabilityMajor) ||
        !ask(ctx, &minor, cudaDevAttrComputeCapabilityMinor))
        return false;
    if (!has_pools)
        return fail(ctx->failed, CUDA_ERROR,
                    "cuda:%d has no memory pools (cudaMallocAsync), which the kernels need; use "
                    "another GPU or device='cpu'",
                    ctx->device);
    int arch = 10 * major + minor;
    return usable[ctx->device] = is_sure_to_load(arch, mode) || check_loading(ctx, arch);
}

static bool find_managed(failure *failed, const void *memory, int *device) {
    cudaPointerAttributes found;
    if (!check(failed, cudaPointerGetAttributes(&found, memory), "locating managed memory"))
        return false;
    if (found.type == cudaMemoryTypeManaged && found.device >= 0)
        *device = found.device;
    return true;
}

// Graph capture

static bool find_capture(context *ctx, bool *captured) {
    cudaError_t status = cudaSuccess;
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    bool known = on_device(ctx, "asking about graph capture", [&](cudaStream_t stream) {
        return status = cudaStreamIsCapturing(stream, &capture);
    });
    *captured = capture != cudaStreamCaptureStatusNone;
    if (status != cudaErrorStreamCaptureImplicit)
        return known;
    return fail(ctx->failed, CUDA_ERROR,
                "cannot use the default stream while a CUDA graph is being captured; do this "
                "before or after the capture");
}

// Fails during a graph capture, before a call that cannot be recorded would invalidate it.
static bool refuse_capture(context *ctx, const char *what) {
    bool captured = false;
    return find_capture(ctx, &captured) &&
           (!captured || fail(ctx->failed, CUDA_ERROR,
                              "cannot %s while a CUDA graph is being captured; do this before or "
                              "after the capture",
                              what));
}

// Memory. The pools are our own, so that their settings touch no other library.

static cudaMemPool_t pools[MAX_DEVICES];
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;

static cudaError_t create_pool(int device, cudaMemPool_t *pool) {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device;
    cudaError_t status = cudaMemPoolCreate(pool, &properties);
    // By default a pool gives everything back at each wait, and the next call pays to map it again.
    uint64_t release_threshold = 1 << 30;
    return status != cudaSuccess ? status
                                 : cudaMemPoolSetAttribute(*pool, cudaMemPoolAttrReleaseThreshold,
                                                           &release_threshold);
}

static void *allocate(context *ctx, int64_t bytes) {
    if (!check_device(ctx))
        return nullptr;
    void *memory = nullptr;
    bytes = round_up(larger(bytes, 1), PACK_BYTES); // see load_misaligned
    bool done = on_device(ctx, "allocating GPU memory", [&](cudaStream_t stream) {
        cudaMemPool_t *pool = &pools[ctx->device];
        pthread_mutex_lock(&pools_lock);
        cudaError_t status = *pool ? cudaSuccess : create_pool(ctx->device, pool);
        pthread_mutex_unlock(&pools_lock);
        return status != cudaSuccess
                   ? status
                   : cudaMallocFromPoolAsync(&memory, (size_t)bytes, *pool, stream);
    });
    return done ? memory : nullptr;
}

static bool release(context *ctx, void *memory, bool in_use_elsewhere) {
    return on_device(ctx, "freeing GPU memory", [&](cudaStream_t stream) {
        cudaError_t status = in_use_elsewhere ? cudaDeviceSynchronize() : cudaSuccess;
        return status != cudaSuccess ? status : cudaFreeAsync(memory, stream);
    });
}

static bool trim(failure *failed) {
    bool fine = true;
    pthread_mutex_lock(&pools_lock);
    for (int device = 0; fine && device < MAX_DEVICES; device++) {
        context ctx;
        start_context(&ctx, nullptr, device, nullptr, failed);
        if (!pools[device])
            continue;
        fine = refuse_capture(&ctx, "wait for the GPU") &&
               on_device(&ctx, "emptying the cache", [&](cudaStream_t) {
                   cudaError_t status = cudaDeviceSynchronize(); // queued frees count only after it
                   return status != cudaSuccess ? status : cudaMemPoolTrimTo(pools[device], 0);
               });
    }
    pthread_mutex_unlock(&pools_lock);
    return fine;
}

void *cuda_scratch(context *ctx, int64_t bytes) {
    return track_scratch(ctx, scratch_has_room(ctx) ? allocate(ctx, bytes) : nullptr);
}

static bool finish(context *ctx) {
    bool fine = true;
    ctx->arrivals = nullptr;
    while (ctx->scratch_count > 0)
        fine &= release(ctx, ctx->scratch[--ctx->scratch_count], false);
    return fine;
}

static bool read_back(context *ctx, void *host, const void *memory, int64_t bytes) {
    if (!refuse_capture(ctx, "wait for results"))
        return false;
    return on_device(ctx, "waiting for results", [&](cudaStream_t stream) {
        cudaError_t status =
            cudaMemcpyAsync(host, memory, (size_t)bytes, cudaMemcpyDeviceToHost, stream);
        return status != cudaSuccess ? status : cudaStreamSynchronize(stream);
    });
}

static bool upload(context *ctx, void *memory, const void *host, int64_t bytes) {
    return on_device(ctx, "copying to the GPU", [&](cudaStream_t stream) {
        cudaPointerAttributes source;
        cudaError_t status = cudaPointerGetAttributes(&source, host);
        if (status == cudaSuccess)
            status = cudaMemcpyAsync(memory, host, (size_t)bytes, cudaMemcpyHostToDevice, stream);
        // Ordinary memory has been read by now. Pinned memory is read later, by the GPU.
        bool pinned = status == cudaSuccess && source.type != cudaMemoryTypeUnregistered;
        return pinned ? cudaStreamSynchronize(stream) : status;
    });
}

// Stream ordering and events

static cudaError_t record_event(cudaEvent_t *event, cudaStream_t stream) {
    cudaError_t status = cudaEventCreateWithFlags(event, cudaEventDisableTiming);
    if (status != cudaSuccess)
        return status;
    status = cudaEventRecord(*event, stream);
    if (status != cudaSuccess)
        (void)cudaEventDestroy(*event);
    return status;
}

static bool wait_for(context *ctx, void *other) {
    context others;
    start_context(&others, ctx->backend, ctx->device, other, ctx->failed);
    if (!refuse_capture(ctx, "wait for another stream") ||
        !refuse_capture(&others, "wait for another stream"))
        return false;
    return on_device(ctx, "ordering two streams", [&](cudaStream_t stream) {
        cudaEvent_t event;
        cudaError_t status = record_event(&event, (cudaStream_t)other);
        if (status != cudaSuccess)
            return status;
        status = cudaStreamWaitEvent(stream, event, 0);
        cudaError_t destroyed = cudaEventDestroy(event); // CUDA defers this as long as it must
        return status != cudaSuccess ? status : destroyed;
    });
}

static void *record_event(context *ctx) {
    cudaEvent_t event = nullptr;
    bool done = on_device(ctx, "recording an event",
                          [&](cudaStream_t stream) { return record_event(&event, stream); });
    return done ? event : nullptr;
}

static bool event_is_done(context *ctx, void *recorded, bool wait) {
    bool passed = true; // also after an error, which ends the GPU's work and fails the next call
    on_device(ctx, "checking an event", [&](cudaStream_t) {
        cudaEvent_t event = (cudaEvent_t)recorded;
        passed = (wait ? cudaEventSynchronize(event) : cudaEventQuery(event)) != cudaErrorNotReady;
        return passed ? cudaEventDestroy(event) : cudaSuccess;
    });
    return passed;
}

// `type` chooses the build of a kernel, by its size.
#define BY_SIZE(name, job_type, type)                                                   \
    static bool name(context *ctx, const job_type *job) {                               \
        return (dtype_size(type) == 8 ? cuda_##name##_64 : cuda_##name##_32)(ctx, job); \
    }
BY_SIZE(map, map_job, job->compute)
BY_SIZE(loss, loss_job, job->compute)
BY_SIZE(labels, label_job, job->compute)
BY_SIZE(rows, row_job, job->compute)
BY_SIZE(softmax_dice, softmax_dice_job, job->softmax.compute)
BY_SIZE(ssim, ssim_job, job->compute)
BY_SIZE(sequences, sequence_job, job->compute)
BY_SIZE(pooling, pooling_job, job->x->type)
BY_SIZE(pooling_grad, pooling_grad_job, job->dx->type)

extern "C" __attribute__((visibility("default"))) const gpu_backend *pylossops_gpu_backend() {
    static const gpu_backend exported = {
        {cuda_scratch, finish, read_back, cuda_copy, map, loss, labels, rows, cuda_multi_label,
         softmax_dice, ssim, sequences, cuda_crf, pooling, pooling_grad},
        count_devices,
        current_device,
        describe_device,
        check_device,
        find_managed,
        find_capture,
        upload,
        wait_for,
        allocate,
        release,
        trim,
        record_event,
        event_is_done,
    };
    return &exported;
}
