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

int64_t grid_for(context *place, int64_t items, int blocks_per_multiprocessor) {
    int multiprocessors = 0;
    cudaError_t status =
        cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, place->device);
    if (!check(place->failed, status, "asking for the GPU's size"))
        return 0;
    int64_t most = (int64_t)multiprocessors * blocks_per_multiprocessor;
    return larger(1, smaller(divide_up(items, BLOCK), most));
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

static bool describe_device(context *place, char *text, size_t size) {
    cudaDeviceProp gpu;
    if (!check(place->failed, cudaGetDeviceProperties(&gpu, place->device), "describing a GPU"))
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

static bool check_loading(context *place, int arch) {
    cudaError_t status = cudaSuccess;
    bool loaded = on_device(place, "loading a kernel", [&](cudaStream_t) {
        cudaFuncAttributes unused;
        return status = cudaFuncGetAttributes(&unused, do_nothing);
    });
    if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction &&
        status != cudaErrorUnsupportedPtxVersion && status != cudaErrorJitCompilationDisabled)
        return loaded;
    return fail(place->failed, CUDA_ERROR,
                "this build has no code that runs on cuda:%d, an sm_%d (%s); install pylossops "
                "again with PYLOSSOPS_CUDA_ARCHS=%d, or use another GPU or device='cpu'",
                place->device, arch, cudaGetErrorString(status), arch);
}

