// The Jensen-Shannon divergence of a student's softmax p and a teacher's q, at a temperature T.
// With their mixture m = beta q + (1 - beta) p, it is
//   T^2 sum(beta q log(q / m) + (1 - beta) p log(p / m)),
// and its gradient is T (1 - beta) p (log(p / m) - sum(p log(p / m))).
// Both logarithms start from p - q. So equal rows give exactly 0, and the errors of nearly equal
// rows shrink with their distance.
#pragma once

#include "math/log.h"
#include "math/rows/formulas.h"

enum { JS_TERMS, STUDENTS_MEAN_LOG };

// log(p / m), or for the teacher log(q / m). A floor keeps it finite where that probability is 0.
FORMULA lane log_over_mixture(row_class c, int side) {
    const lane weights[] = {splat(c.options->one_minus_beta), splat(c.options->beta)};
    const lane p[] = {at_least(c.p[STUDENT], K(16 * REAL_MIN)),
                      at_least(c.p[TEACHER], K(16 * REAL_MIN))};
    lane inverse =
        finite_quotient(K(1), mul_add(weights[STUDENT], p[STUDENT], weights[TEACHER] * p[TEACHER]));
    return log_of_rounded_normal(p[side] * inverse,
                                 weights[!side] * ((p[side] - p[!side]) * inverse));
}

FORMULA class_terms measure_js(row_class c) {
    lane students_log = log_over_mixture(c, STUDENT);
    lane of_student = c.p[STUDENT] * students_log;
    lane of_teacher = c.p[TEACHER] * log_over_mixture(c, TEACHER);
    lane term =
        mul_add(splat(c.options->beta), of_teacher, splat(c.options->one_minus_beta) * of_student);
    class_terms terms = {{term, of_student}, students_log};
    return terms;
}

FORMULA void finish_js(row_result *row, row_stats stats, row_target target) {
    // NaN if either row has no softmax.
    lane zero_or_nan = K(0) * (rest_or_nan(stats.n[STUDENT]) + rest_or_nan(stats.n[TEACHER]));
    lane temperature = splat(target.options->temperature) + zero_or_nan;
    row->loss = temperature * (temperature * at_least(stats.sum[JS_TERMS], K(0)));
    row->factors.scale = target.upstream * (temperature * splat(target.options->one_minus_beta));
    row->factors.shift = stats.sum[STUDENTS_MEAN_LOG];
}

FORMULA lane emit_js(row_factors row, row_class c) {
    return row.scale * (c.p[STUDENT] * (c.kept - row.shift));
}
