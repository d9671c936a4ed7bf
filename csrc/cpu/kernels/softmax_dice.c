// Runs a softmax_dice_job. The row engine measures a panel of positions, with a lane for each. This
// file adds up its exponentials by class, or turns them into the gradient that the engine stores.
#include "math/softmax_dice.h"

#include "cpu/kernels/rows/by_panel.h"
#include "cpu/thread_pool.h"

// A group's chunks depend on its own size alone, so its sums are the same in any batch.
enum { CHUNK_ELEMENTS = 32 * 1024, MOST_GROUP_CHUNKS = 128 };

typedef struct {
    const softmax_dice_job *job;
    row_plan rows;
    view labels;
    int64_t chunks, chunk_positions; // of a group
    dice_part *parts;
} dice_plan;

enum { PANEL_VECTORS = BATCH_LABELS / LANES };

// Class c of the vector of positions that starts at `row`.
INLINE real *class_in(strip_array tile, int64_t row, int64_t c) {
    return strip_in(tile, row / STRIP_ROWS) + c * STRIP_ROWS + row % STRIP_ROWS;
}

// `x` has the logits, if probabilities need a floor.
INLINE void add_panel(dice_part parts[], const dice_position at[], const panel *rows,
                      int64_t classes, strip_array e, const strip_array *x) {
    bool has_positions = false;
    FOR_EACH_ROW_VECTOR(rows) has_positions |= any_lane(position_counts(at[row / LANES]));
    for (int64_t c = 0; c < classes; c++) {
        lane_sum running[DICE_SUMS] = {0};
        for (int64_t row = 0; row < rows->padded_count; row += STRIP_ROWS) {
            overlap_terms terms = {0};
            FOR_VECTORS(STRIP_VECTORS)
            add_position(&terms, at[row / LANES + v], c, load(class_in(e, row, c) + v * LANES),
                         x ? least_probability(load(class_in(*x, row, c) + v * LANES)) : K(0));
            FOR_VECTORS(DICE_SUMS) add_finite(&running[v], terms.sum[v]);
        }
        FOR_VECTORS(DICE_SUMS) compensated_add(&parts[c].sum[v], sum_lanes(running[v].sum));
        parts[c].has_positions |= has_positions;
    }
}

// Writes it over the exponentials.
static void find_gradient(const dice_slopes slopes[], const dice_position at[], const panel *rows,
                          int64_t classes, strip_array tile) {
    enum { VECTORS = 2 }; // whose sums fit in registers
    bool has_slope = false;
    for (int64_t c = 0; c < classes; c++)
        has_slope |= slopes[c].a != 0 || slopes[c].b != 0;
    for (int64_t row = 0; row < rows->padded_count; row += VECTORS * LANES, at += VECTORS) {
        real *e = class_in(tile, row, 0);
        slope_sums sums[VECTORS] = {0};
        centred_slopes centred[VECTORS];
        for (int64_t c = 0; c < classes; c++)
            FOR_VECTORS(VECTORS) {
                add_slope(&sums[v], at[v], c, load(e + c * STRIP_ROWS + v * LANES), slopes[c]);
            }
        dice_position own[VECTORS];
        FOR_VECTORS(VECTORS) {
            own[v] = at[v];
            own[v].label = has_slope ? at[v].label : K(IGNORED_LABEL);
            centred[v] = centre_slopes(sums[v], own[v]);
        }
        for (int64_t c = 0; c < classes; c++, e += STRIP_ROWS) {
            dice_slopes of_class = slopes[c];
            FOR_VECTORS(VECTORS)
            store(e + v * LANES,
                  softmax_dice_gradient(centred[v], own[v], c, load(e + v * LANES), of_class));
        }
    }
}

static void run_chunk(void *shared_plan, int64_t number, int thread) {
    const dice_plan *plan = shared_plan;
    const softmax_dice_job *job = plan->job;
    int64_t classes = plan->rows.classes;
    int64_t group = number / plan->chunks;
    int64_t first = group * job->positions + number % plan->chunks * plan->chunk_positions;
    int64_t end = smaller(first + plan->chunk_positions, (group + 1) * job->positions);
    dice_part *parts = job->softmax.emitted ? NULL : plan->parts + number * classes;
    if (parts)
        memset(parts, 0, (size_t)classes * sizeof *parts);
    panel rows;
    label_batch labels;
    dice_position at[PANEL_VECTORS];
    for (int64_t next = first; next < end; next += rows.count) {
        segment piece = {&plan->rows, &rows, thread, 0, classes};
        measure_panel(&piece, next, smaller(plan->rows.panel_rows, end - next), next == first);
        read_labels(&labels, &plan->labels, next, rows.count, rows.padded_count, job->softmax.rules,
                    NULL);
        FOR_EACH_ROW_VECTOR(&rows)
        at[row / LANES] = position_of(load(labels.code + row), load_stats(&rows.stats, row).n[0]);
        strip_array e = strips_of_tile(&piece, EMITTED);
        if (!parts) {
            find_gradient((const dice_slopes *)job->slopes + group * classes, at, &rows, classes,
                          e);
            store_panel(&piece);
        } else if (job->smooth != 0) {
            add_panel(parts, at, &rows, classes, e, NULL);
        } else {
            strip_array x = strips_of_tile(&piece, EXTRA_TILE);
            load_operand(&piece, X, x);
            add_panel(parts, at, &rows, classes, e, &x);
        }
    }
    finish_streaming();
}

static bool run(context *ctx, const softmax_dice_job *job) {
    int64_t classes = job->softmax.rules.classes;
    row_job softmax = job->softmax;
    softmax.labels = NULL; // the engine need not pick their logits
    dice_plan plan = {job};
    int64_t tasks = 0;
    if (job->groups > 0 && job->positions > 0) {
        row_layout axes;
        lay_out_rows(&axes, &softmax);
        view_flatten(&plan.labels, job->softmax.labels, softmax.x, axes.order, axes.row_axes);
        int64_t elements = job->positions * classes;
        int threads = threads_for(divide_up(job->groups * elements, CHUNK_ELEMENTS));
        if (!plan_whole_panels(ctx, &plan.rows, &softmax, threads))
            return false;
        int64_t chunks = smaller(divide_up(elements, CHUNK_ELEMENTS), MOST_GROUP_CHUNKS);
        plan.chunk_positions = round_up(divide_up(job->positions, chunks), plan.rows.panel_rows);
        plan.chunks = divide_up(job->positions, plan.chunk_positions);
        tasks = job->groups * plan.chunks;
    }
    int64_t parts = softmax.emitted ? 0 : tasks * classes;
    plan.parts = cpu_scratch(ctx, saturated_product(parts, sizeof(dice_part)));
    if (!plan.parts)
        return false;
    for (int64_t item = 0; softmax.emitted && item < job->groups * classes; item++)
        ((dice_slopes *)job->slopes)[item] =
            slopes_of_item(job, item); // once, for all its positions
    if (tasks > 0)
        parallel_for(tasks, plan.rows.threads, run_chunk, &plan);
    for (int64_t item = 0; !softmax.emitted && item < job->groups * classes; item++)
        finish_dice_item(job, plan.parts, plan.chunks, item);
    return true;
}

const softmax_dice_kernels KERNEL_TABLE(softmax_dice) = {run};
