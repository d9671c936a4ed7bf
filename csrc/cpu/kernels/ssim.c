// Runs an ssim_job. A thread sweeps down a tile of a plane once, with rings of its last rows, and
// a vector holds neighbouring columns. Tiles depend on the plane's size alone.
#include "math/ssim.h"

#include "cpu/cpu.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"
#include "math/running_sum.h"

// A tile repeats a window's width of its neighbours' work on each side, and its rings stay in L2.
enum { TILE_SIDE = 384, TILE_SIDE_IN_WINDOWS = 8, PIXELS_PER_THREAD = 8192 };
// Filtering this many rows down the columns at once reads the rings from L2 a third as often.
enum { STEP_ROWS = 4 };

// A thread's memory has rows of one length. After three rings, it has these:
enum {
    SLOPE_ROWS,              // a row of windows' slopes
    DOWN_ROWS = SLOPE_PARTS, // what a filter down the columns has given for each row of a step
    DISSIMILARITY_ROW = DOWN_ROWS + STEP_ROWS * MOMENTS,
    PIXEL_ROW,
    OTHER_ROWS,
};

typedef struct {
    const ssim_job *job;
    view planes[SSIM_OPERANDS]; // the first pixel of each
    real *taps;
    int scale;
    int64_t tile_side, parts;
    double *sums; // as finish_plane takes them
    int64_t pitch, thread_bytes;
    char *memory;
} ssim_plan;

// A tile's rows or columns. A window has the number of its first pixel.
typedef struct {
    int64_t first, end;               // of its own pixels. The first is even, for pooling
    int64_t first_window, end_window; // its own and, for a gradient, those that reach into it
} span;

typedef struct {
    const ssim_plan *plan;
    int64_t number; // of the plane
    scaled_plane plane;
    plane_origin origin;
    span rows, columns;
    int64_t windows; // in a row
    filter by;
    int64_t window, pitch;
    // Rings of the signals, of their moments along rows, and of the slopes filtered along rows.
    real *signals, *moments, *filtered;
    real *other;
    int64_t *offsets;
} tile;

static int64_t count_spans(const ssim_plan *plan, int64_t size) {
    return larger((size + plan->tile_side / 2) / plan->tile_side, 1);
}

static span span_of(const ssim_plan *plan, int64_t size, int64_t number) {
    const ssim_task *task = &plan->job->task;
    int64_t count = count_spans(plan, size);
    span found = {size * number / count & -2,
                  number + 1 < count ? size * (number + 1) / count & -2 : size};
    found.first_window = larger(found.first - (task->emits ? task->window - 1 : 0), 0);
    found.end_window = smaller(found.end, size - task->window + 1);
    return found;
}

static view row_of(const ssim_plan *plan, int which, int64_t plane, int64_t row) {
    const view *array = plan->job->arrays[which];
    view line; // not cleared, as a view is large
    line.data = view_element(&plan->planes[which], plane) + row * array->strides[array->ndim - 2];
    line.type = array->type;
    line.swapped = array->swapped;
    line.ndim = 1;
    line.shape[0] = array->shape[array->ndim - 1];
    line.strides[0] = array->strides[array->ndim - 1];
    return line;
}

static void read_pixels(const ssim_plan *plan, int which, int64_t plane, int64_t row, int64_t first,
                        int64_t count, real *to) {
    view line = row_of(plan, which, plane, row);
    read_reals(kernels_for(REAL_DTYPE), (char *)to, &line, first, count);
}

INLINE int64_t rows_in_ring(int64_t window) { return window + STEP_ROWS - 1; }

// Where a row starts in a ring that has `arrays` for each. It may lie up to a window above the
// plane.
INLINE int64_t offset_in_ring(const tile *t, int64_t row, int arrays) {
    return (row + t->window) % rows_in_ring(t->window) * arrays * t->pitch;
}

INLINE real *signals_in(const tile *t, int64_t row) {
    return t->signals + offset_in_ring(t, row, SIGNALS);
}

NOINLINE void load_signals(const tile *t, int64_t row) {
    real *to = signals_in(t, row);
    int64_t first = t->columns.first_window;
    int64_t count = t->windows + t->window - 1;
    for (int i = 0; i < SIGNALS; i++)
        if (t->plane.own[i])
            memcpy(to + i * t->pitch, t->plane.own[i] + row * t->plane.width + first,
                   (size_t)count * sizeof(real));
        else
            read_pixels(t->plan, PREDICTION + i, t->number, row, first, count, to + i * t->pitch);
    if (t->plane.own[SUM])
        return;
    const plane_origin origin = t->origin;
    for (int64_t at = 0, pitch = t->pitch; at < count; at += LANES) {
        signals found = signals_of(origin, load(to + at), load(to + pitch + at));
        FOR_VECTORS(SIGNALS) store(to + v * pitch + at, found.of[v]);
    }
}

