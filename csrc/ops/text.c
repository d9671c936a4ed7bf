#include "ops/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

phrase tuple_text(const int64_t values[], int count) {
    phrase out = {"("};
    size_t used = 1;
    int shown = 0;
    for (; shown < count && used + 32 < sizeof out.text; shown++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%lld",
                                 shown ? ", " : "", (long long)values[shown]);
    (void)snprintf(out.text + used, sizeof out.text - used, "%s%s)", count == 1 ? "," : "",
                   shown < count ? ", ..." : "");
    return out;
}

phrase shape_text(const view *array) { return tuple_text(array->shape, array->ndim); }

phrase position_text(const view *array, int64_t position) {
    int64_t coordinates[MAX_DIMS];
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        coordinates[axis] = position % array->shape[axis];
        position /= array->shape[axis];
    }
    return tuple_text(coordinates, array->ndim);
}

phrase number_text(double value, dtype type) {
    phrase out = {"nan"};
    for (int digits = 1; digits <= 17 && !isnan(value); digits++) {
        bool whole = value == floor(value) && fabs(value) < 1e16;
        (void)snprintf(out.text, sizeof out.text, "%.*g", whole ? 17 : digits, value);
        double read_back = strtod(out.text, NULL);
        if (compute_dtype(type) == DT_FLOAT32 ? (float)read_back == value : read_back == value)
            break;
    }
    return out;
}

phrase element_text(const view *array, char element[8]) {
    if (array->swapped)
        swap_bytes(element, 1, dtype_size(array->type));
    if (array->type != DT_INT64 && array->type != DT_UINT64)
        return number_text(element_value(element, array->type, false), array->type);
    phrase out;
    long long whole; // a double would round it
    memcpy(&whole, element, sizeof whole);
    (void)snprintf(out.text, sizeof out.text, array->type == DT_INT64 ? "%lld" : "%llu", whole);
    return out;
}
