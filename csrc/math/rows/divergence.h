// The KL divergence of a student's logits x from a teacher's logits t, at a temperature T. With
// -log p = (max - x) / T + log1p(exp_sum), and likewise for the teacher's q,
//   T^2 sum(q (log q - log p)) = T sum(q (x's gap - t's gap)) + T^2 (x's log1p - t's log1p).
// Its gradient is T (p - q). Both sides take the same steps, so equal rows give exactly 0.
//
// There is no label, so `picked` holds the teacher's maximum and `target_sum` its exp_sum.
// `weighted_gap` is half the sum in the first term, for the q of the set's own classes.
#pragma once

#include "core/total.h"
#include "math/rows/softmax.h"

FORMULA row_stats teacher_stats(row_stats stats) {
    row_stats teacher = {K(0), K(0), stats.picked, stats.target_sum, K(0)};
    return teacher;
}

// (x - max) / T from the half gap, with one more rounding.
FORMULA lane tempered(lane half, const row_options *options) {
    if (!MUL_ADD_IS_FUSED)
        return half / (K(-0.5) * splat(options->temperature));
    return mul_add(half, splat(-options->two_over_temperature),
                   half * splat(-options->two_over_temperature_low));
}

FORMULA lane tempered_exp(lane x, lane max, const row_options *options) {
    return exp_nonpositive(tempered(half_gap(x, max), options));
}

// Where the teacher has no probability, the student's gap does not matter.
FORMULA lane times_teacher(lane e, lane gap) { return where(equal(e, K(0)), K(0), e * gap); }

// An ordinary logit lies below its row's maximum, by less than this. Its gap is then finite, and so
// is any sum of such gaps.
#define ORDINARY_GAP 1e18

FORMULA mask are_ordinary_logits(lane least, lane largest, lane max) {
    return both(less(largest, max), greater(least, max - K(ORDINARY_GAP)));
}

FORMULA lane half_gap_of(lane x, lane max, bool is_ordinary) {
    return is_ordinary ? finite_half_gap(x, max) : half_gap(x, max);
}

FORMULA lane count_maximum(lane x, lane max, bool is_ordinary) {
    return is_ordinary ? K(0) : where(differs(x, max), K(0), K(1));
}

// The maxima are counted apart from the other exponentials, which their 1 would swallow.
FORMULA class_terms measure_divergence(row_class c) {
    lane gap = half_gap_of(c.x, c.max, c.is_ordinary);
    lane teacher_gap = half_gap_of(c.t, c.teacher_max, c.is_ordinary);
    lane teacher_e = exp_of_rounded(tempered(teacher_gap, c.options));
    class_terms terms;
    terms.sum[MAXIMA] = count_maximum(c.x, c.max, c.is_ordinary);
    terms.sum[TEACHER_MAXIMA] = count_maximum(c.t, c.teacher_max, c.is_ordinary);
    terms.saved_x = exp_of_rounded(tempered(gap, c.options));
    terms.saved_t = teacher_e;
    terms.sum[EXP_SUM] = terms.saved_x - terms.sum[MAXIMA];
    terms.sum[TARGET_SUM] = teacher_e - terms.sum[TEACHER_MAXIMA];
    terms.sum[WEIGHTED_GAP] = c.is_ordinary ? teacher_e * (gap - teacher_gap)
                                            : times_teacher(teacher_e, gap - teacher_gap);
    // Beside a sum that overflows, an ordinary term is too small to count.
    terms.sum[SHRUNK_GAP] = c.is_ordinary ? K(0) : terms.sum[WEIGHTED_GAP] * K(TOTAL_SHRINK);
    return terms;
}

// One maximum of each side stays out of its sum. The gaps may overflow before they are divided, as
// where only the student is masked with the lowest finite value.
FORMULA void take_teachers_sums(row_stats *stats, class_terms all) {
    stats->exp_sum = all.sum[EXP_SUM] + (all.sum[MAXIMA] - K(1));
    stats->target_sum = all.sum[TARGET_SUM] + (all.sum[TEACHER_MAXIMA] - K(1));
    mask overflows = negated(less(magnitude(all.sum[WEIGHTED_GAP]), K(INFINITY)));
    lane gap =
        where(overflows, all.sum[SHRUNK_GAP], all.sum[WEIGHTED_GAP]) / (K(1) + stats->target_sum);
    stats->weighted_gap = where(overflows, gap * K(1 / TOTAL_SHRINK), gap);
}

FORMULA row_stats merge_tempered(row_stats a, row_stats b, const row_options *options) {
    row_stats all = no_stats();
    all.max = at_least(a.max, b.max);
    all.exp_sum = merge_exp_sums(a, b, tempered_exp(at_most(a.max, b.max), all.max, options));
    return all;
}

// A set's part in the weighted_gap of a larger one.
FORMULA lane share_of_gap(row_stats part, row_stats all, const row_options *options) {
    lane growth = half_gap(part.max, all.max) - half_gap(part.picked, all.picked);
    lane share = (K(1) + part.target_sum) / (K(1) + all.target_sum);
    return times_teacher(tempered_exp(part.picked, all.picked, options) * share,
                         part.weighted_gap + growth);
}

FORMULA row_stats merge_divergence(row_stats a, row_stats b, const row_options *options) {
    row_stats all = merge_tempered(a, b, options);
    row_stats teacher = merge_tempered(teacher_stats(a), teacher_stats(b), options);
    all.picked = teacher.max;
    all.target_sum = teacher.exp_sum;
    all.weighted_gap = share_of_gap(a, all, options) + share_of_gap(b, all, options);
    return all;
}

FORMULA void finish_divergence(row_result *row, row_stats stats, row_target target) {
    lane temperature = splat(target.options->temperature);
    lane exp_sum = exp_sum_or_nan(stats);
    lane teacher_exp_sum = exp_sum_or_nan(teacher_stats(stats));
    lane logs = log_one_plus(exp_sum) - log_one_plus(teacher_exp_sum);
    row->loss = at_least(
        mul_add(K(2) * temperature, stats.weighted_gap, temperature * (temperature * logs)), K(0));
    row->teacher_max = stats.picked;
    row->scale = target.upstream * (temperature * top_probability(exp_sum));
    row->upstream = target.upstream * (temperature * top_probability(teacher_exp_sum));
}

// From the two exponentials. Not fused, so that equal products cancel.
FORMULA lane emit_divergence(row_result row, row_class c) {
    return row.scale * c.x - row.upstream * c.t;
}
