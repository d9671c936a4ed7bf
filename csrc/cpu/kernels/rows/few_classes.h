// The lean schedule for a few logits a row that lie together, without a dense target. Each lane has
// a row. With the class count as a constant, one loop transposes a vector of rows in registers and
// finds its maxima, and another sums it, scales it and transposes it back. Between the two, the
// exponentials are one flat loop over a tile.
#pragma once

#include "cpu/kernels/rows/segment.h"
#include "cpu/kernels/transpose.h"

// Rows are taken in blocks of which four fit in L1: the logits, the next ones, the tile and the
// result.
enum { ROW_BLOCK_BYTES = 4096 };

// A vector for each class, or a whole group's worth.
typedef lane class_vectors[FEW_CLASSES];

typedef struct {
    const real *x;
    real *out;  // may be NULL
    lane *tile; // for each vector of rows, a vector for each class
    const panel *rows;
    panel_stats *stats;
    int64_t first, end; // of the panel's rows; x and `out` start at `first`
    row_op op;
    real mean_scale;
} few_class_rows;

// A row's last group of classes overlaps the one before it.
#define FOR_EACH_GROUP(classes)                          \
    UNROLL for (int group = 0, c = 0; group < (classes); \
                group += GROUP_LANES, c = (int)smaller(group, (classes) - GROUP_LANES))
#define FOR_EACH_CLASS(classes) UNROLL for (int c = 0; c < (classes); c++)

INLINE void load_classes(class_vectors values, const real *x, int classes) {
    FOR_EACH_GROUP(classes) load_square(values + c, x + c, classes);
}

INLINE void store_classes(real *out, const class_vectors values, int classes) {
    FOR_EACH_GROUP(classes) {
        lane square[GROUP_LANES];
        UNROLL for (int i = 0; i < GROUP_LANES; i++) square[i] =
            values[smaller(c + i, classes - 1)];
        store_square(out + c, classes, square);
    }
}

// A row without a label gives its first class.
INLINE lane at_labels(const lane values[], lane code, int classes) {
    lane picked = values[0];
    FOR_EACH_CLASS(classes - 1) picked = where(equal(code, K(c + 1)), values[c + 1], picked);
    return picked;
}

// Leaves x - max in the tile. NaN is passed over in a maximum; it reaches the row through the sum.
INLINE void subtract_maxima(few_class_rows work, int classes) {
    for (int64_t row = work.first; row < work.end; row += LANES) {
        class_vectors x;
        load_classes(x, work.x, classes);
        lane max = K(-INFINITY);
        FOR_EACH_CLASS(classes) max = at_least(max, x[c]);
        store(work.stats->field[STAT_max] + row, max);
        store(work.stats->field[STAT_picked] + row,
              at_labels(x, load(work.rows->labels.code + row), classes));
        if (UNLIKELY(any_infinite(max)))
            FOR_EACH_CLASS(classes) work.tile[c] = below_max(x[c], max);
        else
            FOR_EACH_CLASS(classes) work.tile[c] = x[c] - max;
        work.x += LANES * classes;
        work.tile += classes;
    }
}

// This loop is bound by arithmetic, so it also prefetches the next block and this one's result.
NOINLINE void exponentiate(lane *tile, int64_t vectors, const real *next, const real *result) {
    for (int64_t i = vectors; i % STEP_VECTORS; i++)
        tile[i] = K(0);
    for (int64_t i = 0; i < vectors; i += STEP_VECTORS) {
        prefetch_lines(next + i * LANES, 0);
        prefetch_lines(result + i * LANES, 0);
        lane e[STEP_VECTORS];
        FOR_EACH_IN_STEP e[v] = exp_of_rounded(tile[i + v]);
        FOR_EACH_IN_STEP tile[i + v] = e[v];
    }
}

INLINE lane exp_sum_of_classes(const lane e[], int classes) {
    lane terms[FEW_CLASSES];
    lane largest = e[0];
    FOR_EACH_CLASS(classes - 1) terms[c] = all_but_largest(e[c + 1], &largest);
    UNROLL
    for (int half = FEW_CLASSES / 2; half > 0; half /= 2)
        FOR_EACH_CLASS((int)smaller(half, classes - 1 - half)) terms[c] += terms[c + half];
    return mul_add(e[0], K(0), terms[0]); // a NaN there was passed over
}

INLINE void emit_gradients(const few_class_rows *work, int64_t row, row_stats stats, int classes) {
    class_vectors values;
    lane code = load(work->rows->labels.code + row);
    row_result result = finish_one_label(stats, at_labels(work->tile, code, classes),
                                         target_of_label(work->rows, row, splat(work->mean_scale)));
    if (UNLIKELY(any_lane(is_nan(stats.exp_sum)))) // a scale of 0 would not clear an ignored row
        for (int c = 0; c < classes; c++)
            work->tile[c] = where(result.counts, work->tile[c], K(0));
    FOR_EACH_CLASS(classes)
    values[c] = where(equal(code, K(c)), result.at_label,
                      emit_gradient(result, (row_class){work->tile[c]}));
    store_classes(work->out, values, classes);
}

