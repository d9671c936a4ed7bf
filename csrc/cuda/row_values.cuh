// Reads and writes single elements of any dtype.
#pragma once

#include "cuda/elements.cuh"

DEVICE real value_at(row_values row, int64_t i) {
    return load_element(row.data + i * row.stride, row.type);
}

// A float64 kernel may write narrower types too.
DEVICE void set_value(row_values row, int64_t i, real value) {
    char *element = row.data + i * row.stride;
    if (compute_dtype(row.type) == REAL_DTYPE || REAL_BITS == 32)
        store_element(element, row.type, value);
    else if (row.type == DT_FLOAT32)
        *(float *)element = (float)value;
    else
        *(uint16_t *)element =
            row.type == DT_FLOAT16 ? to_float16((float)value) : to_bfloat16((float)value);
}

DEVICE int64_t label_at(row_values row, int64_t i, label_rules rules) {
    return read_class(row.data + i * row.stride, row.type, rules);
}
