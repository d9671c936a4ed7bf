#include "ops/call.h"

#include "ops/checks.h"

bool declare_result(op_call *c, dtype type, const view *model) {
    result *declared = &c->results[c->result_count++];
    int order[MAX_DIMS];
    stride_order(model, order);
    view_assign(&declared->array, model);
    declared->array.type = type;
    declared->array.swapped = false;
    declared->reduced = false;
    declared->bytes = lay_out_densely(&declared->array, order);
    if (declared->bytes < 0)
        return fail(&c->failed, MEMORY_ERROR, "a %s result of shape %s is too large",
                    dtype_name(type), shape_text(model).text);
    return true;
}

bool declare_reduced(op_call *c, dtype type) {
    static const view no_axes;
    bool declared = declare_result(c, type, &no_axes);
    c->results[c->result_count - 1].reduced = true;
    return declared;
}
