// The gradient of max pooling. One thread adds up a plane, in output order, so nothing races.
#include "cpu/cpu.h"
#include "cpu/float_mode.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"

#include <stdatomic.h>

enum {
    STEP = 128, // gradients and indices that are fetched at a time
    PREFETCH_BYTES = 2048,
    GROUP_BYTES = 16 * 1024,
    MIN_CHUNK_BYTES = 64 * 1024,
    STREAMED_FROM_BYTES = 32 << 20,
    STREAMED_PLANE_BYTES = 256 * 1024, // a larger plane would not fit in L2
};

// Where a run of gradients goes: number i to sums[i * next + indices[i] * spread].
typedef struct {
    char *sums;
    const char *grads;
    const int64_t *indices;
    int64_t count, next, spread, plane_size;
} scatter_run;

// Returns the position of the first index that is outside the plane, or `count`.
typedef int64_t adder(scatter_run);

// `next` and `spread` are constants for whole planes, where this is inlined.
#define DEFINE_ADDER(T)                                                                   \
    INLINE int64_t add_spread_##T(scatter_run run, int64_t next, int64_t spread) {        \
        int64_t first_bad = run.count;                                                    \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < run.count; i++) {                 \
            int64_t index = run.indices[i];                                               \
            if (UNLIKELY((uint64_t)index >= (uint64_t)run.plane_size))                    \
                first_bad = smaller(first_bad, i);                                        \
            else                                                                          \
                ((T *)run.sums)[i * next + index * spread] += ((const T *)run.grads)[i];  \
        }                                                                                 \
        return first_bad;                                                                 \
    }                                                                                     \
    static int64_t add_##T(scatter_run run) {                                             \
        return run.next ? add_spread_##T(run, 1, run.spread) : add_spread_##T(run, 0, 1); \
    }
DEFINE_ADDER(uint8_t)
DEFINE_ADDER(uint16_t)
DEFINE_ADDER(uint32_t)
DEFINE_ADDER(uint64_t)
DEFINE_ADDER(float)
DEFINE_ADDER(double)

static adder *adder_for(dtype type) {
    static adder *const wrapping[] = {add_uint8_t, add_uint16_t, add_uint32_t, add_uint64_t};
    if (is_float(type))
        return type == DT_FLOAT64 ? add_double : add_float;
    return wrapping[__builtin_ctz((unsigned)dtype_size(type))];
}

typedef struct {
    const pooling_grad_job *job;
    const kernel_set *kernels;
    adder *add;
    int sum_size;
    bool widens;      // 16-bit floats are summed as float32
    bool interleaved; // the planes of dx are channels-last, and are summed side by side
    bool streams;
    int64_t planes, plane_size, windows;
    int64_t group_planes, chunk_planes;
    view dx, grad, argmax; // flattened, in the order of the pass
    char *sums;            // a group of planes for each thread; NULL to sum directly into dx
    _Atomic int64_t first_bad;
} gradient_plan;

typedef struct {
    int64_t grads[STEP], indices[STEP];
    int32_t short_indices[STEP];
} staging;

static bool is_aligned(const void *memory, int size) {
    return (uintptr_t)memory % (uintptr_t)size == 0;
}

static const void *fetch(void *staged, const view *array, int64_t start, int64_t count) {
    const char *own = dense_stretch(array, start, count);
    if (own && is_aligned(own, dtype_size(array->type))) {
        for (int64_t line = 0; line < count * dtype_size(array->type); line += 64)
            __builtin_prefetch(own + line + PREFETCH_BYTES);
        return own;
    }
    gather_bytes(staged, array, start, count);
    return staged;
}

static scatter_run fetch_step(const gradient_plan *plan, staging *staged, int64_t start,
                              int64_t count) {
    scatter_run run = {
        .grads = (char *)staged->grads, .indices = staged->indices, .plane_size = plan->plane_size};
    if (plan->widens)
        read_reals(plan->kernels, (char *)staged->grads, &plan->grad, start, count);
    else
        run.grads = fetch(staged->grads, &plan->grad, start, count);
    if (plan->argmax.type == DT_INT64) {
        run.indices = fetch(staged->indices, &plan->argmax, start, count);
        return run;
    }
    const int32_t *indices = fetch(staged->short_indices, &plan->argmax, start, count);
    for (int64_t i = 0; i < count; i++)
        staged->indices[i] = indices[i];
    return run;
}

static void note_bad(gradient_plan *plan, int64_t position) {
    int64_t known = plan->first_bad;
    while (position < known && !atomic_compare_exchange_weak(&plan->first_bad, &known, position))
        ;
}

