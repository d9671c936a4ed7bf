#include "ops/weights.h"

#include "ops/scratch.h"

#include <float.h>

// As in w[:, None] or w[None, :].
static phrase index_text(int before, int own, int after) {
    phrase out = {"w["};
    for (int axis = 0, count = before + own + after; axis < count; axis++) {
        size_t used = strlen(out.text);
        (void)snprintf(out.text + used, sizeof out.text - used, "%s%s",
                       axis >= before && axis < before + own ? ":" : "None",
                       axis + 1 < count ? ", " : "]");
    }
    return out;
}

bool require_sample_weight_shape(op_call *c, const view *items, const char *items_name) {
    const view *weights = &c->sample_weight->array;
    int missing =
        c->sample_weight->given && view_size(weights) > 1 ? items->ndim - weights->ndim : 0;
    bool fits_first_axes = missing > 0;
    for (int axis = 0; fits_first_axes && axis < weights->ndim; axis++)
        fits_first_axes = weights->shape[axis] == 1 || weights->shape[axis] == items->shape[axis];
    if (!fits_first_axes)
        return require_broadcast(c, c->sample_weight, items, items_name);
    phrase on_first = index_text(0, weights->ndim, missing);
    if (!broadcasts_to(weights, items))
        return fail(&c->failed, VALUE_ERROR,
                    "sample_weight has shape %s, expected one that broadcasts to %s, the shape of "
                    "%s; for weights w along its first axes, pass %s",
                    shape_text(weights).text, shape_text(items).text, items_name, on_first.text);
    return fail(
        &c->failed, VALUE_ERROR,
        "sample_weight has shape %s, which fits both the first and the last axes of %s, the "
        "shape of %s; for weights w, pass %s for the first or %s for the last",
        shape_text(weights).text, shape_text(items).text, items_name, on_first.text,
        index_text(missing, weights->ndim, 0).text);
}

// The binary loss's `weight`, and that of probabilities, stay out of the denominator.
static bool divides_by_class_weights(const op_call *c) {
    return c->weight->given && c->classes.count > 0 && !c->classes.probabilities;
}

bool checks_weights(const op_call *c) {
    return c->validate->integer && c->reduction->integer == REDUCE_MEAN &&
           (c->sample_weight->given || divides_by_class_weights(c));
}

const tally *count_sample_weights(op_call *c) {
    label_job job = {.shape = &c->sample_weight->array,
                     .sample_weights = &c->sample_weight->array,
                     .compute = compute_dtype(c->x->array.type),
                     .checks_weights = true,
                     .counted = new_tally(c)};
    return job.counted && c->ctx.backend->labels(&c->ctx, &job) ? job.counted : NULL;
}

bool require_weight_at(op_call *c, map_input weights, const view *items, int64_t position) {
    double weight = weights.constant;
    if (weights.array) {
        view flat;
        int order[MAX_DIMS];
        char element[8];
        visiting_order(items, true, order);
        view_flatten(&flat, weights.array, items, order, items->ndim);
        if (!c->ctx.backend->read(&c->ctx, element, view_element(&flat, position),
                                  dtype_size(flat.type)))
            return false;
        weight = element_value(element, flat.type, flat.swapped);
    }
    return !(weight < 0 && checks_weights(c)) ||
           fail(&c->failed, VALUE_ERROR,
                "%s holds %g, expected 0 or more, as a mean's weights could cancel; for "
                "negative weights, use reduction=\"sum\" and divide",
                name_of(c->sample_weight), weight);
}

static bool read_count(op_call *c, const tally *counted, double *count) {
    return counted && c->ctx.backend->read(&c->ctx, count, &counted->count, sizeof *count);
}

// Points a role at `indicators`, which get 1 for each weight above 0, be that ever so small.
static bool replace_by_indicators(op_call *c, const argument **role, argument *indicators) {
    *indicators = **role;
    view weights = indicators->array;
    view *made = &indicators->array;
    for (int axis = 0; axis < weights.ndim; axis++) // a broadcast axis is not expanded
        if (weights.strides[axis] == 0)
            made->shape[axis] = weights.shape[axis] = smaller(weights.shape[axis], 1);
    bool is_constant = weights.device != c->ctx.device; // a GPU gets it as a double
    made->type = is_constant ? DT_FLOAT64 : compute_dtype(weights.type);
    made->swapped = false;
    made->device = c->ctx.device;
    made->data = c->ctx.backend->scratch(&c->ctx, lay_out_densely(made, NULL));
    map_input input = is_constant ? input_from(c, *role) : (map_input){&weights};
    map_job job = {OP_weight_indicator, made->type, made, .inputs = {input}, .outputs = {made}};
    if (!made->data || !c->ctx.backend->map(&c->ctx, &job))
        return false;
    for (int axis = 0; axis < weights.ndim; axis++) {
        made->strides[axis] *= weights.strides[axis] != 0;
        made->shape[axis] = (*role)->array.shape[axis];
    }
    *role = indicators;
    return true;
}

// Of the items that are neither ignored nor have a weight of exactly 0.
static bool count_weighted_items(op_call *c, denominator_pass *count, double *items) {
    const argument *sample_weight = c->sample_weight;
    const argument *weight = c->weight;
    argument indicators[2];
    bool counted =
        (!sample_weight->given || replace_by_indicators(c, &c->sample_weight, &indicators[0])) &&
        (!divides_by_class_weights(c) || replace_by_indicators(c, &c->weight, &indicators[1])) &&
        read_count(c, count(c), items);
    c->sample_weight = sample_weight;
    c->weight = weight;
    return counted;
}