static void pool_rows(const tile *t, int64_t lower_row) {
    int64_t count = (t->columns.end - t->columns.first) / 2;
    for (int i = 0; i < SIGNALS; i++) {
        const real *upper = signals_in(t, lower_row - 1) + i * t->pitch;
        const real *lower = signals_in(t, lower_row) + i * t->pitch;
        real *to = t->plane.next[i] + lower_row / 2 * (t->plane.width / 2) + t->columns.first / 2;
        for (int64_t at = 0; at < count; at++)
            to[at] = pooled(upper + 2 * at, lower + 2 * at);
    }
}

// The columns of a ring, from that row on.
INLINE filter_input down_ring(const tile *t, const real *ring, int arrays, int64_t row) {
    for (int64_t k = 0; k < rows_in_ring(t->window); k++)
        t->offsets[k] = offset_in_ring(t, row + k, arrays);
    return (filter_input){ring, 0, t->offsets + t->by.half};
}

INLINE filter_input moved(filter_input from, int64_t reals, int64_t rows) {
    return (filter_input){from.middle + reals, from.step, from.step ? NULL : from.offsets + rows};
}

// Filters both signals of a row, or down the columns those of several `rows`.
INLINE void filter_moment_rows(const tile *t, real *to, filter_input from, int64_t rows) {
    const filter by = t->by;
    const int64_t pitch = t->pitch;
    for (int64_t first = 0; first < SIGNALS * pitch; first += pitch)
        for (int64_t at = first, end = first + t->windows; at < end; at += FILTER_REALS)
            for (int64_t row = 0; row < rows; row++) {
                real *means = to + row * MOMENTS * pitch + at;
                filter_moments(means, means + VARIANCE * pitch, by, moved(from, at, row),
                               from.step == 0, VARIANCE * pitch);
            }
}

NOINLINE void measure_along_row(const tile *t, int64_t row) {
    filter_moment_rows(t, t->moments + offset_in_ring(t, row, MOMENTS),
                       (filter_input){signals_in(t, row) + t->by.half, 1}, 1);
}

// A row of slopes has zeros on both sides, for the windows that the plane lacks.
NOINLINE void compare_row(const tile *t, const real *down) {
    const int64_t pitch = t->pitch;
    const int64_t windows = t->windows;
    real *dissimilarities = t->other + DISSIMILARITY_ROW * pitch;
    real *slopes = t->other + SLOPE_ROWS * pitch + t->window - 1;
    const scaled_plane plane = t->plane;
    const plane_origin origin = t->origin;
    const bool emits = t->plan->job->task.emits;
    for (int64_t at = 0; at < windows; at += LANES) {
        moments own;
        FOR_VECTORS(MOMENTS) own.of[v] = load(down + v * pitch + at);
        window_result found = compare_window(own, origin, plane.c1, plane.c2, plane.has_luminance);
        store(dissimilarities + at, found.dissimilarity);
        if (emits)
            FOR_VECTORS(SLOPE_PARTS) store(slopes + v * pitch + at, found.slope.of[v]);
    }
    store(dissimilarities + windows, K(0));
    FOR_VECTORS(SLOPE_PARTS) store(slopes + v * pitch + windows, K(0));
}

static double sum_own_windows(const tile *t) {
    const real *dissimilarities = t->other + DISSIMILARITY_ROW * t->pitch;
    lane_sum running = no_sum();
    for (int64_t at = t->columns.first - t->columns.first_window; at < t->windows; at += LANES)
        add_finite(&running, load(dissimilarities + at));
    return sum_lanes(running.sum);
}

INLINE signals load_both(const real *from, int64_t pitch) {
    return (signals){{load(from), load(from + pitch)}};
}

