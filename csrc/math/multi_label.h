// One row of a multi_label_job, in scalar float64 on every back end. The includer defines value_at,
// set_value and label_at for a row_values.
#pragma once

#include "core/multi_label_job.h"
#include "math/rows/softmax.h"

FORMULA row_values fields_of_row(const multi_label_task *task, row_parts parts, int64_t part,
                                 int64_t number) {
    int size = dtype_size(task->compute);
    row_values fields = {field_of(parts, part, 0, task->rows, task->compute) + number * size,
                         task->rows * size, task->compute, false};
    return fields;
}

FORMULA int64_t column_of(const multi_label_task *task, int64_t label) {
    return index_among(label, task->first_class, task->width);
}

// The other ranks give 0, so that merging is a sum.
FORMULA void pick_labels(const multi_label_task *task, const row_values row[], int64_t number) {
    for (int64_t j = 0; j < task->labels; j++) {
        int64_t column = column_of(task, label_at(row[MULTI_LABELS], j, task->rules));
        set_value(fields_of_row(task, task->picks, 0, number), STAT_PICKED + j,
                  column < 0 ? 0 : value_at(row[MULTI_X], column));
    }
}

// As the other kernels read it, so that ranks which hold it in different dtypes agree.
FORMULA double in_compute_type(const multi_label_task *task, double value) {
    return task->compute == DT_FLOAT32 ? (double)(float)value : value;
}

FORMULA double weight_of_term(const multi_label_task *task, const row_values row[], int64_t j,
                              int64_t label) {
    return label == BAD_LABEL ? (double)NAN
                              : in_compute_type(task, value_at(row[MULTI_WEIGHTS], j));
}

// Each term is the loss of the row with that one label.
FORMULA void weigh_terms(const multi_label_task *task, const row_values row[], int64_t number) {
    row_stats stats = no_stats();
    stats.n[0].max = value_at(fields_of_row(task, task->stats, 0, number), STAT_MAX);
    stats.n[0].rest = value_at(fields_of_row(task, task->stats, 0, number), STAT_REST);
    compensated sum = {0, 0};
    for (int64_t j = 0; j < task->labels; j++) {
        int64_t label = label_at(row[MULTI_LABELS], j, task->rules);
        stats.picked = 0;
        for (int64_t part = 0; part < task->picks.count; part++)
            stats.picked +=
                value_at(fields_of_row(task, task->picks, part, number), STAT_PICKED + j);
        double weight = weight_of_term(task, row, j, label);
        double loss = label == IGNORED_LABEL ? 0 : softmax_loss(stats, weight);
        compensated_add(&sum, loss);
        if (!task->sums)
            set_value(row[MULTI_OUT], j, loss);
    }
    if (task->sums)
        set_value(row[MULTI_OUT], 0, compensated_value(sum));
}

// A class may be several of a row's labels.
FORMULA label_slot *slot_for(label_slot slots[], int64_t count, int64_t column) {
    int64_t i = (int64_t)(((uint64_t)column * 0x9e3779b97f4a7c15U >> 16) % (uint64_t)count);
    while (slots[i].label != NO_LABEL && slots[i].label != column)
        i = i + 1 < count ? i + 1 : 0;
    slots[i].label = column;
    return &slots[i];
}

// With c = upstream weight for each term, the gradient is (sum of c) p, less c at each label.
FORMULA void find_slopes(const multi_label_task *task, const row_values row[], int64_t number) {
    int64_t count = 2 * task->labels;
    label_slot *slots = task->slots + number * count;
    for (int64_t i = 0; i < count; i++) {
        slots[i].label = NO_LABEL;
        slots[i].slope = 0;
    }
    compensated sum = {0, 0};
    int64_t any_label = IGNORED_LABEL;
    for (int64_t j = 0; j < task->labels; j++) {
        int64_t label = label_at(row[MULTI_LABELS], j, task->rules);
        if (label == IGNORED_LABEL)
            continue;
        any_label = label;
        double c = in_compute_type(task, value_at(row[MULTI_UPSTREAM], j)) *
                   weight_of_term(task, row, j, label);
        compensated_add(&sum, c);
        if (column_of(task, label) >= 0)
            slot_for(slots, count, column_of(task, label))->slope -= c;
    }
    double target_sum = compensated_value(sum);
    for (int64_t i = 0; i < count; i++)
        if (slots[i].label != NO_LABEL)
            slots[i].slope =
                mul_add(target_sum, value_at(row[MULTI_X], slots[i].label), slots[i].slope);
    task->stand_in_labels[number] = any_label;
    task->stand_in_upstream[number] = target_sum;
}

FORMULA void patch_labels(const multi_label_task *task, const row_values row[], int64_t number) {
    const label_slot *slots = task->slots + number * 2 * task->labels;
    for (int64_t i = 0; i < 2 * task->labels; i++)
        if (slots[i].label != NO_LABEL)
            set_value(row[MULTI_OUT], slots[i].label, slots[i].slope);
}

FORMULA void run_multi_label_row(const multi_label_task *task, const row_values row[],
                                 int64_t number) {
    switch (task->step) {
    case PICK_LABELS: pick_labels(task, row, number); break;
    case WEIGH_TERMS: weigh_terms(task, row, number); break;
    case FIND_SLOPES: find_slopes(task, row, number); break;
    case PATCH_LABELS: patch_labels(task, row, number); break;
    }
}