static bool check_device(context *place) {
    static std::atomic<bool> usable[MAX_DEVICES];
    if (usable[place->device])
        return true;
    auto ask = [&](int *value, cudaDeviceAttr attribute) {
        return check(place->failed, cudaDeviceGetAttribute(value, attribute, place->device),
                     "describing a GPU");
    };
    int has_pools = 0, major = 0, minor = 0, mode = 0;
    if (!ask(&has_pools, cudaDevAttrMemoryPoolsSupported) || !ask(&mode, cudaDevAttrComputeMode) ||
        !ask(&major, cudaDevAttrComputeCapabilityMajor) ||
        !ask(&minor, cudaDevAttrComputeCapabilityMinor))
        return false;
    if (!has_pools)
        return fail(place->failed, CUDA_ERROR,
                    "cuda:%d has no memory pools (cudaMallocAsync), which the kernels need; use "
                    "another GPU or device='cpu'",
                    place->device);
    int arch = 10 * major + minor;
    return usable[place->device] = is_sure_to_load(arch, mode) || check_loading(place, arch);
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

static bool find_capture(context *place, bool *captured) {
    cudaError_t status = cudaSuccess;
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    bool known = on_device(place, "asking about graph capture", [&](cudaStream_t stream) {
        return status = cudaStreamIsCapturing(stream, &capture);
    });
    *captured = capture != cudaStreamCaptureStatusNone;
    if (status != cudaErrorStreamCaptureImplicit)
        return known;
    return fail(place->failed, CUDA_ERROR,
                "cannot use the default stream while a CUDA graph is being captured; do this "
                "before or after the capture");
}

// For what a graph cannot record. Trying it would invalidate the capture.
static bool refuse_capture(context *place, const char *what) {
    bool captured = false;
    return find_capture(place, &captured) &&
           (!captured || fail(place->failed, CUDA_ERROR,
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
    uint64_t kept_bytes = 1 << 30;
    return status != cudaSuccess
               ? status
               : cudaMemPoolSetAttribute(*pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
}

static void *allocate(context *place, int64_t bytes) {
    if (!check_device(place))
        return nullptr;
    void *memory = nullptr;
    bool done = on_device(place, "allocating GPU memory", [&](cudaStream_t stream) {
        cudaMemPool_t *pool = &pools[place->device];
        pthread_mutex_lock(&pools_lock);
        cudaError_t status = *pool ? cudaSuccess : create_pool(place->device, pool);
        pthread_mutex_unlock(&pools_lock);
        return status != cudaSuccess
                   ? status
                   : cudaMallocFromPoolAsync(&memory, (size_t)larger(bytes, 1), *pool, stream);
    });
    return done ? memory : nullptr;
}

static bool release(context *place, void *memory, bool in_use_elsewhere) {
    return on_device(place, "freeing GPU memory", [&](cudaStream_t stream) {
        cudaError_t status = in_use_elsewhere ? cudaDeviceSynchronize() : cudaSuccess;
        return status != cudaSuccess ? status : cudaFreeAsync(memory, stream);
    });
}

static bool trim(failure *failed) {
    bool fine = true;
    pthread_mutex_lock(&pools_lock);
    for (int device = 0; fine && device < MAX_DEVICES; device++) {
        context place;
        start_context(&place, nullptr, device, nullptr, failed);
        if (!pools[device])
            continue;
        fine = refuse_capture(&place, "wait for the GPU") &&
               on_device(&place, "emptying the cache", [&](cudaStream_t) {
                   cudaError_t status = cudaDeviceSynchronize(); // queued frees count only after it
                   return status != cudaSuccess ? status : cudaMemPoolTrimTo(pools[device], 0);
               });
    }
    pthread_mutex_unlock(&pools_lock);
    return fine;
}

void *cuda_scratch(context *place, int64_t bytes) {
    return keep_scratch(place, scratch_has_room(place) ? allocate(place, bytes) : nullptr);
}

static bool finish(context *place) {
    bool fine = true;
    while (place->scratch_count > 0)
        fine &= release(place, place->scratch[--place->scratch_count], false);
    return fine;
}

static bool read_back(context *place, void *host, const void *memory, int64_t bytes) {
    if (!refuse_capture(place, "wait for results"))
        return false;
    return on_device(place, "waiting for results", [&](cudaStream_t stream) {
        cudaError_t status =
            cudaMemcpyAsync(host, memory, (size_t)bytes, cudaMemcpyDeviceToHost, stream);
        return status != cudaSuccess ? status : cudaStreamSynchronize(stream);
    });
}

static bool upload(context *place, void *memory, const void *host, int64_t bytes) {
    return on_device(place, "copying to the GPU", [&](cudaStream_t stream) {
        cudaPointerAttributes source;
        cudaError_t status = cudaPointerGetAttributes(&source, host);
        if (status == cudaSuccess)
            status = cudaMemcpyAsync(memory, host, (size_t)bytes, cudaMemcpyHostToDevice, stream);
        // Ordinary memory has been read by now. Pinned memory is read later, by the GPU.
        bool pinned = status == cudaSuccess && source.type != cudaMemoryTypeUnregistered;
        return pinned ? cudaStreamSynchronize(stream) : status;
    });
}

// Order

static cudaError_t record_event(cudaEvent_t *event, cudaStream_t stream) {
    cudaError_t status = cudaEventCreateWithFlags(event, cudaEventDisableTiming);
    if (status != cudaSuccess)
        return status;
    status = cudaEventRecord(*event, stream);
    if (status != cudaSuccess)
        (void)cudaEventDestroy(*event);
    return status;
}

static bool wait_for(context *place, void *other) {
    context others;
    start_context(&others, place->backend, place->device, other, place->failed);
    if (!refuse_capture(place, "wait for another stream") ||
        !refuse_capture(&others, "wait for another stream"))
        return false;
    return on_device(place, "ordering two streams", [&](cudaStream_t stream) {
        cudaEvent_t event;
        cudaError_t status = record_event(&event, (cudaStream_t)other);
        if (status != cudaSuccess)
            return status;
        status = cudaStreamWaitEvent(stream, event, 0);
        cudaError_t destroyed = cudaEventDestroy(event); // CUDA defers this as long as it must
        return status != cudaSuccess ? status : destroyed;
    });
}

static void *set_mark(context *place) {
    cudaEvent_t event = nullptr;
    bool done = on_device(place, "recording an event",
                          [&](cudaStream_t stream) { return record_event(&event, stream); });
    return done ? event : nullptr;
}

static bool has_passed(context *place, void *mark, bool wait) {
    bool passed = true; // also after an error, which ends the GPU's work and fails the next call
    on_device(place, "checking an event", [&](cudaStream_t) {
        cudaEvent_t event = (cudaEvent_t)mark;
        passed = (wait ? cudaEventSynchronize(event) : cudaEventQuery(event)) != cudaErrorNotReady;
        return passed ? cudaEventDestroy(event) : cudaSuccess;
    });
    return passed;
}

static bool map(context *place, const map_job *job) {
    return (job->compute == DT_FLOAT64 ? cuda_map_64 : cuda_map_32)(place, job);
}

static bool pooling(context *place, const pooling_job *job) {
    return (dtype_size(job->x->type) == 8 ? cuda_pooling_64 : cuda_pooling_32)(place, job);
}

static bool pooling_grad(context *place, const pooling_grad_job *job) {
    return (dtype_size(job->dx->type) == 8 ? cuda_pooling_grad_64 : cuda_pooling_grad_32)(place,
                                                                                          job);
}

static bool softmax(context *place, const softmax_job *job) {
    return (job->compute == DT_FLOAT64 ? cuda_softmax_64 : cuda_softmax_32)(place, job);
}

extern "C" __attribute__((visibility("default"))) const gpu_backend *pylossops_gpu_backend() {
    static const gpu_backend exported = {
        {cuda_scratch, finish, read_back, cuda_copy, map, softmax, cuda_shard, pooling,
         pooling_grad},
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
        set_mark,
        has_passed,
    };
    return &exported;
}
