// Max pooling, with a thread for each window. A build takes the dtypes that fit its precision.
#include "cuda/pooling.cuh"

namespace {

struct forward_plan {
    planes x, y, argmax;
    pooling_geometry geometry;
    traversal windows;
};

template <class Index> DEVICE Index clamped(Index position, Index size) {
    return position < 0 ? 0 : position < size ? position : size - 1;
}

// KERNEL is the size of a square window, or 0 for any. Unrolled, its loads are in flight together.
template <dtype TYPE, class Bits, class Index, int KERNEL>
__global__ void __launch_bounds__(BLOCK, 2) find_maxima(forward_plan plan) {
    typedef std::conditional_t<sizeof(Bits) == 8, int64_t, int> Rank;
    const window_axis &rows = plan.geometry.rows;
    const window_axis &columns = plan.geometry.columns;
    NO_UNROLL
    for (Index number = (Index)grid_thread(); number < (Index)plan.windows.size;
         number += (Index)grid_threads()) {
        position<Index> at = position_of(plan.windows, number);
        const char *plane = address_of<Index>(plan.x, {at.batch, at.plane, 0, 0});
        Bits best = 0;
        Rank best_rank = 0;
        Index best_index = 0;
        auto update_max = [&](Index h, Index w, bool is_first) {
            Bits bits = *(const Bits *)(plane + offset_along(plan.x, ROW, h) +
                                        offset_along(plan.x, COLUMN, w));
            Rank rank = (Rank)pooling_rank(bits, TYPE);
            if (is_first || rank > best_rank) {
                best = bits;
                best_rank = rank;
                best_index = h * (Index)columns.size + w;
            }
        };
        if constexpr (KERNEL > 0) {
            // A clipped window repeats a row or column of its own, which cannot change the maximum.
            auto top = (Index)window_start(rows, at.row),
                 left = (Index)window_start(columns, at.column);
            UNROLL
            for (int tap = 0; tap < KERNEL * KERNEL; tap++)
                update_max(clamped<Index>(top + tap / KERNEL, (Index)rows.size),
                           clamped<Index>(left + tap % KERNEL, (Index)columns.size), tap == 0);
        } else {
            taps down = taps_of(rows, at.row);
            taps across = taps_of(columns, at.column);
            update_max((Index)down.first, (Index)across.first, true);
            for (Index h = (Index)down.first; h < (Index)down.end; h += (Index)rows.dilation)
                for (Index w = (Index)across.first; w < (Index)across.end;
                     w += (Index)columns.dilation)
                    update_max(h, w, false);
        }
        *(Bits *)address_of(plan.y, at) = best;
        if (plan.argmax.type == DT_INT64)
            *(int64_t *)address_of(plan.argmax, at) = best_index;
        else
            *(int32_t *)address_of(plan.argmax, at) = (int32_t)best_index;
    }
}

typedef void forward_kernel(forward_plan);

template <dtype TYPE, class Bits> forward_kernel *kernel_for(const pooling_job *job) {
    const pooling_geometry &geometry = job->geometry;
    if (!can_index_with_int(geometry, {job->x, job->y, job->argmax}))
        return find_maxima<TYPE, Bits, int64_t, 0>;
    bool is_square = geometry.rows.kernel == geometry.columns.kernel &&
                     geometry.rows.dilation == 1 && geometry.columns.dilation == 1;
    int64_t kernel = is_square ? geometry.rows.kernel : 0;
    return kernel == 2   ? find_maxima<TYPE, Bits, int, 2>
           : kernel == 3 ? find_maxima<TYPE, Bits, int, 3>
                         : find_maxima<TYPE, Bits, int, 0>;
}

} // namespace

bool JOIN(cuda_pooling_, REAL_BITS)(context *ctx, const pooling_job *job) {
    forward_plan plan = {planes_of(job->x), planes_of(job->y), planes_of(job->argmax),
                         job->geometry, traversal_of(job->y)};
    forward_kernel *kernel = nullptr;
#define CHOOSE_TYPE(id, Bits, Element, Sum) \
    if (job->x->type == id)                 \
        kernel = kernel_for<id, Bits>(job);
    POOLED_TYPES(CHOOSE_TYPE)
    int64_t blocks = grid_for(ctx, plan.windows.size, 32);
    return blocks && launch(ctx, kernel, blocks, plan);
}
