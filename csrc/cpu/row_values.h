// Reads and writes single elements of any dtype, at any alignment.
#pragma once

#include "core/row_values.h"
#include "cpu/cpu.h"

static inline double value_at(row_values row, int64_t i) {
    return element_value(row.data + i * row.stride, row.type, row.swapped);
}

static inline void set_value(row_values row, int64_t i, double value) {
    store_element(row.data + i * row.stride, row.type, row.swapped, value);
}

static inline int64_t label_at(row_values row, int64_t i, label_rules rules) {
    _Alignas(8) char label[8] = {0};
    memcpy(label, row.data + i * row.stride, (size_t)dtype_size(row.type));
    if (row.swapped)
        swap_bytes(label, 1, dtype_size(row.type));
    return class_of(label, row.type, rules);
}
