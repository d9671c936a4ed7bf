// The memory behind a DeviceArray. It lives on the default stream.
#include "python/arrays.h"
#include "python/dlpack.h"
#include "python/gpu.h"

#include <stdatomic.h>

// Shared by the DeviceArray and its DLPack exports, whose deleters may run without the GIL.
typedef struct {
    atomic_int refcount;
    atomic_bool on_other_streams;
    const gpu_backend *library;
    view array;
} gpu_memory;

static const char capsule_name[] = "pylossops.gpu_memory";

static void start_context_of_memory(context *ctx, const gpu_memory *memory, void *stream,
                                    failure *failed) {
    start_context(ctx, &memory->library->table, memory->array.device, stream, failed);
}

static void drop_capsule(PyObject *capsule);

// Freeing uses the default stream and may wait for the GPU, either of which can invalidate a graph
// capture. During one, this keeps one reference for a later call to drop, and returns true.
static bool defer_free(gpu_memory *memory) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool capturing = !may_free(memory->library, memory->array.device);
    PyObject *last_reference = capturing ? PyCapsule_New(memory, capsule_name, drop_capsule) : NULL;
    if (last_reference) {
        memory->refcount = 1;
        hold_for_now(last_reference);
    }
    PyGILState_Release(gil);
    return capturing;
}

static void drop_reference(void *shared) {
    gpu_memory *memory = shared;
    if (--memory->refcount > 0 || (Py_IsInitialized() && defer_free(memory)))
        return;
    failure failed; // nobody to tell; a GPU in that state fails the next call too
    context ctx;
    start_context_of_memory(&ctx, memory, NULL, &failed);
    memory->library->release(&ctx, memory->array.data, memory->on_other_streams);
    free(memory);
}

static void drop_capsule(PyObject *capsule) {
    drop_reference(PyCapsule_GetPointer(capsule, capsule_name));
}

// allocate_on_gpu(function, device, dtype, shape, strides), where the strides are dense.
static PyObject *allocate_on_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *function = NULL;
    const char *type_name = NULL;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    view array = {0};
    if (!PyArg_ParseTuple(arguments, "sisO!O!", &function, &array.device, &type_name, &PyTuple_Type,
                          &shape, &PyTuple_Type, &strides) ||
        !read_layout(&array, type_name, shape, strides) || !require_gpu(function, array.device) ||
        !require_no_capture(function, gpu, array.device, NULL))
        return NULL;
    gpu_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return PyErr_NoMemory();
    *memory = (gpu_memory){1, false, gpu, array};
    release_finished(false);
    failure failed;
    context ctx;
    start_context_of_memory(&ctx, memory, NULL, &failed);
    memory->array.data = gpu->allocate(&ctx, view_size(&array) * dtype_size(array.type));
    if (!memory->array.data) {
        free(memory);
        raise_failure(function, &failed);
        return NULL;
    }
    PyObject *capsule = PyCapsule_New(memory, capsule_name, drop_capsule);
    if (!capsule)
        drop_reference(memory);
    return capsule;
}

// export_gpu_memory(memory, versioned, stream), with the stream as DLPack numbers it.
static PyObject *export_gpu_memory(PyObject *Py_UNUSED(module), PyObject *arguments) {
    enum { NO_SYNCHRONISATION = -1, LEGACY_DEFAULT_STREAM = 1 };
    PyObject *capsule = NULL;
    int versioned = 0;
    long long stream = 0;
    if (!PyArg_ParseTuple(arguments, "OpL", &capsule, &versioned, &stream))
        return NULL;
    gpu_memory *memory = PyCapsule_GetPointer(capsule, capsule_name);
    if (!memory)
        return NULL;
    if (stream != LEGACY_DEFAULT_STREAM)
        memory->on_other_streams = true;
    failure failed;
    context consumer;
    start_context_of_memory(&consumer, memory, (void *)stream, &failed); // NOLINT(*-int-to-ptr)
    if (stream != LEGACY_DEFAULT_STREAM && stream != NO_SYNCHRONISATION &&
        !memory->library->wait_for(&consumer, NULL)) {
        raise_failure("__dlpack__", &failed);
        return NULL;
    }
    memory->refcount++;
    return capsule_of_view(&memory->array, versioned, drop_reference, memory);
}

// describe_array(a, function, argument) gives its device, dtype and shape.
static PyObject *describe_array(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *object = NULL;
    subject about = {"to_device", "a"};
    if (!PyArg_ParseTuple(arguments, "O|ss", &object, &about.function, &about.argument))
        return NULL;
    view array;
    array_handle handle;
    bool read = borrow_array(object, about, false, &array, &handle);
    Py_XDECREF(handle.owner);
    return read ? Py_BuildValue("(isN)", array.device, dtype_name(array.type),
                                int64_tuple(array.shape, array.ndim))
                : NULL;
}

PyMethodDef gpu_memory_methods[] = {
    {"allocate_on_gpu", allocate_on_gpu, METH_VARARGS, NULL},
    {"export_gpu_memory", export_gpu_memory, METH_VARARGS, NULL},
    {"describe_array", describe_array, METH_VARARGS, NULL},
    {NULL},
};
