// What every file of the extension starts with.
#pragma once

#ifdef _WIN64
#define MS_WIN64 // which Python 3.11's headers define only for Visual Studio
#endif
#define PY_SSIZE_T_CLEAN
#include <Python.h>
_Static_assert(SIZEOF_VOID_P == sizeof(void *), "Python's headers are for another platform");

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL pylossops_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include "core/backend.h"

// Functions here that return false or NULL have set a Python exception. Where the exception is
// about one argument, a `subject` names it.
typedef struct {
    const char *function, *argument;
} subject;

// Raises "function(): argument <text>", with PyErr_Format's codes, and returns false.
bool refuse(PyObject *exception, subject about, const char *format, ...);

// Raises what a lower layer reported, and returns false.
bool raise_failure(const char *function, const failure *);

// Calls a module's function, both named by literals, with Py_BuildValue's codes for a tuple.
PyObject *call_python(const char *module, const char *function, const char *format, ...);

#define SUPPORTED_DTYPES "float16, bfloat16, float32, float64, an integer type or bool"
