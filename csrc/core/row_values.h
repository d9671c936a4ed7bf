// One axis of an array, for code that takes an element at a time. Each back end has a file of this
// name with value_at, set_value and label_at.
#pragma once

#include "core/dtype.h"

typedef struct {
    char *data;
    int64_t stride;
    dtype type;
    bool swapped;
} row_values;
