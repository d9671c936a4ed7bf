// The focal loss r^gamma c, where c = -log p is the cross-entropy of the label and r = 1 - p. As
// r' = p c', its gradient is the cross-entropy's, times r^gamma (1 + gamma p c / r).
#pragma once

#include "math/power.h"
#include "math/rows/softmax.h"

FORMULA void finish_focal(row_result *row, row_stats stats, row_target target) {
    lane gamma = splat(target.options->gamma);
    lane rest = rest_or_nan(stats.n[0]);
    lane gap = below_max(stats.picked, stats.n[0].max);
    lane e = target.label_e;
    lane inverse = top_probability(rest);
    lane cross_entropy = log1p_finite(rest) - gap;
    lane r = clip(-shortfall(e, rest) * inverse, K(REAL_MIN), K(1));
    lane focus = r * r;
    lane focus_over_r = r;
    if (target.options->gamma != 2) { // the default needs no power
        focus = power_of_fraction(r, gamma);
        focus_over_r = focus / r;
    }
    row->loss = weigh(target.hard, focus * cross_entropy);
    if (!target.emits)
        return;
    lane factor = mul_add(gamma * weigh(e * inverse, cross_entropy), focus_over_r, focus);
    row->factors.scale = target.upstream * (target.hard * (factor * inverse));
    row->at_label = row->factors.scale * shortfall(e, rest);
}
