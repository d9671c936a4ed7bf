// Max pooling and its gradient, as a back end receives them.
#pragma once

#include "core/tally.h"
#include "core/view.h"

// Every array has these four axes.
enum { BATCH, PLANE, ROW, COLUMN, POOLING_DIMS };

// The windows along one axis. Each has an element of the input, and no position in one overflows.
typedef struct {
    int64_t size, windows;
    int64_t kernel, stride, pad, dilation;
} window_axis;

typedef struct {
    window_axis rows, columns;
} pooling_geometry;

typedef struct {
    const view *x, *y, *argmax;
    pooling_geometry geometry;
} pooling_job;

typedef struct {
    const view *dx, *grad, *argmax;
    const pooling_geometry *geometry; // may be NULL
    tally *counted;                   // learns the first index outside the plane, in C order
} pooling_grad_job;

INLINE int64_t window_start(window_axis axis, int64_t window) {
    return window * axis.stride - axis.pad;
}

// From a window's first element to just past its last.
INLINE int64_t window_span(window_axis axis) { return (axis.kernel - 1) * axis.dilation + 1; }

// The positions of a window that lie in the input: from `first`, a dilation apart, up to `end`.
typedef struct {
    int64_t first, end;
} taps;

INLINE taps taps_of(window_axis axis, int64_t window) {
    int64_t start = window_start(axis, window);
    taps inside = {start, smaller(start + window_span(axis), axis.size)};
    if (start < 0)
        inside.first = axis.dilation == 1 ? 0 : start + round_up(-start, axis.dilation);
    return inside;
}

// A number that orders an element's bits as pooling does: both zeros alike, and every NaN on top.
INLINE int64_t pooling_rank(uint64_t bits, dtype type) {
    uint64_t sign = (uint64_t)1 << (8 * dtype_size(type) - 1);
    if (!is_float(type))
        return (int64_t)(type >= DT_UINT8 ? bits - sign : (bits ^ sign) - sign);
    int64_t infinity = type == DT_FLOAT64   ? 0x7ff0000000000000
                       : type == DT_FLOAT32 ? 0x7f800000
                       : type == DT_FLOAT16 ? 0x7c00
                                            : 0x7f80;
    int64_t size = smaller((int64_t)(bits & (sign - 1)), infinity + 1);
    return (bits ^ sign) <= (uint64_t)infinity ? -size : size;
}
