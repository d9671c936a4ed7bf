// Reads and writes single elements of any dtype, at any alignment. The usual dtypes need no call.
#pragma once

#include "core/row_values.h"
#include "cpu/cpu.h"

static inline double value_at(row_values row, int64_t i) {
    float single;
    if (row.type == DT_FLOAT32 && !row.swapped)
        return *(float *)memcpy(&single, row.data + i * row.stride, sizeof single);
    return element_value(row.data + i * row.stride, row.type, row.swapped);
}

static inline void set_value(row_values row, int64_t i, double value) {
    float single = (float)value;
    if (row.type == DT_FLOAT32 && !row.swapped)
        memcpy(row.data + i * row.stride, &single, sizeof single);
    else
        store_element(row.data + i * row.stride, row.type, row.swapped, value);
}

static inline int64_t label_at(row_values row, int64_t i, label_rules rules) {
    int64_t usual;
    if (row.type == DT_INT64 && !row.swapped)
        return class_of_integer(*(int64_t *)memcpy(&usual, row.data + i * row.stride, sizeof usual),
                                rules);
    _Alignas(8) char label[8] = {0};
    memcpy(label, row.data + i * row.stride, (size_t)dtype_size(row.type));
    if (row.swapped)
        swap_bytes(label, 1, dtype_size(row.type));
    return class_of(label, row.type, rules);
}
