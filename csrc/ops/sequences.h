// Arrays as the jobs over sequences take them. Each may be NULL.
#pragma once

#include "core/frame_rows.h"
#include "core/view.h"

enum { NO_AXIS = -1 };

// A single value repeats along it.
static inline row_values last_axis_of(const view *array) {
    if (!array)
        return (row_values){NULL};
    int last = array->ndim - 1;
    int64_t stride = last >= 0 && array->shape[last] != 1 ? array->strides[last] : 0;
    return (row_values){array->data, stride, array->type, array->swapped};
}

static inline frame_rows rows_along(const view *array, int sequence_axis, int frame_axis) {
    return (frame_rows){last_axis_of(array),
                        array && frame_axis != NO_AXIS ? array->strides[frame_axis] : 0,
                        array && sequence_axis != NO_AXIS ? array->strides[sequence_axis] : 0};
}
