// The gradient of max pooling. Given the geometry, elements gather from the windows around them,
// in output order, which gives the CPU's bits. If that finds fewer gradients than there are, or
// without geometry, they are scattered with atomic additions instead.
#include "cuda/pooling.cuh"
#include "cuda/totals.cuh"

namespace {

struct gradient_plan {
    planes dx, grad, argmax;
    pooling_geometry geometry; // its sizes and counts of windows are set even if it is not known
    traversal patches;
    bool stores_packs; // a patch's rows are whole and aligned
    void *sums;        // a plane for each block that scatters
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

DEVICE int64_t index_at(const char *index, dtype type) {
    return type == DT_INT64 ? *(const int64_t *)index : *(const int32_t *)index;
}

template <class Index> struct span {
    Index first, end;
};

// The windows that span any of `count` positions from `first` on. STRIDE is the axis's, or 0.
template <int STRIDE, class Index>
DEVICE span<Index> windows_over(const window_axis &axis, Index first, int count) {
    auto strides_in = [&](Index distance) {
        return STRIDE ? distance >> (STRIDE - 1) : (Index)divide_index(distance, axis.stride);
    };
    Index past_first_window = first + (Index)(axis.pad - window_span(axis));
    Index end = strides_in(first + count - 1 + (Index)axis.pad) + 1;
    return {past_first_window < 0 ? 0 : strides_in(past_first_window) + 1,
            end < (Index)axis.windows ? end : (Index)axis.windows};
}

// A thread has a patch of two rows and a pack's columns, which amortises finding their windows.
enum { PATCH_ROWS = 2 };
template <class T> constexpr int patch_columns = sizeof(T) == 1 ? 8 : pack_size<T>;

// OVERLAP is for a stride of 2: by how much neighbouring windows, or windows and patches, overlap.
// It is 0 or 1, and makes the loops constant so that their loads are in flight together.
enum { ANY_WINDOWS = -1 };

template <class T, class Sum, class Index, int OVERLAP>
__global__ void __launch_bounds__(BLOCK, 2) gather_gradients(gradient_plan plan) {
    constexpr int N = patch_columns<T>, STRIDE = OVERLAP == ANY_WINDOWS ? 0 : 2;
    auto height = (Index)plan.geometry.rows.size, width = (Index)plan.geometry.columns.size;
    int64_t found = 0;
    NO_UNROLL
    for (Index number = (Index)grid_thread(); number < (Index)plan.patches.size;
         number += (Index)grid_threads()) {
        position<Index> at = position_of(plan.patches, number);
        const char *indices = address_of<Index>(plan.argmax, {at.batch, at.plane, 0, 0});
        const char *grads = address_of<Index>(plan.grad, {at.batch, at.plane, 0, 0});
        at.row *= PATCH_ROWS;
        at.column *= N;
        // Its columns in each row. The last patches may reach past the plane.
        unsigned columns[PATCH_ROWS] = {(unsigned)(width - at.column < N ? width - at.column : N)};
        columns[1] = at.row + 1 < height ? columns[0] : 0;
        Index corner = at.row * width + at.column;
        Sum sums[PATCH_ROWS][N] = {};
        auto gather = [&](Index i, Index j, bool exists) {
            const char *index_at_ij =
                indices + offset_along(plan.argmax, ROW, i) + offset_along(plan.argmax, COLUMN, j);
            const char *grad_at_ij =
                grads + offset_along(plan.grad, ROW, i) + offset_along(plan.grad, COLUMN, j);
            int64_t index = exists ? index_at(index_at_ij, plan.argmax.type) : -1;
            Sum grad = as_sum<Sum>(exists ? *(const T *)grad_at_ij : T());
            auto offset =
                (std::make_unsigned_t<Index>)(index == (Index)index ? index : -1) - corner;
            int slot = offset < columns[0]           ? (int)offset
                       : offset - width < columns[1] ? (int)(offset - width) + N
                                                     : -1;
            found += slot >= 0;
            UNROLL
            for (int each = 0; each < PATCH_ROWS * N; each++)
                if (slot == each)
                    sums[each / N][each % N] += grad;
        };
        span<Index> down = windows_over<STRIDE>(plan.geometry.rows, at.row, PATCH_ROWS);
        span<Index> across = windows_over<STRIDE>(plan.geometry.columns, at.column, N);
        if constexpr (OVERLAP == ANY_WINDOWS) {
            for (Index i = down.first; i < down.end; i++)
                for (Index j = across.first; j < across.end; j++)
                    gather(i, j, true);
        } else {
            constexpr int ACROSS = N / 2 + OVERLAP;
            UNROLL
            for (int window = 0; window < (1 + OVERLAP) * ACROSS; window++) {
                Index i = down.first + window / ACROSS, j = across.first + window % ACROSS;
                gather(i, j, i < down.end && j < across.end);
            }
        }
        UNROLL
        for (int row = 0; row < PATCH_ROWS; row++, at.row++) {
            pack<T, N> rounded;
            UNROLL
            for (int i = 0; i < N; i++)
                rounded.element[i] = as_element<T>(sums[row][i]);
            char *to = address_of(plan.dx, at);
            if (plan.stores_packs && columns[row]) {
                *(pack<T, N> *)to = rounded;
                continue;
            }
            UNROLL
            for (int i = 0; i < N; i++)
                if (i < (int)columns[row])
                    *(T *)(to + offset_along<Index>(plan.dx, COLUMN, i)) = rounded.element[i];
        }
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
    for (int64_t plane = blockIdx.x; plane < plan.patches.shape[BATCH] * plan.patches.shape[PLANE];
         plane += gridDim.x) {
        position<int64_t> at = {plane};
        at.plane = pop_coordinate(&at.batch, plan.patches.shape[PLANE]);
        for (int64_t i = threadIdx.x; i < size; i += BLOCK)
            sums[i] = 0;
        __syncthreads();
        for (int64_t i = threadIdx.x; i < windows; i += BLOCK) {
            at.row = i;
            at.column = pop_coordinate(&at.row, columns.windows);
            int64_t index = index_at(address_of(plan.argmax, at), plan.argmax.type);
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

template <class T, class Sum> auto *gathering_kernel(const pooling_grad_job *job) {
    if (!can_index_with_int(*job->geometry, {job->dx, job->grad, job->argmax}))
        return gather_gradients<T, Sum, int64_t, ANY_WINDOWS>;
    bool is_common = true, overlaps = false;
    for (const window_axis &axis : {job->geometry->rows, job->geometry->columns}) {
        is_common &= axis.stride == 2 && window_span(axis) <= 3;
        overlaps |= window_span(axis) == 3 || axis.pad % 2;
    }
    return !is_common ? gather_gradients<T, Sum, int, ANY_WINDOWS>
           : overlaps ? gather_gradients<T, Sum, int, 1>
                      : gather_gradients<T, Sum, int, 0>;
}

template <class T, class Sum>
bool run(context *ctx, const pooling_grad_job *job, gradient_plan &plan) {
    const view *dx = job->dx;
    plan.patches = traversal_of(dx, PATCH_ROWS, patch_columns<T>);
    if (job->geometry) {
        plan.stores_packs = holds_packs(dx, patch_columns<T>);
        plan.totals.guess = view_size(job->grad);
        plan.totals.guess_held = (bool *)cuda_scratch(ctx, sizeof(bool));
        int64_t blocks = plan.totals.guess_held ? grid_for(ctx, plan.patches.size, 12) : 0;
        if (!blocks || !launch_counting(ctx, gathering_kernel<T, Sum>(job), blocks, plan))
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
                          job->geometry ? *job->geometry : sizes};
    plan.totals = totals_into(job->counted, nullptr, nullptr);
    bool done = false;
#define CHOOSE_TYPE(id, Bits, Element, Sum) \
    if (job->dx->type == id)                \
        done = run<Element, Sum>(ctx, job, plan);
    POOLED_TYPES(CHOOSE_TYPE)
    return done;
}
