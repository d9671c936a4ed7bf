// The Dice and Tversky losses of a softmax and a map of labels.
#include "ops/items.h"
#include "ops/rows.h"

enum { MOST_CLASSES = 1 << 24 }; // kernels compare labels as reals

static view shape_of_items(const op_call *c) {
    return c->batch->integer ? (view){.ndim = 1, .shape = {c->classes.count}}
                             : (view){.ndim = 2, .shape = {c->x->array.shape[0], c->classes.count}};
}

static bool plan_dice(op_call *c) {
    const view *logits = &c->x->array;
    if (!find_class_axis(c, c->axis->integer))
        return false;
    if (c->classes.axis == 0)
        return fail(&c->failed, VALUE_ERROR,
                    "logits has shape %s with classes on axis 0, expected the batch there; for one "
                    "sample, pass logits[None] and target[None]",
                    shape_text(logits).text);
    if (c->classes.count > MOST_CLASSES)
        return fail(&c->failed, VALUE_ERROR, "logits has shape %s, expected at most %d classes",
                    shape_text(logits).text, MOST_CLASSES);
    view items = shape_of_items(c);
    return require_targets(c, false) && require_numbers(c) &&
           require_sample_weight_shape(c, &items, "the unreduced loss") &&
           declare_loss(c, compute_dtype(logits->type), &items) && declare_derivatives(c);
}

static bool run_dice(op_call *c) {
    row_work work;
    start_rows(&work, c, ROW_SOFTMAX);
    view shape = shape_of_items(c);
    softmax_dice_job job = {.softmax = {.op = ROW_SOFTMAX,
                                        .compute = work.job.compute,
                                        .x = work.job.x,
                                        .axis = work.job.axis,
                                        .rules = work.job.rules,
                                        .in_c_order = true,
                                        .labels = work.job.labels},
                            .groups = c->batch->integer ? 1 : shape.shape[0],
                            .smooth = as_computed(c, c->smooth->real),
                            .alpha = as_computed(c, c->alpha->real),
                            .beta = as_computed(c, c->beta->real)};
    job.positions = count_rows(job.softmax.x, job.softmax.axis) / larger(job.groups, 1);
    item_work items;
    if (!start_items(c, &items, &shape) || !weigh_items(c, &items, c->weight))
        return false;
    job.items = items.arrays;
    job.slopes =
        c->ctx.backend->scratch(&c->ctx, 2 * view_size(&shape) * dtype_size(job.softmax.compute));
    if (!job.slopes || !c->ctx.backend->softmax_dice(&c->ctx, &job))
        return false;
    if (c->validate->integer &&
        !require_good_labels(c, &job.softmax, count_labels(c, &job.softmax, false)))
        return false;
    job.softmax.emitted = array_of(c->output);
    return find_item_factors(c, &items) &&
           (!c->output || c->ctx.backend->softmax_dice(&c->ctx, &job)) &&
           give_item_losses(c, &items);
}

// clang-format off
const op softmax_dice_ops[] = {
    {"softmax_dice_loss", plan_dice, run_dice,
     .parameters = {{"logits", ARRAY, AS(x)}, NAMED(target, ARRAY),
                    NAMED(smooth, REAL, .rule = NOT_NEGATIVE | BOUNDED),
                    NAMED(alpha, REAL, .rule = NOT_NEGATIVE | BOUNDED),
                    NAMED(beta, REAL, .rule = NOT_NEGATIVE | BOUNDED), NAMED(batch, FLAG),
                    CLASS_WEIGHTS("weight"), IGNORED_LABEL_PARAMETER, NAMED(axis, INTEGER),
                    ROW_TRAINING_PARAMETERS}},
    {NULL},
};
// clang-format on
