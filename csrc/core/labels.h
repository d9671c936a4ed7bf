// Class labels of any dtype as class numbers.
#pragma once

#include "core/dtype.h"

// What stands for a label that is no class.
enum { NO_LABEL = -1, IGNORED_LABEL = -2, BAD_LABEL = -3 };

typedef struct {
    int64_t classes, ignore_index;
    bool ignores;
} label_rules;

INLINE int64_t class_of_integer(int64_t label, label_rules rules) {
    int64_t found = (uint64_t)label < (uint64_t)rules.classes ? label : (int64_t)BAD_LABEL;
    return ((label == rules.ignore_index) & rules.ignores) ? (int64_t)IGNORED_LABEL : found;
}

INLINE int64_t class_of_float(double label, label_rules rules) {
    bool whole = label >= -0x1p63 && label < 0x1p63 && (double)(int64_t)label == label;
    return whole ? class_of_integer((int64_t)label, rules) : (int64_t)BAD_LABEL;
}

// A class's place among the `width` from `first` on, or NO_LABEL.
INLINE int64_t place_among(int64_t label, int64_t first, int64_t width) {
    return (uint64_t)label - (uint64_t)first < (uint64_t)width ? label - first : (int64_t)NO_LABEL;
}

// The label is aligned, and in the machine's byte order.
INLINE int64_t class_of(const void *label, dtype type, label_rules rules) {
    if (type == DT_UINT64 && *(const int64_t *)label < 0)
        return BAD_LABEL; // it must not wrap around to ignore_index
    switch (type) {
#define INTEGER_LABEL(id, c_type, name) \
    case id: return class_of_integer((int64_t)*(const c_type *)label, rules);
        INTEGER_DTYPES(INTEGER_LABEL)
    case DT_FLOAT16: return class_of_float(from_float16(*(const uint16_t *)label), rules);
    case DT_BFLOAT16: return class_of_float(from_bfloat16(*(const uint16_t *)label), rules);
    case DT_FLOAT32: return class_of_float(*(const float *)label, rules);
    case DT_FLOAT64: return class_of_float(*(const double *)label, rules);
    default: return class_of_integer(*(const uint8_t *)label != 0, rules);
    }
}
