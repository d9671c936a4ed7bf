#include "ops/checks.h"

#include <math.h>
#include <stdlib.h>

const char *const reduction_names[] = {"none", "sum", "mean", NULL};

phrase tuple_text(const int64_t values[], int count) {
    phrase out = {"("};
    size_t used = 1;
    int shown = 0;
    for (; shown < count && used + 32 < sizeof out.text; shown++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%lld",
                                 shown ? ", " : "", (long long)values[shown]);
    (void)snprintf(out.text + used, sizeof out.text - used, "%s%s)", count == 1 ? "," : "",
                   shown < count ? ", ..." : "");
    return out;
}

phrase shape_text(const view *array) { return tuple_text(array->shape, array->ndim); }

phrase position_text(const view *array, int64_t position) {
    int64_t coordinates[MAX_DIMS];
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        coordinates[axis] = position % array->shape[axis];
        position /= array->shape[axis];
    }
    return tuple_text(coordinates, array->ndim);
}

phrase number_text(double value, dtype type) {
    phrase out = {"nan"};
    for (int digits = 1; digits <= 17 && !isnan(value); digits++) {
        bool whole = value == floor(value) && fabs(value) < 1e16;
        (void)snprintf(out.text, sizeof out.text, "%.*g", whole ? 17 : digits, value);
        double read_back = strtod(out.text, NULL);
        if (compute_dtype(type) == DT_FLOAT32 ? (float)read_back == value : read_back == value)
            break;
    }
    return out;
}

bool require_same_shape(op_call *c, int index, int model_index) {
    const view *array = array_argument(c, index);
    const view *model = array_argument(c, model_index);
    if (!c->arguments[index].given || same_shape(array, model))
        return true;
    return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected %s, the shape of %s",
                parameter_name(c, index), shape_text(array).text, shape_text(model).text,
                parameter_name(c, model_index));
}

bool require_broadcast(op_call *c, int index, const view *target, const char *target_name) {
    const view *array = array_argument(c, index);
    if (!c->arguments[index].given || broadcasts_to(array, target))
        return true;
    return fail(&c->failed, VALUE_ERROR,
                "%s has shape %s, expected one that broadcasts to %s, the shape of %s",
                parameter_name(c, index), shape_text(array).text, shape_text(target).text,
                target_name);
}

bool require_unit_interval(op_call *c, int index) {
    double value = c->arguments[index].real;
    if (value >= 0 && value <= 1)
        return true;
    return fail(&c->failed, VALUE_ERROR, "%s is %s, expected a value in [0, 1]",
                parameter_name(c, index), number_text(value, DT_FLOAT64).text);
}

void warn_of_unused_upstream(op_call *c, int out_grad, int return_grad) {
    warn_if(c, c->arguments[out_grad].given && !c->arguments[return_grad].integer,
            "out_grad has no effect without return_grad=True");
}

bool read_first_bad(op_call *c, const tally *counted, int64_t *position) {
    return c->place.backend->read(&c->place, position, &counted->first_bad, sizeof *position);
}

bool read_position(op_call *c, const tally *counted, int index, int64_t *position) {
    return read_first_bad(c, counted, position) &&
           (*position != NO_POSITION ||
            fail(&c->failed, VALUE_ERROR, "%s changed during the call", parameter_name(c, index)));
}

static phrase element_text(const view *array, char element[8]) {
    if (array->swapped)
        swap_bytes(element, 1, dtype_size(array->type));
    if (array->type != DT_INT64 && array->type != DT_UINT64)
        return number_text(element_value(element, array->type, false), array->type);
    phrase out;
    long long whole; // a double would round it
    memcpy(&whole, element, sizeof whole);
    (void)snprintf(out.text, sizeof out.text, array->type == DT_INT64 ? "%lld" : "%llu", whole);
    return out;
}

bool refuse_element(op_call *c, int index, int64_t position, const char *expected) {
    const view *array = array_argument(c, index);
    char element[8] = {0};
    if (!c->place.backend->read(&c->place, element, view_element(array, position),
                                dtype_size(array->type)))
        return false;
    return fail(&c->failed, VALUE_ERROR, "%s is %s at position %s, expected %s",
                parameter_name(c, index), element_text(array, element).text,
                position_text(array, position).text, expected);
}
