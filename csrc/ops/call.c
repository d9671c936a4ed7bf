#include "ops/call.h"

#include "ops/text.h"

#include <float.h>
#include <math.h>

const char *const reduction_names[] = {"none", "sum", "mean", NULL};

const argument not_given;
const view no_axes;

int start_call(op_call *c, const op *chosen) {
    c->op = chosen;
#define CLEAR_ROLE(name) c->name = &not_given;
    ROLES(CLEAR_ROLE)
    int count = c->option_count = 0;
    for (; count < MAX_PARAMETERS && chosen->parameters[count].name; count++) {
        const parameter *spec = c->arguments[count].spec = &chosen->parameters[count];
        if (spec->role)
            *(const argument **)((char *)c + spec->role) = &c->arguments[count];
        if (spec->kind == REAL && spec->rule)
            c->options[c->option_count++] = &c->arguments[count];
    }
    c->result_count = c->warning_count = 0;
    c->loss = c->output = c->hess = NULL;
    c->classes = (class_axis){0};
    c->in_place = c->returns_total_weight = false;
    return count;
}

int overwritten_parameter(const op *chosen) {
    for (int i = 0; i < MAX_PARAMETERS; i++)
        if (chosen->parameters[i].overwritten)
            return i;
    return -1;
}

map_input single_input(const op_call *c, const view *array) {
    double value = element_value(array->data, array->type, array->swapped);
    // A CPU kernel would flush a subnormal on its way back from double to float.
    bool is_lost = c->ctx.device == HOST && array->type != DT_FLOAT64 && fabs(value) < FLT_MIN;
    return is_lost ? (map_input){array, 0} : (map_input){NULL, value};
}

void warn_if(op_call *c, bool condition, const char *text) {
    if (condition && c->warning_count < MAX_WARNINGS)
        c->warnings[c->warning_count++] = text;
}

const result *declare_result(op_call *c, dtype type, const view *model) {
    result *declared = &c->results[c->result_count++];
    int order[MAX_DIMS];
    stride_order(model, order);
    view_assign(&declared->array, model);
    declared->array.type = type;
    declared->array.swapped = false;
    declared->reduced = declared->has_own_pass = declared->lies_over_input = false;
    declared->bytes = lay_out_densely(&declared->array, order);
    if (declared->bytes >= 0)
        return declared;
    fail(&c->failed, MEMORY_ERROR, "a %s result of shape %s is too large", dtype_name(type),
         shape_text(model).text);
    return NULL;
}

const result *declare_like_x(op_call *c) {
    return declare_result(c, result_dtype(c->x->array.type), &c->x->array);
}

bool declare_loss(op_call *c, dtype type, const view *unreduced) {
    bool reduced = c->reduction->integer != REDUCE_NONE;
    c->loss = declare_result(c, type, reduced ? &no_axes : unreduced);
    c->results[c->result_count - 1].reduced = reduced;
    return c->loss != NULL;
}
