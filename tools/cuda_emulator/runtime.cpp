// Two small GPUs, with their memory, streams and events.
//
// Work runs as late as CUDA would allow, when somebody waits for it, and no stream orders another
// by itself. A missing wait therefore reads poison, and memory that is freed too early is unmapped.
// The host cannot touch GPU memory.
//
// One stream at a time can capture a graph, in CUDA's global mode, and what CUDA prohibits then
// invalidates the capture. So do copies to and from the host, and forks to other streams, which
// CUDA would record but which nothing here could keep valid for a replay.
#include "guarded.h"

#include <cfenv>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

struct emulated_stream {
    int device;
    std::deque<std::function<void()>> queue;
    uint64_t done = 0;
};

struct emulated_event {
    emulated_stream *stream;
    uint64_t position;
    bool captured = false;
};

struct emulated_pool {
    int device;
};

namespace {

// A block's static and dynamic shared memory may come to this much, unless its kernel asks for
// more.
enum { DEVICES = 2, USUAL_SHARED_BYTES = 48 * 1024 };
constexpr size_t MEMORY_BYTES = size_t{1} << 30;

struct allocation {
    int device;
    std::unique_ptr<emulator::guarded> memory;
    bool managed = false; // every GPU can reach it
};

struct gpu_model {
    int arch = __CUDA_ARCH_LIST__ / 10;
    bool has_pools = true, prohibited = false, has_context = false;
};

struct graph {
    emulated_stream *capturing = nullptr; // null once the capture has ended
    bool blocking = false;                // that stream synchronises with the default one
    bool invalid = false;
    std::vector<std::function<void()>> nodes;
    std::map<void *, bool> freed; // its own allocations
};

typedef void launch_handler(const void *kernel, long blocks, long threads, long shared_bytes,
                            const void *plan, long plan_bytes);

// Never destroyed, as arrays may be freed while the process exits.
struct machine {
    std::mutex lock;
    std::deque<emulated_stream> streams{{0}, {1}}; // the default streams come first
    std::map<void *, allocation> allocations;
    gpu_model gpus[DEVICES];
    int driver = CUDART_VERSION, multiprocessors = 1;
    int most_shared_bytes = 227 * 1024;                 // an H100's
    std::map<const void *, size_t> static_shared_bytes; // by kernel, as nvcc compiles it
    launch_handler *interceptor = nullptr;
    graph recorded;
    long host_waits = 0, events = 0, calls_until_failure = 0;
} &state = *new machine;

graph &recorded = state.recorded;

thread_local int current_device;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

// CUDA remembers a request for dynamic shared memory. Here it lasts for one launch, so that an
// earlier call cannot hide one that is missing.
thread_local struct shared_request {
    const void *kernel;
    int device;
    size_t bytes;
} last_request;

bool has_shared_memory(const void *kernel, size_t dynamic_bytes) {
    shared_request asked = std::exchange(last_request, {});
    return asked.kernel == kernel && asked.device == current_device
               ? dynamic_bytes <= asked.bytes
               : dynamic_bytes + state.static_shared_bytes[kernel] <= USUAL_SHARED_BYTES;
}

cudaError_t invalidate(cudaError_t why = cudaErrorStreamCaptureUnsupported) {
    recorded.invalid = true;
    return why;
}

bool is_captured(const emulated_stream &stream) { return &stream == recorded.capturing; }
bool device_is_capturing() {
    return recorded.capturing && recorded.capturing->device == current_device;
}
bool is_blocked(cudaStream_t handle) {
    return !handle && device_is_capturing() && recorded.blocking;
}
// Whether what CUDA calls "potentially unsafe" is prohibited.
bool is_strict() { return recorded.capturing && capture_mode != cudaStreamCaptureModeRelaxed; }

cudaError_t create_context() {
    gpu_model &gpu = state.gpus[current_device];
    gpu.has_context |= !gpu.prohibited;
    return gpu.prohibited ? cudaErrorDevicesUnavailable : cudaSuccess;
}

// Machine code runs on later GPUs of the same major version, and the build has no PTX.
bool has_code() { return state.gpus[current_device].arch / 10 == __CUDA_ARCH_LIST__ / 100; }

// Every entry point goes through here, so that a test can make any one of them fail.
template <class Work> cudaError_t api(Work work) {
    std::lock_guard<std::mutex> held(state.lock);
    return --state.calls_until_failure == 0 ? cudaErrorLaunchFailure : work();
}

template <class Work> cudaError_t unsafe_api(Work work) {
    return api([&] { return is_strict() ? invalidate() : work(); });
}

template <class Work> cudaError_t on_stream(cudaStream_t handle, Work work) {
    return api([&] {
        emulated_stream &stream = handle ? *handle : state.streams[current_device];
        if (stream.device != current_device)
            return cudaErrorInvalidResourceHandle;
        if (is_blocked(handle))
            return invalidate(cudaErrorStreamCaptureImplicit);
        if (is_captured(stream) && recorded.invalid)
            return cudaErrorStreamCaptureInvalidated;
        cudaError_t status = create_context();
        return status != cudaSuccess ? status : work(stream);
    });
}

template <class Value> cudaError_t give(Value *to, Value value) {
    return api([&] {
        *to = value;
        return cudaSuccess;
    });
}

emulated_event end_of(emulated_stream &stream) {
    return {&stream, stream.done + stream.queue.size(), is_captured(stream)};
}

void run_until(emulated_event event) {
    while (event.stream->done < event.position) {
        event.stream->queue.front()();
        event.stream->queue.pop_front();
        event.stream->done++;
    }
}

void host_wait(emulated_event event) {
    state.host_waits++;
    run_until(event);
}

// Queues or records work that can reach managed memory and that of the stream's device.
template <class Work> cudaError_t queue_on_gpu(emulated_stream &stream, Work work) {
    auto node = [device = stream.device, work = std::move(work)] {
        for (auto &[address, each] : state.allocations)
            each.memory->set_accessible(each.device == device || each.managed);
        std::fenv_t host_mode;
        std::fegetenv(&host_mode);
        std::fesetenv(FE_DFL_ENV);
        work();
        std::fesetenv(&host_mode);
        for (auto &[address, each] : state.allocations) {
            if (each.device == device)
                each.memory->check_margins();
            each.memory->set_accessible(false);
        }
    };
    if (is_captured(stream))
        recorded.nodes.emplace_back(std::move(node));
    else
        stream.queue.emplace_back(std::move(node));
    return cudaSuccess;
}

// Null if there is no memory.
void *new_allocation(int device, size_t bytes, const void *values = nullptr, bool managed = false) {
    auto memory = bytes <= MEMORY_BYTES || state.interceptor
                      ? std::make_unique<emulator::guarded>(bytes, 16, !state.interceptor)
                      : nullptr;
    void *address = memory ? memory->data : nullptr;
    if (!address)
        return nullptr;
    if (values)
        memcpy(address, values, bytes);
    memory->set_accessible(false);
    state.allocations[address] = {device, std::move(memory), managed};
    return address;
}

} // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char *cudaGetErrorName(cudaError_t) { return "cudaErrorEmulated"; }
const char *cudaGetErrorString(cudaError_t status) {
    switch (status) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorDevicesUnavailable: return "the device is busy or unavailable";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available";
    default: return "emulated failure";
    }
}
cudaError_t cudaDriverGetVersion(int *version) { return give(version, state.driver); }
cudaError_t cudaGetDeviceCount(int *count) { return give<int>(count, DEVICES); }
cudaError_t cudaGetDevice(int *device) { return give(device, current_device); }

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= DEVICES)
        return cudaErrorInvalidDevice;
    current_device = device;
    return create_context();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *gpu, int device) {
    int arch = state.gpus[device].arch;
    return give(gpu, {"emulator", arch / 10, arch % 10, MEMORY_BYTES});
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device) {
    const gpu_model &gpu = state.gpus[device];
    const int values[] = {state.multiprocessors, gpu.has_pools, gpu.prohibited,
                          gpu.arch / 10,         gpu.arch % 10, state.most_shared_bytes};
    return give(value, values[attribute]);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *kernel) {
    return unsafe_api([&] {
        attributes->sharedSizeBytes = state.static_shared_bytes[kernel];
        cudaError_t status = create_context();
        return status != cudaSuccess || has_code() ? status : cudaErrorNoKernelImageForDevice;
    });
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute, int value) {
    return unsafe_api([&] {
        if (value < 0 || value + (int)state.static_shared_bytes[kernel] > state.most_shared_bytes)
            return cudaErrorInvalidValue;
        last_request = {kernel, current_device, (size_t)value};
        return cudaSuccess;
    });
}