// Of the tile's own columns, around the pixels of the windows' middle row.
NOINLINE void filter_along_row(const tile *t, int64_t row) {
    const int64_t pitch = t->pitch;
    const filter by = t->by;
    real *to = t->filtered + offset_in_ring(t, row, SLOPE_PARTS);
    if (row >= t->rows.end_window) {
        memset(to, 0, (size_t)(SLOPE_PARTS * pitch) * sizeof(real));
        return;
    }
    int64_t skipped = t->columns.first - t->columns.first_window;
    filter_input from = {t->other + SLOPE_ROWS * pitch + skipped + by.half, 1};
    const real *own = signals_in(t, row + by.half) + skipped;
    for (int64_t at = 0, count = t->columns.end - t->columns.first; at < count; at += LANES) {
        linear_slope sum = filter_slopes(by, moved(from, at, 0), pitch, load_both(own + at, pitch));
        FOR_VECTORS(SLOPE_PARTS) store(to + v * pitch + at, sum.of[v]);
    }
}

NOINLINE void emit_row(const tile *t, int64_t row, const real *slopes) {
    const scaled_plane *plane = &t->plane;
    int64_t first = t->columns.first;
    int64_t count = t->columns.end - first;
    real *pixels = t->other + PIXEL_ROW * t->pitch;
    memset(pixels, 0, (size_t)count * sizeof(real));
    if (plane->next[SCALE_GRAD] && row / 2 < plane->height / 2) {
        const real *of_pooled = plane->next[SCALE_GRAD] + row / 2 * (plane->width / 2) + first / 2;
        for (int64_t at = 0; at < count / 2; at++)
            pixels[2 * at] = pixels[2 * at + 1] = of_pooled[at];
    }
    const real unit = plane->own[SCALE_GRAD] ? 1 : t->origin.unit;
    const real factor = plane->factor;
    for (int64_t at = 0; at < count; at += LANES)
        store(pixels + at,
              splat(unit) * pixel_gradient(load(slopes + at), factor, load(pixels + at)));
    if (plane->own[SCALE_GRAD]) {
        memcpy(plane->own[SCALE_GRAD] + row * plane->width + first, pixels,
               (size_t)count * sizeof(real));
        return;
    }
    view line = row_of(t->plan, SSIM_GRAD, t->number, row);
    write_reals(kernels_for(REAL_DTYPE), &line, first, count, (char *)pixels);
}

// Takes the rows of windows from `first` up to `end` as far as their slopes along the row.
NOINLINE void compare_rows(const tile *t, int64_t first, int64_t end, compensated *sum) {
    const ssim_task *task = &t->plan->job->task;
    int64_t end_window = smaller(end, t->rows.end_window);
    real *down = t->other + DOWN_ROWS * t->pitch;
    filter_moment_rows(t, down, down_ring(t, t->moments, MOMENTS, first), end_window - first);
    for (int64_t row = first; row < end; row++, down += MOMENTS * t->pitch) {
        if (row < end_window)
            compare_row(t, down);
        if (row < end_window && row >= t->rows.first && task->measures)
            compensated_add(sum, sum_own_windows(t));
        if (task->emits)
            filter_along_row(t, row);
    }
}

NOINLINE void emit_rows(const tile *t, int64_t first, int64_t end) {
    const int64_t pitch = t->pitch;
    const filter by = t->by;
    real *down = t->other + DOWN_ROWS * pitch;
    const real *own[STEP_ROWS];
    for (int64_t row = 0; row < STEP_ROWS; row++)
        own[row] = signals_in(t, first + row) + t->columns.first - t->columns.first_window;
    filter_input from = down_ring(t, t->filtered, SLOPE_PARTS, first - t->window + 1);
    for (int64_t at = 0, count = t->columns.end - t->columns.first; at < count; at += LANES)
        for (int64_t row = 0; row < end - first; row++)
            store(down + row * pitch + at,
                  filter_slopes(by, moved(from, at, row), pitch, load_both(own[row] + at, pitch))
                      .of[VALUE]);
    for (int64_t row = first; row < end; row++, down += pitch)
        emit_row(t, row, down);
}

// Returns the sum of the tile's own windows.
static double sweep(const tile *t) {
    const ssim_task *task = &t->plan->job->task;
    const span rows = t->rows;
    compensated sum = {0};
    int64_t loaded = rows.first_window;
    for (int64_t first = loaded; first < rows.end; first += STEP_ROWS) {
        int64_t end = smaller(first + STEP_ROWS, rows.end);
        for (; loaded < smaller(end, rows.end_window) + t->window - 1; loaded++) {
            load_signals(t, loaded);
            if (task->measures && t->plane.next[SUM] && loaded % 2 && loaded < rows.end)
                pool_rows(t, loaded);
            measure_along_row(t, loaded);
        }
        compare_rows(t, first, end, &sum);
        if (task->emits && end > rows.first)
            emit_rows(t, larger(first, rows.first), end);
    }
    return compensated_value(sum);
}

