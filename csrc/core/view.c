#include "core/view.h"

#include <stdlib.h>

static void assign_storage(view *to, const view *from) {
    to->data = from->data;
    to->type = from->type;
    to->swapped = from->swapped;
    to->device = from->device;
}

void view_assign(view *to, const view *from) {
    assign_storage(to, from);
    to->ndim = from->ndim;
    for (int axis = 0; axis < from->ndim; axis++) {
        to->shape[axis] = from->shape[axis];
        to->strides[axis] = from->strides[axis];
    }
}

void view_drop_axis(view *array, int axis) {
    array->ndim--;
    for (int i = axis; i < array->ndim; i++) {
        array->shape[i] = array->shape[i + 1];
        array->strides[i] = array->strides[i + 1];
    }
}

bool same_shape(const view *a, const view *b) {
    if (a->ndim != b->ndim)
        return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] != b->shape[axis])
            return false;
    return true;
}

bool broadcasts_to(const view *array, const view *target) {
    int missing = target->ndim - array->ndim;
    if (missing < 0)
        return false;
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->shape[axis] != 1 && array->shape[axis] != target->shape[missing + axis])
            return false;
    return true;
}

static bool axis_moves(const view *array, int axis) {
    return array->shape[axis] > 1 && array->strides[axis] != 0;
}

void stride_order(const view *array, int order[]) {
    for (int axis = 0; axis < array->ndim; axis++) {
        order[axis] = axis;
        if (!axis_moves(array, axis))
            continue;
        int rank = axis;
        for (int before = axis - 1; before >= 0; before--) {
            if (!axis_moves(array, order[before]))
                continue;
            if (llabs(array->strides[order[before]]) >= llabs(array->strides[axis]))
                break;
            order[rank] = order[before];
            rank = before;
        }
        order[rank] = axis;
    }
}

int64_t lay_out_densely(view *array, const int order[]) {
    int64_t bytes = dtype_size(array->type);
    bool empty = false;
    for (int rank = array->ndim - 1; rank >= 0; rank--) {
        int axis = order ? order[rank] : rank;
        array->strides[axis] = bytes;
        empty |= array->shape[axis] == 0;
        if (__builtin_mul_overflow(bytes, larger(array->shape[axis], 1), &bytes))
            return -1;
    }
    return empty ? 0 : bytes;
}

void view_flatten(view *flat, const view *array, const view *target, const int order[], int count) {
    assign_storage(flat, array);
    flat->shape[0] = 1;
    flat->strides[0] = dtype_size(array->type);
    int ndim = 0;
    for (int rank = 0; rank < count; rank++) {
        int64_t size = target->shape[order[rank]];
        if (size == 1)
            continue;
        int64_t stride = broadcast_stride(array, target, order[rank]);
        if (ndim > 0 && flat->strides[ndim - 1] == stride * size)
            size *= flat->shape[--ndim];
        flat->shape[ndim] = size;
        flat->strides[ndim++] = stride;
    }
    flat->ndim = ndim > 0 ? ndim : 1;
}

char *view_element(const view *array, int64_t index) {
    char *element = array->data;
    for (int axis = array->ndim - 1; axis > 0; axis--) {
        element += index % array->shape[axis] * array->strides[axis];
        index /= array->shape[axis];
    }
    return array->ndim ? element + index * array->strides[0] : element;
}

void view_bounds(const view *array, uintptr_t *low, uintptr_t *high) {
    *low = (uintptr_t)array->data;
    *high = *low + (uintptr_t)dtype_size(array->type);
    for (int axis = 0; axis < array->ndim; axis++) {
        int64_t reach = (array->shape[axis] - 1) * array->strides[axis];
        *(reach < 0 ? low : high) += (uintptr_t)reach;
    }
}

#define SWAP_EACH(bits)                                  \
    for (int64_t i = 0; i < count; i++) {                \
        uint##bits##_t word;                             \
        memcpy(&word, elements + i * size, sizeof word); \
        word = __builtin_bswap##bits(word);              \
        memcpy(elements + i * size, &word, sizeof word); \
    }

void swap_bytes(char *elements, int64_t count, int size) {
    switch (size) {
    case 2: SWAP_EACH(16) break;
    case 4: SWAP_EACH(32) break;
    case 8: SWAP_EACH(64) break;
    default: break;
    }
}

double element_value(const void *element, dtype type, bool swapped) {
#define MEMBER(id, c_type, name) c_type as_##id;
    union {
        char bytes[8];
        ALL_DTYPES(MEMBER)
    } value = {{0}};
    memcpy(value.bytes, element, (size_t)dtype_size(type));
    if (swapped)
        swap_bytes(value.bytes, 1, dtype_size(type));
    switch (type) {
#define CAST(id, c_type, name) \
    case id: return (double)value.as_##id;
        NATIVE_DTYPES(CAST)
    case DT_FLOAT16: return from_float16(value.as_DT_FLOAT16);
    case DT_BFLOAT16: return from_bfloat16(value.as_DT_BFLOAT16);
    default: return value.as_DT_BOOL != 0;
    }
}