cudaError_t cudaDeviceSynchronize() {
    return api([] {
        if (device_is_capturing()) // in any mode
            return invalidate();
        for (emulated_stream &stream : state.streams)
            if (stream.device == current_device)
                host_wait(end_of(stream));
        return cudaSuccess;
    });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *properties) {
    static emulated_pool pools[DEVICES] = {{0}, {1}};
    return unsafe_api([&] {
        if (!state.gpus[properties->location.id].has_pools)
            return cudaErrorNotSupported;
        *pool = &pools[properties->location.id];
        return cudaSuccess;
    });
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void *) {
    return unsafe_api([] { return cudaSuccess; });
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) {
    return unsafe_api([] { return cudaSuccess; });
}

cudaError_t cudaMallocFromPoolAsync(void **address, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t handle) {
    *address = nullptr;
    return on_stream(handle, [&](emulated_stream &stream) {
        if (!is_captured(stream) && is_strict())
            return invalidate();
        *address = new_allocation(pool->device, bytes);
        if (!*address || !is_captured(stream))
            return *address ? cudaSuccess : cudaErrorMemoryAllocation;
        recorded.freed[*address] = false;
        // A graph's memory keeps its address from one replay to the next, but not its contents.
        return queue_on_gpu(stream, [at = *address] { state.allocations[at].memory->poison(); });
    });
}

