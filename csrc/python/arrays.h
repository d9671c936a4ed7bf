// Python arrays as views, and new arrays for results.
#pragma once

#include "ops/call.h"
#include "python/python.h"

// As in pylossops/_interop/__init__.py.
typedef enum { NUMPY, TORCH, CUPY, DEVICE_ARRAY, FOREIGN, ARRAY_SPEC } library;

typedef struct {
    PyObject *owner; // keeps the view's memory alive; may be NULL
    library origin;
    void *stream; // on a GPU, the array is ready for work queued on this stream
} array_handle;

bool borrow_array(PyObject *object, subject, bool to_write, view *, array_handle *);

// An array for the declared result, on the device and for the library of the main operand.
PyObject *new_result(const result *declared, subject, const view *main, library origin, view *,
                     array_handle *);

// What the caller gets for an array from `new_result`. Takes over the reference.
PyObject *present_result(PyObject *array, const result *declared, library origin);

// An ArraySpec with the view's shape and dtype.
PyObject *spec_of(const view *);

// Reads a dtype's name and tuples of sizes and strides; those are 0 if `strides` is NULL.
bool read_layout(view *, const char *type_name, PyObject *shape, PyObject *strides);

PyObject *int64_tuple(const int64_t values[], int count);
