// Runs a grid, with a fiber for each thread of a block.
//
// Each warp runs alone up to its next barrier, and the order of warps, lanes and blocks changes
// from launch to launch. Taking turns would keep the warps in step, and hide a missing barrier.
#undef _FORTIFY_SOURCE // it forbids a longjmp to another stack
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#define _DEFAULT_SOURCE 1

#include "guarded.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <setjmp.h>
#include <ucontext.h>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 64 * 1024, COPY_BYTES = 16 };
enum pause_reason { RUNNABLE, AT_SHUFFLE, AT_BARRIER, FINISHED };

// Switching fibers is much of the tests' time, and the built-in pair saves fewer registers.
#ifdef __x86_64__
typedef void *resume_point[5];
#define SAVE __builtin_setjmp
#define JUMP __builtin_longjmp
#else
typedef jmp_buf resume_point;
#define SAVE _setjmp
#define JUMP _longjmp
#endif

struct fiber {
    resume_point resume;
    pause_reason state;
    uint32_t offered, received;
    int lane_mask;
    bool started;
    std::vector<std::pair<void *, const void *>> copies;
};

fiber fibers[MAX_THREADS];
resume_point scheduler;
const std::function<void()> *running_kernel;
std::map<const void *, std::unique_ptr<emulator::guarded>> shared_blocks;
const char dynamic_declaration = 0;

// A round takes each lane of one warp to its next pause.
struct {
    unsigned first_thread;
    const unsigned *next_lane, *end;
} round_state;

void start_fiber();

// To the round's next thread, and after its last to the scheduler.
__attribute__((noinline)) void jump_to_next() {
    while (round_state.next_lane < round_state.end) {
        threadIdx.x = round_state.first_thread + *round_state.next_lane++;
        if (!fibers[threadIdx.x].started)
            start_fiber();
        if (fibers[threadIdx.x].state != FINISHED)
            JUMP(fibers[threadIdx.x].resume, 1);
    }
    JUMP(scheduler, 1);
}

void pause_at(pause_reason reason) {
    fibers[threadIdx.x].state = reason;
    if (!SAVE(fibers[threadIdx.x].resume))
        jump_to_next();
}

void run_kernels_forever() {
    for (;;) {
        (*running_kernel)();
        if (!fibers[threadIdx.x].copies.empty())
            emulator::fault("a copy that nobody waited for");
        pause_at(FINISHED);
    }
}

void start_fiber() {
    static ucontext_t context;
    getcontext(&context);
    // The odd size spreads the stacks over the cache's sets.
    size_t bytes = STACK_BYTES + threadIdx.x % 61 * 64;
    context.uc_stack.ss_sp = malloc(bytes);
    context.uc_stack.ss_size = bytes;
    makecontext(&context, run_kernels_forever, 0);
    fibers[threadIdx.x].started = true;
    setcontext(&context);
}

void run_round(unsigned warp, const std::vector<unsigned> &lane_order) {
    round_state = {warp * WARP, lane_order.data(), lane_order.data() + WARP};
    if (!SAVE(scheduler))
        jump_to_next();
}

void run_to_barrier(unsigned warp, const std::vector<unsigned> &lane_order) {
    fiber *lanes = fibers + warp * WARP;
    for (;;) {
        run_round(warp, lane_order);
        auto shuffling =
            std::count_if(lanes, lanes + WARP, [](fiber &f) { return f.state == AT_SHUFFLE; });
        if (shuffling == 0)
            return;
        if (shuffling != WARP)
            emulator::fault("a shuffle that only part of the warp reached");
        for (int lane = 0; lane < WARP; lane++)
            lanes[lane].received = lanes[lane ^ lanes[lane].lane_mask].offered;
    }
}

// Forward, reverse or shuffled.
std::vector<unsigned> ordered(unsigned count, unsigned launch) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (launch % 3 == 1)
        std::reverse(order.begin(), order.end());
    if (launch % 3 == 2)
        std::shuffle(order.begin(), order.end(), std::minstd_rand(launch));
    return order;
}

} // namespace

void __syncthreads() { pause_at(AT_BARRIER); }

uint32_t __shfl_xor_sync(unsigned lanes, uint32_t value, int lane_mask) {
    if (lanes != 0xffffffffU || lane_mask >= WARP)
        emulator::fault("a shuffle that is not over one whole warp");
    fibers[threadIdx.x].offered = value;
    fibers[threadIdx.x].lane_mask = lane_mask;
    pause_at(AT_SHUFFLE);
    return fibers[threadIdx.x].received;
}

void copy_async(void *to_shared, const void *from) {
    if (((uintptr_t)to_shared | (uintptr_t)from) % COPY_BYTES)
        emulator::fault("a misaligned copy");
    memset(to_shared, 0xff, COPY_BYTES); // it may land at any time
    fibers[threadIdx.x].copies.emplace_back(to_shared, from);
}

void wait_for_copies() {
    for (auto [to, from] : fibers[threadIdx.x].copies)
        memcpy(to, from, COPY_BYTES);
    fibers[threadIdx.x].copies.clear();
}

void emulator::fault(const char *what) {
    (void)fprintf(stderr, "CUDA emulator: %s\n", what);
    abort();
}

void *emulator::shared_memory(const void *declaration, size_t bytes) {
    auto &block = shared_blocks[declaration];
    if (!block)
        block = std::make_unique<guarded>(bytes, std::min<size_t>(16, bytes & -bytes));
    return block->data;
}

void *emulator::dynamic_shared_memory() { return shared_blocks[&dynamic_declaration]->data; }

void emulator::run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
                        const std::function<void()> &kernel) {
    shared_blocks[&dynamic_declaration] = std::make_unique<guarded>(shared_bytes, 16);
    static unsigned launches;
    unsigned launch = launches++;
    running_kernel = &kernel;
    gridDim = {blocks, 1, 1};
    blockDim = {threads, 1, 1};
    auto warp_order = ordered(threads / WARP, launch);
    auto lane_order = ordered(WARP, launch);
    for (unsigned block : ordered(blocks, launch)) {
        blockIdx.x = block;
        for (auto &declared : shared_blocks)
            declared.second->poison();
        std::for_each(fibers, fibers + threads, [](fiber &f) { f.state = RUNNABLE; });
        for (unsigned finished = 0; finished < threads;) {
            for (unsigned warp : warp_order)
                run_to_barrier(warp, lane_order);
            finished = (unsigned)std::count_if(fibers, fibers + threads,
                                               [](fiber &f) { return f.state == FINISHED; });
            if (finished != 0 && finished != threads)
                fault("a barrier that only part of the block reached");
        }
    }
}