cudaError_t cudaFreeAsync(void *address, cudaStream_t handle) {
    return on_stream(handle, [=](emulated_stream &stream) {
        if (is_captured(stream)) {
            if (!recorded.freed.count(address) || std::exchange(recorded.freed[address], true))
                return invalidate(cudaErrorInvalidValue);
            return queue_on_gpu(stream, [=] { state.allocations[address].memory->poison(); });
        }
        if (is_strict())
            return invalidate();
        stream.queue.emplace_back([=] {
            if (!state.allocations.erase(address))
                emulator::fault("memory was freed that is not allocated");
        });
        if (stream.queue.size() == 1) // nothing holds it back
            run_until(end_of(stream));
        return cudaSuccess;
    });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
    return on_stream(handle, [&](emulated_stream &stream) {
        if (is_captured(stream))
            return invalidate();
        if (kind == cudaMemcpyDeviceToHost)
            return queue_on_gpu(stream, [=] { memcpy(to, from, bytes); });
        std::vector<char> staged((const char *)from, (const char *)from + bytes);
        return queue_on_gpu(
            stream, [to, staged = std::move(staged)] { memcpy(to, staged.data(), staged.size()); });
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *address) {
    return api([&] {
        *attributes = {cudaMemoryTypeUnregistered, -2};
        for (auto &[start, each] : state.allocations)
            if (each.memory->holds(address))
                *attributes = {each.managed ? cudaMemoryTypeManaged : cudaMemoryTypeDevice,
                               each.device};
        return cudaSuccess;
    });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    std::swap(*mode, capture_mode);
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus *status) {
    return api([&] {
        *status = handle && is_captured(*handle) ? cudaStreamCaptureStatusActive
                                                 : cudaStreamCaptureStatusNone;
        return is_blocked(handle) ? cudaErrorStreamCaptureImplicit : create_context();
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
    return on_stream(handle, [](emulated_stream &stream) {
        if (is_captured(stream) || is_strict())
            return invalidate();
        host_wait(end_of(stream));
        return cudaSuccess;
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
    return on_stream(handle, [&](emulated_stream &stream) {
        if (is_captured(stream) || event->captured)
            return invalidate(cudaErrorStreamCaptureIsolation);
        stream.queue.emplace_back([awaited = *event] { run_until(awaited); });
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    return api([&] {
        state.events++;
        *event = new emulated_event{&state.streams[0], 0};
        return cudaSuccess;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
    return on_stream(handle, [&](emulated_stream &stream) {
        *event = end_of(stream);
        return cudaSuccess;
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return unsafe_api([&] {
        if (event->captured)
            return invalidate(cudaErrorCapturedEvent);
        return event->stream->done < event->position ? cudaErrorNotReady : cudaSuccess;
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return unsafe_api([&] {
        if (event->captured)
            return invalidate(cudaErrorCapturedEvent);
        host_wait(*event);
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return api([&] {
        state.events--;
        delete event;
        return cudaSuccess;
    });
}

cudaError_t emulator::queue_kernel(const cudaLaunchConfig_t &config, const void *kernel,
                                   const void *plan, size_t plan_bytes, std::function<void()> run) {
    unsigned blocks = config.gridDim.x;
    unsigned threads = config.blockDim.x;
    size_t shared_bytes = config.dynamicSmemBytes;
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024 || threads % 32)
        return cudaErrorInvalidConfiguration;
    return on_stream(config.stream, [&](emulated_stream &stream) {
        if (!has_code())
            return cudaErrorNoKernelImageForDevice;
        if (!has_shared_memory(kernel, shared_bytes))
            return cudaErrorInvalidValue;
        if (!state.interceptor)
            return queue_on_gpu(stream, [=, run = std::move(run)] {
                run_grid(blocks, threads, shared_bytes, run);
            });
        std::vector<char> saved((const char *)plan, (const char *)plan + plan_bytes);
        return queue_on_gpu(stream, [=, saved = std::move(saved)] {
            state.interceptor(kernel, blocks, threads, (long)shared_bytes, saved.data(),
                              (long)saved.size());
        });
    });
}

// For the tests, through ctypes.
#pragma GCC visibility push(default)
extern "C" {
long emulator_host_waits() { return state.host_waits; }
long emulator_resources() { return (long)state.allocations.size() + state.events; }
long emulator_current_device() { return current_device; }
long emulator_set_device(long device) { return cudaSetDevice((int)device); }
long emulator_new_stream() {
    return (long)&state.streams.emplace_back(emulated_stream{current_device});
}
long emulator_queued(long stream) {
    return (long)(stream ? (cudaStream_t)stream : &state.streams[0])->queue.size();
}
long emulator_has_context(long device) { return state.gpus[device].has_context; }
void emulator_set_arch(long device, long arch) { state.gpus[device].arch = (int)arch; }
void emulator_remove_pools(long device) { state.gpus[device].has_pools = false; }
void emulator_prohibit(long device) { state.gpus[device].prohibited = true; }
long emulator_set_multiprocessors(long count) {
    return std::exchange(state.multiprocessors, (int)count);
}
long emulator_set_most_shared_bytes(long bytes) {
    return std::exchange(state.most_shared_bytes, (int)bytes);
}
void emulator_set_static_shared_bytes(const void *kernel, long bytes) {
    state.static_shared_bytes[kernel] = (size_t)bytes;
}
// Kernels then go to the handler instead of running, and memory has no limit.
void emulator_intercept(launch_handler *handler) { state.interceptor = handler; }
void emulator_set_driver(long version) { state.driver = (int)version; }

// Another library's memory on the current device: ready on every stream, and never freed.
void *emulator_foreign_memory(const void *values, long bytes, long managed) {
    std::lock_guard<std::mutex> held(state.lock);
    return new_allocation(current_device, (size_t)std::max(bytes, 1L), bytes ? values : nullptr,
                          managed);
}
// Fills such memory again, once the stream's work so far is done.
long emulator_refill(cudaStream_t stream, void *memory, const void *values, long bytes) {
    return cudaMemcpyAsync(memory, values, (size_t)bytes, cudaMemcpyHostToDevice, stream);
}
long emulator_synchronize() { return cudaDeviceSynchronize(); }
long emulator_is_relaxed() { return capture_mode == cudaStreamCaptureModeRelaxed; }

// Drops the previous graph, whose replays must have ended.
void emulator_begin_capture(cudaStream_t stream, long blocking) {
    for (auto &[address, freed] : recorded.freed)
        state.allocations.erase(address);
    recorded = {stream, blocking != 0};
}
long emulator_is_capturing(cudaStream_t stream) { return stream && is_captured(*stream); }
// The number of nodes, or -1 if the graph is invalid or would leak its memory on each replay.
long emulator_end_capture() {
    recorded.capturing = nullptr;
    for (auto &[address, freed] : recorded.freed)
        recorded.invalid |= !freed;
    return recorded.invalid ? -1 : (long)recorded.nodes.size();
}
void emulator_replay(cudaStream_t stream) {
    stream->queue.insert(stream->queue.end(), recorded.nodes.begin(), recorded.nodes.end());
}

// Makes the n-th CUDA call from now fail. Returns how far off the previous one still was.
long emulator_fail_call(long n) { return std::exchange(state.calls_until_failure, n); }
}
#pragma GCC visibility pop
