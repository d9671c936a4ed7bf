// What a pass over targets has found. It lives in the back end's memory, so that the next pass can
// use it without the host waiting.
#pragma once

#include "core/compiler.h"

#define NO_POSITION INT64_MAX

typedef struct {
    double count;      // of the items that are not ignored, or the sum of their weights
    double inverse;    // 1 / count, or 0
    int64_t first_bad; // NO_POSITION if no item is bad; a true position if the pass was in C order
} tally;

INLINE double inverse_or_zero(double count) { return count == 0 ? 0 : 1 / count; }

INLINE tally tally_of(double count, int64_t first_bad) {
    tally found = {count, inverse_or_zero(count), first_bad};
    return found;
}
