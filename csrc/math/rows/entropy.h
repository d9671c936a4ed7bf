// The entropy of p = softmax(x / T). With the gaps g = (x - max) / T and their mean m = sum(p g),
// it is log1p(rest) - m, in which neither term is negative. Its gradient is p (m - g) / T.
#pragma once

#include "math/log.h"
#include "math/rows/softmax.h"

// Below this an exponential is 0, so a masked class adds nothing.
FORMULA lane finite_gap(lane gap) { return at_least(gap, K(EXP_LOWEST)); }

FORMULA class_terms measure_entropy(row_class c) {
    return class_terms_of(c.e[0] * finite_gap(c.gap[0]), K(0));
}

// Each gap falls by the same amount, and each exponential by the same factor.
FORMULA class_terms rebase_entropy(row_stats part, const lane max[], const row_options *options) {
    lane fall = gap_of(part.n[0].max, max[0], true, options);
    lane sum = mul_add(fall, K(1) + part.n[0].rest, part.sum[0]);
    return class_terms_of(times_exp(exp_nonpositive(fall), sum), K(0));
}

// What turns an exponential into p / T.
FORMULA lane slope_scale(lane upstream, lane rest, const row_options *options) {
    return upstream / (splat(options->temperature) * (K(1) + rest));
}

FORMULA void finish_entropy(row_result *row, row_stats stats, row_target target) {
    lane rest = rest_or_nan(stats.n[0]);
    lane mean_gap = stats.sum[0] / (K(1) + rest);
    row->loss = log1p_finite(rest) - mean_gap;
    row->factors.scale = slope_scale(target.upstream, rest, target.options);
    row->factors.shift = mean_gap;
}

FORMULA lane entropy_slope(row_factors row, lane e, lane gap) {
    return row.scale * (e * (row.shift - finite_gap(gap)));
}

FORMULA lane emit_entropy(row_factors row, row_class c) {
    return entropy_slope(row, c.e[0], c.gap[0]);
}

// A token's log-probability, g - log1p(rest), and its row's entropy. The gradient of the first is
// -p / T, and 1 / T more at the label.
FORMULA void finish_token(row_result *row, row_stats stats, row_target target) {
    stats.n[0].rest *= target.hard; // 1, or NaN so that a bad label makes the whole row NaN
    row_target of_entropy = target;
    of_entropy.upstream = target.second_upstream;
    finish_entropy(row, stats, of_entropy);
    row->second_output = row->loss;
    lane rest = rest_or_nan(stats.n[0]);
    lane gap = gap_of(stats.picked, stats.n[0].max, true, target.options);
    row->loss = gap - log1p_finite(rest);
    lane scale = -slope_scale(target.upstream, rest, target.options);
    row->factors.target_scale = scale;
    row->at_label = mul_add(scale, shortfall(target.label_e, rest),
                            entropy_slope(row->factors, target.label_e, gap));
}

FORMULA lane emit_token(row_factors row, row_class c) {
    return mul_add(row.target_scale, c.e[0], emit_entropy(row, c));
}
