// The KL divergence between the softmaxes of a student's logits x and a teacher's logits t, at a
// temperature T. The `lead` side weighs the classes: the teacher, or in reverse the student. With
// -log p = (max - x) / T + log1p(rest) on either side,
//   T^2 KL = T mean(other's gap - lead's gap) + T^2 (other's log1p - lead's log1p).
// Both sides take the same steps, so equal rows give exactly 0.
#pragma once

#include "core/total.h"
#include "math/log.h"
#include "math/rows/formulas.h"

// Half the first term's mean, before it is divided by the lead's 1 + rest. The second is the same
// shrunk, for where the first overflows, as when only the other side is masked with the lowest
// finite value.
enum { EXCESS_GAP, SHRUNK_EXCESS_GAP };

FORMULA lane excess_gap(int lead, row_class c) { return c.half_gap[!lead] - c.half_gap[lead]; }

FORMULA class_terms measure_kl(int lead, row_class c) {
    lane term = times_exp(c.e[lead], excess_gap(lead, c));
    return class_terms_of(term, term * K(TOTAL_SHRINK));
}

FORMULA class_terms rebase_kl(int lead, row_stats part, const lane max[],
                              const row_options *options) {
    lane half = half_gap(part.n[lead].max, max[lead]);
    lane growth = half_gap(part.n[!lead].max, max[!lead]) - half;
    lane e = exp_nonpositive(tempered(half, options));
    lane mass = K(1) + part.n[lead].rest;
    return class_terms_of(
        times_exp(e, mul_add(growth, mass, part.sum[EXCESS_GAP])),
        times_exp(e, mul_add(growth * K(TOTAL_SHRINK), mass, part.sum[SHRUNK_EXCESS_GAP])));
}

FORMULA lane mean_excess_gap(int lead, row_stats stats) {
    mask fits = is_finite(stats.sum[EXCESS_GAP]);
    lane sum = where(fits, stats.sum[EXCESS_GAP], stats.sum[SHRUNK_EXCESS_GAP]);
    lane mean = sum / (K(1) + rest_or_nan(stats.n[lead]));
    return where(fits, mean, mean * K(1 / TOTAL_SHRINK));
}

FORMULA lane kl_loss(int lead, row_stats stats, lane temperature) {
    lane logs =
        log1p_finite(rest_or_nan(stats.n[!lead])) - log1p_finite(rest_or_nan(stats.n[lead]));
    return at_least(mul_add(K(2) * temperature, mean_excess_gap(lead, stats),
                            temperature * (temperature * logs)),
                    K(0));
}

// KL(q || p), whose gradient is T (p - q).

FORMULA class_terms measure_forward_kl(row_class c) { return measure_kl(TEACHER, c); }

FORMULA class_terms rebase_forward_kl(row_stats part, const lane max[],
                                      const row_options *options) {
    return rebase_kl(TEACHER, part, max, options);
}

FORMULA void finish_forward_kl(row_result *row, row_stats stats, row_target target) {
    lane temperature = splat(target.options->temperature);
    row->loss = kl_loss(TEACHER, stats, temperature);
    row->factors.scale =
        target.upstream * (temperature * top_probability(rest_or_nan(stats.n[STUDENT])));
    row->factors.target_scale =
        target.upstream * (temperature * top_probability(rest_or_nan(stats.n[TEACHER])));
}

// Not fused, so that equal products cancel.
FORMULA lane emit_forward_kl(row_factors row, row_class c) {
    return row.scale * c.e[STUDENT] - row.target_scale * c.e[TEACHER];
}

// KL(p || q), whose gradient is 2 p (excess gap - its mean), in half gaps.

FORMULA class_terms measure_reverse_kl(row_class c) { return measure_kl(STUDENT, c); }

FORMULA class_terms rebase_reverse_kl(row_stats part, const lane max[],
                                      const row_options *options) {
    return rebase_kl(STUDENT, part, max, options);
}

FORMULA void finish_reverse_kl(row_result *row, row_stats stats, row_target target) {
    row->loss = kl_loss(STUDENT, stats, splat(target.options->temperature));
    lane scale = target.upstream * (K(2) * top_probability(rest_or_nan(stats.n[STUDENT])));
    row->factors.scale = where(differs(row->loss, row->loss), row->loss, scale);
    row->factors.shift = mean_excess_gap(STUDENT, stats);
}

// A class that only the teacher masks makes the mean infinite too, and outgrows it.
FORMULA lane emit_reverse_kl(row_factors row, row_class c) {
    lane excess = excess_gap(STUDENT, c);
    return row.scale *
           times_exp(c.e[STUDENT], where(equal(excess, K(INFINITY)), excess, excess - row.shift));
}