INLINE void emit_softmaxes(const few_class_rows *work, row_stats stats, int classes) {
    class_vectors values;
    if (work->op == ROW_SOFTMAX) {
        row_result result = {.scale = top_probability(stats.exp_sum)};
        FOR_EACH_CLASS(classes) values[c] = emit_softmax(result, (row_class){work->tile[c]});
    } else {
        row_result result = {.max = stats.max, .scale = log1p_finite(stats.exp_sum)};
        load_classes(values, work->x, classes);
        FOR_EACH_CLASS(classes) values[c] = emit_log_softmax(result, (row_class){values[c]});
    }
    store_classes(work->out, values, classes);
}

INLINE void sum_and_emit(few_class_rows work, int classes) {
    for (int64_t row = work.first; row < work.end;
         row += LANES, work.tile += classes, work.x += LANES * classes) {
        row_stats stats = {.max = load(work.stats->field[STAT_max] + row),
                           .exp_sum = exp_sum_of_classes(work.tile, classes)};
        store(work.stats->field[STAT_exp_sum] + row, stats.exp_sum);
        if (!work.out)
            continue;
        if (UNLIKELY(any_infinite(stats.max)))
            stats.exp_sum = exp_sum_or_nan(stats);
        if (work.op == ROW_CROSS_ENTROPY)
            emit_gradients(&work, row, stats, classes);
        else
            emit_softmaxes(&work, stats, classes);
        work.out += LANES * classes;
    }
}

// clang-format off
#define CLASS_COUNTS(X) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
#define DEFINE_LOOPS(classes) \
    static void subtract_maxima_##classes(const few_class_rows *work) { subtract_maxima(*work, classes); } \
    static void sum_and_emit_##classes(const few_class_rows *work) { sum_and_emit(*work, classes); }
#define LIST_LOOPS(classes) [classes] = {subtract_maxima_##classes, sum_and_emit_##classes},
// clang-format on
CLASS_COUNTS(DEFINE_LOOPS)

static void run_few_class_rows(few_class_rows work, int classes) {
    static const struct {
        void (*before)(const few_class_rows *), (*after)(const few_class_rows *);
    } loops[FEW_CLASSES + 1] = {CLASS_COUNTS(LIST_LOOPS)};
    int64_t at_once = round_up(ROW_BLOCK_BYTES / (int64_t)sizeof(real) / classes, LANES);
    for (int64_t end = work.end; work.first < end; work.first = work.end) {
        work.end = smaller(work.first + at_once, end);
        int64_t size = round_up(work.end - work.first, LANES) * classes;
        loops[classes].before(&work); // NOLINT(*CallAndMessage): there are two classes or more
        exponentiate(work.tile, size / LANES, work.x + size, work.out ? work.out : work.x);
        loops[classes].after(&work);
        work.x += size;
        work.out = work.out ? work.out + size : NULL;
    }
}

// A row of less than a group is read and written with a little of the next, and so is the last of
// a partial vector. Where that could do harm, rows go through tiles.
static void measure_and_emit_few_classes(const segment *piece, panel_stats *stats) {
    const row_plan *plan = piece->plan;
    const row_job *job = plan->job;
    int classes = (int)plan->classes;
    int64_t count = piece->rows->count;
    int64_t start = row_start(piece, 0);
    bool overruns = classes < GROUP_LANES;
    real *x = reals_in_place(&plan->x.whole, start, count * classes);
    real *out = job->emitted ? reals_in_place(&plan->emitted.whole, start, count * classes) : NULL;
    few_class_rows work = {x,           out,     tile_of(plan, piece->thread, TARGET_TILE),
                           piece->rows, stats,   0,
                           0,           job->op, mean_scale(job)[0]};
    if (x && (out || !job->emitted) && !(overruns && x == out))
        work.end = (count - overruns) & -LANES;
    run_few_class_rows(work, classes);
    if (work.end == count)
        return;
    work.first = work.end;
    work.end = count;
    start += work.first * classes;
    int64_t size = (count - work.first) * classes;
    real *staged = tile_of(plan, piece->thread, X_TILE);
    int64_t read = round_up(count - work.first, LANES) * classes + GROUP_LANES;
    memset(staged + size, 0, (size_t)(read - size) * sizeof(real));
    read_reals(plan->kernels, (char *)staged, &plan->x.whole, start, size);
    work.x = staged;
    work.out = job->emitted ? tile_of(plan, piece->thread, STAGING_TILE) : NULL;
    run_few_class_rows(work, classes);
    if (job->emitted)
        write_reals(plan->kernels, &plan->emitted.whole, start, size, (char *)work.out);
}
