#include "python/arrays.h"

#include "cpu/result_cache.h"
#include "python/dlpack.h"

#define INTEROP "pylossops._interop"

static const int type_numbers[DTYPE_COUNT] = {
    [DT_BOOL] = NPY_BOOL,       [DT_INT8] = NPY_INT8,       [DT_INT16] = NPY_INT16,
    [DT_INT32] = NPY_INT32,     [DT_INT64] = NPY_INT64,     [DT_UINT8] = NPY_UINT8,
    [DT_UINT16] = NPY_UINT16,   [DT_UINT32] = NPY_UINT32,   [DT_UINT64] = NPY_UINT64,
    [DT_FLOAT16] = NPY_FLOAT16, [DT_FLOAT32] = NPY_FLOAT32, [DT_FLOAT64] = NPY_FLOAT64,
    [DT_BFLOAT16] = NPY_INT16, // for PyTorch, which then reinterprets the bits
};

static bool read_dtype(PyArrayObject *array, dtype *type) {
    PyArray_Descr *descr = PyArray_DESCR(array);
    if (PyTypeNum_ISINTEGER(descr->type_num)) {
        int log_size = __builtin_ctz((unsigned)PyArray_ITEMSIZE(array));
        *type = (PyTypeNum_ISUNSIGNED(descr->type_num) ? DT_UINT8 : DT_INT8) + log_size;
        return true;
    }
    switch (descr->type_num) {
    case NPY_BOOL: *type = DT_BOOL; return true;
    case NPY_FLOAT16: *type = DT_FLOAT16; return true;
    case NPY_FLOAT32: *type = DT_FLOAT32; return true;
    case NPY_FLOAT64: *type = DT_FLOAT64; return true;
    default: *type = DT_BFLOAT16; break;
    }
    const char *name = descr->typeobj ? strrchr(descr->typeobj->tp_name, '.') : NULL;
    return name && strcmp(name, ".bfloat16") == 0 && PyArray_ITEMSIZE(array) == 2;
}

static bool view_of_ndarray(PyArrayObject *source, subject about, bool to_write, view *array) {
    if (!read_dtype(source, &array->type))
        return refuse(PyExc_TypeError, about, "has dtype %S, expected " SUPPORTED_DTYPES,
                      PyArray_DESCR(source));
    if (to_write && !PyArray_ISWRITEABLE(source))
        return refuse(PyExc_ValueError, about, "is read-only, expected a writable array");
    array->data = PyArray_DATA(source);
    array->swapped = PyArray_ISBYTESWAPPED(source);
    array->device = HOST;
    array->ndim = PyArray_NDIM(source);
    for (int axis = 0; axis < array->ndim; axis++) {
        array->shape[axis] = PyArray_DIM(source, axis);
        array->strides[axis] = PyArray_STRIDE(source, axis);
    }
    return true;
}

bool read_layout(view *array, const char *type_name, PyObject *shape, PyObject *strides) {
    for (array->type = 0; strcmp(dtype_name(array->type), type_name) != 0;)
        if (++array->type == DTYPE_COUNT)
            return PyErr_Format(PyExc_TypeError, "the dtype is %s, expected " SUPPORTED_DTYPES,
                                type_name);
    array->ndim = (int)smaller(PyTuple_GET_SIZE(shape), MAX_DIMS);
    for (int axis = 0; axis < array->ndim; axis++) {
        array->shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, axis));
        array->strides[axis] = strides ? PyLong_AsLongLong(PyTuple_GetItem(strides, axis)) : 0;
    }
    return !PyErr_Occurred();
}

PyObject *spec_of(const view *array) {
    return call_python(INTEROP, "ArraySpec", "(Ns)", int64_tuple(array->shape, array->ndim),
                       dtype_name(array->type));
}

// Whether NumPy can convert it without meeting another library's array.
static bool holds_only_numbers(PyObject *object, int depth) { // NOLINT(misc-no-recursion)
    if (!PyList_CheckExact(object) && !PyTuple_CheckExact(object))
        return PyFloat_CheckExact(object) || PyLong_Check(object) || PyArray_CheckExact(object) ||
               PyArray_IsScalar(object, Number);
    bool plain = depth < MAX_DIMS;
    for (Py_ssize_t i = 0; plain && i < PySequence_Fast_GET_SIZE(object); i++) {
        PyObject *item = PySequence_ITEM(object, i); // owned, as another thread may change a list
        plain = item && holds_only_numbers(item, depth + 1);
        Py_XDECREF(item);
    }
    return plain;
}