static int64_t count_tiles(const ssim_plan *plan) {
    const ssim_task *task = &plan->job->task;
    return count_spans(plan, task->height >> plan->scale) *
           count_spans(plan, task->width >> plan->scale);
}

static void run_tile(void *shared_plan, int64_t number, int thread) {
    const ssim_plan *plan = shared_plan;
    const ssim_task *task = &plan->job->task;
    int64_t ring = rows_in_ring(task->window);
    int64_t part = number % count_tiles(plan);
    tile t = {plan, number / count_tiles(plan), .by = {plan->taps, task->window / 2}, task->window,
              plan->pitch};
    t.plane = plane_at_scale(task, t.number, plan->scale);
    int64_t across = count_spans(plan, t.plane.width);
    t.rows = span_of(plan, t.plane.height, part / across);
    t.columns = span_of(plan, t.plane.width, part % across);
    t.windows = t.columns.end_window - t.columns.first_window;
    real middle[2];
    for (int i = 0; i < 2; i++)
        read_pixels(plan, PREDICTION + i, t.number, task->height / 2, task->width / 2, 1,
                    &middle[i]);
    t.origin = origin_of((real)task->unit, middle[0], middle[1]);

    t.signals = memset(plan->memory + thread * plan->thread_bytes, 0, (size_t)plan->thread_bytes);
    t.moments = t.signals + ring * SIGNALS * t.pitch;
    t.filtered = t.moments + ring * MOMENTS * t.pitch;
    t.other = t.filtered + ring * SLOPE_PARTS * t.pitch;
    t.offsets = (int64_t *)(t.other + OTHER_ROWS * t.pitch);
    plan->sums[(plan->scale * task->planes + t.number) * plan->parts + part] = sweep(&t);
}

static bool run(context *ctx, const ssim_job *job) {
    const ssim_task *task = &job->task;
    int64_t window = task->window;
    ssim_plan plan = {job, .tile_side = larger(TILE_SIDE, TILE_SIDE_IN_WINDOWS * window)};
    const view *x = job->arrays[PREDICTION];
    int order[MAX_DIMS];
    visiting_order(x, true, order);
    for (int k = 0; k < SSIM_OPERANDS && job->arrays[k]; k++)
        view_flatten(&plan.planes[k], job->arrays[k], x, order, x->ndim - 2);
    plan.parts = count_tiles(&plan);
    // An odd number of cache lines spreads a ring's column over the cache's sets.
    int64_t columns = smaller(task->width, plan.tile_side * 3 / 2 + 2) + 2 * window + FILTER_REALS;
    plan.pitch = (divide_up(columns * (int64_t)sizeof(real), CACHE_LINE) | 1) * CACHE_LINE /
                 (int64_t)sizeof(real);
    plan.thread_bytes =
        saturated_product(rows_in_ring(window) * (SIGNALS + MOMENTS + SLOPE_PARTS) + OTHER_ROWS,
                          plan.pitch * (int64_t)sizeof(real)) +
        round_up(rows_in_ring(window) * (int64_t)sizeof(int64_t), CACHE_LINE);
    int threads =
        threads_for(smaller(task->planes * plan.parts, divide_up(view_size(x), PIXELS_PER_THREAD)));
    int64_t sum_bytes = task->scales * task->planes * plan.parts * (int64_t)sizeof(double);
    plan.memory = cpu_scratch(ctx, saturated_product(threads, plan.thread_bytes));
    plan.sums = plan.memory ? cpu_scratch(ctx, sum_bytes) : NULL;
    plan.taps = plan.sums ? cpu_scratch(ctx, window * (int64_t)sizeof(real)) : NULL;
    if (!plan.taps)
        return false;
    memset(plan.sums, 0, (size_t)sum_bytes);
    for (int k = 0; k <= window / 2; k++)
        plan.taps[k] = tap_at(task, k);
    for (int step = 0; step < task->scales; step++) {
        plan.scale = scale_at(task, step);
        parallel_for(task->planes * count_tiles(&plan), threads, run_tile, &plan);
    }
    for (int64_t plane = 0; task->measures && plane < task->planes; plane++)
        finish_plane(task, plan.sums, plan.parts, plane);
    return true;
}

const ssim_kernels KERNEL_TABLE(ssim) = {run};
