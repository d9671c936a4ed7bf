// The gradient of max pooling. One thread adds up a plane, in output order, so nothing races.
#include "cpu/cpu.h"
#include "cpu/float_mode.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"

#include <stdatomic.h>

enum {
    STEP = 128,             // gradients and indices that are fetched at a time
    REPEATING_OVERLAP = 32, // windows that share an element, along a row
    PREFETCH_BYTES = 2048,
    GROUP_BYTES = 16 * 1024,
    MIN_CHUNK_BYTES = 64 * 1024,
    STREAMED_FROM_BYTES = 32 << 20,
    STREAMED_PLANE_BYTES = 256 * 1024, // a larger plane would not fit in L2
};

// The gradients come in lines: a plane's or, if interleaved, those of one window in every plane.
typedef struct {
    char *sums; // of the line that is under way
    const char *grads;
    const int64_t *indices;
    int64_t count;
    int64_t along, line_size;
    int64_t plane_size;
    bool interleaved;
    bool repeats; // neighbouring windows overlap so much that they mostly share their maximum
} scatter_run;

// Adds `count` gradients, and moves `sums` and `along` on. Returns whether every index was in its
// plane; any other is skipped.
typedef bool adder(scatter_run *);

// A repeated index would otherwise wait for its own last store.
#define DEFINE_ADDER(T)                                                                   \
    INLINE bool add_lines_##T(scatter_run *shared, bool interleaved, bool repeats) {      \
        scatter_run run = *shared;                                                        \
        const T *grads = (const T *)run.grads;                                            \
        bool all_inside = true;                                                           \
        for (int64_t i = 0; i < run.count;) {                                             \
            int64_t end = smaller(i + run.line_size - run.along, run.count);              \
            T *sums = (T *)run.sums;                                                      \
            int64_t shift = run.along - i;                                                \
            run.along += end - i;                                                         \
            _Pragma("GCC unroll 4") for (; i < end; i++) {                                \
                int64_t index = run.indices[i];                                           \
                if (UNLIKELY((uint64_t)index >= (uint64_t)run.plane_size)) {              \
                    all_inside = false;                                                   \
                    continue;                                                             \
                }                                                                         \
                T *to = sums + (interleaved ? index * run.line_size + shift + i : index); \
                T sum = *to + grads[i];                                                   \
                while (repeats && i + 1 < end && run.indices[i + 1] == index)             \
                    sum += grads[++i];                                                    \
                *to = sum;                                                                \
            }                                                                             \
            if (run.along == run.line_size) {                                             \
                run.along = 0;                                                            \
                run.sums += interleaved ? 0 : run.plane_size * (int64_t)sizeof(T);        \
            }                                                                             \
        }                                                                                 \
        *shared = run;                                                                    \
        return all_inside;                                                                \
    }                                                                                     \
    static bool add_##T(scatter_run *run) {                                               \
        return run->interleaved ? add_lines_##T(run, true, false)                         \
               : run->repeats   ? add_lines_##T(run, false, true)                         \
                                : add_lines_##T(run, false, false);                       \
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

static void fetch_step(const gradient_plan *plan, staging *staged, int64_t start,
                       scatter_run *run) {
    run->grads = (char *)staged->grads;
    if (plan->widens)
        read_reals(plan->kernels, (char *)staged->grads, &plan->grad, start, run->count);
    else
        run->grads = fetch(staged->grads, &plan->grad, start, run->count);
    if (plan->argmax.type == DT_INT64) {
        run->indices = fetch(staged->indices, &plan->argmax, start, run->count);
        return;
    }
    const int32_t *indices = fetch(staged->short_indices, &plan->argmax, start, run->count);
    for (int64_t i = 0; i < run->count; i++)
        staged->indices[i] = indices[i];
    run->indices = staged->indices;
}

static void note_bad(gradient_plan *plan, int64_t position) {
    int64_t known = plan->first_bad;
    while (position < known && !atomic_compare_exchange_weak(&plan->first_bad, &known, position))
        ;
}

static void add_group(gradient_plan *plan, char *sums, int64_t first, int64_t planes) {
    const pooling_geometry *geometry = plan->job->geometry;
    scatter_run run = {.sums = sums,
                       .line_size = plan->interleaved ? planes : plan->windows,
                       .plane_size = plan->plane_size,
                       .interleaved = plan->interleaved,
                       .repeats = geometry && geometry->columns.dilation == 1 &&
                                  geometry->columns.kernel / REPEATING_OVERLAP >=
                                      geometry->columns.stride};
    int64_t count = planes * plan->windows;
    staging staged;
    for (int64_t done = 0; done < count; done += STEP) {
        run.count = smaller(STEP, count - done);
        fetch_step(plan, &staged, first * plan->windows + done, &run);
        if (plan->add(&run))
            continue;
        for (int64_t at = done; at < done + run.count; at++)
            if ((uint64_t)run.indices[at - done] >= (uint64_t)plan->plane_size)
                note_bad(plan,
                         first * plan->windows +
                             (plan->interleaved ? at % planes * plan->windows + at / planes : at));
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
