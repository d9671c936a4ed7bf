// Max pooling with argmax, and its gradient.
#include "ops/checks.h"

// Sizes up to here can be added and subtracted without overflow.
#define LARGEST_SPAN ((int64_t)1 << 62)

// What is pooled. The gradient has only its shape, and has `grad` as its main operand.
static const view *input_of(const op_call *c) {
    return &(c->input->given ? c->input : c->x)->array;
}

static bool refuse_pair(op_call *c, const argument *pair, const char *expected) {
    return fail(&c->failed, VALUE_ERROR, "%s is %s, expected %s", name_of(pair),
                tuple_text(pair->array.shape, 2).text, expected);
}

// Padding is at most half a window, so the windows' starts cover less than the input's size, but
// for the last. Where a dilation steps over the input, they thus cross into its gap only once.
static bool has_window_of_padding(window_axis axis) {
    int64_t to_gap = larger(axis.size - taps_of(axis, 0).first, 0);
    int64_t suspects[] = {smaller(divide_up(to_gap, axis.stride), axis.windows - 1),
                          axis.windows - 1};
    for (int i = 0; i < COUNT_OF(suspects); i++)
        if (taps_of(axis, suspects[i]).first >= taps_of(axis, suspects[i]).end)
            return true;
    return false;
}

static bool plan_axis(op_call *c, window_axis *found, int side) {
    const view *x = input_of(c);
    const argument *strides = c->strides->given ? c->strides : c->kernel_size;
    window_axis axis = {.size = x->shape[x->ndim - 2 + side],
                        .kernel = c->kernel_size->array.shape[side],
                        .stride = strides->array.shape[side],
                        .pad = c->pads->array.shape[side],
                        .dilation = c->dilation->array.shape[side]};
    const argument *const positive[] = {c->kernel_size, strides, c->dilation};
    for (int i = 0; i < COUNT_OF(positive); i++)
        if (positive[i]->array.shape[side] < 1)
            return refuse_pair(c, positive[i], "1 or more");
    if (axis.pad < 0)
        return refuse_pair(c, c->pads, "0 or more");
    int64_t reach = 0;
    if (__builtin_mul_overflow(axis.kernel - 1, axis.dilation, &reach) || reach > LARGEST_SPAN)
        return refuse_pair(c, c->kernel_size, "one that spans at most 2^62 elements when dilated");
    if (axis.pad > window_span(axis) / 2)
        return refuse_pair(c, c->pads, "at most half the dilated kernel");

    int64_t room = axis.size - (window_span(axis) - 2 * axis.pad);
    int64_t steps = room / axis.stride - (room % axis.stride < 0);
    // A last, partial window has to start within the input.
    bool rounds_up = c->ceil_mode->integer && room % axis.stride != 0;
    if (rounds_up && steps + 1 <= (axis.size + axis.pad - 1) / axis.stride)
        steps++;
    if (steps < 0 || axis.size == 0)
        return fail(&c->failed, VALUE_ERROR,
                    "x has shape %s, which leaves an empty output plane, expected room for a "
                    "window of kernel_size %s",
                    shape_text(x).text, tuple_text(c->kernel_size->array.shape, 2).text);
    axis.windows = steps + 1;
    axis.stride = axis.windows > 1 ? axis.stride : 1;
    axis.dilation = axis.kernel > 1 ? axis.dilation : 1;
    *found = axis;
    return !has_window_of_padding(axis) ||
           refuse_pair(c, c->dilation, "one that leaves no window of only padding");
}

// Fills in the geometry, and the shape of the output in the memory order of x.
static bool plan_windows(op_call *c, pooling_geometry *geometry, view *pooled) {
    *geometry = (pooling_geometry){0};
    if (!plan_axis(c, &geometry->rows, 0) || !plan_axis(c, &geometry->columns, 1))
        return false;
    view_assign(pooled, input_of(c));
    pooled->shape[pooled->ndim - 2] = geometry->rows.windows;
    pooled->shape[pooled->ndim - 1] = geometry->columns.windows;
    return true;
}

static int64_t plane_size(const view *x) { return x->shape[x->ndim - 2] * x->shape[x->ndim - 1]; }

