// Plans a row job. cpu/kernels/rows.c carries the plan out.
#include "cpu/cpu.h"
#include "cpu/interrupts.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "cpu/thread_pool.h"

#include <stdlib.h>

enum {
    SHORT_ROW_VECTORS = 8, // up to here a transpose beats reducing within vectors
    NARROW_RUN = 8,        // fewer neighbouring rows than this would leave lanes idle
    LINE_BYTES = 256,      // of neighbouring rows, which are read together if classes lie apart
    OUTER_PANEL_BYTES = 16 * 1024, // stays in L1 beside its result
    INNER_PANEL_BYTES = 32 * 1024,
    SEGMENT_BYTES = 64 * 1024,   // also the least that is worth a task
    RESIDENT_BYTES = 224 * 1024, // four such tiles and a segment keep a thread under 1 MB
    // Holds 270,000 classes in float32, for threads that have many rows each. It saves a second
    // exponential, which makes the KL divergence 1.7 times as fast on 151,936 classes.
    LONG_RESIDENT_BYTES = 1056 * 1024,
    MANY_ROWS = 16,
    TILE_PADDING_BYTES = 9 * CACHE_LINE, // for a transpose's overrun, and an odd number of lines
    TASKS_PER_THREAD = 4,
    LEAST_OVERLAPPED_CLASSES = 128,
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
    operand->lies_by_row = operand->is_scattered = false;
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
    operand->lies_by_row = operand->is_scattered || operand->rows.shape[last] < NARROW_RUN ||
                           operand->class_stride == dtype_size(array->type) ||
                           llabs(operand->class_stride) < llabs(operand->rows.strides[last]);
}

static void plan_reads(row_plan *plan) {
    const row_job *job = plan->job;
    int inputs = 1 << X | 1 << TARGET;
    int softmaxes = softmaxes_of(job->op);
    bool measures = !job->given.data && !row_op_has(job->op, READS_ONLY_LABEL);
    plan->reads[MAXIMA_PASS] = !measures || softmaxes == 0 ? 0 : softmaxes == 1 ? 1 << X : inputs;
    plan->reads[MEASURE_PASS] = measures ? inputs : 0;
    plan->reads[LATE_PASS] = row_op_has(job->op, SUMS_LATE) ? inputs : 0;
    plan->reads[EMIT_PASS] = (row_op_has(job->op, EMITS_FROM_X) || job->softcap != 0) << X |
                             row_op_has(job->op, EMITS_GRADIENT) << TARGET;
}

static void cut_into_panels(row_plan *plan, int real_size) {
    const class_operand *operands = plan->operands;
    const row_kernels *kernels = plan->kernels->rows;
    bool reads_rows =
        operands[X].lies_by_row || operands[TARGET].is_scattered || operands[EMITTED].is_scattered;
    plan->is_inner =
        !plan->is_by_panel && reads_rows && plan->classes > SHORT_ROW_VECTORS * kernels->lanes;
    int64_t least_rows = plan->is_inner ? 1
                         : reads_rows   ? kernels->strip_rows
                                        : LINE_BYTES / real_size;
    int64_t fitting =
        (plan->is_inner ? INNER_PANEL_BYTES : OUTER_PANEL_BYTES) / real_size / plan->classes;
    int64_t rows = larger(fitting / least_rows, 1) * least_rows;
    plan->panel_rows = smaller(smaller(rows, PANEL_BYTES / real_size), plan->rows);
    plan->panels = divide_up(plan->rows, plan->panel_rows);
    plan->segment_classes =
        plan->is_by_panel ? plan->classes : SEGMENT_BYTES / real_size / least_rows;
    plan->segments = larger((plan->classes + plan->segment_classes / 2) / plan->segment_classes, 1);
}

// Splitting changes who takes a segment and nothing else, so it may depend on the thread count.
static void share_among_threads(row_plan *plan, int real_size) {
    int64_t by_size = divide_up(SEGMENT_BYTES / real_size / plan->panel_rows, plan->classes);
    // A chunk's first panel cannot be prefetched, nor its last be emitted beside another.
    by_size = larger(by_size, smaller(16, plan->panels / 32));
    plan->chunk_panels = larger(larger(by_size, 1), divide_up(plan->panels, MAX_CHUNKS));
    plan->chunks = divide_up(plan->panels, plan->chunk_panels);
    plan->part_segments = plan->segments;
    int threads = threads_for(MAX_THREADS);
    int64_t tasks = (int64_t)TASKS_PER_THREAD * threads;
    if (plan->classes >= 2 * plan->segment_classes && plan->panels < tasks &&
        plan->panels % threads)
        for (plan->part_segments = 1;
             plan->segments / plan->part_segments * plan->panels > 4 * tasks;)
            plan->part_segments *= 2;
    plan->parts = divide_up(plan->segments, plan->part_segments);
    plan->threads = threads_for(plan->parts > 1 ? plan->panels * plan->parts : plan->chunks);
}

