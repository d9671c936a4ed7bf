// pylossops._lossops: a function for each op, and the settings.
#define IMPORTS_NUMPY
#include "cpu/kernels.h"
#include "cpu/result_cache.h"
#include "cpu/thread_pool.h"
#include "python/gpu.h"
#include "python/invocation.h"

// Some of Paddle's ops have the names of ours, so the module's attributes for those get a prefix.
static const struct {
    const op *ops;
    const char *prefix;
} families[] = {
    {activation_ops, ""},
    {class_parallel_ops, ""},
    {copy_ops, ""},
    {crf_ops, ""},
    {pointwise_ops, ""},
    {pooling_ops, ""},
    {row_loss_ops, ""},
    {sequence_ops, ""},
    {softmax_dice_ops, ""},
    {softmax_ops, ""},
    {ssim_ops, ""},
    {swiglu_ops, ""},
    {token_ops, ""},
    {paddle_gradient_ops, "paddle_"},
    {paddle_loss_ops, "paddle_"},
};

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

static PyObject *call_op(PyObject *capsule, PyObject *const values[], Py_ssize_t count) {
    return invoke(PyCapsule_GetPointer(capsule, NULL), values, count, false);
}

// dry_run(op, *arguments) makes a call's checks and describes its results, but does not run it.
static PyObject *dry_run(PyObject *Py_UNUSED(module), PyObject *const values[], Py_ssize_t count) {
    if (count == 0 || !PyCFunction_Check(values[0]) ||
        PyCFunction_GET_FUNCTION(values[0]) != AS_METHOD(call_op))
        return PyErr_Format(PyExc_TypeError, "dry_run(): expected an op and its arguments");
    return invoke(PyCapsule_GetPointer(PyCFunction_GET_SELF(values[0]), NULL), values + 1,
                  count - 1, true);
}

// The function that runs an op. Its capsule calls `release`, unless that is NULL.
static bool add_function(PyObject *module, const char *prefix, const op *added,
                         PyCapsule_Destructor release) {
    static PyMethodDef method = {"op", AS_METHOD(call_op), METH_FASTCALL, NULL};
    PyObject *capsule = PyCapsule_New((void *)added, NULL, release);
    PyObject *function = capsule ? PyCFunction_New(&method, capsule) : NULL;
    PyObject *name = function ? PyUnicode_FromFormat("%s%s", prefix, added->name) : NULL;
    bool done = name && PyObject_SetAttr(module, name, function) == 0;
    Py_XDECREF(name);
    Py_XDECREF(function);
    Py_XDECREF(capsule);
    return done;
}

typedef struct {
    op in_place;
    char name[64];
} twin;

static void free_twin(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, NULL)); }

static bool add_op(PyObject *module, const char *prefix, const op *added) {
    if (!add_function(module, prefix, added, NULL))
        return false;
    if (overwritten_parameter(added) < 0)
        return true;
    twin *copy = PyMem_Malloc(sizeof *copy);
    if (!copy)
        return PyErr_NoMemory();
    (void)snprintf(copy->name, sizeof copy->name, "%s_", added->name);
    copy->in_place = *added;
    copy->in_place.name = copy->name;
    copy->in_place.overwrites = true;
    return add_function(module, prefix, &copy->in_place, free_twin);
}

// threadpoolctl knows the library by this symbol.
Py_EXPORTED_SYMBOL int pylossops_thread_limit(void);
int pylossops_thread_limit(void) { return thread_limit(); }

static PyObject *get_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(thread_limit());
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int limit = 0;
    if (!PyArg_ParseTuple(arguments, "i", &limit))
        return NULL;
    set_thread_limit(limit);
    Py_RETURN_NONE;
}

static PyObject *allowed_cpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(count_allowed_cpus());
}

static PyObject *use_isa(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *cap = NULL;
    return PyArg_ParseTuple(arguments, "z", &cap) ? Py_BuildValue("z", choose_isa(cap)) : NULL;
}

static PyObject *limit_cache(PyObject *Py_UNUSED(module), PyObject *limit) {
    size_t bytes = PyLong_AsSize_t(limit);
    if (PyErr_Occurred())
        return NULL;
    set_cache_limit(bytes);
    Py_RETURN_NONE;
}

static PyObject *cache_size(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromSize_t(cached_bytes());
}

static PyObject *free_cache(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return free_idle_memory("empty_cache") ? Py_NewRef(Py_None) : NULL;
}

// For a contiguous array that another library has just allocated.
static PyObject *use_huge_pages(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *array = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", &PyArray_Type, &array))
        return NULL;
    advise_huge_pages(PyArray_DATA(array), (size_t)PyArray_NBYTES(array));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"use_huge_pages", use_huge_pages, METH_VARARGS, NULL},
    {"dry_run", AS_METHOD(dry_run), METH_FASTCALL, NULL},
    {"get_threads", get_threads, METH_NOARGS, NULL},
    {"set_threads", set_threads, METH_VARARGS, NULL},
    {"allowed_cpus", allowed_cpus, METH_NOARGS, NULL},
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
        for (const op *each = families[family].ops; fine && each->name; each++)
            fine = add_op(module, families[family].prefix, each);
#ifdef Py_GIL_DISABLED
    fine = fine && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED) == 0;
#endif
    if (!fine)
        Py_CLEAR(module);
    return module;
}
