// A kernel's side of core/items.h.
#pragma once

#include "core/items.h"
#include "simd/lanes.h"

// A float64 kernel may serve a float32 call.
INLINE bool are_narrower(item_arrays items) { return REAL_BITS == 64 && items.type == DT_FLOAT32; }

INLINE void set_item_value(item_arrays items, void *array, int64_t item, double value) {
    if (are_narrower(items))
        ((float *)array)[item] = (float)value;
    else
        ((real *)array)[item] = (real)value;
}

INLINE void set_item_loss(item_arrays items, int64_t item, double loss) {
    set_item_value(items, items.scores, item, -loss);
}

INLINE void ignore_item(item_arrays items, int64_t item) {
    set_item_value(items, items.labels, item, IGNORED_ITEM);
}

// What multiplies a slope of the item's own loss. One of 0 removes even a NaN.
INLINE real times_item_factor(item_arrays items, int64_t item, real slope) {
    real factor = -(are_narrower(items) ? ((const float *)items.grad)[item]
                                        : ((const real *)items.grad)[item]);
    return factor == 0 ? 0 : factor * slope;
}
