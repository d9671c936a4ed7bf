// Python values as an op's arguments.
#include "cpu/cpu.h"
#include "python/gpu.h"
#include "python/invocation.h"

static bool is_bool(PyObject *value) {
    return PyBool_Check(value) || PyArray_IsScalar(value, Bool);
}

static bool refuse_type(PyObject *value, subject about, const char *expected) {
    PyErr_Clear();
    if (value == Py_None || is_bool(value))
        return refuse(PyExc_TypeError, about, "is %S, expected %s", value, expected);
    return refuse(PyExc_TypeError, about, "has type %s, expected %s", Py_TYPE(value)->tp_name,
                  expected);
}

static bool refuse_conversion(PyObject *value, subject about, const char *expected) {
    if (!PyErr_ExceptionMatches(PyExc_OverflowError))
        return PyErr_ExceptionMatches(PyExc_Exception) && refuse_type(value, about, expected);
    PyErr_Clear();
    return refuse(PyExc_ValueError, about, "is too large, expected %s of 64 bits", expected);
}

static bool read_array(PyObject *value, const parameter *spec, subject about, argument *read,
                       array_handle *handle) {
    if (value == Py_None || (spec->kind == UPSTREAM && is_bool(value)))
        return refuse_type(value, about, "an array or a number");
    if (!PyFloat_CheckExact(value))
        return borrow_array(value, about, false, &read->array, handle);
    read->real = PyFloat_AS_DOUBLE(value);
    read->array.data = (char *)&read->real;
    read->array.type = DT_FLOAT64;
    read->array.swapped = false;
    read->array.device = HOST;
    read->array.ndim = 0;
    return true;
}

static bool read_real(PyObject *value, subject about, double *read) {
    bool plain = PyFloat_CheckExact(value) || PyLong_CheckExact(value);
    if (!plain && (is_bool(value) || PyArray_IsScalar(value, ComplexFloating) ||
                   PyArray_IsScalar(value, Flexible) ||
                   (PyArray_Check(value) && (PyArray_NDIM((PyArrayObject *)value) > 0 ||
                                             PyArray_ISCOMPLEX((PyArrayObject *)value)))))
        return refuse_type(value, about, "a real number");
    *read = PyLong_CheckExact(value) ? PyLong_AsDouble(value) : PyFloat_AsDouble(value);
    return *read != -1 || !PyErr_Occurred() || refuse_conversion(value, about, "a real number");
}

static bool read_integer(PyObject *value, subject about, int64_t *read) {
    if (is_bool(value))
        return refuse_type(value, about, "an integer");
    *read = PyLong_AsLongLong(value);
    return *read != -1 || !PyErr_Occurred() || refuse_conversion(value, about, "an integer");
}

static bool read_flag(PyObject *value, subject about, int64_t *read) {
    if (is_bool(value)) {
        *read = PyObject_IsTrue(value);
        return true;
    }
    if (!PyLong_Check(value) && !PyArray_IsScalar(value, Integer))
        return refuse_type(value, about, "True or False");
    if (!read_integer(value, about, read))
        return false;
    return *read == 0 || *read == 1 ||
           refuse(PyExc_ValueError, about, "is %S, expected True or False", value);
}

static bool read_choice(PyObject *value, const char *const choices[], subject about,
                        int64_t *read) {
    bool is_text = PyUnicode_Check(value);
    for (*read = 0; is_text && choices[*read]; ++*read)
        if (PyUnicode_CompareWithASCIIString(value, choices[*read]) == 0)
            return true;
    char expected[160] = "";
    for (int i = 0; choices[i]; i++) {
        const char *separator = choices[i + 1] ? ", " : " or ";
        size_t used = strlen(expected);
        (void)snprintf(expected + used, sizeof expected - used, "%s'%s'", i ? separator : "",
                       choices[i]);
    }
    return is_text ? refuse(PyExc_ValueError, about, "is %R, expected %s", value, expected)
                   : refuse_type(value, about, expected);
}

static bool read_sizes(PyObject *sequence, subject about, view *read) {
    PyObject *items = PySequence_Tuple(sequence); // __index__ could change a list
    if (!items)
        return false;
    bool fine =
        PyTuple_GET_SIZE(items) <= MAX_DIMS ||
        refuse(PyExc_ValueError, about, "has %zd items, expected fewer", PyTuple_GET_SIZE(items));
    *read = (view){.device = HOST, .ndim = fine ? (int)PyTuple_GET_SIZE(items) : 0};
    for (int i = 0; fine && i < read->ndim; i++)
        fine = read_integer(PyTuple_GET_ITEM(items, i), about, &read->shape[i]);
    Py_DECREF(items);
    return fine;
}