static void choose_fast_paths(row_plan *plan, int real_size) {
    const row_job *job = plan->job;
    bool may_be_fast =
        has_fast_paths(job->op) && !has_dense_target(job) && job->softcap == 0 && !job->given.data;
    plan->has_few_classes = may_be_fast && !row_op_has(job->op, TEMPERED) &&
                            !sums_over_classes(job) && is_transposed(plan, X) &&
                            plan->classes == job->rules.classes && plan->classes > 1 &&
                            plan->classes <= MOST_FEW_CLASSES;
    if (plan->has_few_classes)
        plan->reads[MAXIMA_PASS] = 0;
    plan->overlaps = may_be_fast && plan->is_inner && plan->parts == 1 &&
                     plan->classes >= LEAST_OVERLAPPED_CLASSES;
    plan->streams = job->emitted && plan->rows * plan->classes >= STREAMED_FROM_BYTES / real_size;
}

// A tile that the job can do without is the next one, so exponentials are usually saved over x.
static void lay_out_tiles(row_plan *plan, int real_size) {
    const row_job *job = plan->job;
    int64_t strip_rows = plan->is_inner ? 1 : plan->kernels->rows->strip_rows;
    int64_t rows = round_up(plan->panel_rows, strip_rows);
    bool has_many = plan->is_inner && plan->rows >= (int64_t)MANY_ROWS * plan->threads;
    int64_t room = has_many ? LONG_RESIDENT_BYTES : RESIDENT_BYTES;
    plan->is_resident =
        plan->is_by_panel || (plan->parts == 1 && plan->classes <= room / real_size / rows);
    int64_t in_segment = smaller(plan->segment_classes * 3 / 2, plan->classes);
    int64_t classes = plan->is_resident ? plan->classes : in_segment;
    // An odd count keeps one class of all the strips out of a single cache set.
    classes |= !plan->is_inner && !plan->has_few_classes;
    plan->tile_step = classes * strip_rows;
    bool keeps_x = row_op_has(job->op, EMITS_FROM_X) || (!plan->is_inner && sums_over_classes(job));
    const int64_t tile_classes[TILES] = {
        [TARGET] = has_dense_target(job) ? classes : 0,
        [X] = keeps_x ? classes : 0,
        [EMITTED] = classes,
        [EXTRA_TILE] =
            plan->is_by_panel || job->softcap != 0 || softmaxes_of(job->op) > 1 ? classes : 0,
        [STAGING_TILE] = plan->is_inner ? 0 : in_segment};
    plan->thread_bytes = 0;
    for (int which = 0; which < TILES; which++) {
        int64_t bytes = round_up(tile_classes[which] * rows * real_size, 2 * CACHE_LINE);
        plan->tile_offsets[which] = plan->thread_bytes;
        plan->thread_bytes += bytes ? bytes + TILE_PADDING_BYTES : 0;
    }
}

static bool plan_rows(context *ctx, row_plan *plan, const row_layout *axes) {
    const row_job *job = plan->job;
    plan->kernels = kernels_for(job->compute);
    plan->interrupts = ctx->interrupts;
    plan->classes = axes->width;
    plan_operand(&plan->operands[X], job->x, job, axes);
    plan_operand(&plan->operands[TARGET], job->target, job, axes);
    plan_operand(&plan->operands[EMITTED], job->emitted, job, axes);
    flatten_rows(&plan->labels, job->labels, job, axes);
    flatten_rows(&plan->upstream, job->upstream.array, job, axes);
    flatten_rows(&plan->second_upstream, job->second_upstream.array, job, axes);
    flatten_rows(&plan->sample_weights, job->sample_weights, job, axes);
    flatten_rows(&plan->losses, job->losses, job, axes);
    flatten_rows(&plan->second_outputs, job->second_outputs, job, axes);
    int real_size = dtype_size(job->compute);
    plan_reads(plan);
    cut_into_panels(plan, real_size);
    if (!plan->is_by_panel)
        share_among_threads(plan, real_size);
    choose_fast_paths(plan, real_size);
    lay_out_tiles(plan, real_size);
    plan->weights = job->weights ? as_reals(ctx, plan->kernels, job->weights) : NULL;
    if (job->weights && !plan->weights)
        return false;
    plan->tiles = cpu_scratch(ctx, plan->threads * plan->thread_bytes);
    return plan->tiles != NULL;
}

bool plan_whole_panels(context *ctx, row_plan *plan, const row_job *job, int threads) {
    row_layout axes;
    lay_out_rows(&axes, job);
    *plan = (row_plan){job, .rows = axes.rows, .is_by_panel = true, .parts = 1, .threads = threads};
    return plan_rows(ctx, plan, &axes);
}

bool cpu_rows(context *ctx, const row_job *job) {
    row_plan plan;
    row_layout axes;
    lay_out_rows(&axes, job);
    plan.job = job;
    plan.rows = axes.rows;
    plan.is_by_panel = false;
    chunk_totals all = NO_TOTALS;
    if (plan.rows > 0 &&
        !(plan_rows(ctx, &plan, &axes) && plan.kernels->rows->run(ctx, &plan, &all)))
        return false;
    if (!require_uninterrupted(ctx->interrupts, ctx->failed))
        return false;
    if (job->checked)
        *job->checked = tally_of_totals(&all);
    if (job->sum)
        store_scalar(job->sum, total_over(&all.sum, job->mean ? job->mean->count : 1));
    return true;
}
