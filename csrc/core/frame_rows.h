// What the jobs over sequences share: their arrays, and the layout of their working memory.
#pragma once

#include "core/row_values.h"

// An array with a row for each frame of each sequence. One that is not given has no data.
typedef struct {
    row_values first;
    int64_t frame_stride, sequence_stride;
    int64_t node_stride; // RNN-T has a row for each count of labels too
} frame_rows;

INLINE row_values frame_of(frame_rows array, int64_t sequence, int64_t frame) {
    array.first.data += sequence * array.sequence_stride + frame * array.frame_stride;
    return array.first;
}

INLINE row_values node_of(frame_rows array, int64_t sequence, int64_t frame, int64_t labels) {
    array.first.data += labels * array.node_stride;
    return frame_of(array, sequence, frame);
}

// Of an int64 result, which is always aligned and in the machine's byte order.
INLINE void set_integer(row_values row, int64_t i, int64_t value) {
    *(int64_t *)(row.data + i * row.stride) = value;
}

// The next rows of a sequence's working memory, of which `used` bytes are taken. It may be NULL.
INLINE void *take_rows(char *memory, int64_t *used, int64_t rows, int64_t row_bytes) {
    void *taken = memory ? memory + *used : NULL;
    *used = smaller(*used + round_up(saturated_product(rows, row_bytes), 128), TOO_MANY_BYTES);
    return taken;
}
