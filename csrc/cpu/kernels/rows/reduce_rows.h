// The maximum or the sum of each of a block's rows. Reducing one vector to a number takes as many
// shuffles as reducing four to a group, so rows share them.
#pragma once

#include "cpu/kernels/rows/short_block.h"

typedef enum { ROW_MAXIMA, ROW_SUMS, ROW_SUMS_WITHOUT_ONES } row_reduction;

// A maximum may pass over NaN, which reaches the row through the sum.
INLINE lane combine(row_reduction how, lane a, lane b) {
    return how == ROW_MAXIMA ? at_least(a, b) : a + b;
}

INLINE lane term_of(row_reduction how, lane value) {
    return how == ROW_SUMS_WITHOUT_ONES ? where(equal(value, K(1)), K(0), value) : value;
}

// The classes after a row's first `done`, of which there are 1 to LANES.
INLINE lane last_terms(row_reduction how, const real *row, int64_t classes, int64_t done) {
    int left = (int)(classes - done);
    lane last = term_of(how, load(row + classes - LANES));
    return how == ROW_MAXIMA ? last : where(first_lanes(LANES - left), K(0), last);
}

INLINE lane terms_of_step(row_reduction how, const real *x) {
    lane terms[STEP_VECTORS];
    FOR_EACH_IN_STEP terms[v] = term_of(how, load(x + v * LANES));
    return combine(how, combine(how, terms[0], terms[1]), combine(how, terms[2], terms[3]));
}

// Of GROUP_LANES rows. Each group of the result has a part of the answer for each of them.
INLINE lane reduce_to_groups(row_reduction how, const real *rows, int64_t classes, int64_t done) {
    lane each[GROUP_LANES];
    FOR_VECTORS(GROUP_LANES) each[v] = last_terms(how, rows + v * classes, classes, done);
    const real *x = rows;
    for (; x < rows + done % STEP_REALS; x += LANES) {
        FOR_VECTORS(GROUP_LANES)
        each[v] = combine(how, each[v], term_of(how, load(x + v * classes)));
    }
    for (; x < rows + done; x += STEP_REALS) {
        FOR_VECTORS(GROUP_LANES)
        each[v] = combine(how, each[v], terms_of_step(how, x + v * classes));
    }
    UNROLL
    for (int half = GROUP_LANES / 2; half > 0; half /= 2) {
        FOR_VECTORS(half)
        each[v] = combine(how, zip_groups(each[v], each[v + half], false),
                          zip_groups(each[v], each[v + half], true));
    }
    return each[0];
}

enum { GROUPS = LANES / GROUP_LANES };

INLINE lane reduce_groups(row_reduction how, const lane parts[GROUPS]) {
    lane each[GROUPS];
    FOR_VECTORS(GROUPS) each[v] = parts[v];
    UNROLL
    for (int half = GROUPS / 2; half > 0; half /= 2) {
        FOR_VECTORS(half)
        each[v] = combine(how, alternate_groups(each[2 * v], each[2 * v + 1], false),
                          alternate_groups(each[2 * v], each[2 * v + 1], true));
    }
    return each[0];
}

INLINE void reduce_rows(row_reduction how, real *to, const real *rows, int64_t count,
                        int64_t classes) {
    lane parts[BATCH_LABELS / GROUP_LANES + GROUPS];
    lane *end = parts + divide_up(count, GROUP_LANES);
    FOR_VECTORS(GROUPS - 1) end[v] = K(0);
    int64_t done = (classes - 1) & -LANES;
    for (lane *part = parts; part < end; part++, rows += GROUP_LANES * classes)
        *part = reduce_to_groups(how, rows, classes, done);
    for (const lane *part = parts; part < end; part += GROUPS, to += LANES)
        store(to, reduce_groups(how, part));
}

#define DEFINE_REDUCTION(name, how)                                                  \
    NOINLINE void name(real *to, const real *rows, int64_t count, int64_t classes) { \
        reduce_rows(how, to, rows, count, classes);                                  \
    }
DEFINE_REDUCTION(find_row_maxima, ROW_MAXIMA)
DEFINE_REDUCTION(sum_rows, ROW_SUMS)
DEFINE_REDUCTION(sum_rows_without_ones, ROW_SUMS_WITHOUT_ONES)
