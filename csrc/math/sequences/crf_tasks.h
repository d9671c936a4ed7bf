// The tasks of a crf_job, each of which a team takes.
#pragma once

#include "math/sequences/crf.h"
#include "math/sequences/crf_decoding.h"

// A team's working memory.
INLINE int64_t crf_bytes(const crf_job *job) {
    crf_work w;
    return job->pass == SEQUENCE_PASS ? lay_out_crf(&w, NULL, job) : 0;
}

FORMULA real *sums_of_group(const crf_job *job, int64_t group) {
    return job->sums ? job->sums + group * rows_in_sums(job) * job->pitch : NULL;
}

FORMULA void prepare_group(team *own, const crf_job *job, int64_t group) {
    if (group == 0)
        prepare_model(own, job);
    FOR_OWN(i, job->kind == CRF_LOSS ? divide_up(job->sequences - group, job->groups) : 0) {
        int64_t number = group + i * job->groups;
        int64_t t = 0;
        while (t < job->steps && tag_of_step(job, number, t) == IGNORED_LABEL)
            t++;
        if (t == job->steps)
            ignore_item(job->items, number);
    }
}

FORMULA void run_group(team *own, const crf_job *job, int64_t group) {
    crf_work w;
    lay_out_crf(&w, own->memory, job);
    real *sums = sums_of_group(job, group);
    if (sums)
        fill_reals(sums, rows_in_sums(job) * job->pitch, 0);
    for (int64_t number = group; number < job->sequences && keeps_going(own, job->steps);
         number += job->groups) {
        if (job->kind == CRF_DECODING)
            decode_sequence(own, &w, job, number);
        else
            run_crf_sequence(own, &w, job, number, sums);
        team_wait();
    }
}

// The first tasks each have the steps into one tag, and the last two `start` and `end`.
FORMULA void add_up_groups(const crf_job *job, int64_t task) {
    int64_t tags = job->rules.classes;
    bool is_column = task < tags;
    frame_rows grad = job->parameter_grads[is_column ? (int64_t)TRANSITIONS : START + task - tags];
    int64_t row = is_column ? task : job->pitch + task - tags;
    FOR_OWN(i, grad.first.data ? tags : 0) {
        real sum = 0;
        for (int64_t group = 0; group < job->groups; group++)
            sum += sums_of_group(job, group)[row * job->pitch + i];
        set_value(frame_of(grad, 0, is_column ? i : 0), is_column ? task : i, sum);
    }
}

FORMULA void run_crf_task(team *own, const crf_job *job, int64_t task) {
    if (job->pass == PREPARE_PASS)
        prepare_group(own, job, task);
    else if (job->pass == SEQUENCE_PASS)
        run_group(own, job, task);
    else
        add_up_groups(job, task);
}
