// The KL divergence of a student's logits x from a teacher's logits t, at a temperature T. With
// -log p = (max - x) / T + log1p(rest), and likewise for the teacher's q,
//   T^2 sum(q (log q - log p)) = T sum(q (x's gap - t's gap)) + T^2 (x's log1p - t's log1p).
// Its gradient is T (p - q). Both sides take the same steps, so equal rows give exactly 0.
#pragma once

#include "core/total.h"
#include "math/log.h"
#include "math/rows/formulas.h"

// Half the sum in the first term, before it is divided by the teacher's 1 + rest. The second is the
// same shrunk, for where the first overflows, as when only the student is masked with the lowest
// finite value.
enum { EXCESS_GAP, SHRUNK_EXCESS_GAP };

FORMULA class_terms measure_divergence(row_class c) {
    lane term = times_exp(c.e[TEACHER], c.half_gap[STUDENT] - c.half_gap[TEACHER]);
    return class_terms_of(term, term * K(TOTAL_SHRINK));
}

FORMULA class_terms rebase_divergence(row_stats part, const lane max[],
                                      const row_options *options) {
    normalizer teacher = part.n[TEACHER];
    lane half = half_gap(teacher.max, max[TEACHER]);
    lane growth = half_gap(part.n[STUDENT].max, max[STUDENT]) - half;
    lane e = exp_nonpositive(tempered(half, options));
    lane mass = K(1) + teacher.rest;
    return class_terms_of(
        times_exp(e, mul_add(growth, mass, part.sum[EXCESS_GAP])),
        times_exp(e, mul_add(growth * K(TOTAL_SHRINK), mass, part.sum[SHRUNK_EXCESS_GAP])));
}

FORMULA lane mean_excess_gap(row_stats stats, lane rest) {
    mask fits = is_finite(stats.sum[EXCESS_GAP]);
    lane mean = where(fits, stats.sum[EXCESS_GAP], stats.sum[SHRUNK_EXCESS_GAP]) / (K(1) + rest);
    return where(fits, mean, mean * K(1 / TOTAL_SHRINK));
}

FORMULA void finish_divergence(row_result *row, row_stats stats, row_target target) {
    lane temperature = splat(target.options->temperature);
    lane rest = rest_or_nan(stats.n[STUDENT]);
    lane teacher_rest = rest_or_nan(stats.n[TEACHER]);
    lane logs = log1p_finite(rest) - log1p_finite(teacher_rest);
    row->loss = at_least(mul_add(K(2) * temperature, mean_excess_gap(stats, teacher_rest),
                                 temperature * (temperature * logs)),
                         K(0));
    row->factors.scale = target.upstream * (temperature * top_probability(rest));
    row->factors.target_scale = target.upstream * (temperature * top_probability(teacher_rest));
}

// Not fused, so that equal products cancel.
FORMULA lane emit_divergence(row_factors row, row_class c) {
    return row.scale * c.e[STUDENT] - row.target_scale * c.e[TEACHER];
}