static bool read_numbers(PyObject *value, subject about, argument *read) {
    if (!PySequence_Check(value)) // a set has no order
        return refuse_type(value, about, "a sequence of numbers");
    PyObject *items = PySequence_Tuple(value);
    if (!items)
        return refuse_conversion(value, about, "a sequence of numbers");
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    bool fine = count <= COUNT_OF(read->numbers.values) ||
                refuse(PyExc_ValueError, about, "has %zd items, expected fewer", count);
    read->numbers.count = (int)count;
    for (int i = 0; fine && i < count; i++)
        fine = read_real(PyTuple_GET_ITEM(items, i), about, &read->numbers.values[i]);
    Py_DECREF(items);
    return fine;
}

static bool read_pair(PyObject *value, subject about, view *read) {
    if (PyTuple_Check(value) || PyList_Check(value))
        return read_sizes(value, about, read) &&
               (read->ndim == 2 ||
                refuse(PyExc_ValueError, about, "is %R, expected an integer or a pair", value));
    if (!PyIndex_Check(value))
        return refuse_type(value, about, "an integer or a pair");
    if (!read_integer(value, about, &read->shape[0]))
        return false;
    read->shape[1] = read->shape[0];
    return true;
}

static bool read_axes(PyObject *value, subject about, view *read) {
    if (PyTuple_Check(value) || PyList_Check(value))
        return read_sizes(value, about, read);
    read->ndim = 1;
    return PyIndex_Check(value) ? read_integer(value, about, &read->shape[0])
                                : refuse_type(value, about, "an integer or a tuple of them");
}

static bool read_shape(PyObject *value, subject about, view *read, array_handle *handle) {
    if (value == Py_None)
        return refuse_type(value, about, "an array or its shape");
    if (!PyTuple_Check(value))
        return borrow_array(value, about, false, read, handle);
    bool fine = read_sizes(value, about, read);
    for (int axis = 0; fine && axis < read->ndim; axis++)
        fine = read->shape[axis] >= 0 ||
               refuse(PyExc_ValueError, about, "has shape %R, expected no negative size", value);
    return fine;
}

static bool read_argument(PyObject *value, const parameter *spec, subject about, argument *read,
                          array_handle *handle) {
    switch (spec->kind) {
    case REAL: return read_real(value, about, &read->real);
    case INTEGER: return read_integer(value, about, &read->integer);
    case FLAG: return read_flag(value, about, &read->integer);
    case CHOICE: return read_choice(value, spec->choices, about, &read->integer);
    case PAIR: return read_pair(value, about, &read->array);
    case AXES: return read_axes(value, about, &read->array);
    case NUMBERS: return read_numbers(value, about, read);
    case SHAPE: return read_shape(value, about, &read->array, handle);
    default: return read_array(value, spec, about, read, handle);
    }
}

bool read_arguments(invocation *call, PyObject *const values[], int count) {
    call->has_gpu_input = false;
    for (int i = 0; i < count; i++) {
        const parameter *spec = &call->c.op->parameters[i];
        argument *read = &call->c.arguments[i];
        call->inputs[call->parameter_count++] = (array_handle){NULL, NUMPY, NULL};
        read->given = !(spec->optional && values[i] == Py_None);
        subject about = {call->c.op->name, spec->name};
        if (read->given && !read_argument(values[i], spec, about, read, &call->inputs[i]))
            return false;
        call->dry_run |= call->inputs[i].origin == ARRAY_SPEC;
        call->has_gpu_input |=
            call->inputs[i].owner && read->array.device != HOST && spec->kind != SHAPE;
    }
    return true;
}

bool choose_device(invocation *call, PyObject *device) {
    const op *chosen = call->c.op;
    int home = call->c.x->array.device;
    int chosen_device = home;
    if (device != Py_None) {
        PyObject *number =
            call_python("pylossops.cuda", "_device_number", "(Os)", device, chosen->name);
        if (!number)
            return false;
        chosen_device = (int)PyLong_AsLong(number);
        Py_DECREF(number);
    }
    if ((chosen_device != HOST || call->has_gpu_input) && !require_gpu(chosen->name, chosen_device))
        return false;
    void *stream = chosen_device == home ? main_handle(call)->stream : NULL;
    start_context(&call->c.ctx, backend_of(chosen_device), chosen_device, stream, &call->c.failed);
    return true;
}
