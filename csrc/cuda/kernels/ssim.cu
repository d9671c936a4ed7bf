// Runs an ssim_job. A block takes a square tile of a plane through each filter in turn, with the
// pixels around it that its windows reach.
#include "cuda/layout.cuh"
#include "cuda/row_values.cuh"
#include "cuda/totals.cuh"

#include "math/ssim.h"

namespace {

// With the usual window, a tile of this side fits in shared memory in float32.
enum { TILE_SIDE = 14, MOST_PARTS = 2048, ALL_BLOCKS_BYTES = 1 << 30 };

struct ssim_plan {
    ssim_task task;
    row_values first[SSIM_OPERANDS]; // along a row
    int64_t row_strides[SSIM_OPERANDS];
    layout<SSIM_OPERANDS> joint; // of the planes
    int scale;
    int64_t parts; // a block takes every so-manyth tile of a plane
    double *sums;  // as finish_plane takes them
    // The tile's windows, and their pixels, are squares that start this far before its own pixels.
    int64_t margin, windows, pixels;
    char *memory; // null if a block's fits in shared memory
    int64_t block_bytes;
};

struct tile {
    const ssim_plan &plan;
    filter by;
    real *signals, *along_rows, *slopes;
    scaled_plane plane;
    plane_origin origin;
    int64_t offsets[SSIM_OPERANDS];
    int64_t top, left; // of its own pixels
};

// In reals, in the order of `tile`. The rows' moments make way for their filtered slopes.
struct tile_sizes {
    int64_t taps, signals, along_rows, slopes;
};

INLINE tile_sizes sizes_of(const ssim_plan &plan) {
    return {plan.task.window, SIGNALS * plan.pixels * plan.pixels,
            larger(MOMENTS * plan.pixels, SLOPE_PARTS * TILE_SIDE) * plan.windows,
            SLOPE_PARTS * plan.windows * plan.windows};
}

DEVICE row_values row_of(const tile &t, int which, int64_t row) {
    row_values line = t.plan.first[which];
    line.data += t.offsets[which] + row * t.plan.row_strides[which];
    return line;
}

// Shares a grid's cells among the threads, and then waits for them all.
template <class Visit> DEVICE void for_each_cell(int64_t rows, int64_t columns, Visit visit) {
    NO_UNROLL
    for (int64_t cell = threadIdx.x; cell < rows * columns; cell += BLOCK) {
        int64_t row = divide_index(cell, columns);
        visit(row, cell - row * columns, cell);
    }
    __syncthreads();
}

template <class Values> DEVICE void store_cell(real *to, int64_t pitch, Values values) {
    UNROLL
    for (int i = 0; i < COUNT_OF(values.of); i++)
        to[i * pitch] = values.of[i];
}

DEVICE bool lies_within(int64_t row, int64_t column, int64_t rows, int64_t columns) {
    return row >= 0 && row < rows && column >= 0 && column < columns;
}

DEVICE signals read_signals(const tile &t, int64_t row, int64_t column) {
    const scaled_plane &plane = t.plane;
    if (!lies_within(row, column, plane.height, plane.width))
        return {};
    int64_t at = row * plane.width + column;
    return plane.own[SUM] ? signals{{plane.own[SUM][at], plane.own[DIFFERENCE][at]}}
                          : signals_of(t.origin, value_at(row_of(t, PREDICTION, row), column),
                                       value_at(row_of(t, SSIM_TARGET, row), column));
}

DEVICE void pool_tile(const tile &t) {
    int64_t side = t.plan.pixels;
    for_each_cell(TILE_SIDE / 2, TILE_SIDE / 2, [&](int64_t i, int64_t j, int64_t) {
        int64_t row = t.top / 2 + i, column = t.left / 2 + j, width = t.plane.width / 2;
        if (!lies_within(row, column, t.plane.height / 2, width))
            return;
        UNROLL
        for (int k = 0; k < SIGNALS; k++) {
            const real *upper = t.signals + (k * side + 2 * i) * side + 2 * j;
            t.plane.next[k][row * width + column] = pooled(upper, upper + side);
        }
    });
}

DEVICE void compare_windows(const tile &t, running_sum *sum) {
    const ssim_plan &plan = t.plan;
    int64_t pixels = plan.pixels, windows = plan.windows, margin = plan.margin;
    int64_t area = pixels * windows; // of each moment along rows
    for_each_cell(pixels, pixels, [&](int64_t i, int64_t j, int64_t cell) {
        store_cell(t.signals + cell, pixels * pixels,
                   read_signals(t, t.top - margin + i, t.left - margin + j));
    });
    for_each_cell(pixels, windows, [&](int64_t i, int64_t j, int64_t cell) {
        UNROLL
        for (int k = 0; k < SIGNALS; k++) {
            real *mean = t.along_rows + k * area + cell;
            filter_moments(mean, mean + VARIANCE * area, t.by,
                           {t.signals + (k * pixels + i) * pixels + j + t.by.half, 1}, false, 0);
        }
    });
    for_each_cell(windows, windows, [&](int64_t i, int64_t j, int64_t cell) {
        moments own;
        UNROLL
        for (int k = 0; k < SIGNALS; k++)
            filter_moments(&own.of[k], &own.of[VARIANCE + k], t.by,
                           {t.along_rows + k * area + cell + t.by.half * windows, windows}, true,
                           VARIANCE * area);
        window_result found = {};
        if (lies_within(t.top - margin + i, t.left - margin + j, t.plane.height - 2 * t.by.half,
                        t.plane.width - 2 * t.by.half))
            found = compare_window(own, t.origin, t.plane.c1, t.plane.c2, t.plane.has_luminance);
        if (i >= margin && j >= margin)
            add_term(sum, found.dissimilarity);
        store_cell(t.slopes + cell, windows * windows, found.slope);
    });
}

DEVICE void emit_tile(const tile &t) {
    const scaled_plane &plane = t.plane;
    int64_t pixels = t.plan.pixels, windows = t.plan.windows, margin = t.plan.margin;
    auto signals_at = [&](int64_t row, int64_t own_column) {
        const real *first = t.signals + row * pixels + margin + own_column;
        return signals{{first[0], first[pixels * pixels]}};
    };
    for_each_cell(windows, TILE_SIDE, [&](int64_t i, int64_t j, int64_t cell) {
        filter_input from = {t.slopes + i * windows + j + t.by.half, 1};
        store_cell(t.along_rows + cell, windows * TILE_SIDE,
                   filter_slopes(t.by, from, windows * windows, signals_at(i + t.by.half, j)));
    });
    for_each_cell(TILE_SIDE, TILE_SIDE, [&](int64_t i, int64_t j, int64_t cell) {
        int64_t row = t.top + i, column = t.left + j;
        if (!lies_within(row, column, plane.height, plane.width))
            return;
        filter_input from = {t.along_rows + cell + t.by.half * TILE_SIDE, TILE_SIDE};
        linear_slope sum =
            filter_slopes(t.by, from, windows * TILE_SIDE, signals_at(margin + i, j));
        bool is_pooled = plane.next[SCALE_GRAD] &&
                         lies_within(row / 2, column / 2, plane.height / 2, plane.width / 2);
        real grad = pixel_gradient(
            sum.of[VALUE], plane.factor,
            is_pooled ? plane.next[SCALE_GRAD][row / 2 * (plane.width / 2) + column / 2] : 0);
        if (plane.own[SCALE_GRAD])
            plane.own[SCALE_GRAD][row * plane.width + column] = grad;
        else
            set_value(row_of(t, SSIM_GRAD, row), column, t.origin.unit * grad);
    });
}

OUT_OF_LINE real find_tap(const ssim_plan &plan, int distance) {
    return tap_at(&plan.task, distance);
}

__global__ void __launch_bounds__(BLOCK, 1) run_tiles(GRID_CONSTANT ssim_plan plan) {
    DYNAMIC_SHARED(shared);
    const ssim_task &task = plan.task;
    tile_sizes sizes = sizes_of(plan);
    real *taps = (real *)(plan.memory ? plan.memory + blockIdx.x * plan.block_bytes : shared);
    tile t = {plan, {taps, task.window / 2}, taps + sizes.taps};
    t.along_rows = t.signals + sizes.signals;
    t.slopes = t.along_rows + sizes.along_rows;
    for_each_cell(1, t.by.half + 1,
                  [&](int64_t, int64_t k, int64_t) { taps[k] = find_tap(plan, (int)k); });
    for (int64_t part = blockIdx.x; part < task.planes * plan.parts; part += gridDim.x) {
        t.plane = plane_at_scale(&task, part / plan.parts, plan.scale);
        find_offsets(plan.joint, part / plan.parts, t.offsets);
        t.origin = origin_of((real)task.unit,
                             value_at(row_of(t, PREDICTION, task.height / 2), task.width / 2),
                             value_at(row_of(t, SSIM_TARGET, task.height / 2), task.width / 2));
        int64_t across = divide_up(t.plane.width, TILE_SIDE);
        sum_alone own = {};
        for (int64_t number = part % plan.parts;
             number < across * divide_up(t.plane.height, TILE_SIDE); number += plan.parts) {
            t.top = number / across * TILE_SIDE;
            t.left = number % across * TILE_SIDE;
            compare_windows(t, &own.sum);
            if (task.emits)
                emit_tile(t);
            else if (t.plane.next[SUM])
                pool_tile(t);
        }
        own = reduce_block<false>(own);
        if (threadIdx.x == 0)
            plan.sums[plan.scale * task.planes * plan.parts + part] = sum_over(own.sum, 1);
    }
}

OUT_OF_LINE void finish(const ssim_plan &plan, int64_t plane) {
    finish_plane(&plan.task, plan.sums, plan.parts, plane);
}

__global__ void __launch_bounds__(BLOCK, 1) finish_planes(GRID_CONSTANT ssim_plan plan) {
    for (int64_t plane = grid_thread(); plane < plan.task.planes; plane += grid_threads())
        finish(plan, plane);
}

} // namespace