// `is_factor` if these are the class weights alone, of a denominator that has sample weights too.
static bool require_average(op_call *c, double sum, int64_t items, denominator_pass *count,
                            bool is_factor) {
    dtype compute = compute_dtype(c->x->array.type);
    double most = compute == DT_FLOAT32 ? 0x1p50 : 0x1p499; // a little over 1e15 or 1e150
    // Any other sum may only look extreme: one of 0, for instance, if all items are ignored.
    if (isnan(sum) || (fabs(sum) >= (double)items / most && fabs(sum) <= most))
        return true;
    double weighted = 0;
    if (!count_weighted_items(c, count, &weighted))
        return false;
    const char *name = name_of(divides_by_class_weights(c) ? c->weight : c->sample_weight);
    bool has_both = c->sample_weight->given && divides_by_class_weights(c) && !is_factor;
    const char *product = has_both ? " times sample_weight" : "";
    if (isnan(weighted) && sum == 0) // alone, they may cancel where the denominator does not
        return is_factor ||
               fail(&c->failed, VALUE_ERROR,
                    "%s%s has negative values, and adds up to 0 over the items that count, so they "
                    "have no mean; use reduction=\"sum\"",
                    name, product);
    if (isnan(weighted)) // negative class weights leave the count unknown
        weighted = 1;
    return (fabs(sum) >= weighted / most && fabs(sum) <= weighted * most) ||
           fail(&c->failed, VALUE_ERROR,
                "%s%s averages %.3g in %s over the items that count, expected %s in a mean; "
                "rescale the weights",
                name, product, sum / weighted, dtype_name(compute),
                compute == DT_FLOAT32 ? "1e-15 to 1e15" : "1e-150 to 1e150");
}

// The power of two that a mean's weights are better multiplied by. Within a factor of 2^9, a
// product that is flushed to 0 loses less than the 1e-35 that any result may.
static double rescaling_factor(const op_call *c, double sum, int64_t items) {
    bool of_classes = divides_by_class_weights(c);
    // A z-loss is divided by the class weights but not multiplied by them, so their scale matters.
    if (!isnormal(sum) || c->returns_total_weight || (of_classes && c->z_loss->real != 0))
        return 1;
    if (fabs(sum) < 0x1p-9)
        return ldexp(1, -ilogb(sum));
    // An upstream gradient is divided by the sum before a class weight multiplies it.
    double average = fabs(sum) / (double)items;
    return of_classes && average > 0x1p9 ? ldexp(1, -ilogb(average)) : 1;
}

// The least magnitude of a class weight that is not 0.
static bool find_least_class_weight(op_call *c, double *least) {
    view dense = c->weight->array;
    if (!multiply_into_scratch(c, &dense, DT_FLOAT64, input_from(c, c->weight),
                               (map_input){NULL, 1}))
        return false;
    enum { CHUNK = 1024 };
    double chunk[CHUNK];
    *least = INFINITY;
    for (int64_t first = 0; first < dense.shape[0]; first += CHUNK) {
        int64_t count = smaller(dense.shape[0] - first, CHUNK);
        if (!c->ctx.backend->read(&c->ctx, chunk, view_element(&dense, first),
                                  count * (int64_t)sizeof(double)))
            return false;
        for (int64_t i = 0; i < count; i++)
            *least = chunk[i] == 0 ? *least : fmin(*least, fabs(chunk[i]));
    }
    return true;
}

// Ends this run of the op, unless the weights stay as they are. A class weight must not be flushed
// to 0, which would remove even an infinite loss.
static bool rescale(op_call *c, argument *weights, double factor) {
    double least = INFINITY;
    if (factor < 1 && !find_least_class_weight(c, &least))
        return false;
    bool is_float32 = compute_dtype(c->x->array.type) == DT_FLOAT32;
    if (factor == 1 || least * factor < (is_float32 ? FLT_MIN : DBL_MIN))
        return true;
    const argument given = *weights;
    c->restarts = multiply_into_scratch(c, &weights->array, DT_FLOAT64, input_from(c, &given),
                                        (map_input){NULL, factor});
    return false;
}

bool require_weight_scale(op_call *c, const tally *counted, int64_t items,
                          denominator_pass *count) {
    if (!checks_weights(c))
        return true;
    double sum = 0;
    if (!read_count(c, counted, &sum) || !require_average(c, sum, items, count, false))
        return false;
    const argument *sample_weight = c->sample_weight;
    if (!sample_weight->given || !divides_by_class_weights(c)) {
        argument *weights = (argument *)(sample_weight->given ? sample_weight : c->weight);
        return rescale(c, weights, rescaling_factor(c, sum, items));
    }
    // A class weight is applied first, so a sample weight cannot bring back what it has lost.
    // Neither kind is rescaled, as its extremes may be what makes up for the other's.
    argument indicators;
    bool is_in_range = replace_by_indicators(c, &c->sample_weight, &indicators) &&
                       read_count(c, count(c), &sum) && require_average(c, sum, items, count, true);
    c->sample_weight = sample_weight;
    return is_in_range;
}

bool run_rescaling_weights(op_call *c, bool (*run)(op_call *)) {
    bool done = false;
    do {
        c->restarts = false;
        done = run(c);
    } while (c->restarts);
    return done;
}
