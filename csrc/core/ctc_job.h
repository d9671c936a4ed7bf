// One pass of the CTC loss, as a back end receives it. math/ctc/ has the formulas.
#pragma once

#include "core/labels.h"
#include "core/row_values.h"

// An array with a row for each frame of each sequence.
typedef struct {
    row_values first;
    int64_t frame_stride, sequence_stride;
} frame_rows;

// What a check can find. Its tally's `first_bad` is the kind times CTC_FAULT_STEP, plus the
// position in that array.
typedef enum { BAD_INPUT_LENGTH, BAD_TARGET_LENGTH, TARGETS_LEFT_OVER, BAD_TARGET } ctc_fault;
#define CTC_FAULT_STEP ((int64_t)1 << 60)

// An array that is not given has no data.
typedef struct {
    dtype compute;
    int64_t frames, sequences, classes, blank;
    bool use_softmax, zero_infinity;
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
} ctc_job;

INLINE row_values frame_of(frame_rows array, int64_t sequence, int64_t frame) {
    array.first.data += sequence * array.sequence_stride + frame * array.frame_stride;
    return array.first;
}

// A sequence's lengths and labels, as math/ctc/sequence.h reads them.
typedef struct {
    int64_t number, frames, length;
    row_values labels;
    int64_t fault; // as a tally's `first_bad`
    double weight;
} ctc_sequence;

// The backward pass reads a table with two reals for each frame and label. A long sequence is cut
// into segments. It keeps the four reals for each label that start a segment, and fills the table
// again from that checkpoint. Segments of sqrt(2 T) frames need the least memory.
static inline int64_t ctc_segment_frames(int64_t frames, int64_t frame_bytes, int64_t table_bytes) {
    int64_t least = (int64_t)__builtin_sqrt(2 * (double)frames) + 1;
    return larger(1, smaller(frames, larger(least, table_bytes / frame_bytes)));
}

// The next rows of a sequence's working memory, of which `used` bytes are taken. It may be NULL.
static inline void *take_rows(char *memory, int64_t *used, int64_t rows, int64_t row_bytes) {
    void *taken = memory ? memory + *used : NULL;
    *used = smaller(*used + round_up(saturated_product(rows, row_bytes), 128), TOO_MANY_BYTES);
    return taken;
}