bool JOIN(cuda_ssim_, REAL_BITS)(context *ctx, const ssim_job *job) {
    const ssim_task &task = job->task;
    const view *x = job->arrays[PREDICTION];
    ssim_plan plan = {task};
    int order[MAX_DIMS];
    visiting_order(x, true, order);
    for (int k = 0; k < SSIM_OPERANDS && job->arrays[k]; k++) {
        const view *array = job->arrays[k];
        plan.first[k] = {array->data, broadcast_stride(array, x, x->ndim - 1), array->type};
        plan.row_strides[k] = broadcast_stride(array, x, x->ndim - 2);
    }
    plan.margin = task.emits ? task.window - 1 : 0;
    plan.windows = TILE_SIDE + plan.margin;
    plan.pixels = plan.windows + task.window - 1;
    plan.parts = smaller(divide_up(task.height, TILE_SIDE) * divide_up(task.width, TILE_SIDE),
                         divide_up(MOST_PARTS, task.planes));
    tile_sizes sizes = sizes_of(plan);
    plan.block_bytes = saturated_product(
        sizes.taps + sizes.signals + sizes.along_rows + sizes.slopes, sizeof(real));
    int64_t shared_bytes = plan.block_bytes <= USUAL_SHARED_BYTES ? plan.block_bytes : 0;
    int64_t blocks = smaller(grid_for(ctx, task.planes * plan.parts * BLOCK, 4),
                             larger(ALL_BLOCKS_BYTES / plan.block_bytes, 1));
    if (!blocks || !plan_layout(ctx, &plan.joint, job->arrays, x, order, x->ndim - 2))
        return false;
    plan.sums = (double *)cuda_scratch(ctx, task.scales * task.planes * plan.parts *
                                                (int64_t)sizeof(double));
    if (plan.sums && !shared_bytes)
        plan.memory = (char *)cuda_scratch(ctx, blocks * plan.block_bytes);
    bool fine = plan.sums && (shared_bytes || plan.memory);
    for (int step = 0; fine && step < task.scales; step++) {
        plan.scale = scale_at(&task, step);
        fine = launch(ctx, run_tiles, blocks, plan, BLOCK, shared_bytes);
    }
    return fine && (!task.measures || launch(ctx, finish_planes,
                                             smaller(divide_up(task.planes, BLOCK), blocks), plan));
}
