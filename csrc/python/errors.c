// Exceptions, and calls back into the package.
#include "python/python.h"

bool refuse(PyObject *exception, subject about, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *text = PyUnicode_FromFormatV(format, values);
    va_end(values);
    if (text)
        PyErr_Format(exception, "%s(): %s %U", about.function, about.argument, text);
    Py_XDECREF(text);
    return false;
}

static PyObject *package_attribute(const char *module_name, const char *name) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    module = module ? Py_NewRef(module) : PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return found;
}

bool raise_failure(const char *function, const failure *failed) {
    PyObject *exception = NULL;
    switch (failed->kind) {
    case TYPE_ERROR: exception = Py_NewRef(PyExc_TypeError); break;
    case VALUE_ERROR: exception = Py_NewRef(PyExc_ValueError); break;
    case MEMORY_ERROR: exception = Py_NewRef(PyExc_MemoryError); break;
    case CUDA_ERROR: exception = package_attribute("pylossops.cuda", "CudaError"); break;
    }
    if (exception)
        PyErr_Format(exception, "%s(): %s", function, failed->message);
    Py_XDECREF(exception);
    return false;
}

PyObject *call_python(const char *module, const char *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *callable = arguments ? package_attribute(module, function) : NULL;
    PyObject *returned = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(arguments);
    return returned;
}
