// A running sum that neither drifts with its length nor overflows on the way to a mean.
#pragma once

#include "core/compiler.h"

#include <math.h>

// A sum, and the rounding errors made in forming it.
typedef struct {
    double sum, error;
} compensated;

typedef struct {
    compensated ordinary;
    compensated shrunk; // huge, infinite and NaN terms, times TOTAL_SHRINK
} total;

#define TOTAL_SHRINK 0x1p-64

// Knuth's two-sum, which gives the exact rounding error of an addition of any magnitudes.
INLINE void compensated_add(compensated *running, double term) {
    double sum = running->sum + term;
    double rounded_term = sum - running->sum;
    running->error += (running->sum - (sum - rounded_term)) + (term - rounded_term);
    running->sum = sum;
}

INLINE void compensated_merge(compensated *running, compensated other) {
    compensated_add(running, other.sum);
    running->error += other.error;
}

INLINE double compensated_value(compensated running) {
    return fabs(running.sum) < HUGE_VAL ? running.sum + running.error : running.sum;
}

INLINE void total_add(total *running, double term) {
    if (fabs(term) < 0x1p950)
        compensated_add(&running->ordinary, term);
    else
        compensated_add(&running->shrunk, term * TOTAL_SHRINK);
}

INLINE void total_merge(total *running, const total *other) {
    compensated_merge(&running->ordinary, other->ordinary);
    compensated_merge(&running->shrunk, other->shrunk);
}

// The sum over `denominator`, or 0 where that is 0.
INLINE double total_over(const total *running, double denominator) {
    if (denominator == 0)
        return 0;
    return compensated_value(running->ordinary) / denominator +
           compensated_value(running->shrunk) / denominator / TOTAL_SHRINK;
}
