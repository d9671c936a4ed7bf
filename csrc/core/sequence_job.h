// One pass over sequences that have targets, as a back end receives it. math/sequences/ has the
// formulas.
#pragma once

#include "core/frame_rows.h"
#include "core/labels.h"

#include <math.h>

// The last is no lattice. It finishes RNN-T's gradient, after a row job has written most of it.
typedef enum { CTC, ALIGNMENT, RNNT, RNNT_PATCH } lattice_topology;

// What RNN-T's lattice leaves in the first fields of each node's statistics.
enum { BLANK_GRADIENT, LABEL_GRADIENT, SOFTMAX_FACTOR };

// What a check can find. Its tally's `first_bad` is the kind times FAULT_STEP, plus the
// position in that array.
typedef enum { BAD_INPUT_LENGTH, BAD_TARGET_LENGTH, TARGETS_LEFT_OVER, BAD_TARGET } sequence_fault;
#define FAULT_STEP ((int64_t)1 << 60)

// An array that is not given has no data.
typedef struct {
    lattice_topology topology;
    dtype compute;
    int64_t frames, sequences, classes, blank;
    bool use_softmax, zero_infinity;
    double fastemit;
    frame_rows logits;
    frame_rows stats; // with use_softmax: a frame's row is its ROW_STATS

    row_values targets; // the first sequence's or, if they lie end to end, all
    int64_t target_width, target_stride;
    bool end_to_end;
    row_values input_lengths, target_lengths, sample_weights, upstream; // one for each sequence
    double single_upstream;                                             // without that array

    tally *checked; // if set, the pass only checks the sequences, and sums their sample weights
    const tally *mean;
    row_values losses, sum;
    frame_rows grad;
    bool emits;

    frame_rows path, scores; // of an alignment, with rows of one value
    frame_rows spans;        // with a row for each of `span_count` labels
    int64_t span_count;
} sequence_job;

// A sequence's lengths and labels, as math/sequences/targets.h reads them.
typedef struct {
    int64_t number, frames, length;
    row_values labels;
    int64_t fault; // as a tally's `first_bad`
    double weight;
} target_sequence;

// A long sequence is cut into segments. The forward pass keeps a checkpoint of the states at the
// start of each, from which the backward pass fills a table again, of `frame_bytes` for each frame.
// Segments of sqrt(2 T) frames need the least memory.
INLINE int64_t frames_in_segment(int64_t frames, int64_t frame_bytes, int64_t table_bytes) {
    int64_t least = (int64_t)sqrt(2 * (double)frames) + 1;
    return larger(1, smaller(frames, larger(least, table_bytes / frame_bytes)));
}