static bool require_planes(op_call *c, dtype index_type) {
    const view *x = input_of(c);
    if (c->x->array.type == DT_BOOL)
        return fail(&c->failed, TYPE_ERROR, "%s has dtype bool, expected a float or integer type",
                    name_of(c->x));
    if (x->ndim < 2 || x->ndim > POOLING_DIMS)
        return fail(&c->failed, VALUE_ERROR, "x has shape %s, expected 2 to 4 axes",
                    shape_text(x).text);
    int64_t size = 1;
    for (int axis = 0; axis < x->ndim; axis++)
        if (__builtin_mul_overflow(size, x->shape[axis], &size))
            return fail(&c->failed, VALUE_ERROR,
                        "x has shape %s, expected fewer than 2^63 elements", shape_text(x).text);
    int64_t rows = x->shape[x->ndim - 2];
    int64_t columns = x->shape[x->ndim - 1];
    bool fits = !__builtin_mul_overflow(rows, columns, &size) &&
                larger(rows, columns) < LARGEST_SPAN &&
                size <= (index_type == DT_INT32 ? (int64_t)INT32_MAX + 1 : LARGEST_SPAN);
    return fits || fail(&c->failed, VALUE_ERROR,
                        "x has shape %s, expected a plane small enough for an %s argmax",
                        shape_text(x).text, dtype_name(index_type));
}

// Gives three arrays four axes each. Where all allow it, the batch is folded into the planes.
static void with_four_axes(view to[3], const view *const from[3]) {
    bool folds = true;
    for (int k = 0; k < 3; k++) {
        view_assign(&to[k], from[k]);
        to[k].ndim = POOLING_DIMS;
        for (int axis = 0; axis < POOLING_DIMS; axis++) {
            int own = axis - (POOLING_DIMS - from[k]->ndim);
            to[k].shape[axis] = own < 0 ? 1 : from[k]->shape[own];
            to[k].strides[axis] = own < 0 ? 0 : from[k]->strides[own];
        }
        if (to[k].shape[PLANE] == 1)
            to[k].strides[PLANE] = to[k].strides[BATCH];
        folds &= to[k].strides[BATCH] == to[k].strides[PLANE] * to[k].shape[PLANE];
    }
    for (int k = 0; folds && k < 3; k++) {
        to[k].shape[PLANE] *= to[k].shape[BATCH];
        to[k].shape[BATCH] = 1;
    }
}

// The forward op

static const char *const index_type_names[] = {"int32", "int64", NULL};

static bool plan_forward(op_call *c) {
    dtype index_type = c->argmax_type->integer ? DT_INT64 : DT_INT32;
    pooling_geometry geometry;
    view pooled;
    return require_planes(c, index_type) && plan_windows(c, &geometry, &pooled) &&
           declare_result(c, pooled.type, &pooled) && declare_result(c, index_type, &pooled);
}

static bool run_forward(op_call *c) {
    view arrays[3];
    pooling_job job = {&arrays[0], &arrays[1], &arrays[2]};
    if (!plan_windows(c, &job.geometry, &arrays[1]))
        return false;
    if (view_size(&arrays[1]) == 0)
        return true;
    with_four_axes(arrays,
                   (const view *[]){&c->x->array, &c->results[0].array, &c->results[1].array});
    return c->ctx.backend->pooling(&c->ctx, &job);
}

// The gradient

static bool require_no_geometry(op_call *c) {
    const int64_t *pads = c->pads->array.shape;
    const int64_t *dilation = c->dilation->array.shape;
    const argument *given = c->strides->given                      ? c->strides
                            : pads[0] != 0 || pads[1] != 0         ? c->pads
                            : dilation[0] != 1 || dilation[1] != 1 ? c->dilation
                            : c->ceil_mode->integer                ? c->ceil_mode
                                                                   : NULL;
    return !given || fail(&c->failed, VALUE_ERROR, "%s is given, expected kernel_size with it",
                          name_of(given));
}