// The gradients come in lines: a plane's or, if interleaved, those of one window in every plane.
static void add_group(gradient_plan *plan, char *sums, int64_t first, int64_t planes) {
    int64_t line_size = plan->interleaved ? planes : plan->windows;
    int64_t count = planes * plan->windows;
    int64_t line = 0;
    int64_t along = 0;
    staging staged;
    for (int64_t done = 0; done < count; done += STEP) {
        int64_t left = smaller(STEP, count - done);
        scatter_run run = fetch_step(plan, &staged, first * plan->windows + done, left);
        run.next = plan->interleaved;
        run.spread = plan->interleaved ? planes : 1;
        while (left > 0) {
            run.count = smaller(left, line_size - along);
            run.sums =
                sums + (plan->interleaved ? along : line * plan->plane_size) * plan->sum_size;
            int64_t bad = along + plan->add(run);
            along += run.count;
            if (UNLIKELY(bad < along))
                note_bad(plan, plan->interleaved ? (first + bad) * plan->windows + line
                                                 : (first + line) * plan->windows + bad);
            run.grads += run.count * plan->sum_size;
            run.indices += run.count;
            left -= run.count;
            if (along == line_size) {
                along = 0;
                line++;
            }
        }
    }
}

static void sum_group(gradient_plan *plan, int64_t first, int64_t planes, int thread) {
    int64_t start = first * plan->plane_size;
    int64_t size = planes * plan->plane_size;
    char *own = plan->dx.data + start * plan->sum_size;
    char *sums =
        plan->sums
            ? plan->sums +
                  thread * round_up(plan->group_planes * plan->plane_size * plan->sum_size, 128)
            : own;
    if (size > 0)
        memset(sums, 0, (size_t)(size * plan->sum_size));
    add_group(plan, sums, first, planes);
    if (!plan->sums || size == 0)
        return;
    if (plan->widens)
        write_reals(plan->kernels, &plan->dx, start, size, sums);
    else if (plan->streams)
        plan->kernels->tiles->stream(own, sums, size * plan->sum_size);
    else
        scatter_bytes(&plan->dx, start, size, sums);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread) {
    gradient_plan *plan = shared_plan;
    float_mode kernel_mode = allow_subnormals(); // as a GPU does, whose bits have to be the same
    int64_t end = smaller((chunk + 1) * plan->chunk_planes, plan->planes);
    for (int64_t first = chunk * plan->chunk_planes; first < end; first += plan->group_planes)
        sum_group(plan, first, smaller(plan->group_planes, end - first), thread);
    finish_streaming();
    restore_float_mode(kernel_mode);
}

// Flattens the arrays in that order. Returns whether the sums can go directly into dx.
static bool flatten_all(gradient_plan *plan, const int order[]) {
    const pooling_grad_job *job = plan->job;
    view_flatten(&plan->dx, job->dx, job->dx, order, POOLING_DIMS);
    view_flatten(&plan->grad, job->grad, job->grad, order, POOLING_DIMS);
    view_flatten(&plan->argmax, job->argmax, job->grad, order, POOLING_DIMS);
    return !plan->widens && view_is_run(&plan->dx) && is_aligned(plan->dx.data, plan->sum_size);
}

bool cpu_pooling_grad(context *ctx, const pooling_grad_job *job) {
    static const int planes_first[] = {BATCH, PLANE, ROW, COLUMN};
    static const int planes_last[] = {BATCH, ROW, COLUMN, PLANE};
    const view *dx = job->dx;
    gradient_plan plan;
    plan.job = job;
    plan.kernels = kernels_for(DT_FLOAT32);
    plan.add = adder_for(dx->type);
    plan.widens = dx->type == DT_FLOAT16 || dx->type == DT_BFLOAT16;
    plan.sum_size = plan.widens ? (int)sizeof(float) : dtype_size(dx->type);
    plan.planes = dx->shape[BATCH] * dx->shape[PLANE];
    plan.plane_size = dx->shape[ROW] * dx->shape[COLUMN];
    plan.windows = job->grad->shape[ROW] * job->grad->shape[COLUMN];
    atomic_init(&plan.first_bad, NO_POSITION);

    plan.interleaved =
        dx->shape[PLANE] > 1 && plan.plane_size > 1 && flatten_all(&plan, planes_last);
    bool direct = plan.interleaved || flatten_all(&plan, planes_first);
    int64_t plane_bytes = larger(plan.plane_size, 1) * plan.sum_size;
    plan.streams = direct && !plan.interleaved && plane_bytes <= STREAMED_PLANE_BYTES &&
                   plan.planes >= STREAMED_FROM_BYTES / plane_bytes;
    plan.group_planes = plan.interleaved
                            ? dx->shape[PLANE]
                            : smaller(larger(GROUP_BYTES / plane_bytes, 1), plan.planes);
    plan.chunk_planes = round_up(
        larger(divide_up(MIN_CHUNK_BYTES, plane_bytes), divide_up(plan.planes, MAX_CHUNKS)),
        plan.group_planes);
    int64_t chunks = divide_up(plan.planes, plan.chunk_planes);
    int threads = threads_for(chunks);
    plan.sums = NULL;
    if (!direct || plan.streams) {
        plan.sums = cpu_scratch(ctx, threads * round_up(plan.group_planes * plane_bytes, 128));
        if (!plan.sums)
            return false;
    }
    parallel_for(chunks, threads, run_chunk, &plan);
    job->counted->first_bad = plan.first_bad;
    return true;
}
