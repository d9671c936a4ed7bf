// The table that this library exports: devices, memory and the order of streams.
#include "cuda/runtime.cuh"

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
        fine = !pools[device] || on_device(&place, "emptying the cache", [&](cudaStream_t) {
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