static bool require_pooled_shape(op_call *c) {
    const view *grad = &c->x->array;
    pooling_geometry geometry;
    view pooled;
    view_assign(&pooled, input_of(c));
    if (c->kernel_size->given ? !plan_windows(c, &geometry, &pooled) : !require_no_geometry(c))
        return false;
    for (int back = 1; !c->kernel_size->given && back <= smaller(2, grad->ndim); back++)
        pooled.shape[pooled.ndim - back] = grad->shape[grad->ndim - back];
    return same_shape(grad, &pooled) ||
           fail(&c->failed, VALUE_ERROR, "grad has shape %s, expected %s, as x has shape %s",
                shape_text(grad).text, shape_text(&pooled).text, shape_text(input_of(c)).text);
}

static bool plan_gradient(op_call *c) {
    const view *grad = &c->x->array;
    dtype index_type = c->argmax->array.type;
    if (index_type != DT_INT32 && index_type != DT_INT64)
        return fail(&c->failed, TYPE_ERROR, "argmax has dtype %s, expected int32 or int64",
                    dtype_name(index_type));
    if (!require_planes(c, index_type) || !require_pooled_shape(c) ||
        !require_same_shape(c, c->argmax, c->x))
        return false;
    // 16-bit floats are summed a plane at a time in float32, which wants each plane in one piece.
    bool follows_grad = !is_float(grad->type) || dtype_size(grad->type) > 2;
    view dx;
    view_assign(&dx, input_of(c));
    for (int axis = 0; axis < dx.ndim; axis++)
        dx.strides[axis] = follows_grad && grad->shape[axis] > 1 ? grad->strides[axis] : 0;
    return declare_result(c, grad->type, &dx);
}

// Without writing anything. Indices into a plane are checked as labels of so many classes are.
static bool check_indices(op_call *c, tally *counted) {
    const view *indices = &c->argmax->array;
    label_job check = {indices, indices, .rules = {plane_size(input_of(c))}, .compute = DT_FLOAT32,
                       .counted = counted};
    return c->ctx.backend->labels(&c->ctx, &check);
}

static bool require_good_indices(op_call *c, const tally *counted) {
    int64_t position = NO_POSITION;
    if (!read_first_bad(c, counted, &position))
        return false;
    if (position == NO_POSITION)
        return true;
    char expected[80];
    (void)snprintf(expected, sizeof expected, "an index into a plane of %lld elements",
                   (long long)plane_size(input_of(c)));
    return refuse_element(c, c->argmax, position, expected);
}

static bool run_gradient(op_call *c) {
    view arrays[3];
    pooling_geometry geometry;
    pooling_grad_job job = {&arrays[0], &arrays[1], &arrays[2],
                            c->kernel_size->given ? &geometry : NULL};
    if (c->kernel_size->given && !plan_windows(c, &geometry, &arrays[1]))
        return false;
    if (view_size(&c->x->array) == 0 && c->results[0].bytes == 0)
        return true;
    with_four_axes(arrays, (const view *[]){&c->results[0].array, &c->x->array, &c->argmax->array});
    job.counted = new_tally(c);
    bool validate = c->validate->integer;
    if (!job.counted || (validate && c->in_place &&
                         !(check_indices(c, job.counted) && require_good_indices(c, job.counted))))
        return false;
    return c->ctx.backend->pooling_grad(&c->ctx, &job) &&
           (!validate || c->in_place || require_good_indices(c, job.counted));
}

// clang-format off
#define GEOMETRY(is_optional) \
    NAMED(kernel_size, PAIR, .optional = (is_optional)), NAMED(strides, PAIR, .optional = true), \
    NAMED(pads, PAIR), NAMED(dilation, PAIR), NAMED(ceil_mode, FLAG)

const op pooling_ops[] = {
    {"max_pool_with_argmax_v2", plan_forward, run_forward,
     .parameters = {NAMED(x, ARRAY, .shared = true), GEOMETRY(false),
                    NAMED(argmax_type, CHOICE, .choices = index_type_names)}},
    {"max_pool_grad_with_argmax_v2", plan_gradient, run_gradient,
     .parameters = {{"x", SHAPE, AS(input)}, {"grad", ARRAY, AS(x), .shared = true},
                    NAMED(argmax, ARRAY, .shared = true), GEOMETRY(true), VALIDATE}},
    {NULL},
};
// clang-format on
