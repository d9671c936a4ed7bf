#include "python/gpu.h"

#include "cpu/cpu.h"
#include "system/system.h"

#include <stdatomic.h>

const gpu_backend *_Atomic gpu;
static atomic_int device_count;

const backend *backend_of(int device) { return device == HOST ? &cpu_backend : &gpu->table; }

static bool load_library(const char *function) {
    PyObject *path = call_python("pylossops.cuda", "_require_library", "(s)", function);
    if (!path)
        return false;
    failure failed;
    gpu_backend_getter *getter =
        load_gpu_symbol(PyBytes_AS_STRING(path), GPU_BACKEND_SYMBOL, &failed);
    Py_DECREF(path);
    int count = 0;
    if (!getter || !getter()->count_devices(&failed, &count))
        return raise_failure(function, &failed);
    device_count = count;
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

bool locate_managed(const char *function, const void *memory, int *device) {
    failure failed;
    return require_gpu(function, HOST) &&
           (gpu->find_managed(&failed, memory, device) || raise_failure(function, &failed));
}

bool require_no_capture(const char *function, const gpu_backend *library, int device,
                        void *stream) {
    failure failed;
    context ctx;
    start_context(&ctx, &library->table, device, stream, &failed);
    bool captured = false;
    if (device != HOST && !library->find_capture(&ctx, &captured))
        return raise_failure(function, &failed);
    if (!captured) { // CUDA can be asked about a stream, but not about a thread
        PyObject *answer = call_python("pylossops.cuda", "_library_is_capturing", "()");
        captured = answer == Py_True;
        Py_XDECREF(answer);
        if (!captured)
            return answer != NULL;
    }
    fail(&failed, CUDA_ERROR,
         "a CUDA graph is being captured, and only an op that runs on the capturing library's GPU "
         "arrays can be part of it; do this before or after the capture");
    return raise_failure(function, &failed);
}

bool may_free(const gpu_backend *library, int device) {
    PyObject *kind;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    bool allowed = require_no_capture("", library, device, NULL);
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt(); // as the next line drops it
    PyErr_Restore(kind, value, traceback);
    return allowed;
}

// Arrays that queued kernels still use. A thread adds one or takes them all, which needs no lock.
typedef struct pending {
    struct pending *next;
    int device;
    void *event; // NULL if there is no work to wait for
    PyObject *owners;
} pending;

static pending *_Atomic in_use;

static void add_in_use(pending *entry) {
    do
        entry->next = in_use;
    while (!atomic_compare_exchange_weak(&in_use, &entry->next, entry));
}

bool hold_until_done(const char *function, const context *ctx, PyObject *owners) {
    failure failed;
    context recorder;
    start_context(&recorder, ctx->backend, ctx->device, ctx->stream, &failed);
    pending *entry = malloc(sizeof *entry);
    void *event = entry ? gpu->record_event(&recorder) : NULL;
    if (!event) {
        // `owners` is leaked on purpose: nothing can tell when it would be safe to free.
        if (!entry)
            fail(&failed, MEMORY_ERROR, "out of memory");
        free(entry);
        return raise_failure(function, &failed);
    }
    *entry = (pending){NULL, ctx->device, event, owners};
    add_in_use(entry);
    return true;
}

void hold_for_now(PyObject *owners) {
    pending *entry = malloc(sizeof *entry);
    if (!entry)
        return; // `owners` is leaked on purpose, as freeing it now is unsafe
    *entry = (pending){NULL, HOST, NULL, owners};
    add_in_use(entry);
}

void release_finished(bool wait) {
    if (!in_use || !gpu || !may_free(gpu, HOST))
        return;
    // Taken off the list first, as dropping an owner can run code that comes back here.
    pending *entry = atomic_exchange(&in_use, NULL);
    while (entry) {
        pending *next = entry->next;
        failure failed;
        context ctx;
        start_context(&ctx, &gpu->table, entry->device, NULL, &failed);
        if (!entry->event || gpu->event_is_done(&ctx, entry->event, wait)) {
            Py_DECREF(entry->owners);
            free(entry);
        } else {
            add_in_use(entry);
        }
        entry = next;
    }
}

bool empty_gpu_cache(const char *function) {
    if (!require_no_capture(function, gpu, HOST, NULL))
        return false;
    release_finished(true);
    failure failed;
    return gpu->trim(&failed) || raise_failure(function, &failed);
}

static PyObject *name_of_gpu(int device) {
    failure failed;
    context ctx;
    start_context(&ctx, &gpu->table, device, NULL, &failed);
    char text[320];
    if (!gpu->describe_device(&ctx, text, sizeof text)) {
        raise_failure("cuda.is_available", &failed);
        return NULL;
    }
    return gpu->check_device(&ctx) ? PyUnicode_FromString(text)
                                   : PyUnicode_FromFormat("%s, unusable: %s", text, failed.message);
}

static PyObject *gpu_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *names = require_gpu("cuda.is_available", HOST) ? PyList_New(device_count) : NULL;
    for (int device = 0; names && device < device_count; device++) {
        PyObject *name = name_of_gpu(device);
        if (name)
            PyList_SET_ITEM(names, device, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

// Raises unless a kernel can run there.
static PyObject *current_gpu(PyObject *Py_UNUSED(module), PyObject *function_name) {
    const char *function = PyUnicode_AsUTF8(function_name);
    if (!function || !require_gpu(function, HOST))
        return NULL;
    failure failed;
    context ctx;
    start_context(&ctx, &gpu->table, 0, NULL, &failed);
    bool usable = (gpu->current_device(&failed, &ctx.device) && gpu->check_device(&ctx)) ||
                  raise_failure(function, &failed);
    return usable ? PyLong_FromLong(ctx.device) : NULL;
}

// Lets the tests change between the real library and the emulated one.
static PyObject *forget_gpu(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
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
