#include "cpu/kernels/label_batch.h"

// Up to this many classes, comparing a vector of labels with each beats a look-up for each label.
enum { COMPARED_CLASSES = 12 };

static void read_classes(int64_t *restrict classes, const view *labels, int64_t start,
                         int64_t count, label_rules rules) {
    _Alignas(64) char staged[BATCH_LABELS * sizeof(int64_t)];
    const char *raw = dense_stretch(labels, start, count);
    int64_t size = dtype_size(labels->type);
    if (!raw || (uintptr_t)raw & (uintptr_t)(size - 1)) {
        gather_bytes(staged, labels, start, count);
        raw = staged;
    }
    // The next batch would otherwise start with a wait for its labels.
    for (int64_t line = 0; line < count * size; line += CACHE_LINE)
        __builtin_prefetch(raw + count * size + line);
    switch (labels->type) {
#define READ_CLASSES(id, c_type, name)                                           \
    case id:                                                                     \
        for (int64_t i = 0; i < count; i++)                                      \
            classes[i] = class_of(raw + i * (int64_t)sizeof(c_type), id, rules); \
        break;
        ALL_DTYPES(READ_CLASSES)
    default: break;
    }
}

static void look_up_weights(label_batch *batch, const real *weights, int64_t classes,
                            int64_t count) {
    for (int64_t i = 0; classes > COMPARED_CLASSES && i < count; i++)
        batch->weight[i] = weights[larger(batch->class[i], 0)];
    for (int64_t i = 0; classes <= COMPARED_CLASSES && i < count; i += LANES) {
        lane weight = splat(weights[0]);
        for (int c = 1; c < classes; c++)
            weight = where(equal(load(batch->code + i), K(c)), splat(weights[c]), weight);
        store(batch->weight + i, weight);
    }
}

void read_labels(label_batch *batch, const view *labels, int64_t start, int64_t count,
                 int64_t padded, label_rules rules, const real *weights) {
    for (int64_t i = labels ? count : 0; i < padded; i++)
        batch->class[i] = i < count ? NO_LABEL : IGNORED_LABEL;
    if (labels)
        read_classes(batch->class, labels, start, count, rules);
    // NOLINTBEGIN(clang-analyzer-core.*): it loses count of the classes set above
    if (rules.classes <= INT32_MAX)
        for (int64_t i = 0; i < padded; i++)
            batch->code[i] = (real)(int32_t)batch->class[i];
    else
        for (int64_t i = 0; i < padded; i++)
            batch->code[i] = (real)smaller(batch->class[i], 0);
    // NOLINTEND(clang-analyzer-core.*)
    if (weights)
        look_up_weights(batch, weights, rules.classes, padded);
    for (int64_t i = 0; i < padded; i += LANES) {
        lane code = load(batch->code + i);
        store(batch->weight + i, label_weight(code, weights ? load(batch->weight + i) : K(1)));
    }
}
