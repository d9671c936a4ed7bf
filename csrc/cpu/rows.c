// Plans a row job. cpu/kernels/rows.c carries the plan out.
#include "cpu/cpu.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"

#include <stdlib.h>

enum {
    SHORT_ROW = 128,               // classes; up to here a transpose beats reducing within vectors
    SHORT_PLAIN_ROW = 63,          // the same for plain rows that do not suit blocks
    STREAMED_ROW = 256,            // classes; a shorter row has too few whole cache lines
    NARROW_RUN = 8,                // fewer neighbouring rows than this would leave lanes idle
    PANEL_ROWS_MULTIPLE = 16,      // the most lanes in a vector
    MOST_ROWS_AT_ONCE = 32,        // the most rows that a kernel takes at once
    L1_PANEL_BYTES = 16 * 1024,    // a panel that stays in L1 beside its output
    L2_SEGMENT_BYTES = 256 * 1024, // likewise for L2
    NARROWER_SEGMENT_BYTES = 240 * 1024, // so that one more tile keeps a thread under 1 MB
    SHARED_SEGMENT_BYTES = 64 * 1024,
    ROW_BLOCK_BYTES = 4096,    // of short rows; four such stay in L1
    BLOCK_PADDING_BYTES = 256, // a step of the widest vectors
    FEW_PANELS = 32,
    MIN_CHUNK_BYTES = 64 * 1024,
    STREAMED_FROM_BYTES = 12 << 20,
};

static void flatten_rows(view *flat, const view *array, const row_job *job,
                         const row_layout *axes) {
    if (array)
        view_flatten(flat, array, job->x, axes->order, axes->row_axes);
}

static void plan_operand(class_operand *operand, const view *array, const row_job *job,
                         const row_layout *axes) {
    operand->present = array != NULL;
    operand->transposes = operand->is_scattered = false;
    if (!array)
        return;
    view_flatten(&operand->whole, array, job->x, axes->order, job->x->ndim);
    flatten_rows(&operand->rows, array, job, axes);
    operand->class_stride = broadcast_stride(array, job->x, job->axis);
    if (job->more_axes) {
        view classes;
        view_flatten(&classes, array, job->x, axes->order + axes->row_axes, axes->class_axes);
        operand->is_scattered = classes.ndim > 1;
        operand->class_stride = operand->is_scattered ? 0 : classes.strides[0];
    }
    int last = operand->rows.ndim - 1;
    operand->transposes = operand->is_scattered || operand->rows.shape[last] < NARROW_RUN ||
                          llabs(operand->class_stride) < llabs(operand->rows.strides[last]);
}

// Where classes lie together, the row count has no say, so a row has the same bits in any batch.
static bool suits_blocks(const row_plan *plan) {
    return plan->plain && plan->x.transposes && plan->classes > 1 &&
           plan->classes <= plan->kernels->rows->most_short_classes;
}

static void cut_into_blocks(row_plan *plan, int real_size) {
    int64_t row_bytes = plan->classes * real_size;
    int64_t most_rows = smaller(PANEL_BYTES / real_size, MIN_CHUNK_BYTES / row_bytes);
    plan->block_rows = smaller(
        round_up(divide_up(ROW_BLOCK_BYTES, row_bytes), plan->kernels->rows->lanes), most_rows);
    plan->panel_rows = smaller(most_rows / plan->block_rows * plan->block_rows, plan->rows);
    plan->panels = divide_up(plan->rows, plan->panel_rows);
    plan->along = false;
    plan->segments = plan->parts = 1;
    plan->segment_classes = plan->pitch = plan->classes;
    plan->tile_count = STAGING_TILE + 1;
    plan->tile_bytes = round_up(plan->block_rows * row_bytes, CACHE_LINE) + BLOCK_PADDING_BYTES;
}

static void cut_into_panels(row_plan *plan, int real_size) {
    int64_t classes = plan->classes;
    const row_job *job = plan->job;
    plan->block_rows = 0;
    bool reads_rows = plan->x.transposes || plan->target.is_scattered || plan->emitted.is_scattered;
    plan->along = reads_rows && classes > (plan->plain ? SHORT_PLAIN_ROW : SHORT_ROW);
    int64_t fitting = L1_PANEL_BYTES / real_size / classes;
    int64_t rows = plan->along ? smaller(larger(fitting, 1), ALONG_PANEL_ROWS)
                               : larger(fitting / MOST_ROWS_AT_ONCE * MOST_ROWS_AT_ONCE,
                                        classes > SHORT_ROW ? 256 / real_size : MOST_ROWS_AT_ONCE);
    plan->panel_rows = smaller(smaller(rows, PANEL_BYTES / real_size), plan->rows);
    plan->panels = divide_up(plan->rows, plan->panel_rows);

    int64_t class_bytes = plan->panel_rows * real_size;
    if (!plan->along)
        class_bytes = round_up(plan->panel_rows, PANEL_ROWS_MULTIPLE) * real_size;
    bool shares = plan->panels < FEW_PANELS && classes >= 2 * SHARED_SEGMENT_BYTES / class_bytes;
    bool has_extra_tile = job->softcap != 0 || row_op_has(job->op, HAS_TEACHER);
    plan->tile_count = EXTRA_TILE + has_extra_tile;
    int64_t segment_bytes = has_extra_tile ? NARROWER_SEGMENT_BYTES : L2_SEGMENT_BYTES;
    int64_t most = (shares ? SHARED_SEGMENT_BYTES : segment_bytes) / class_bytes;
    plan->segments = divide_up(classes, most);
    plan->segment_classes = plan->segments == 1
                                ? classes
                                : round_up(divide_up(classes, plan->segments), PANEL_ROWS_MULTIPLE);
    while (plan->segments > 1 && (classes - 1) % plan->segment_classes < PANEL_ROWS_MULTIPLE)
        plan->segment_classes += PANEL_ROWS_MULTIPLE; // so that the last has a whole vector too
    plan->segments = divide_up(classes, plan->segment_classes);
    plan->plain &= plan->segments == 1;
    plan->parts = shares ? smaller(plan->segments, MAX_SHARED_TASKS / plan->panels) : 1;

    // An odd number of cache lines keeps a tile's column out of a single cache set.
    int64_t padded_classes = round_up(plan->segment_classes, PANEL_ROWS_MULTIPLE);
    plan->pitch = plan->along ? padded_classes : (class_bytes | 64) / real_size;
    plan->tile_bytes =
        plan->pitch * real_size * (plan->along ? plan->panel_rows : padded_classes + 1);
}

