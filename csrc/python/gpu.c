#include "python/gpu.h"

#include "cpu/cpu.h"

#include <dlfcn.h>

const gpu_backend *gpu;
static int device_count;

const backend *backend_of(int device) { return device == HOST ? &cpu_backend : &gpu->table; }

static bool load_library(const char *function) {
    PyObject *path = call_python("pylossops.cuda", "_require_library", "(s)", function);
    if (!path)
        return false;
    void *library = dlopen(PyBytes_AS_STRING(path), RTLD_NOW | RTLD_LOCAL);
    Py_DECREF(path);
    gpu_backend_getter *getter = library ? dlsym(library, GPU_BACKEND_SYMBOL) : NULL;
    failure failed;
    bool loaded = getter ? getter()->count_devices(&failed, &device_count)
                         : fail(&failed, CUDA_ERROR, "cannot load the kernels: %s", dlerror());
    if (!loaded || !getter)
        return raise_failure(function, &failed);
    gpu = getter();
    return true;
}

bool require_gpu(const char *function, int device) {
    if (!gpu && !load_library(function))
        return false;
    if (device < device_count)
        return true;
    failure failed;
    fail(&failed, CUDA_ERROR, "there is no cuda:%d; this machine has %d GPU%s", device,
         device_count, device_count == 1 ? "" : "s");
    return raise_failure(function, &failed);
}

// Arrays that queued kernels still use. The GIL guards the list.
typedef struct pending {
    struct pending *next;
    int device;
    void *mark;
    PyObject *owners;
} pending;

static pending *in_use;

bool keep_until_done(const char *function, const context *place, PyObject *owners) {
    failure failed;
    context marking;
    start_context(&marking, place->backend, place->device, place->stream, &failed);
    pending *entry = malloc(sizeof *entry);
    void *mark = entry ? gpu->set_mark(&marking) : NULL;
    if (!mark) {
        // `owners` is leaked on purpose: nothing can tell when it would be safe to free.
        if (!entry)
            fail(&failed, MEMORY_ERROR, "out of memory");
        free(entry);
        return raise_failure(function, &failed);
    }
    *entry = (pending){in_use, place->device, mark, owners};
    in_use = entry;
    return true;
}

void release_finished(bool wait) {
    // Taken off the list first, as dropping an owner can run code that comes back here.
    pending *entry = in_use;
    in_use = NULL;
    while (entry) {
        pending *next = entry->next;
        failure failed;
        context place;
        start_context(&place, &gpu->table, entry->device, NULL, &failed);
        if (gpu->has_passed(&place, entry->mark, wait)) {
            Py_DECREF(entry->owners);
            free(entry);
        } else {
            entry->next = in_use;
            in_use = entry;
        }
        entry = next;
    }
}

static PyObject *gpu_names(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    PyObject *names = require_gpu("cuda.is_available", HOST) ? PyList_New(device_count) : NULL;
    for (int device = 0; names && device < device_count; device++) {
        failure failed;
        context place;
        start_context(&place, &gpu->table, device, NULL, &failed);
        char text[320];
        bool described = gpu->describe_device(&place, text, sizeof text) ||
                         raise_failure("cuda.is_available", &failed);
        PyObject *name = described ? PyUnicode_FromString(text) : NULL;
        if (name)
            PyList_SET_ITEM(names, device, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *current_gpu(PyObject *module, PyObject *function_name) {
    (void)module;
    const char *function = PyUnicode_AsUTF8(function_name);
    failure failed;
    int device = 0;
    bool found = function && require_gpu(function, HOST) &&
                 (gpu->current_device(&failed, &device) || raise_failure(function, &failed));
    return found ? PyLong_FromLong(device) : NULL;
}

// Lets the tests change between the real library and the emulated one.
static PyObject *forget_gpu(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    release_finished(true);
    gpu = NULL;
    Py_RETURN_NONE;
}

PyMethodDef gpu_methods[] = {
    {"forget_gpu", forget_gpu, METH_NOARGS, NULL},
    {"gpu_names", gpu_names, METH_NOARGS, NULL},
    {"current_gpu", current_gpu, METH_O, NULL},
    {NULL},
};
