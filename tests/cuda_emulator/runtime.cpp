// Two small GPUs, with their memory, streams and events.
//
// Work runs as late as CUDA would allow, when somebody waits for it, and no stream orders another
// by itself. A missing wait therefore reads poison, and memory that is freed too early is unmapped.
// The host cannot touch GPU memory.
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
};

struct emulated_pool {
    int device;
};

namespace {

enum { DEVICES = 2, MULTIPROCESSORS = 1 };
constexpr size_t MEMORY_BYTES = size_t{1} << 30;

struct allocation {
    int device;
    std::unique_ptr<emulator::guarded> memory;
};

// Never destroyed, as arrays may be freed while the process exits.
struct machine {
    std::mutex lock;
    std::deque<emulated_stream> streams{{0}, {1}}; // the default streams come first
    std::map<void *, allocation> allocations;
    long host_waits = 0, events = 0, calls_until_failure = 0;
} &state = *new machine;

thread_local int current_device;

// Every entry point goes through here, so that a test can make any one of them fail.
template <class Work> cudaError_t api(Work work) {
    std::lock_guard<std::mutex> held(state.lock);
    return --state.calls_until_failure == 0 ? cudaErrorLaunchFailure : work();
}

template <class Work> cudaError_t on_stream(cudaStream_t handle, Work work) {
    return api([&] {
        emulated_stream &stream = handle ? *handle : state.streams[current_device];
        if (stream.device != current_device)
            return cudaErrorInvalidResourceHandle;
        work(stream);
        return cudaSuccess;
    });
}

template <class Value> cudaError_t give(Value *to, Value value) {
    return api([&] {
        *to = value;
        return cudaSuccess;
    });
}

emulated_event end_of(emulated_stream &stream) {
    return {&stream, stream.done + stream.queue.size()};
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

// Queues work that can reach the memory of the stream's device, and no other.
void queue_on_gpu(emulated_stream &stream, std::function<void()> work) {
    stream.queue.emplace_back([device = stream.device, work = std::move(work)] {
        for (auto &[address, each] : state.allocations)
            each.memory->set_accessible(each.device == device);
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
    });
}

} // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char *cudaGetErrorName(cudaError_t) { return "cudaErrorEmulated"; }
const char *cudaGetErrorString(cudaError_t status) {
    return status == cudaErrorMemoryAllocation ? "out of memory" : "emulated failure";
}
cudaError_t cudaDriverGetVersion(int *version) { return give(version, 13000); }
cudaError_t cudaGetDeviceCount(int *count) { return give<int>(count, DEVICES); }
cudaError_t cudaGetDevice(int *device) { return give(device, current_device); }

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= DEVICES)
        return cudaErrorInvalidDevice;
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *gpu, int) {
    return give(gpu, {"emulator", 0, 0, MEMORY_BYTES});
}
cudaError_t cudaDeviceGetAttribute(int *value, int, int) {
    return give<int>(value, MULTIPROCESSORS);
}

cudaError_t cudaDeviceSynchronize() {
    return api([] {
        for (emulated_stream &stream : state.streams)
            if (stream.device == current_device)
                host_wait(end_of(stream));
        return cudaSuccess;
    });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *properties) {
    static emulated_pool pools[DEVICES] = {{0}, {1}};
    return give(pool, &pools[properties->location.id]);
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void *) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void **address, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t handle) {
    *address = nullptr;
    cudaError_t status = on_stream(handle, [&](emulated_stream &) {
        auto memory =
            bytes <= MEMORY_BYTES ? std::make_unique<emulator::guarded>(bytes, 16) : nullptr;
        if (!memory || !memory->data)
            return;
        memory->set_accessible(false);
        *address = memory->data;
        state.allocations[*address] = {pool->device, std::move(memory)};
    });
    return status == cudaSuccess && !*address ? cudaErrorMemoryAllocation : status;
}

cudaError_t cudaFreeAsync(void *address, cudaStream_t handle) {
    return on_stream(handle, [=](emulated_stream &stream) {
        stream.queue.emplace_back([=] {
            if (!state.allocations.erase(address))
                emulator::fault("memory was freed that is not allocated");
        });
        if (stream.queue.size() == 1) // nothing holds it back
            run_until(end_of(stream));
    });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
    return on_stream(handle, [&](emulated_stream &stream) {
        if (kind == cudaMemcpyHostToDevice) {
            std::vector<char> staged((const char *)from, (const char *)from + bytes);
            queue_on_gpu(stream, [to, staged = std::move(staged)] {
                memcpy(to, staged.data(), staged.size());
            });
        } else {
            queue_on_gpu(stream, [=] { memcpy(to, from, bytes); });
        }
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *) {
    return give(attributes, {cudaMemoryTypeUnregistered});
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
    return on_stream(handle, [](emulated_stream &stream) { host_wait(end_of(stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
    return on_stream(handle, [&](emulated_stream &stream) {
        stream.queue.emplace_back([recorded = *event] { run_until(recorded); });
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
    return on_stream(handle, [&](emulated_stream &stream) { *event = end_of(stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return api(
        [&] { return event->stream->done < event->position ? cudaErrorNotReady : cudaSuccess; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return api([&] {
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

cudaError_t emulator::queue_kernel(const cudaLaunchConfig_t &config, std::function<void()> kernel) {
    unsigned blocks = config.gridDim.x;
    unsigned threads = config.blockDim.x;
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024 || threads % 32)
        return cudaErrorInvalidConfiguration;
    return on_stream(config.stream, [&](emulated_stream &stream) {
        queue_on_gpu(stream,
                     [=, kernel = std::move(kernel)] { run_grid(blocks, threads, kernel); });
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
// Makes the n-th CUDA call from now fail. Returns how far off the previous one still was.
long emulator_fail_call(long n) { return std::exchange(state.calls_until_failure, n); }
}
#pragma GCC visibility pop