// Exponentials are against their segment's maximum, which a task remembers only for one segment.
// Dice has none. The result may lie over x or the target, so nothing is saved there unless emitting
// can do without what it replaces.
static bool can_save_in_result(const row_plan *plan) {
    if (row_op_has(plan->job->op, NEEDS_TARGET))
        return (plan->segments == 1 || !row_op_has(plan->job->op, HAS_TEACHER)) &&
               plan->emitted.whole.data != plan->target.whole.data;
    return plan->parts > 1 && plan->parts == plan->segments && !plan->target.present &&
           row_op_has(plan->job->op, HAS_LEAN_PATH) && row_op_has(plan->job->op, EMITS_FROM_EXP);
}

// Only a result that is written behind later exponentials gains by it.
static bool can_stream(const row_plan *plan, int real_size) {
    const view *emitted = &plan->emitted.whole;
    if (emitted->type != plan->job->compute || !view_is_run(emitted))
        return false;
    if (plan->block_rows)
        return plan->classes > FEW_CLASSES && bytes_to_cache_line(emitted->data) == 0;
    return plan->along && (uintptr_t)emitted->data % (uintptr_t)real_size == 0 &&
           plan->segments == 1 && row_op_has(plan->job->op, NORMALIZES) &&
           (plan->plain || saves_exponentials(plan)) && plan->classes >= STREAMED_ROW;
}

static void cut_into_chunks(row_plan *plan, int real_size) {
    plan->saves_in_result = plan->along && plan->panel_rows == 1 && plan->emitted.present &&
                            plan->emitted.whole.type == plan->job->compute &&
                            can_save_in_result(plan);
    plan->is_large =
        plan->emitted.present && plan->rows * plan->classes >= STREAMED_FROM_BYTES / real_size;
    plan->streams = plan->is_large && can_stream(plan, real_size);
    int64_t classes = plan->classes;
    int64_t by_size = divide_up(MIN_CHUNK_BYTES / real_size / plan->panel_rows, classes);
    // A chunk's first panel cannot be prefetched, nor its last be streamed behind another.
    if (plan->along || plan->block_rows)
        by_size = larger(by_size, smaller(16, plan->panels / 32));
    plan->chunk_panels =
        plan->parts > 1 ? 1 : larger(larger(by_size, 1), divide_up(plan->panels, MAX_CHUNKS));
    plan->chunks = divide_up(plan->panels, plan->chunk_panels);
    plan->threads = threads_for(plan->chunks * plan->parts);
}

static bool run_rows(context *ctx, row_plan *plan, const row_layout *axes, chunk_totals *all) {
    const row_job *job = plan->job;
    plan->kernels = kernels_for(job->compute);
    plan->classes = axes->width;
    plan_operand(&plan->x, job->x, job, axes);
    plan_operand(&plan->target, job->target, job, axes);
    plan_operand(&plan->emitted, job->emitted, job, axes);
    flatten_rows(&plan->labels, job->labels, job, axes);
    flatten_rows(&plan->upstream, job->upstream.array, job, axes);
    flatten_rows(&plan->sample_weights, job->sample_weights, job, axes);
    flatten_rows(&plan->losses, job->losses, job, axes);
    plan->plain = row_op_has(job->op, HAS_LEAN_PATH) && !has_dense_target(job) &&
                  !job->given.data && !job->measured.data;
    (suits_blocks(plan) ? cut_into_blocks : cut_into_panels)(plan, dtype_size(job->compute));
    cut_into_chunks(plan, dtype_size(job->compute));
    plan->weights = job->weights ? as_reals(ctx, plan->kernels, job->weights) : NULL;
    if (job->weights && !plan->weights)
        return false;
    plan->tiles = cpu_scratch(ctx, plan->threads * plan->tile_count * plan->tile_bytes);
    return plan->tiles && plan->kernels->rows->run(ctx, plan, all);
}

bool cpu_rows(context *ctx, const row_job *job) {
    row_plan plan;
    row_layout axes;
    lay_out_rows(&axes, job);
    plan.job = job;
    plan.rows = axes.rows;
    chunk_totals all = NO_TOTALS;
    if (plan.rows > 0 && !run_rows(ctx, &plan, &axes, &all))
        return false;
    if (job->checked)
        *job->checked = tally_of_totals(&all);
    if (job->sum)
        store_scalar(job->sum, total_over(&all.sum, job->mean ? job->mean->count : 1));
    return true;
}
