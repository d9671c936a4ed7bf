// Plans a softmax job. cpu/kernels/softmax.c carries the plan out.
#include "cpu/cpu.h"
#include "cpu/pool.h"
#include "cpu/softmax_plan.h"
#include "cpu/strided.h"

#include <stdlib.h>

enum {
    SHORT_ROW = 128,               // classes; up to here a transpose beats reducing within vectors
    NARROW_RUN = 8,                // fewer neighbouring rows than this would leave lanes idle
    PANEL_ROWS_MULTIPLE = 16,      // the most lanes in a vector
    L1_PANEL_BYTES = 16 * 1024,    // a panel that stays in L1 beside its output
    L2_SEGMENT_BYTES = 256 * 1024, // likewise for L2
    SHARED_SEGMENT_BYTES = 64 * 1024,
    FEW_PANELS = 32,
    MIN_CHUNK_BYTES = 64 * 1024,
    STREAMED_FROM_BYTES = 12 << 20,
};

static void flatten_rows(view *flat, const view *array, const softmax_job *job, const int order[]) {
    if (array)
        view_flatten(flat, array, job->x, order, job->x->ndim - 1);
}

static void plan_operand(class_operand *operand, const view *array, const softmax_job *job,
                         const int order[]) {
    operand->present = array != NULL;
    operand->transposes = false;
    if (!array)
        return;
    view_flatten(&operand->whole, array, job->x, order, job->x->ndim);
    flatten_rows(&operand->rows, array, job, order);
    operand->class_stride = broadcast_stride(array, job->x, job->axis);
    int last = operand->rows.ndim - 1;
    operand->transposes = operand->rows.shape[last] < NARROW_RUN ||
                          llabs(operand->class_stride) < llabs(operand->rows.strides[last]);
}

static void cut_into_panels(softmax_plan *plan, int real_size) {
    int64_t classes = plan->job->input == CHECK_LABELS ? 1 : plan->classes;
    plan->along = classes > SHORT_ROW && plan->x.transposes;
    int64_t fitting = L1_PANEL_BYTES / real_size / classes;
    int64_t rows = plan->along
                       ? larger(fitting, 1)
                       : larger(fitting / PANEL_ROWS_MULTIPLE * PANEL_ROWS_MULTIPLE,
                                classes > SHORT_ROW ? 256 / real_size : 2 * PANEL_ROWS_MULTIPLE);
    plan->panel_rows = smaller(smaller(rows, PANEL_BYTES / real_size), plan->rows);
    plan->panels = divide_up(plan->rows, plan->panel_rows);

    int64_t class_bytes = plan->panel_rows * real_size;
    if (!plan->along)
        class_bytes = round_up(plan->panel_rows, PANEL_ROWS_MULTIPLE) * real_size;
    bool shares = plan->panels < FEW_PANELS && classes >= 2 * SHARED_SEGMENT_BYTES / class_bytes;
    int64_t most = (shares ? SHARED_SEGMENT_BYTES : L2_SEGMENT_BYTES) / class_bytes;
    plan->segments = divide_up(classes, most);
    plan->segment_classes = plan->segments == 1
                                ? classes
                                : round_up(divide_up(classes, plan->segments), PANEL_ROWS_MULTIPLE);
    plan->segments = divide_up(classes, plan->segment_classes);
    plan->parts = shares ? smaller(plan->segments, MAX_SHARED_TASKS / plan->panels) : 1;

    // An odd number of cache lines keeps a tile's column out of a single cache set.
    int64_t padded_classes = round_up(plan->segment_classes, PANEL_ROWS_MULTIPLE);
    plan->pitch = plan->along ? padded_classes : (class_bytes | 64) / real_size;
    plan->tile_bytes =
        plan->pitch * real_size * (plan->along ? plan->panel_rows : padded_classes + 1);
}

