#include "ops/checks.h"

#include <math.h>

bool require_same_shape(op_call *c, const argument *given, const argument *model) {
    if (!given->given || same_shape(&given->array, &model->array))
        return true;
    return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected %s, the shape of %s",
                name_of(given), shape_text(&given->array).text, shape_text(&model->array).text,
                name_of(model));
}

bool require_broadcast(op_call *c, const argument *given, const view *target,
                       const char *target_name) {
    if (!given->given || broadcasts_to(&given->array, target))
        return true;
    return fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected one that broadcasts to %s, the shape of %s",
                name_of(given), shape_text(&given->array).text, shape_text(target).text,
                target_name);
}

static bool require_number(op_call *c, const argument *given) {
    double value = given->real;
    int rule = given->spec->rule & ~BOUNDED;
    bool is_float32 = compute_dtype(c->x->array.type) == DT_FLOAT32;
    double converted = as_computed(c, value);
    const char *expected = NULL;
    if (rule == UNIT_INTERVAL && !(value >= 0 && value <= 1))
        expected = "a value in [0, 1]";
    else if (isnan(value))
        expected = "a number";
    else if (rule == MIXTURE_SHARE && !(value >= 1e-30 && value < 1))
        expected = value > 0 && value < 1 ? "1e-30 or more" : "a value above 0 and below 1";
    else if (rule == BETWEEN_1_AND_2 && !(converted > 1 && converted < 2))
        expected =
            is_float32 ? "a value above 1 and below 2, in float32" : "a value above 1 and below 2";
    else if (rule == POSITIVE && value <= 0)
        expected = "a value above 0";
    else if ((rule == NOT_ZERO || rule == POSITIVE) &&
             fabs(value) < (is_float32 ? 0x1p-126 : 0x1p-1022))
        expected = "a value that is neither 0 nor subnormal";
    else if (rule == NOT_NEGATIVE && value < 0)
        expected = "0 or more";
    else if (given->spec->rule & BOUNDED && value > (is_float32 ? 1e30 : 1e300))
        expected =
            is_float32 ? "a finite value of at most 1e30" : "a finite value of at most 1e300";
    else if (rule == NOT_BELOW_PREVIOUS && value < given[-1].real)
        return fail(&c->failed, VALUE_ERROR, "%s is %s, expected at most %s, which is %s",
                    name_of(given - 1), number_text(given[-1].real, DT_FLOAT64).text,
                    name_of(given), number_text(value, DT_FLOAT64).text);
    const char *remedy = given->spec->remedy     ? given->spec->remedy
                         : given->spec->optional ? ", or None"
                                                 : "";
    return !expected || fail(&c->failed, VALUE_ERROR, "%s is %s, expected %s%s", name_of(given),
                             number_text(value, DT_FLOAT64).text, expected, remedy);
}

bool require_numbers(op_call *c) {
    for (int i = 0; i < c->option_count; i++)
        if (c->options[i]->given && !require_number(c, c->options[i]))
            return false;
    return true;
}

bool declare_derivatives(op_call *c) {
    bool wants_grad = c->return_grad->integer || c->return_hess->integer;
    warn_if(c, c->upstream->given && !wants_grad,
            "out_grad has no effect without return_grad=True");
    c->output = wants_grad ? declare_like_x(c) : NULL;
    c->hess = c->return_hess->integer ? declare_like_x(c) : NULL;
    return (c->output || !wants_grad) &&
           require_broadcast(c, c->upstream, &c->loss->array, "the loss");
}

bool read_first_bad(op_call *c, const tally *checked, int64_t *position) {
    return checked &&
           c->ctx.backend->read(&c->ctx, position, &checked->first_bad, sizeof *position);
}

bool refuse_as_changed(op_call *c, const argument *given) {
    return fail(&c->failed, VALUE_ERROR, "%s changed during the call", name_of(given));
}

bool read_element(op_call *c, const argument *given, int64_t position, char element[8]) {
    return c->ctx.backend->read(&c->ctx, element, view_element(&given->array, position),
                                dtype_size(given->array.type));
}

bool refuse_element(op_call *c, const argument *given, int64_t position, const char *expected) {
    const view *array = &given->array;
    char element[8] = {0};
    if (!read_element(c, given, position, element))
        return false;
    return fail(&c->failed, VALUE_ERROR, "%s is %s at position %s, expected %s", name_of(given),
                element_text(array, element).text, position_text(array, position).text, expected);
}
