// Max pooling, with a thread for each window. A build takes the dtypes that fit its precision.
#include "cuda/pooling.cuh"

namespace {

struct forward_plan {
    planes x, y, argmax;
    pooling_geometry geometry;
    traversal windows;
};

// KERNEL is the size of a square window, or 0 for any. Unrolled, its loads are in flight together.
template <dtype TYPE, class Bits, int KERNEL>
__global__ void __launch_bounds__(BLOCK, 2) find_maxima(forward_plan plan) {
    const window_axis &rows = plan.geometry.rows;
    const window_axis &columns = plan.geometry.columns;
    NO_UNROLL
    for (int64_t number = grid_thread(); number < plan.windows.size; number += grid_threads()) {
        position at = position_of(plan.windows, number);
        const char *plane = address_of(plan.x, {at.batch, at.plane, 0, 0});
        auto load = [&](int64_t h, int64_t w) {
            return *(const Bits *)(plane + h * plan.x.strides[ROW] + w * plan.x.strides[COLUMN]);
        };
        taps down = taps_of(rows, at.row);
        taps across = taps_of(columns, at.column);
        Bits best = load(down.first, across.first);
        int64_t best_index = down.first * columns.size + across.first;
        auto update_max = [&](int64_t h, int64_t w) {
            Bits bits = load(h, w);
            if (pooling_rank(bits, TYPE) > pooling_rank(best, TYPE)) {
                best = bits;
                best_index = h * columns.size + w;
            }
        };
        if constexpr (KERNEL > 0) {
            // A clipped window repeats its last row or column, which cannot change the maximum.
            UNROLL
            for (int tap = 1; tap < KERNEL * KERNEL; tap++)
                update_max(smaller(down.first + tap / KERNEL, down.end - 1),
                           smaller(across.first + tap % KERNEL, across.end - 1));
        } else {
            for (int64_t h = down.first; h < down.end; h += rows.dilation)
                for (int64_t w = across.first; w < across.end; w += columns.dilation)
                    update_max(h, w);
        }
        *(Bits *)address_of(plan.y, at) = best;
        if (plan.argmax.type == DT_INT64)
            *(int64_t *)address_of(plan.argmax, at) = best_index;
        else
            *(int32_t *)address_of(plan.argmax, at) = (int32_t)best_index;
    }
}

typedef void forward_kernel(forward_plan);

template <dtype TYPE, class Bits> forward_kernel *kernel_for(pooling_geometry geometry) {
    bool is_square = geometry.rows.kernel == geometry.columns.kernel &&
                     geometry.rows.dilation == 1 && geometry.columns.dilation == 1;
    int64_t kernel = is_square ? geometry.rows.kernel : 0;
    return kernel == 2   ? find_maxima<TYPE, Bits, 2>
           : kernel == 3 ? find_maxima<TYPE, Bits, 3>
                         : find_maxima<TYPE, Bits, 0>;
}

} // namespace

bool JOIN(cuda_pooling_, REAL_BITS)(context *ctx, const pooling_job *job) {
    forward_plan plan = {planes_of(job->x), planes_of(job->y), planes_of(job->argmax),
                         job->geometry, traversal_of(job->y, 1)};
    forward_kernel *kernel = nullptr;
#define CHOOSE_TYPE(id, Bits, Element, Sum) \
    if (job->x->type == id)                 \
        kernel = kernel_for<id, Bits>(job->geometry);
    POOLED_TYPES(CHOOSE_TYPE)
    int64_t blocks = grid_for(ctx, plan.windows.size, 1024);
    return blocks && launch(ctx, kernel, blocks, plan);
}
