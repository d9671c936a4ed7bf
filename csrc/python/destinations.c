// out=, new result arrays, and what to do when memory overlaps.
#include "ops/checks.h"
#include "python/gpu.h"
#include "python/invocation.h"

// As pylossops/_interop/overlap.py wants it.
static PyObject *layout_of(const view *array) {
    return Py_BuildValue("(NNNi)", PyLong_FromVoidPtr(array->data),
                         int64_tuple(array->shape, array->ndim),
                         int64_tuple(array->strides, array->ndim), dtype_size(array->type));
}

// The tests for overlap give 1 or 0, or -1 after an exception.
static int answer(PyObject *truth) {
    int value = truth ? PyObject_IsTrue(truth) : -1;
    Py_XDECREF(truth);
    return value;
}

static int overlaps(const view *a, const view *b) {
    if (a->device != b->device || view_size(a) == 0 || view_size(b) == 0)
        return 0;
    uintptr_t a_low, a_high, b_low, b_high; // NOLINT(readability-isolate-declaration)
    view_bounds(a, &a_low, &a_high);
    view_bounds(b, &b_low, &b_high);
    if (a_high <= b_low || b_high <= a_low)
        return 0;
    return answer(
        call_python("pylossops._interop.overlap", "overlap", "(NN)", layout_of(a), layout_of(b)));
}

static int overlaps_itself(const view *array) {
    int order[MAX_DIMS];
    stride_order(array, order);
    int64_t extent = dtype_size(array->type);
    for (int rank = array->ndim - 1; rank >= 0 && view_size(array) > 0; rank--) {
        // NOLINTNEXTLINE(*ArrayBound): no view has more than MAX_DIMS axes
        int64_t stride = llabs(array->strides[order[rank]]);
        if (array->shape[order[rank]] > 1 && stride < extent)
            return answer(call_python("pylossops._interop.overlap", "overlaps_itself", "(N)",
                                      layout_of(array)));
        extent += stride * (array->shape[order[rank]] - 1);
    }
    return 0;
}

static bool same_elements(const view *a, const view *b) {
    bool same = a->data == b->data && a->device == b->device && same_shape(a, b) &&
                dtype_size(a->type) == dtype_size(b->type);
    for (int axis = 0; same && axis < a->ndim; axis++)
        same = a->shape[axis] == 1 || a->strides[axis] == b->strides[axis];
    return same;
}

static bool check_fit(const view *given, const view *declared, subject about) {
    if (given->type != declared->type)
        return refuse(PyExc_TypeError, about, "has dtype %s, expected %s, that of the result",
                      dtype_name(given->type), dtype_name(declared->type));
    if (!same_shape(given, declared))
        return refuse(PyExc_ValueError, about, "has shape %s, expected %s, that of the result",
                      shape_text(given).text, shape_text(declared).text);
    int found = overlaps_itself(given);
    return found == 0 ||
           (found > 0 && refuse(PyExc_ValueError, about,
                                "has elements that share memory, expected each to have its own"));
}

static bool resolve_overlap(invocation *call, int index, subject about) {
    destination *output = &call->outputs[index];
    for (int i = 0; i < index; i++) {
        int found = overlaps(&output->array, &call->outputs[i].array);
        if (found)
            return found > 0 &&
                   refuse(PyExc_ValueError, about, "overlaps out[%d], expected separate arrays", i);
    }
    result *declared = &call->c.results[index];
    bool may_overwrite = !(declared->has_own_pass && call->c.in_place);
    for (int i = 0; i < call->parameter_count; i++) {
        if (!holds_array(call, i) && !call->inputs[i].owner) // an unread array is an input too
            continue;
        if (!call->c.op->parameters[i].shared && may_overwrite &&
            same_elements(&output->array, &call->c.arguments[i].array)) {
            call->c.in_place = declared->lies_over_input = true;
            continue;
        }
        int found = overlaps(&output->array, &call->c.arguments[i].array);
        if (found < 0)
            return false;
        output->overlaps_input |= found;
    }
    return true;
}

static bool bind_destination(invocation *call, int index, PyObject *given, const char *name) {
    const op *chosen = call->c.op;
    const result *declared = &call->c.results[index];
    destination *output = &call->outputs[call->output_count++];
    output->handle = (array_handle){NULL, NUMPY, NULL};
    output->overlaps_input = false;
    output->from_caller = given != Py_None;
    if (!output->from_caller && call->dry_run) {
        output->object = NULL;
        output->array = (view){.ndim = 1}; // empty, so nothing overlaps it
        return true;
    }
    if (!output->from_caller) {
        output->object =
            new_result(declared, (subject){chosen->name, "the result"}, &call->c.x->array,
                       main_handle(call)->origin, &output->array, &output->handle);
        return output->object != NULL;
    }
    subject about = {chosen->name, name};
    output->object = Py_NewRef(given);
    return borrow_array(given, about, true, &output->array, &output->handle) &&
           (output->array.device == HOST || require_gpu(chosen->name, output->array.device)) &&
           check_fit(&output->array, &declared->array, about) &&
           resolve_overlap(call, index, about);
}

static bool bind_in_place(invocation *call, PyObject *const values[]) {
    int over = overwritten_parameter(call->c.op);
    bool fine = bind_destination(call, 0, values[over], call->c.op->parameters[over].name);
    for (int i = 1; fine && i < call->c.result_count; i++)
        fine = bind_destination(call, i, Py_None, "out");
    return fine;
}

bool bind_destinations(invocation *call, PyObject *const values[], PyObject *out) {
    static const char *const item_names[MAX_RESULTS] = {"out[0]", "out[1]", "out[2]", "out[3]",
                                                        "out[4]"};
    const op *chosen = call->c.op;
    int count = call->c.result_count;
    subject about = {chosen->name, "out"};
    if (chosen->overwrites)
        return bind_in_place(call, values);
    bool is_tuple = PyTuple_Check(out);
    if (is_tuple && PyTuple_GET_SIZE(out) != count)
        return refuse(PyExc_ValueError, about, "has %zd items, expected %d, one for each result",
                      PyTuple_GET_SIZE(out), count);
    if (!is_tuple && out != Py_None && count > 1)
        return refuse(PyExc_TypeError, about, "has type %s, expected a tuple for the %d results",
                      Py_TYPE(out)->tp_name, count);
    for (int i = 0; i < count; i++)
        if (!bind_destination(call, i, is_tuple ? PyTuple_GET_ITEM(out, i) : out,
                              is_tuple ? item_names[i] : "out"))
            return false;
    return true;
}
