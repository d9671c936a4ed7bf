// The entropy of p = softmax(x / T). With the gaps g = (x - max) / T and their mean m = sum(p g),
// it is log1p(rest) - m, in which neither term is negative. Its gradient is -p (g - m) / T.
#pragma once

#include "math/log.h"
#include "math/rows/formulas.h"

FORMULA class_terms measure_entropy(row_class c) {
    return class_terms_of(times_exp(c.e[0], c.gap[0]), K(0));
}

// Each gap falls by the same amount, and each exponential by the same factor.
FORMULA class_terms rebase_entropy(row_stats part, const lane max[], const row_options *options) {
    lane fall = gap_of(part.n[0].max, max[0], true, options);
    lane sum = mul_add(fall, K(1) + part.n[0].rest, part.sum[0]);
    return class_terms_of(times_exp(exp_nonpositive(fall), sum), K(0));
}

FORMULA void finish_entropy(row_result *row, row_stats stats, row_target target) {
    lane rest = rest_or_nan(stats.n[0]);
    lane mean_gap = stats.sum[0] / (K(1) + rest);
    row->loss = log1p_finite(rest) - mean_gap;
    row->factors.scale = target.upstream / (splat(target.options->temperature) * (K(1) + rest));
    row->factors.shift = mean_gap;
}

FORMULA lane emit_entropy(row_factors row, row_class c) {
    return row.scale * times_exp(c.e[0], row.shift - c.gap[0]);
}