bool borrow_array(PyObject *object, subject about, bool to_write, view *array,
                  array_handle *handle) {
    *handle = (array_handle){NULL, NUMPY, NULL};
    uintptr_t storage_end = 0;
    if (PyArray_CheckExact(object))
        handle->owner = Py_NewRef(object);
    else if (!to_write && holds_only_numbers(object, 0))
        handle->owner = PyArray_FROM_O(object);
    if (!handle->owner) {
        // `export` words the error of a ragged list. Any other, such as Ctrl-C, is passed on.
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_ValueError) &&
            !PyErr_ExceptionMatches(PyExc_TypeError))
            return false;
        PyErr_Clear();
        PyObject *exported =
            call_python(INTEROP, "export", "(OO)", object, to_write ? Py_True : Py_False);
        if (exported && !PyTuple_Check(exported))
            exported = call_python(INTEROP, "refuse", "(NOss)", exported, object, about.function,
                                   about.argument);
        if (!exported)
            return false;
        handle->owner = Py_NewRef(PyTuple_GET_ITEM(exported, 0));
        handle->origin = (library)PyLong_AsLong(PyTuple_GET_ITEM(exported, 1));
        handle->stream = PyLong_AsVoidPtr(PyTuple_GET_ITEM(exported, 2));
        storage_end = (uintptr_t)PyLong_AsVoidPtr(PyTuple_GET_ITEM(exported, 3));
        Py_DECREF(exported);
    }
    if (handle->origin == ARRAY_SPEC) {
        *array = (view){.device = HOST};
        const char *type_name = NULL;
        PyObject *shape = NULL;
        return PyArg_ParseTuple(handle->owner, "O!s", &PyTuple_Type, &shape, &type_name) &&
               read_layout(array, type_name, shape, NULL);
    }
    if (PyArray_Check(handle->owner))
        return view_of_ndarray((PyArrayObject *)handle->owner, about, to_write, array);
    return view_of_capsule(handle->owner, about, to_write, array) &&
           ((handle->origin != FOREIGN && !storage_end) ||
            require_memory(array, storage_end, about));
}

PyObject *int64_tuple(const int64_t values[], int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyArray_Descr *descr_of(dtype type, library origin) {
    if (type != DT_BFLOAT16 || origin == TORCH)
        return PyArray_DescrFromType(type_numbers[type]);
    static PyObject *_Atomic bfloat16;
    if (!bfloat16)
        bfloat16 = call_python(INTEROP, "numpy_dtype", "(s)", dtype_name(type));
    return (PyArray_Descr *)Py_XNewRef((PyObject *)bfloat16);
}

static PyObject *new_ndarray(const view *layout, library origin) {
    PyArray_Descr *descr = descr_of(layout->type, origin);
    _Static_assert(sizeof(npy_intp) == sizeof(int64_t), "pylossops needs a 64-bit platform");
    return descr ? PyArray_NewFromDescr(&PyArray_Type, descr, layout->ndim,
                                        (const npy_intp *)layout->shape,
                                        (const npy_intp *)layout->strides, NULL, 0, NULL)
                 : NULL;
}

static PyObject *new_cached_ndarray(const result *declared, subject about, library origin) {
    static PyDataMem_Handler handler = {
        "pylossops",
        1,
        {NULL, cache_allocate, cache_allocate_zeroed, cache_reallocate, cache_release}};
    static PyObject *_Atomic capsule;
    if (!capsule)
        capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    PyObject *usual = capsule ? PyDataMem_SetHandler(capsule) : NULL;
    if (!usual)
        return NULL;
    PyObject *array = new_ndarray(&declared->array, origin);
    PyObject *kind, *value, *traceback; // NOLINT(readability-isolate-declaration)
    PyErr_Fetch(&kind, &value, &traceback);
    Py_XDECREF(PyDataMem_SetHandler(usual));
    Py_DECREF(usual);
    PyErr_Restore(kind, value, traceback);
    if (!array && PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        refuse(PyExc_MemoryError, about, "needs %lld bytes, which cannot be allocated",
               (long long)declared->bytes);
    }
    return array;
}

// Filling in a scalar saves making an array first, which a small call feels.
static PyObject *new_scalar(const view *layout, view *array) {
    bool is_float32 = layout->type == DT_FLOAT32;
    PyObject *made = is_float32 ? PyArrayScalar_New(Float) : PyArrayScalar_New(Double);
    if (made) {
        view_assign(array, layout);
        array->data = is_float32 ? (char *)&PyArrayScalar_VAL(made, Float)
                                 : (char *)&PyArrayScalar_VAL(made, Double);
        array->device = HOST;
    }
    return made;
}

PyObject *new_result(const result *declared, subject about, const view *main, library origin,
                     view *array, array_handle *handle) {
    const view *layout = &declared->array;
    if (main->device != HOST) {
        PyObject *made = call_python("pylossops._interop.gpu_results", "empty", "(siisNN)",
                                     about.function, origin, main->device, dtype_name(layout->type),
                                     int64_tuple(layout->shape, layout->ndim),
                                     int64_tuple(layout->strides, layout->ndim));
        if (made && !borrow_array(made, about, true, array, handle))
            Py_CLEAR(made);
        return made;
    }
    if (declared->reduced && origin != TORCH && layout->type == compute_dtype(layout->type))
        return new_scalar(layout, array);
    PyObject *made = declared->bytes < CACHED_FROM_BYTES
                         ? new_ndarray(layout, origin)
                         : new_cached_ndarray(declared, about, origin);
    if (made) {
        view_assign(array, layout);
        array->data = PyArray_DATA((PyArrayObject *)made);
        array->device = HOST;
    }
    return made;
}

PyObject *present_result(PyObject *array, const result *declared, library origin) {
    if (!PyArray_CheckExact(array))
        return array;
    if (origin == TORCH)
        return declared->array.type == DT_BFLOAT16
                   ? call_python(INTEROP, "as_bfloat16_tensor", "(N)", array)
                   : call_python("torch", "from_numpy", "(N)", array);
    return declared->reduced ? PyArray_Return((PyArrayObject *)array) : array;
}
