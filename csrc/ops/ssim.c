// The SSIM and MS-SSIM losses.
#include "ops/items.h"
#include "ops/rows.h"

#include <stdlib.h>

enum { LARGEST_WINDOW = 65535 };

static bool is_multi_scale(const op_call *c) { return c->scale_weights->given; }

static int count_scales(const op_call *c) {
    return is_multi_scale(c) ? c->scale_weights->numbers.count : 1;
}

static bool require_scale_weights(op_call *c) {
    int scales = count_scales(c);
    if (scales < 1 || scales > MOST_SCALES)
        return fail(&c->failed, VALUE_ERROR, "scale_weights has %d items, expected 1 to %d", scales,
                    MOST_SCALES);
    for (int scale = 0; is_multi_scale(c) && scale < scales; scale++) {
        double weight = c->scale_weights->numbers.values[scale];
        if (!(weight >= 0 && weight <= 1e30))
            return fail(&c->failed, VALUE_ERROR, "scale_weights holds %s, expected 0 to 1e30",
                        number_text(weight, DT_FLOAT64).text);
    }
    return true;
}

// The smaller stride is the columns'. The window is symmetric, so that only helps the speed.
static void find_image_axes(const op_call *c, int *rows, int *columns) {
    const view *x = &c->x->array;
    int first = c->classes.axis;
    int second = __builtin_ctzll(c->classes.more_axes);
    bool swaps = llabs(x->strides[first]) < llabs(x->strides[second]);
    *rows = swaps ? second : first;
    *columns = swaps ? first : second;
}

static bool require_room_for_windows(op_call *c) {
    const view *x = &c->x->array;
    long long window = c->window_size->integer;
    if (window < 1 || window > LARGEST_WINDOW || window % 2 == 0)
        return fail(&c->failed, VALUE_ERROR, "window_size is %lld, expected an odd number, 1 to %d",
                    window, LARGEST_WINDOW);
    long long height = x->shape[c->classes.axis];
    long long width = x->shape[__builtin_ctzll(c->classes.more_axes)];
    long long least = window << (count_scales(c) - 1);
    if (height >= least && width >= least)
        return true;
    char scales[80] = "";
    if (count_scales(c) > 1)
        (void)snprintf(scales, sizeof scales, " at each of %d scales", count_scales(c));
    return fail(&c->failed, VALUE_ERROR,
                "prediction has shape %s, whose planes are %lld x %lld, expected at least %lld x "
                "%lld for a window of %lld%s%s",
                shape_text(x).text, height, width, least, least, window, scales,
                width <= 4 && x->ndim > 2 ? "; for channels last, pass axis=(-3, -2)" : "");
}

static bool plan_ssim(op_call *c) {
    const view *axes = &c->axis->array;
    if (axes->ndim != 2)
        return fail(&c->failed, VALUE_ERROR, "axis is %s, expected the two axes of a plane",
                    tuple_text(axes->shape, axes->ndim).text);
    if (c->x->array.ndim < 2)
        return fail(&c->failed, VALUE_ERROR,
                    "prediction has shape %s, expected the two axes of a plane",
                    shape_text(&c->x->array).text);
    return find_class_axis(c, axes->shape[0]) && find_class_axis(c, axes->shape[1]) &&
           require_same_shape(c, c->target, c->x) && require_scale_weights(c) &&
           require_room_for_windows(c) && plan_training_results(c);
}

static const view *with_image_last(view *to, const view *array, int rows, int columns) {
    view_assign(to, array);
    view_drop_axis(to, (int)larger(rows, columns));
    view_drop_axis(to, (int)smaller(rows, columns));
    for (int i = 0; i < 2; i++, to->ndim++) {
        to->shape[to->ndim] = array->shape[i ? columns : rows];
        to->strides[to->ndim] = array->strides[i ? columns : rows];
    }
    return to;
}

static void describe_window(ssim_task *task, const op_call *c) {
    double sigma = as_computed(c, c->sigma->real);
    double sum = 1;
    task->window = (int)c->window_size->integer;
    task->tap_exponent = fmax(-0.5 / sigma / sigma, -1e6); // finite, for the distance 0
    for (int distance = task->window / 2; distance > 0; distance--)
        sum += 2 * exp(task->tap_exponent * distance * distance);
    task->central_tap = 1 / sum;

    double range = as_computed(c, c->data_range->real);
    task->unit = ldexp(1, -ilogb(range));
    range *= task->unit;
    task->c1 = (0.01 * range) * (0.01 * range);
    task->c2 = (0.03 * range) * (0.03 * range);
}

static bool allocate_scales(op_call *c, ssim_job *job) {
    ssim_task *task = &job->task;
    int64_t size = dtype_size(job->compute);
    int arrays = c->output ? SCALE_GRAD + 1 : SIGNALS;
    for (int scale = 0; scale < task->scales; scale++) {
        task->powers[scale] = c->scale_weights->numbers.values[scale];
        int64_t pixels = task->planes * (task->height >> scale) * (task->width >> scale);
        if (scale > 0)
            task->smaller[scale] =
                c->ctx.backend->scratch(&c->ctx, saturated_product(pixels, arrays * size));
        if (scale > 0 && !task->smaller[scale])
            return false;
    }
    task->slopes = c->ctx.backend->scratch(&c->ctx, task->planes * task->scales * size);
    return task->slopes != NULL;
}

static bool run_pass(op_call *c, ssim_job *job, bool measures, bool emits) {
    job->task.measures = measures;
    job->task.emits = emits;
    return job->task.planes == 0 || !(measures || emits) || c->ctx.backend->ssim(&c->ctx, job);
}

static bool run_ssim(op_call *c) {
    const view *x = &c->x->array;
    int rows = 0;
    int columns = 0;
    find_image_axes(c, &rows, &columns);
    view planes;
    shape_of_rows(&planes, c, false);
    item_work items;
    if (!start_items(c, &items, &planes))
        return false;
    ssim_job job = {{view_size(&planes), x->shape[rows], x->shape[columns],
                     .scales = count_scales(c), .is_product = is_multi_scale(c),
                     .items = items.arrays},
                    compute_dtype(x->type)};
    const view *given[SSIM_OPERANDS] = {x, &c->target->array, array_of(c->output)};
    view moved[SSIM_OPERANDS];
    for (int k = 0; k < SSIM_OPERANDS && given[k]; k++)
        job.arrays[k] = with_image_last(&moved[k], given[k], rows, columns);
    describe_window(&job.task, c);
    bool emits = c->output != NULL;
    if (is_multi_scale(c) && !(allocate_scales(c, &job) && run_pass(c, &job, true, false)))
        return false;
    return find_item_factors(c, &items) && run_pass(c, &job, !is_multi_scale(c), emits) &&
           give_item_losses(c, &items);
}

// Tiles read their neighbours' pixels, so a gradient cannot go straight over an image.
// clang-format off
#define SSIM_PARAMETERS \
    {"prediction", ARRAY, AS(x), .shared = true}, NAMED(target, ARRAY, .shared = true), \
    NAMED(data_range, REAL, .rule = POSITIVE | BOUNDED), NAMED(window_size, INTEGER), \
    NAMED(sigma, REAL, .rule = POSITIVE | BOUNDED), NAMED(axis, AXES), ROW_TRAINING_PARAMETERS
const op ssim_ops[] = {
    {"ssim_loss", plan_ssim, run_ssim, .parameters = {SSIM_PARAMETERS}},
    {"ms_ssim_loss", plan_ssim, run_ssim, .parameters = {NAMED(scale_weights, NUMBERS), SSIM_PARAMETERS}},
    {NULL},
};
// clang-format on
