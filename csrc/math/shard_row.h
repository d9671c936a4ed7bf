// One row of a shard_job, in scalar float64 on every back end. The includer defines value_at,
// set_value and label_at for a row_values.
#pragma once

#include "core/shard_job.h"
#include "math/softmax.h"

FORMULA row_stats stats_in(row_values fields) {
    row_stats stats = {value_at(fields, STAT_MAX), value_at(fields, STAT_REST),
                       value_at(fields, STAT_MASS), value_at(fields, STAT_COST)};
    return stats;
}

FORMULA void set_stats(row_values fields, row_stats stats) {
    set_value(fields, STAT_MAX, stats.max);
    set_value(fields, STAT_REST, stats.rest);
    set_value(fields, STAT_MASS, stats.mass);
    set_value(fields, STAT_COST, stats.cost);
}

FORMULA int64_t place_in_shard(const shard_task *task, int64_t label) {
    return place_among(label, task->first_class, task->width);
}

// The other ranks give 0, so that merging is a sum.
FORMULA void pick_labels(const shard_task *task, const row_values row[]) {
    set_stats(row[SHARD_STATS], no_stats()); // all that an empty shard has to say
    set_value(row[SHARD_STATS], STAT_PICKED, 0);
    for (int64_t j = 0; j < task->labels; j++) {
        int64_t place = place_in_shard(task, label_at(row[SHARD_LABELS], j, task->rules));
        set_value(row[SHARD_STATS], STAT_PICKED + j, place < 0 ? 0 : value_at(row[SHARD_X], place));
    }
}

FORMULA row_values of_rank(const shard_task *task, row_values gathered, int64_t rank) {
    gathered.data += rank * task->rank_stride;
    return gathered;
}

// The rank with the maximum goes first, as each new maximum would round the sum again.
FORMULA void merge_ranks(const shard_task *task, const row_values row[]) {
    row_values gathered = row[SHARD_GATHERED];
    int64_t leader = 0;
    for (int64_t rank = 1; rank < task->ranks; rank++)
        if (value_at(of_rank(task, gathered, rank), STAT_MAX) >
            value_at(of_rank(task, gathered, leader), STAT_MAX))
            leader = rank;
    row_stats all = stats_in(of_rank(task, gathered, leader));
    for (int64_t rank = 0; rank < task->ranks; rank++)
        if (rank != leader)
            all = merge_stats(all, stats_in(of_rank(task, gathered, rank)));
    set_stats(row[SHARD_STATS], all);
    for (int64_t field = STAT_PICKED; field < task->fields; field++) {
        double sum = 0;
        for (int64_t rank = 0; rank < task->ranks; rank++)
            sum += value_at(of_rank(task, gathered, rank), field);
        set_value(row[SHARD_STATS], field, sum);
    }
}

// As the other kernels read it, so that ranks which hold it in different dtypes agree.
FORMULA double in_compute_type(const shard_task *task, double value) {
    return task->compute == DT_FLOAT32 ? (double)(float)value : value;
}

FORMULA double weight_of_term(const shard_task *task, const row_values row[], int64_t j,
                              int64_t label) {
    return label == BAD_LABEL ? (double)NAN
                              : in_compute_type(task, value_at(row[SHARD_WEIGHTS], j));
}

FORMULA void weigh_terms(const shard_task *task, const row_values row[]) {
    row_stats stats = stats_in(row[SHARD_STATS]);
    smoothing none = {1, 0};
    compensated sum = {0, 0};
    for (int64_t j = 0; j < task->labels; j++) {
        int64_t label = label_at(row[SHARD_LABELS], j, task->rules);
        row_label term = {value_at(row[SHARD_STATS], STAT_PICKED + j),
                          weight_of_term(task, row, j, label), 1, label != IGNORED_LABEL};
        double loss = finish_row(FROM_LOGITS, EMIT_NOTHING, stats, term, none).loss;
        compensated_add(&sum, loss);
        if (!task->sums)
            set_value(row[SHARD_OUT], j, loss);
    }
    if (task->sums)
        set_value(row[SHARD_OUT], 0, compensated_value(sum));
}

// A class may be several of a row's labels.
FORMULA label_slot *slot_for(label_slot slots[], int64_t count, int64_t place) {
    int64_t i = (int64_t)(((uint64_t)place * 0x9e3779b97f4a7c15U >> 16) % (uint64_t)count);
    while (slots[i].label != NO_LABEL && slots[i].label != place)
        i = i + 1 < count ? i + 1 : 0;
    slots[i].label = place;
    return &slots[i];
}

// With c = upstream weight for each term, the gradient is (sum of c) p, less c at each label.
FORMULA void find_slopes(const shard_task *task, const row_values row[], int64_t number) {
    int64_t count = 2 * task->labels;
    label_slot *slots = task->slots + number * count;
    for (int64_t i = 0; i < count; i++) {
        slots[i].label = NO_LABEL;
        slots[i].slope = 0;
    }
    compensated sum = {0, 0};
    int64_t kept = IGNORED_LABEL;
    for (int64_t j = 0; j < task->labels; j++) {
        int64_t label = label_at(row[SHARD_LABELS], j, task->rules);
        if (label == IGNORED_LABEL)
            continue;
        kept = label;
        double c = in_compute_type(task, value_at(row[SHARD_UPSTREAM], j)) *
                   weight_of_term(task, row, j, label);
        compensated_add(&sum, c);
        if (place_in_shard(task, label) >= 0)
            slot_for(slots, count, place_in_shard(task, label))->slope -= c;
    }
    double mass = compensated_value(sum);
    for (int64_t i = 0; i < count; i++)
        if (slots[i].label != NO_LABEL)
            slots[i].slope = mul_add(mass, value_at(row[SHARD_X], slots[i].label), slots[i].slope);
    task->stand_in_labels[number] = kept;
    task->stand_in_upstream[number] = mass;
}

FORMULA void patch_labels(const shard_task *task, const row_values row[], int64_t number) {
    const label_slot *slots = task->slots + number * 2 * task->labels;
    for (int64_t i = 0; i < 2 * task->labels; i++)
        if (slots[i].label != NO_LABEL)
            set_value(row[SHARD_OUT], slots[i].label, slots[i].slope);
}

FORMULA void run_shard_row(const shard_task *task, const row_values row[], int64_t number) {
    switch (task->step) {
    case PICK_LABELS: pick_labels(task, row); break;
    case MERGE_RANKS: merge_ranks(task, row); break;
    case WEIGH_TERMS: weigh_terms(task, row); break;
    case FIND_SLOPES: find_slopes(task, row, number); break;
    case PATCH_LABELS: patch_labels(task, row, number); break;
    }
}
