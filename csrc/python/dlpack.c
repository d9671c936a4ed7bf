#include "python/dlpack.h"

#include "python/gpu.h"
#include "system/system.h"

// The structures of DLPack 1.x.

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; // in elements; NULL for C order
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *manager;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static const char legacy_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

static uint8_t type_code(dtype type) {
    switch (type) {
    case DT_BOOL: return DL_BOOL;
    case DT_BFLOAT16: return DL_BFLOAT;
    default: return is_float(type) ? DL_FLOAT : type >= DT_UINT8 ? DL_UINT : DL_INT;
    }
}

static bool read_dtype(const dl_tensor *tensor, subject about, dtype *found) {
    for (dtype type = 0; type < DTYPE_COUNT; type++) {
        *found = type;
        if (tensor->code == type_code(type) && tensor->bits == 8 * dtype_size(type) &&
            tensor->lanes == 1)
            return true;
    }
    return refuse(PyExc_TypeError, about,
                  "has a %d-bit dtype of DLPack code %d, expected " SUPPORTED_DTYPES, tensor->bits,
                  tensor->code);
}

static bool refuse_no_memory(subject about) {
    return refuse(PyExc_TypeError, about,
                  "exported a pointer to no memory, expected an array with values");
}

static bool read_tensor(const dl_tensor *tensor, subject about, view *array) {
    switch (tensor->device_type) {
    case DL_CPU:
    case DL_CUDA_HOST: array->device = HOST; break;
    case DL_CUDA:
    case DL_CUDA_MANAGED:
        array->device = tensor->device_id;
        if (array->device < 0)
            return refuse(PyExc_ValueError, about, "is on GPU %d, expected 0 or more",
                          array->device);
        // DLPack has producers give 0 for all managed memory, though some name its GPU.
        if (tensor->device_type == DL_CUDA_MANAGED && array->device == 0 && tensor->data &&
            !locate_managed(about.function, tensor->data, &array->device))
            return false;
        break;
    default:
        return refuse(PyExc_TypeError, about, "is on DLPack device type %d, expected a CPU or CUDA",
                      tensor->device_type);
    }
    if (tensor->ndim < 0 || tensor->ndim > MAX_DIMS)
        return refuse(PyExc_ValueError, about, "has %d axes, expected at most %d", tensor->ndim,
                      MAX_DIMS);
    if (!read_dtype(tensor, about, &array->type))
        return false;
    array->data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    array->swapped = false;
    array->ndim = tensor->ndim;
    for (int axis = 0; axis < array->ndim; axis++) {
        array->shape[axis] = tensor->shape[axis];
        if (tensor->strides)
            array->strides[axis] = tensor->strides[axis] * dtype_size(array->type);
    }
    if (!tensor->strides)
        lay_out_densely(array, NULL);
    return array->data || view_size(array) == 0 || refuse_no_memory(about);
}

bool require_memory(const view *array, uintptr_t storage_end, subject about) {
    if (view_size(array) == 0)
        return true;
    uintptr_t low, high; // NOLINT(readability-isolate-declaration)
    view_bounds(array, &low, &high);
    if (storage_end)
        return high <= storage_end || refuse(PyExc_TypeError, about,
                                             "has storage that was freed or shrunk, expected a "
                                             "tensor with its elements in memory");
    // The host need not map a GPU's memory, so only an address that looks like an offset is tried.
    if (array->device != HOST && low > UINT32_MAX)
        return true;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return is_mapped((const char *)low, high - low) || refuse_no_memory(about);
}

bool view_of_capsule(PyObject *capsule, subject about, bool to_write, view *array) {
    if (PyCapsule_IsValid(capsule, legacy_name)) {
        const dl_legacy *managed = PyCapsule_GetPointer(capsule, legacy_name);
        return read_tensor(&managed->tensor, about, array);
    }
    if (!PyCapsule_IsValid(capsule, versioned_name))
        return refuse(PyExc_TypeError, about, "exported %R, expected a DLPack capsule", capsule);
    const dl_versioned *managed = PyCapsule_GetPointer(capsule, versioned_name);
    if (managed->major != 1)
        return refuse(PyExc_TypeError, about, "uses DLPack %u, expected 1", managed->major);
    if (to_write && (managed->flags & DL_READ_ONLY))
        return refuse(PyExc_ValueError, about, "is read-only, expected a writable array");
    return read_tensor(&managed->tensor, about, array);
}

typedef struct {
    dl_legacy legacy;
    dl_versioned versioned;
    void (*release)(void *);
    void *owner;
    int64_t axes[]; // the shape, then the strides
} export;

static void end_export(export *ended) {
    ended->release(ended->owner);
    free(ended);
}

static void delete_legacy(dl_legacy *managed) { end_export(managed->manager); }
static void delete_versioned(dl_versioned *managed) { end_export(managed->manager); }

// A consumer renames the capsule, and from then on calls the deleter itself.
static void delete_unless_consumed(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, legacy_name))
        delete_legacy(PyCapsule_GetPointer(capsule, legacy_name));
    else if (PyCapsule_IsValid(capsule, versioned_name))
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

PyObject *capsule_of_view(const view *array, bool versioned, void (*release)(void *), void *owner) {
    export *made = malloc(sizeof *made + 2 * sizeof(int64_t) * (size_t)array->ndim);
    if (!made) {
        release(owner);
        return PyErr_NoMemory();
    }
    int size = dtype_size(array->type);
    dl_tensor tensor = {.data = array->data,
                        .device_type = DL_CUDA,
                        .device_id = array->device,
                        .ndim = array->ndim,
                        .code = type_code(array->type),
                        .bits = (uint8_t)(8 * size),
                        .lanes = 1,
                        .shape = made->axes,
                        .strides = made->axes + array->ndim};
    for (int axis = 0; axis < array->ndim; axis++) {
        tensor.shape[axis] = array->shape[axis];
        tensor.strides[axis] = array->strides[axis] / size;
    }
    made->legacy = (dl_legacy){tensor, made, delete_legacy};
    made->versioned = (dl_versioned){1, 0, made, delete_versioned, 0, tensor};
    made->release = release;
    made->owner = owner;
    PyObject *capsule =
        versioned ? PyCapsule_New(&made->versioned, versioned_name, delete_unless_consumed)
                  : PyCapsule_New(&made->legacy, legacy_name, delete_unless_consumed);
    if (!capsule)
        end_export(made);
    return capsule;
}
