// The SSIM losses, as a back end receives them. math/ssim.h has the formulas. An item is a plane.
#pragma once

#include "core/items.h"
#include "core/view.h"

enum { MOST_SCALES = 16 };

// Each smaller scale keeps these as dense reals: the two signals of math/ssim.h and, for a
// gradient, that for its pixels.
enum { SUM, DIFFERENCE, SIGNALS, SCALE_GRAD = SIGNALS };

// The part of a job that a GPU's kernels read too.
typedef struct {
    int64_t planes, height, width;
    int window;
    double tap_exponent, central_tap; // a tap is central_tap e^(tap_exponent distance^2)
    double unit;                      // a power of two that brings data_range near 1
    double c1, c2;                    // for pixels times `unit`

    int scales;
    bool is_product; // of the scales' factors to these powers. Otherwise there is one scale
    double powers[MOST_SCALES];
    char *smaller[MOST_SCALES]; // for each but the first, [array][plane][row][column]

    // Measuring goes down the scales, and gives the losses and slopes. Emitting goes up, and needs
    // the items' factors. One scale needs no slope, so it can do both at once.
    bool measures, emits;
    item_arrays items;
    void *slopes; // a real for each plane and scale: of the loss, in a window's dissimilarity
} ssim_task;

enum { PREDICTION, SSIM_TARGET, SSIM_GRAD, SSIM_OPERANDS };

typedef struct {
    ssim_task task;
    dtype compute;
    const view *arrays[SSIM_OPERANDS]; // their last two axes are the image's. The last may be NULL
} ssim_job;

// The scale that a job visits at that step.
INLINE int scale_at(const ssim_task *task, int step) {
    return task->measures ? step : task->scales - 1 - step;
}