static void cut_into_chunks(softmax_plan *plan, int real_size) {
    const view *emitted = &plan->emitted.whole;
    bool holds_reals = plan->along && plan->emitted.present &&
                       emitted->type == plan->job->compute && view_is_run(emitted) &&
                       (uintptr_t)emitted->data % (uintptr_t)real_size == 0;
    plan->keeps_segments = plan->along && plan->panel_rows == 1 && plan->parts > 1 &&
                           plan->parts == plan->segments && !plan->target.present &&
                           plan->emitted.present && emitted->type == plan->job->compute;
    plan->streams = holds_reals && plan->segments == 1 && keeps_exponentials(plan) &&
                    emitted->shape[0] >= STREAMED_FROM_BYTES / real_size &&
                    plan->panel_rows <= STREAMED_PANEL_ROWS;
    int64_t classes = plan->job->input == CHECK_LABELS ? 1 : plan->classes;
    int64_t by_size = divide_up(MIN_CHUNK_BYTES / real_size / plan->panel_rows, classes);
    // A chunk's first panel cannot be prefetched, nor its last be streamed behind another.
    if (plan->along)
        by_size = larger(by_size, smaller(16, plan->panels / 32));
    plan->chunk_panels =
        plan->parts > 1 ? 1 : larger(larger(by_size, 1), divide_up(plan->panels, MAX_CHUNKS));
    plan->chunks = divide_up(plan->panels, plan->chunk_panels);
    plan->threads = threads_for(plan->chunks * plan->parts);
}

// One block holds the chunks' totals, the class weights and the tiles.
static bool allocate(context *place, softmax_plan *plan, int real_size) {
    const view *weights = plan->job->weights;
    int64_t totals_bytes = round_up(plan->chunks * (int64_t)sizeof(chunk_totals), 64);
    bool converts = weights && !(weights->type == plan->job->compute && view_is_run(weights) &&
                                 (uintptr_t)weights->data % (uintptr_t)real_size == 0);
    if (converts && plan->job->classes > INT64_MAX / 16)
        return fail(place->failed, MEMORY_ERROR, "there are too many class weights");
    int64_t weights_bytes = converts ? round_up(plan->job->classes * real_size, 64) : 0;
    int64_t tiles_bytes = plan->threads * TILES_PER_THREAD * plan->tile_bytes;
    char *block = cpu_scratch(place, totals_bytes + weights_bytes + tiles_bytes);
    if (!block)
        return false;
    plan->totals = (chunk_totals *)block;
    plan->weights = converts ? block + totals_bytes : weights ? weights->data : NULL;
    plan->tiles = block + totals_bytes + weights_bytes;
    if (converts)
        read_reals(plan->kernels, block + totals_bytes, weights, 0, plan->job->classes);
    return true;
}

static bool run_rows(context *place, softmax_plan *plan, const int order[]) {
    const softmax_job *job = plan->job;
    plan->kernels = kernels_for(job->compute);
    plan->classes = job->x->shape[job->axis];
    plan->rules = label_rules_of(job);
    plan->inverse_count = job->mean && !is_check(job) ? job->counted->inverse : 1;
    plan_operand(&plan->x, job->x, job, order);
    plan_operand(&plan->target, job->target, job, order);
    plan_operand(&plan->emitted, job->emitted, job, order);
    flatten_rows(&plan->labels, job->labels, job, order);
    flatten_rows(&plan->upstream, job->upstream.array, job, order);
    flatten_rows(&plan->losses, job->losses, job, order);
    flatten_rows(&plan->stats, job->stats, job, order);
    cut_into_panels(plan, dtype_size(job->compute));
    cut_into_chunks(plan, dtype_size(job->compute));
    return allocate(place, plan, dtype_size(job->compute)) &&
           plan->kernels->softmax->run(place, plan);
}

bool cpu_softmax(context *place, const softmax_job *job) {
    softmax_plan plan;
    int order[MAX_DIMS];
    plan.job = job;
    plan.rows = softmax_order(job, order);
    plan.chunks = 0;
    plan.totals = NULL;
    if (plan.rows > 0 && !run_rows(place, &plan, order))
        return false;
    chunk_totals all = merge_chunks(plan.totals, plan.chunks);
    if (is_check(job) && job->steps != ONLY_MEASURE)
        record_tally(job->counted, total_over(&all.count, 1), all.first_bad);
    if (job->sum)
        store_scalar(job->sum, total_over(&all.sum, job->mean ? job->counted->count : 1));
    return true;
}
