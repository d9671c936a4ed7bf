#include "ops/items.h"

#include "ops/rows.h"
#include "ops/scratch.h"

bool start_items(op_call *c, item_work *work, const view *shape) {
    dtype compute = compute_dtype(c->x->array.type);
    view all = {.ndim = 2, .shape = {3, view_size(shape)}};
    if (!fill_scratch(c, &all, compute, 0))
        return false;
    work->arrays =
        (item_arrays){all.data, all.data + all.strides[0], all.data + 2 * all.strides[0], compute};
    work->shape = all;
    work->shape.ndim = shape->ndim + 1;
    for (int axis = 0; axis <= shape->ndim; axis++)
        work->shape.shape[axis] = axis < shape->ndim ? shape->shape[axis] : 1;
    lay_out_densely(&work->shape, NULL);
    work->weights = *c->sample_weight;
    work->are_checked = false;
    return true;
}

bool weigh_items(op_call *c, item_work *work, const argument *weights) {
    static const parameter both = {"weight times sample_weight"};
    if (!weights->given)
        return true;
    if (!c->sample_weight->given) {
        work->weights = *weights;
        return true;
    }
    view *product = &work->weights.array;
    work->weights.spec = &both;
    view_assign(product, &work->shape);
    product->ndim--;
    return multiply_weights(c, product, &weights->array, &c->sample_weight->array);
}

static bool run_nll_rows(op_call *c) { return run_rows(c, ROW_NLL); }

// Runs nll_loss, in a call that keeps this one's reduction and upstream gradient.
static bool run_nll(op_call *c, item_work *work, bool gives_factors) {
    static const argument ignored = {.given = true, .integer = IGNORED_ITEM};
    argument scores = {c->x->spec, true, .array = work->shape};
    argument labels = scores;
    result grad = {work->shape};
    scores.array.data = work->arrays.scores;
    labels.array.data = work->arrays.labels;
    grad.array.data = work->arrays.grad;

    op_call nll = *c;
    nll.x = &scores;
    nll.target = &labels;
    nll.ignore_index = &ignored;
    nll.weight = &not_given;
    nll.sample_weight = &work->weights;
    nll.classes = (class_axis){.axis = work->shape.ndim - 1, .count = 1};
    nll.output = gives_factors ? &grad : NULL;
    nll.loss = gives_factors ? NULL : c->loss;
    if (work->are_checked || !checks_weights(&nll))
        nll.validate = &not_given;
    work->are_checked = true;
    nll.ctx.failed = &nll.failed;
    bool done = run_rescaling_weights(&nll, run_nll_rows);
    nll.ctx.failed = c->ctx.failed;
    c->ctx = nll.ctx;
    c->failed = nll.failed;
    return done;
}

bool find_item_factors(op_call *c, item_work *work) {
    return !c->return_grad->integer || run_nll(c, work, true);
}

bool give_item_losses(op_call *c, item_work *work) { return run_nll(c, work, false); }
