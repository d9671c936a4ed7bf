// Plans max pooling for cpu/kernels/pooling.c, with a scalar fallback for windows that fit no tile.
#include "cpu/cpu.h"
#include "cpu/pooling_plan.h"
#include "cpu/thread_pool.h"

#include <stdlib.h>

enum {
    L1_TILE_BYTES = 12 * 1024,
    L2_TILE_BYTES = 128 * 1024,
    MOST_LANES = 16,
    NARROW_ROW = 15, // fewer windows a row than this leave too many lanes idle
    MIN_CHUNK_BYTES = 64 * 1024,
    STREAMED_FROM_BYTES = 16 << 20,
};

// One window at a time

static uint64_t bits_at(const view *array, const char *element) {
    uint64_t bits = 0;
    int size = dtype_size(array->type);
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes have to come first");
    switch (size) {
    case 1: memcpy(&bits, element, 1); break;
    case 2: memcpy(&bits, element, 2); break;
    case 4: memcpy(&bits, element, 4); break;
    default: memcpy(&bits, element, 8); break;
    }
    return array->swapped ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

static void put_bits(const view *array, int64_t index, uint64_t bits) {
    if (array->swapped)
        swap_bytes((char *)&bits, 1, dtype_size(array->type));
    memcpy(view_element(array, index), &bits, (size_t)dtype_size(array->type));
}

static void pool_window(const pooling_job *job, int64_t number) {
    const view *x = job->x;
    window_axis rows = job->geometry.rows;
    window_axis columns = job->geometry.columns;
    int64_t plane = number / columns.windows / rows.windows;
    const char *first = x->data + plane / x->shape[PLANE] * x->strides[BATCH] +
                        plane % x->shape[PLANE] * x->strides[PLANE];
    taps down = taps_of(rows, number / columns.windows % rows.windows);
    taps across = taps_of(columns, number % columns.windows);
    int64_t best = 0;
    int64_t best_index = -1;
    uint64_t best_bits = 0;
    for (int64_t h = down.first; h < down.end; h += rows.dilation) {
        for (int64_t w = across.first; w < across.end; w += columns.dilation) {
            uint64_t bits = bits_at(x, first + h * x->strides[ROW] + w * x->strides[COLUMN]);
            int64_t rank = pooling_rank(bits, x->type);
            if (rank > best || best_index < 0) {
                best = rank;
                best_index = h * columns.size + w;
                best_bits = bits;
            }
        }
    }
    put_bits(job->y, number, best_bits);
    put_bits(job->argmax, number, (uint64_t)best_index);
}

static void pool_windows(void *job, int64_t chunk, int thread) {
    (void)thread;
    int64_t size = view_size(((const pooling_job *)job)->y);
    int64_t share = divide_up(size, MAX_CHUNKS);
    for (int64_t number = chunk * share; number < smaller((chunk + 1) * share, size); number++)
        pool_window(job, number);
}

// Blocks

// How many neighbouring windows fit in `room` positions.
static int64_t windows_within(window_axis axis, int64_t room) {
    return room < window_span(axis)
               ? 0
               : smaller((room - window_span(axis)) / axis.stride + 1, axis.windows);
}

// Takes whole rows of windows if a few of them fit in a tile of `room` positions. Returns the
// positions that a block covers, or 0 if not even one window fits.
static int64_t fit_block(pooling_plan *plan, int64_t room, int64_t spare_windows) {
    window_axis rows = plan->job->geometry.rows;
    window_axis columns = plan->job->geometry.columns;
    if (larger(rows.stride, columns.stride) > room)
        return 0;
    int64_t spare = spare_windows * columns.stride;
    int64_t fewest_rows =
        covered_by(rows, smaller(rows.windows, rows.stride < window_span(rows) ? 4 : 1));
    int64_t across = windows_within(columns, room / fewest_rows - spare);
    if (across < smaller(columns.windows, larger(spare_windows, 1)))
        return 0;
    int64_t pitch = covered_by(columns, across) + spare;
    plan->block[COLUMN] = across;
    plan->block[ROW] = larger(windows_within(rows, room / pitch), 1);
    return covered_by(rows, plan->block[ROW]) * pitch;
}

// The three functions below return the number of keys in a tile, or 0 if the windows fit none.

// Every tile is a row. A last vector of windows may read up to MOST_LANES strides past it.
static int64_t fit_separably(pooling_plan *plan, int key_size) {
    const view *x = plan->job->x;
    window_axis columns = plan->job->geometry.columns;
    int64_t large = L2_TILE_BYTES / key_size;
    int64_t small = L1_TILE_BYTES / key_size;
    if (window_span(columns) > large || columns.stride > large)
        return 0;
    int64_t spare = MOST_LANES * columns.stride;
    int64_t across =
        windows_within(columns, smaller(larger(small, 4 * window_span(columns)), large - spare));
    across = smaller(across, large / 2); // their indices may be twice as wide as keys
    if (across == 0)
        return 0;
    plan->lanes = SEPARABLE;
    plan->block[COLUMN] = across;
    plan->block[ROW] = larger(smaller(small / 2 / across, plan->job->y->shape[ROW]), 1);
    int64_t plane = larger(x->shape[ROW] * x->shape[COLUMN], plan->block[ROW] * across);
    plan->block[PLANE] = larger(smaller(4 * small / plane, x->shape[PLANE]), 1);
    return larger(covered_by(columns, across) + spare, small);
}

// An estimate for one row of windows, in comparisons of 8 lanes. Separably, channels-last rows are
// gathered, the second step must break ties and may gather too, and a row takes some setting up.
static bool is_cheaper_separably(const pooling_job *job, bool across_planes, bool channels_last) {
    window_axis rows = job->geometry.rows;
    window_axis columns = job->geometry.columns;
    double height = (double)smaller(rows.kernel, rows.size);
    double vectors = (double)divide_up(columns.windows, 8);
    double direct = height * (double)smaller(columns.kernel, columns.size) *
                    (across_planes ? (double)columns.windows / 8 : vectors);
    double down = height * (double)divide_up(columns.size, 8) * (channels_last ? 12 : 1);
    double per_column = columns.stride == 1 ? 2 : columns.dilation == 1 ? 2.25 : 4.5;
    double across = per_column * (double)columns.kernel * vectors;
    double setup = 40;
    return down + across + setup < direct;
}

static int64_t fit_directly(pooling_plan *plan, int key_size, bool channels_last) {
    const view *x = plan->job->x;
    const view *y = plan->job->y;
    int64_t planes = x->shape[PLANE];
    int64_t large = L2_TILE_BYTES / key_size;
    plan->lanes = ACROSS_PLANES;
    for (int64_t most = 256; channels_last && most >= MOST_LANES; most /= 4) {
        plan->block[PLANE] = smaller(planes, most);
        int64_t positions = fit_block(plan, large / plan->block[PLANE], 0);
        if (positions)
            return positions * plan->block[PLANE];
    }
    int64_t padded_plane = round_up(
        larger(x->shape[ROW] * x->shape[COLUMN], y->shape[ROW] * y->shape[COLUMN]), MOST_LANES);
    if (planes >= 8 && y->shape[COLUMN] < NARROW_ROW && padded_plane * MOST_LANES <= large &&
        larger(plan->job->geometry.rows.dilation, plan->job->geometry.columns.dilation) <= large) {
        plan->lanes = TRANSPOSED;
        int64_t fitting = 2 * L1_TILE_BYTES / key_size / padded_plane;
        plan->block[PLANE] = fitting >= 4 * MOST_LANES       ? 4 * MOST_LANES
                             : fitting >= 3 * MOST_LANES / 2 ? 2 * MOST_LANES
                                                             : MOST_LANES;
        plan->block[ROW] = y->shape[ROW];
        plan->block[COLUMN] = y->shape[COLUMN];
        return padded_plane * plan->block[PLANE];
    }
    plan->lanes = ALONG_ROWS;
    plan->block[PLANE] = 1;
    if (plan->job->geometry.columns.stride > 2)
        return 0;
    int64_t keys = fit_block(plan, L1_TILE_BYTES / key_size, MOST_LANES);
    return keys && plan->block[COLUMN] >= smaller(y->shape[COLUMN], 128)
               ? keys
               : fit_block(plan, large, MOST_LANES);
}

static bool covers_all(window_axis axis) {
    taps inside = taps_of(axis, 0);
    return axis.windows == 1 && axis.dilation == 1 && inside.first == 0 && inside.end == axis.size;
}

static int64_t fit_whole_planes(pooling_plan *plan, int key_size) {
    const view *x = plan->job->x;
    int64_t size = x->shape[ROW] * x->shape[COLUMN];
    int64_t fitting = L2_TILE_BYTES / key_size / size;
    fitting -= fitting % (fitting < MOST_LANES ? 4 : MOST_LANES);
    if (size < 2 * MOST_LANES || fitting == 0 || x->shape[PLANE] < MOST_LANES / 2 ||
        !covers_all(plan->job->geometry.rows) || !covers_all(plan->job->geometry.columns))
        return 0;
    plan->lanes = WHOLE_PLANES;
    plan->block[ROW] = plan->block[COLUMN] = 1;
    plan->block[PLANE] = smaller(fitting, x->shape[PLANE]);
    return plan->block[PLANE] * size;
}

static int64_t choose_blocks(pooling_plan *plan, int key_size) {
    const view *x = plan->job->x;
    plan->block[BATCH] = 1;
    if (x->shape[ROW] * x->shape[COLUMN] > INT32_MAX)
        return 0;
    bool channels_last =
        x->shape[PLANE] >= 8 &&
        llabs(x->strides[PLANE]) < smaller(llabs(x->strides[ROW]), llabs(x->strides[COLUMN]));
    int64_t whole = channels_last ? 0 : fit_whole_planes(plan, key_size);
    if (whole)
        return whole;
    int64_t direct = fit_directly(plan, key_size, channels_last);
    if (direct && !is_cheaper_separably(plan->job, plan->lanes != ALONG_ROWS, channels_last))
        return direct;
    int64_t separable = fit_separably(plan, key_size);
    return separable ? separable : direct;
}

static bool pool(context *ctx, const pooling_job *job) {
    const kernel_set *kernels =
        kernels_for(dtype_size(job->x->type) == 8 ? DT_FLOAT64 : DT_FLOAT32);
    int key_size = dtype_size(kernels->compute);
    pooling_plan plan = {.job = job, .block_count = 1};
    int64_t keys = choose_blocks(&plan, key_size);
    if (keys == 0) {
        bool is_small = view_size(job->x) < MIN_CHUNK_BYTES / 16;
        int64_t chunks = smaller(view_size(job->y), MAX_CHUNKS);
        parallel_for(chunks, is_small ? 1 : threads_for(chunks), pool_windows, (void *)job);
        return true;
    }
    for (int axis = 0; axis < POOLING_DIMS; axis++) {
        plan.blocks[axis] = divide_up(job->y->shape[axis], plan.block[axis]);
        plan.block_count *= plan.blocks[axis];
    }
    plan.tile_keys = keys;
    plan.chunk_blocks = larger(divide_up(MIN_CHUNK_BYTES / key_size,
                                         plan.lanes == SEPARABLE
                                             ? larger(keys, view_size(job->x) / plan.block_count)
                                             : keys),
                               divide_up(plan.block_count, MAX_CHUNKS));
    plan.streams = view_size(job->y) >= STREAMED_FROM_BYTES / 16;
    int order[MAX_DIMS];
    view flat;
    stride_order(job->x, order);
    view_flatten(&flat, job->x, job->x, order, POOLING_DIMS);
    plan.dense_end =
        view_is_run(&flat) ? (uintptr_t)(flat.data + flat.shape[0] * flat.strides[0]) : 0;
    // The raw tile also holds the block's indices as int64. An odd number of cache lines keeps the
    // tiles from aliasing in the cache.
    int64_t windows = plan.block[PLANE] * plan.block[ROW] * plan.block[COLUMN];
    plan.tile_bytes = round_up(larger(keys * key_size, windows * 8) + POOLING_SLACK * 8, 64) | 64;
    int64_t chunks = divide_up(plan.block_count, plan.chunk_blocks);
    int threads = threads_for(chunks);
    plan.tiles = cpu_scratch(ctx, threads * tiles_per_thread(&plan) * plan.tile_bytes);
    if (plan.tiles)
        parallel_for(chunks, threads, kernels->pooling->run_chunk, &plan);
    return plan.tiles != NULL;
}

static void swap_axes(view *array, int a, int b) {
    int64_t size = array->shape[a];
    int64_t stride = array->strides[a];
    array->shape[a] = array->shape[b];
    array->strides[a] = array->strides[b];
    array->shape[b] = size;
    array->strides[b] = stride;
}

// Vectors run along rows or across planes, so a single column is pooled as a row, which gives the
// same indices, and a batch of few planes as many planes.
bool cpu_pooling(context *ctx, const pooling_job *job) {
    bool is_column = job->x->shape[COLUMN] == 1;
    bool few_planes = job->x->shape[PLANE] < smaller(job->x->shape[BATCH], 8);
    if (!is_column && !few_planes)
        return pool(ctx, job);
    view arrays[3];
    for (int i = 0; i < 3; i++) {
        view_assign(&arrays[i], i == 0 ? job->x : i == 1 ? job->y : job->argmax);
        if (is_column)
            swap_axes(&arrays[i], ROW, COLUMN);
        if (few_planes)
            swap_axes(&arrays[i], BATCH, PLANE);
    }
    pooling_geometry turned = {job->geometry.columns, job->geometry.rows};
    return pool(ctx, &(pooling_job){&arrays[0], &arrays[1], &arrays[2],
                                    is_column ? turned : job->geometry});
}
