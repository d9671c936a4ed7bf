// The gradient of max pooling. Given the geometry, each element gathers from the windows around it,
// in output order, which gives the CPU's bits. If that finds fewer gradients than there are, or
// without geometry, they are scattered with atomic additions instead.
#include "cuda/pooling.cuh"
#include "cuda/totals.cuh"

#include <type_traits>

namespace {

struct gradient_plan {
    planes dx, grad, argmax;
    pooling_geometry geometry; // its sizes and counts of windows are set even if it is not known
    traversal elements;
    void *sums; // a plane for each block that scatters
    totals_plan totals;
};

template <class Sum, class T> DEVICE Sum as_sum(T value) {
    if constexpr (std::is_integral_v<T>)
        return value;
    else
        return widened(value);
}

template <class T, class Sum> DEVICE T as_element(Sum sum) {
    T element;
    if constexpr (std::is_integral_v<T>)
        element = (T)sum;
    else
        narrow_into(&element, sum);
    return element;
}

DEVICE int64_t index_at(const planes &argmax, position at) {
    const char *index = address_of(argmax, at);
    return argmax.type == DT_INT64 ? *(const int64_t *)index : *(const int32_t *)index;
}

DEVICE int64_t strides_in(int64_t distance, int64_t stride) {
    return stride <= 2 ? distance >> (stride - 1) : divide_index(distance, stride);
}

// The windows that span any of `count` positions from `first` on.
DEVICE taps windows_over(const window_axis &axis, int64_t first, int count) {
    int64_t past_first_window = first + axis.pad - window_span(axis);
    return {past_first_window < 0 ? 0 : strides_in(past_first_window, axis.stride) + 1,
            smaller(strides_in(first + count - 1 + axis.pad, axis.stride) + 1, axis.windows)};
}

// A thread has N neighbours in a row, which amortises finding their windows.
template <class T, class Sum, int N>
__global__ void __launch_bounds__(BLOCK, 2) gather_gradients(gradient_plan plan) {
    int64_t found = 0;
    NO_UNROLL
    for (int64_t number = grid_thread(); number < plan.elements.size; number += grid_threads()) {
        position at = position_of(plan.elements, number);
        at.column *= N;
        int64_t own_index = at.row * plan.geometry.columns.size + at.column;
        taps down = windows_over(plan.geometry.rows, at.row, 1);
        taps across = windows_over(plan.geometry.columns, at.column, N);
        Sum sums[N] = {};
        position window = at;
        for (window.row = down.first; window.row < down.end; window.row++) {
            for (window.column = across.first; window.column < across.end; window.column++) {
                uint64_t offset = (uint64_t)index_at(plan.argmax, window) - (uint64_t)own_index;
                Sum grad = as_sum<Sum>(*(const T *)address_of(plan.grad, window));
                found += offset < N;
                UNROLL
                for (int i = 0; i < N; i++)
                    sums[i] = offset == (uint64_t)i ? sums[i] + grad : sums[i];
            }
        }
        pack<T, N> rounded;
        UNROLL
        for (int i = 0; i < N; i++)
            rounded.element[i] = as_element<T>(sums[i]);
        *(pack<T, N> *)address_of(plan.dx, at) = rounded;
    }
    totals own = no_totals();
    add_count(&own.count, found);
    leave_part(plan.totals, own);
}

// A block scatters one plane at a time, into sums of 32 or 64 bits, as atomicAdd needs.
template <class T, class Sum>
__global__ void __launch_bounds__(BLOCK, 2) scatter_gradients(gradient_plan plan) {
    if (is_skipped(plan.totals))
        return;
    const window_axis &rows = plan.geometry.rows;
    const window_axis &columns = plan.geometry.columns;
    int64_t size = rows.size * columns.size;
    int64_t windows = rows.windows * columns.windows;
    Sum *sums = (Sum *)plan.sums + blockIdx.x * size;
    totals own = no_totals();
    for (int64_t plane = blockIdx.x;
         plane < plan.elements.shape[BATCH] * plan.elements.shape[PLANE]; plane += gridDim.x) {
        position at = {plane};
        at.plane = pop_coordinate(&at.batch, plan.elements.shape[PLANE]);
        for (int64_t i = threadIdx.x; i < size; i += BLOCK)
            sums[i] = 0;
        __syncthreads();
        for (int64_t i = threadIdx.x; i < windows; i += BLOCK) {
            at.row = i;
            at.column = pop_coordinate(&at.row, columns.windows);
            int64_t index = index_at(plan.argmax, at);
            if ((uint64_t)index < (uint64_t)size)
                atomicAdd(sums + index, as_sum<Sum>(*(const T *)address_of(plan.grad, at)));
            else
                own.first_bad = smaller(own.first_bad, plane * windows + i);
        }
        __syncthreads();
        for (int64_t i = threadIdx.x; i < size; i += BLOCK) {
            at.row = i;
            at.column = pop_coordinate(&at.row, columns.size);
            *(T *)address_of(plan.dx, at) = as_element<T>(((volatile Sum *)sums)[i]);
        }
    }
    leave_part(plan.totals, own);
}

bool holds_packs(const view *dx, int pack_size) {
    int64_t bytes = pack_size * dtype_size(dx->type);
    bool holds = dx->strides[COLUMN] == dtype_size(dx->type) &&
                 dx->shape[COLUMN] % pack_size == 0 && (intptr_t)dx->data % bytes == 0;
    for (int axis = BATCH; axis < COLUMN; axis++)
        holds = holds && (dx->shape[axis] == 1 || dx->strides[axis] % bytes == 0);
    return holds;
}

template <class T, class Sum>
bool run(context *ctx, const pooling_grad_job *job, gradient_plan &plan) {
    constexpr int N = sizeof(T) == 8 ? 2 : sizeof(T) == 4 ? 4 : 8;
    const view *dx = job->dx;
    if (job->geometry) {
        bool packs = holds_packs(dx, N);
        plan.elements = traversal_of(dx, packs ? N : 1);
        plan.totals.guess = view_size(job->grad);
        plan.totals.guess_held = (bool *)cuda_scratch(ctx, sizeof(bool));
        int64_t blocks = plan.totals.guess_held ? grid_for(ctx, plan.elements.size, 32) : 0;
        if (!blocks ||
            !launch_counting(ctx, packs ? gather_gradients<T, Sum, N> : gather_gradients<T, Sum, 1>,
                             blocks, plan))
            return false;
        plan.totals.skip = plan.totals.guess_held;
        plan.totals.guess_held = nullptr;
    }
    // Large planes get fewer blocks, to bound the scratch memory.
    int64_t plane_bytes = larger(dx->shape[ROW] * dx->shape[COLUMN], 1) * (int64_t)sizeof(Sum);
    int64_t wanted = smaller(dx->shape[BATCH] * dx->shape[PLANE], divide_up(64 << 20, plane_bytes));
    int64_t blocks = grid_for(ctx, wanted * BLOCK, 4);
    plan.sums = blocks ? cuda_scratch(ctx, blocks * plane_bytes) : nullptr;
    return plan.sums && launch_counting(ctx, scatter_gradients<T, Sum>, blocks, plan);
}

} // namespace

bool JOIN(cuda_pooling_grad_, REAL_BITS)(context *ctx, const pooling_grad_job *job) {
    pooling_geometry sizes = {{job->dx->shape[ROW], job->grad->shape[ROW]},
                              {job->dx->shape[COLUMN], job->grad->shape[COLUMN]}};
    gradient_plan plan = {planes_of(job->dx), planes_of(job->grad), planes_of(job->argmax),
                          job->geometry ? *job->geometry : sizes, traversal_of(job->dx, 1)};
    plan.totals = totals_into(job->counted, nullptr, nullptr);
    bool done = false;
#define CHOOSE_TYPE(id, Bits, Element, Sum) \
    if (job->dx->type == id)                \
        done = run<Element, Sum>(ctx, job, plan);
    POOLED_TYPES(CHOOSE_TYPE)
    return done;
}
