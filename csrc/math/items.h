// A kernel's side of core/items.h.
#pragma once

#include "core/items.h"
#include "simd/lanes.h"

INLINE void set_item_loss(item_arrays items, int64_t item, double loss) {
    ((real *)items.scores)[item] = (real)-loss;
}

INLINE void ignore_item(item_arrays items, int64_t item) {
    ((real *)items.labels)[item] = IGNORED_ITEM;
}

// What multiplies a slope of the item's own loss. One of 0 removes even a NaN.
INLINE real times_item_factor(item_arrays items, int64_t item, real slope) {
    real factor = -((const real *)items.grad)[item];
    return factor == 0 ? 0 : factor * slope;
}
