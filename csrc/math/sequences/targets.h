// Reads and checks a sequence's lengths and labels, and weighs its loss and gradient.
#pragma once

#include "core/sequence_job.h"
#include "math/sequences/team.h"

// Negative unless it is a whole number from 0 to `most`.
FORMULA int64_t length_at(row_values lengths, int64_t number, int64_t most) {
    label_rules rules = {most + 1};
    return label_at(lengths, number, rules);
}

// Where targets that lie end to end continue. After a bad length, that is past their end.
FORMULA int64_t after_target(const sequence_job *job, int64_t start, int64_t number) {
    int64_t length = length_at(job->target_lengths, number, job->target_width);
    return smaller(length < 0 ? INT64_MAX : start + length, job->target_width + 1);
}

FORMULA int64_t fault_at(sequence_fault kind, int64_t position) {
    return kind * FAULT_STEP + position;
}

// What a check reports. Entries that are left over spoil no sequence.
FORMULA int64_t reported_fault(const sequence_job *job, target_sequence sequence, int64_t start) {
    bool is_last = job->end_to_end && sequence.number == job->sequences - 1;
    return is_last && after_target(job, start, sequence.number) < job->target_width
               ? smaller(sequence.fault, fault_at(TARGETS_LEFT_OVER, 0))
               : sequence.fault;
}

// Only the negative entries at the end are padding. One before a label is left to fail as a label.
FORMULA int64_t length_without_padding(row_values labels, int64_t count, int thread, int threads) {
    int64_t padding = thread;
    while (padding < count && value_at(labels, count - 1 - padding) < 0)
        padding += threads;
    return count - least_in_team(smaller(padding, count));
}

FORMULA int64_t first_bad_label(const sequence_job *job, target_sequence sequence, int thread,
                                int threads) {
    label_rules rules = {job->classes, job->blank, true};
    int64_t i = thread;
    while (i < sequence.length && label_at(sequence.labels, i, rules) >= 0)
        i += threads;
    return least_in_team(i);
}

// `start` is 0 unless the targets lie end to end. A sequence that is ignored has no frames.
FORMULA target_sequence read_sequence(const sequence_job *job, int64_t number, int64_t start,
                                      int thread, int threads) {
    target_sequence found = {number, job->frames, 0, job->targets, NO_POSITION, 1};
    if (job->sample_weights.data)
        found.weight = value_at(job->sample_weights, number);
    if (job->input_lengths.data)
        found.frames = length_at(job->input_lengths, number, job->frames);
    if (job->target_lengths.data)
        found.length = length_at(job->target_lengths, number, job->target_width);
    if (found.length < 0 || start + found.length > job->target_width)
        found.fault = fault_at(BAD_TARGET_LENGTH, number);
    if (found.weight == 0) {
        found.frames = found.length = 0;
        found.fault = job->end_to_end ? found.fault : NO_POSITION;
        return found;
    }
    if (found.frames < 0) {
        found.frames = job->frames;
        found.fault = fault_at(BAD_INPUT_LENGTH, number);
    }
    if (found.fault != NO_POSITION || job->target_width == 0)
        return found;
    found.labels.data +=
        job->end_to_end ? start * found.labels.stride : number * job->target_stride;
    if (!job->target_lengths.data)
        found.length = length_without_padding(found.labels, job->target_width, thread, threads);
    int64_t bad = first_bad_label(job, found, thread, threads);
    if (bad < found.length)
        found.fault =
            fault_at(BAD_TARGET, (job->end_to_end ? start : number * job->target_width) + bad);
    return found;
}

// The blank stands in past the last label, and for one that another thread has spoilt since the
// check.
FORMULA int64_t class_of_pair(const sequence_job *job, target_sequence sequence, int64_t pair) {
    label_rules rules = {job->classes};
    int64_t label = pair < sequence.length ? label_at(sequence.labels, pair, rules) : -1;
    return label < 0 ? job->blank : label;
}

FORMULA double upstream_of(const sequence_job *job, target_sequence sequence) {
    return job->upstream.data ? value_at(job->upstream, sequence.number) : job->single_upstream;
}

// The loss of a sequence that needs no recursion. An RNN-T path ends with a frame's blank, and any
// other takes a frame for each label.
FORMULA double loss_from_lengths(const sequence_job *job, target_sequence sequence) {
    if (sequence.weight == 0)
        return 0;
    int64_t least_frames = job->topology == CTC || job->topology == ALIGNMENT ? sequence.length : 1;
    return sequence.fault != NO_POSITION ? NAN : sequence.frames < least_frames ? INFINITY : 0;
}

FORMULA bool needs_recursion(const sequence_job *job, target_sequence sequence) {
    return sequence.frames > 0 && loss_from_lengths(job, sequence) == 0;
}

// What multiplies a sequence's loss, before a mean's division by the summed weights.
INLINE double sequence_factor(const sequence_job *job, target_sequence sequence) {
    bool is_per_label = job->mean && job->topology == CTC;
    return sequence.weight / (double)(is_per_label ? larger(sequence.length, 1) : 1);
}

FLOAT64_FORMULA double weighted_loss(const sequence_job *job, target_sequence sequence,
                                     double loss) {
    return (job->zero_infinity && loss == INFINITY ? 0 : loss) * sequence_factor(job, sequence);
}

FLOAT64_FORMULA double gradient_scale(const sequence_job *job, target_sequence sequence,
                                      double upstream) {
    double factor = sequence_factor(job, sequence);
    return upstream == 0 ? 0 : upstream * (job->mean ? factor * job->mean->inverse : factor);
}

// Of each frame of a sequence whose loss is not finite. An impossible target has none, and neither
// has a sequence that is masked afterwards.
FLOAT64_FORMULA double gradient_without_paths(double loss, double upstream) {
    return loss == INFINITY || upstream == 0 ? 0 : NAN;
}
