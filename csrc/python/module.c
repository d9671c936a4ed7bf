// pylossops._lossops: a function for each op, and the settings.
#define IMPORTS_NUMPY
#include "cpu/kernels.h"
#include "cpu/result_cache.h"
#include "cpu/thread_pool.h"
#include "python/gpu.h"
#include "python/invocation.h"

static const op *const families[] = {activation_ops, class_parallel_ops, copy_ops,
                                     pointwise_ops,  pooling_ops,        softmax_ops};

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

static PyObject *call_op(PyObject *capsule, PyObject *const values[], Py_ssize_t count) {
    return invoke(PyCapsule_GetPointer(capsule, NULL), values, count, false);
}

// dry_run(op, *arguments) makes a call's checks and describes its results, but does not run it.
static PyObject *dry_run(PyObject *module, PyObject *const values[], Py_ssize_t count) {
    (void)module;
    if (count == 0 || !PyCFunction_Check(values[0]) ||
        PyCFunction_GET_FUNCTION(values[0]) != AS_METHOD(call_op))
        return PyErr_Format(PyExc_TypeError, "dry_run(): expected an op and its arguments");
    return invoke(PyCapsule_GetPointer(PyCFunction_GET_SELF(values[0]), NULL), values + 1,
                  count - 1, true);
}

static bool add_op(PyObject *ops, const op *added) {
    static PyMethodDef method = {"op", AS_METHOD(call_op), METH_FASTCALL, NULL};
    PyObject *capsule = PyCapsule_New((void *)added, NULL, NULL);
    PyObject *function = capsule ? PyCFunction_New(&method, capsule) : NULL;
    bool done = function && PyObject_SetAttrString(ops, added->name, function) == 0;
    Py_XDECREF(function);
    Py_XDECREF(capsule);
    return done;
}

// threadpoolctl knows the library by this symbol.
__attribute__((visibility("default"))) int pylossops_thread_limit(void);
int pylossops_thread_limit(void) { return thread_limit(); }

static PyObject *get_threads(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    return PyLong_FromLong(thread_limit());
}

static PyObject *set_threads(PyObject *module, PyObject *arguments) {
    (void)module;
    int limit = 0;
    if (!PyArg_ParseTuple(arguments, "i", &limit))
        return NULL;
    set_thread_limit(limit);
    Py_RETURN_NONE;
}

static PyObject *allow_cpu(PyObject *module, PyObject *number) {
    (void)module;
    long cpu = PyLong_AsLong(number);
    if (PyErr_Occurred())
        return NULL;
    allow_workers_on((int)cpu);
    Py_RETURN_NONE;
}

static PyObject *use_isa(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *cap = NULL;
    return PyArg_ParseTuple(arguments, "z", &cap) ? Py_BuildValue("z", choose_isa(cap)) : NULL;
}

static PyObject *limit_cache(PyObject *module, PyObject *limit) {
    (void)module;
    size_t bytes = PyLong_AsSize_t(limit);
    if (PyErr_Occurred())
        return NULL;
    set_cache_limit(bytes);
    Py_RETURN_NONE;
}

static PyObject *cache_size(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    return PyLong_FromSize_t(cached_bytes());
}

static PyObject *free_cache(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    return free_idle_memory("empty_cache") ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"dry_run", AS_METHOD(dry_run), METH_FASTCALL, NULL},
    {"get_threads", get_threads, METH_NOARGS, NULL},
    {"set_threads", set_threads, METH_VARARGS, NULL},
    {"allow_cpu", allow_cpu, METH_O, NULL},
    {"use_isa", use_isa, METH_VARARGS, NULL},
    {"limit_cache", limit_cache, METH_O, NULL},
    {"cache_size", cache_size, METH_NOARGS, NULL},
    {"free_cache", free_cache, METH_NOARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pylossops._lossops",
                                        .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__lossops(void) { // NOLINT(misc-use-internal-linkage)
    import_array();
    PyObject *module = PyModule_Create(&definition);
    bool fine = module && PyModule_AddFunctions(module, gpu_methods) == 0 &&
                PyModule_AddFunctions(module, gpu_memory_methods) == 0;
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const op *each = families[family]; fine && each->name; each++)
            fine = add_op(module, each);
    if (!fine)
        Py_CLEAR(module);
    return module;
}
