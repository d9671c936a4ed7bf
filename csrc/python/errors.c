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

// Making the names anew would cost as much as a small op, so they are cached by the address of
// their string literal. Each thread has its own cache, as there may be no GIL.
static PyObject *package_attribute(const char *module_name, const char *name) {
    static _Thread_local struct {
        const char *module_name, *name;
        PyObject *module, *key;
    } recent[61];
    __typeof__(*recent) *slot = &recent[(uintptr_t)name % COUNT_OF(recent)];
    if (slot->name != name || slot->module_name != module_name) {
        PyObject *module = PyImport_ImportModule(module_name);
        Py_XSETREF(slot->module, module);
        Py_XSETREF(slot->key, module ? PyUnicode_InternFromString(name) : NULL);
        slot->name = slot->key ? name : NULL;
        slot->module_name = module_name;
    }
    return slot->key ? PyObject_GetAttr(slot->module, slot->key) : NULL;
}

bool raise_failure(const char *function, const failure *failed) {
    PyObject *exception = NULL;
    switch (failed->kind) {
    case TYPE_ERROR: exception = Py_NewRef(PyExc_TypeError); break;
    case VALUE_ERROR: exception = Py_NewRef(PyExc_ValueError); break;
    case MEMORY_ERROR: exception = Py_NewRef(PyExc_MemoryError); break;
    case CUDA_ERROR: exception = package_attribute("pylossops.cuda", "CudaError"); break;
    case INTERRUPTED: break;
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
