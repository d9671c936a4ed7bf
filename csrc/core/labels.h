// Class labels of any dtype as class numbers, and the job that checks and counts them.
#pragma once

#include "core/tally.h"
#include "core/view.h"

// What stands for a label that is no class. A bad one is the least.
enum { NO_LABEL = -1, IGNORED_LABEL = -2, BAD_LABEL = -3 };

typedef struct {
    int64_t classes, ignore_index;
    bool ignores;
} label_rules;

// Finds the first bad label in C order, and the summed weights of the labels that are not ignored.
// A bad one weighs 1, so that if it goes unvalidated it spoils no row of a mean but its own.
typedef struct {
    const view *shape;          // which the next two are broadcast to
    const view *labels;         // NULL for rows that have none, and all count
    const view *sample_weights; // or NULL. They multiply, and 0 leaves a label unchecked
    label_rules rules;
    const view *weights; // of the classes, or NULL
    dtype compute;
    bool checks_weights; // a label that is not ignored is also bad if its sample weight is negative
    tally *counted;
} label_job;

INLINE int64_t class_of_integer(int64_t label, label_rules rules) {
    int64_t found = (uint64_t)label < (uint64_t)rules.classes ? label : (int64_t)BAD_LABEL;
    return ((label == rules.ignore_index) & rules.ignores) ? (int64_t)IGNORED_LABEL : found;
}

// From this label on, the dtype rounds neighbouring classes to one value. 0 if it holds them all.
INLINE int64_t first_rounded_class(dtype type, int64_t classes) {
    int64_t first = type == DT_BFLOAT16  ? 256
                    : type == DT_FLOAT16 ? 2048
                    : type == DT_FLOAT32 ? 1 << 24
                                         : 0;
    return classes - 1 > first ? first : 0;
}

INLINE int64_t class_of_float(double value, dtype type, label_rules rules) {
    if (!(value >= -0x1p63 && value < 0x1p63 && (double)(int64_t)value == value))
        return BAD_LABEL;
    int64_t label = (int64_t)value;
    int64_t first = first_rounded_class(type, rules.classes);
    // Rounding moves a class by at most one part in `first`, perhaps onto ignore_index.
    bool ambiguous = first && label >= first && label - label / first < rules.classes;
    return ambiguous ? (int64_t)BAD_LABEL : class_of_integer(label, rules);
}

// A class's index among the `width` from `first` on, or NO_LABEL.
INLINE int64_t index_among(int64_t label, int64_t first, int64_t width) {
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
    case DT_FLOAT16: return class_of_float(from_float16(*(const uint16_t *)label), type, rules);
    case DT_BFLOAT16: return class_of_float(from_bfloat16(*(const uint16_t *)label), type, rules);
    case DT_FLOAT32: return class_of_float(*(const float *)label, type, rules);
    case DT_FLOAT64: return class_of_float(*(const double *)label, type, rules);
    default: return class_of_integer(*(const uint8_t *)label != 0, rules);
    }
}
