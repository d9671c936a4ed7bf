// How a formula returns several outputs.
#pragma once

#include "core/elementwise_ops.h"
#include "simd/lanes.h"

typedef struct {
    lane value[MAX_OUTPUTS];
} results;

FORMULA results three_results(lane first, lane second, lane third) {
    results all = {{first, second, third}};
    return all;
}

FORMULA results two_results(lane first, lane second) { return three_results(first, second, K(0)); }
FORMULA results one_result(lane only) { return two_results(only, K(0)); }
