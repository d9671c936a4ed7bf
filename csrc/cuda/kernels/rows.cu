// Plans the row ops: chooses a schedule, and its share of threads and shared memory for each row.
#include "cuda/parts.cuh"
#include "cuda/rows/across.cuh"
#include "cuda/rows/along.cuh"

#include <initializer_list>

namespace {

// Threads that a multiprocessor holds at once. A grid has more, to even out its end.
enum { RESIDENT_THREADS = 1024, GRID_THREADS = 2 * RESIDENT_THREADS };

// Null if only the general kernel will do.
any_kernel *own_kernel(const row_plan &plan, row_schedule schedule) {
    const row_operand &x = plan.arrays[X];
    const row_operand &emitted = plan.arrays[EMITTED];
    bool has_probabilities = plan.arrays[TARGET].data && !row_op_has(plan.op, NEEDS_TARGET);
    if (has_probabilities || (plan.dense && plan.weights.data) || plan.width >> 30 ||
        (emitted.data && emitted.type != x.type))
        return nullptr;
    return find_in_part<PARTS>(plan.op, [&](auto part) {
        return find_row_kernel<REAL_BITS, decltype(part)::value>(plan.op, x.type, schedule,
                                                                 !plan.dense, plan.width);
    });
}

bool classes_lie_together(const row_plan &plan) {
    for (int k : {X, TARGET, EMITTED})
        if (plan.arrays[k].data && plan.arrays[k].class_stride != dtype_size(plan.arrays[k].type))
            return false;
    return plan.width >> 30 == 0;
}

bool rows_lie_closer_than_classes(const row_plan &plan) {
    int last = plan.joint.ndim - 1;
    return last >= 0 && llabs(plan.joint.strides[last][X]) < llabs(plan.arrays[X].class_stride);
}

// Along rows

enum { LEAST_PACKED_CLASSES = 32, LEAST_TEAM = 4, PACKS_PER_THREAD = 16 };
enum { SPLIT_TEAM = 256, LEAST_PART_CLASSES = 8192, LEAST_BUSY_BLOCKS = 16 };

along_kernel *choose_packed(const row_plan &plan) {
    if (!classes_lie_together(plan) || plan.run_width < LEAST_PACKED_CLASSES)
        return nullptr;
    return (along_kernel *)own_kernel(plan, PACKED_ALONG_ROWS);
}

// Enough threads to merge given parts pairwise, and few enough that each has several packs, which
// pay for the row's reductions. The general kernel gives neighbouring rows a thread each, if those
// are what lies side by side.
int team_size(const row_plan &plan, bool is_packed) {
    int team = 1;
    while (team < smaller(plan.given.count, WARP))
        team *= 2;
    if ((plan.given.data || row_op_has(plan.op, READS_ONLY_LABEL)) && !plan.arrays[EMITTED].data)
        return team;
    if (is_packed) {
        int64_t packs = plan.run_width * plan.arrays[X].class_stride / PACK_BYTES;
        while (team < LEAST_TEAM ||
               (team < smaller(MAX_TEAM, packs) && team * PACKS_PER_THREAD < packs * plan.runs))
            team *= 2;
        return team;
    }
    bool across = rows_lie_closer_than_classes(plan) &&
                  plan.joint.shape[plan.joint.ndim - 1] >= WARP &&
                  (plan.rows >= 8192 || plan.width <= WARP);
    while (!across && team < MAX_TEAM && team * (team < WARP ? 2 : 8) < plan.width)
        team *= 2;
    return team;
}

// Sets `bytes` to the shared memory that holds a block's rows, if they fit and would otherwise be
// read more than once. Returns false after a failure.
bool plan_staging(context *ctx, along_kernel *kernel, const along_plan &plan, int threads,
                  int64_t *bytes) {
    int measuring = plan.given.data ? 0 : (softmaxes_of(plan.op) > 0) + plan.sums_classes;
    if (plan.run_axes || measuring + (plan.arrays[EMITTED].data && !plan.measured.data) < 2)
        return true;
    int64_t packs = plan.width * plan.arrays[X].class_stride / PACK_BYTES;
    int64_t wanted =
        divide_up(packs, 1 << (plan.team_bits + plan.split_bits)) * threads * PACK_BYTES;
    int64_t most = USUAL_SHARED_BYTES;
    if (wanted > most && !allow_shared_memory(ctx, (const void *)kernel, &most))
        return false;
    *bytes = wanted <= most ? wanted : 0;
    return true;
}

bool launch_along(context *ctx, along_plan plan, int multiprocessors) {
    along_kernel *packed = choose_packed(plan);
    int team = plan.split_bits ? SPLIT_TEAM : team_size(plan, packed);
    int threads = team > WARP ? team : BLOCK;
    plan.team_bits = __builtin_ctz(team);
    int64_t staged_bytes = 0;
    if (packed && !plan_staging(ctx, packed, plan, threads, &staged_bytes))
        return false;
    plan.stages = staged_bytes > 0;
    int64_t blocks = smaller(divide_up(larger(plan.rows << plan.split_bits, 1), threads / team),
                             multiprocessors * GRID_THREADS / threads);
    return launch_counting(ctx, packed ? packed : run_along_rows<strided_share, ANY_OP>, blocks,
                           plan, threads, staged_bytes);
}

// Blocks cannot wait for each other, so each pass is a launch. A row's own loss
// or statistics come in one more, as they may be written over what the others read.
bool launch_split_rows(context *ctx, along_plan whole, int split_bits, int multiprocessors) {
    along_plan split = whole;
    split.split_bits = split_bits;
    split.splits_runs = whole.runs >> split_bits > 0;
    split.arrays[LOSSES] = {};
    split.totals = totals_into(nullptr, nullptr, nullptr);
    int measuring = whole.given.data ? 0 : 1 + row_op_has(whole.op, SUMS_LATE);
    for (int pass = 0; pass < measuring; pass++) {
        int64_t stride = STAT_COUNT * whole.rows * (int64_t)sizeof(real);
        split.measured = {(char *)cuda_scratch(ctx, stride << split_bits), 1 << split_bits, stride,
                          STAT_COUNT};
        if (!split.measured.data || !launch_along(ctx, split, multiprocessors))
            return false;
        whole.given = split.given = split.measured;
        split.measured = {};
    }
    if (whole.arrays[EMITTED].data) {
        std::swap(split.totals, whole.totals);
        if (!launch_along(ctx, split, multiprocessors))
            return false;
        whole.arrays[EMITTED] = {};
    }
    bool is_done = !whole.arrays[LOSSES].data && !whole.totals.sum && !whole.totals.counted &&
                   !whole.measured.data;
    return is_done || launch_along(ctx, whole, multiprocessors);
}

// Rows are split until each multiprocessor has about two blocks.
bool run_along(context *ctx, const row_plan &plan, int multiprocessors) {
    int64_t busy_blocks = larger(2 * multiprocessors, LEAST_BUSY_BLOCKS);
    int bits = 0;
    while (plan.rows > 0 && plan.rows <= busy_blocks >> (bits + 1) &&
           plan.width >> (bits + 1) >= LEAST_PART_CLASSES)
        bits++;
    return bits ? launch_split_rows(ctx, {plan}, bits, multiprocessors)
                : launch_along(ctx, {plan}, multiprocessors);
}

// Across rows

enum { MOST_TILED_ROW_BYTES = 256, TILE_BYTES = 16384 };
static_assert((MOST_TILED_ROW_BYTES + PACK_BYTES) * BLOCK / 2 <= USUAL_SHARED_BYTES,
              "a tile is launched without asking for its shared memory");
enum { MOST_SLICE_BITS = 3, LEAST_SLICE_CLASSES = 32 };

across_kernel *choose_across(const row_plan &plan, bool tiled) {
    if (row_op_has(plan.op, NEEDS_TARGET) && plan.arrays[TARGET].type != plan.arrays[X].type)
        return nullptr;
    return (across_kernel *)own_kernel(plan, tiled ? TILED_ROWS : ACROSS_ROWS);
}

// Whether the rows are whole, and can be indexed in 32 bits along two axes.
bool plan_axes(across_plan *plan) {
    const layout<OPERANDS> &joint = plan->joint;
    bool fits = !plan->run_axes && !plan->given.data && !plan->measured.data &&
                plan->width == plan->rules.classes && plan->width > 1 && joint.ndim > 0 &&
                joint.ndim <= 2 && plan->rows >> 30 == 0;
    for (int k = 0; fits && k < OPERANDS; k++) {
        int64_t outer = joint.strides[0][k], inner = joint.strides[joint.ndim - 1][k];
        fits = fits_int32(outer) && fits_int32(inner) && fits_int32(plan->arrays[k].class_stride);
        plan->strides[0][k] = (int)outer;
        plan->strides[1][k] = (int)inner;
    }
    plan->inner_size = fits ? (int)joint.shape[joint.ndim - 1] : 1;
    plan->inner = divisor_of(plan->inner_size);
    return fits;
}

bool fits_tiles(const row_plan &plan) {
    int64_t row_bytes = plan.width * plan.arrays[X].class_stride;
    return classes_lie_together(plan) && row_bytes <= MOST_TILED_ROW_BYTES &&
           plan.joint.ndim == 1 && plan.joint.strides[0][X] == row_bytes &&
           (!plan.arrays[EMITTED].data || plan.joint.strides[0][EMITTED] == row_bytes);
}

// A few long rows are better left to teams, though their accesses do not coalesce.
bool suits_threads(const row_plan &plan) {
    return rows_lie_closer_than_classes(plan) && (plan.rows >= 512 || plan.width <= 256);
}

bool launch_tiled(context *ctx, across_kernel *kernel, across_plan plan, int multiprocessors) {
    int size = (int)plan.arrays[X].class_stride;
    int row_bytes = (int)plan.width * size;
    int pitch_bytes = row_bytes + (row_bytes % (2 * PACK_BYTES) ? 0 : PACK_BYTES);
    plan.pitch = pitch_bytes / size;
    plan.padded = pitch_bytes > row_bytes ? divisor_of(row_bytes / PACK_BYTES) : divisor{};
    int threads = pitch_bytes * BLOCK > TILE_BYTES ? BLOCK / 2 : BLOCK;
    int64_t most_blocks = multiprocessors * 2 * GRID_THREADS / threads; // they need few registers
    plan.tile_rows = threads;
    while (2 * plan.tile_rows * pitch_bytes <= TILE_BYTES &&
           2 * plan.tile_rows * most_blocks <= plan.rows)
        plan.tile_rows *= 2;
    int64_t blocks = smaller(divide_up(plan.rows, plan.tile_rows), most_blocks);
    return launch_counting(ctx, kernel, blocks, plan, threads, plan.tile_rows * pitch_bytes);
}

bool launch_across(context *ctx, across_kernel *kernel, across_plan plan, int multiprocessors) {
    while (plan.slice_bits < MOST_SLICE_BITS &&
           plan.width >> (plan.slice_bits + 1) >= LEAST_SLICE_CLASSES &&
           plan.rows << plan.slice_bits < multiprocessors * RESIDENT_THREADS)
        plan.slice_bits++;
    int64_t blocks = smaller(divide_up(plan.rows, BLOCK >> plan.slice_bits),
                             multiprocessors * GRID_THREADS / BLOCK);
    return launch_counting(ctx, kernel, blocks, plan);
}

row_operand operand_of(const view *array, int64_t class_stride) {
    return array ? row_operand{array->data, array->type, class_stride} : row_operand{};
}

bool plan_operands(context *ctx, row_plan *plan, const view *const arrays[], const view *x,
                   const row_layout &axes) {
    layout<OPERANDS> classes;
    layout<OPERANDS> &joint = plan->joint;
    if (!plan_layout(ctx, &joint, arrays, x, axes.order, axes.row_axes) ||
        !plan_layout(ctx, &classes, arrays, x, axes.order + axes.row_axes, axes.class_axes))
        return false;
    int last = plan->run_axes = classes.ndim > 1 ? classes.ndim - 1 : 0;
    if (joint.ndim + plan->run_axes >= MAX_LAYOUT_DIMS)
        return fail(ctx->failed, VALUE_ERROR, "an array is too large for a GPU");
    plan->run_width = plan->run_axes ? classes.shape[last] : plan->width;
    plan->runs = plan->run_axes ? plan->width / plan->run_width : 1;
    for (int axis = 0; axis < plan->run_axes; axis++) {
        joint.shape[joint.ndim + axis] = classes.shape[axis];
        memcpy(joint.strides[joint.ndim + axis], classes.strides[axis], sizeof classes.strides[0]);
    }
    for (int k = 0; k < OPERANDS; k++)
        plan->arrays[k] = operand_of(arrays[k], classes.strides[last][k]);
    return true;
}

} // namespace

bool JOIN(cuda_rows_, REAL_BITS)(context *ctx, const row_job *job) {
    const view *const arrays[OPERANDS] = {job->x,
                                          job->target,
                                          job->emitted,
                                          job->labels,
                                          job->upstream.array,
                                          job->second_upstream.array,
                                          job->sample_weights,
                                          job->losses,
                                          job->second_outputs};
    row_layout axes;
    lay_out_rows(&axes, job);
    row_plan plan = {job->op, has_dense_target(job), sums_over_classes(job)};
    plan.rows = axes.rows;
    plan.width = axes.width;
    plan.first_class = job->first_class;
    plan.rules = job->rules;
    plan.weights = operand_of(job->weights, job->weights ? job->weights->strides[0] : 0);
    plan.given = job->given;
    plan.measured = job->measured;
    plan.smooth = {(real)(1 - job->smoothing), (real)(job->smoothing / (double)plan.rules.classes)};
    plan.options = OPTIONS_OF_JOB;
    plan.upstream = (real)job->upstream.constant;
    plan.second_upstream = (real)job->second_upstream.constant;
    plan.mean = job->mean;
    plan.totals = totals_into(job->checked, job->sum, job->mean);
    int multiprocessors = count_multiprocessors(ctx);
    if (!multiprocessors || !plan_operands(ctx, &plan, arrays, job->x, axes))
        return false;

    across_plan across = {plan};
    bool is_short = fits_tiles(plan) && (!job->target || plan.width < LEAST_PACKED_CLASSES);
    // A tile holds all of x, and nothing else.
    bool tiled =
        is_short && !job->target && (job->emitted || !row_op_has(plan.op, READS_ONLY_LABEL));
    across_kernel *kernel = (is_short || suits_threads(plan)) && plan_axes(&across)
                                ? choose_across(plan, tiled)
                                : nullptr;
    return !kernel ? run_along(ctx, plan, multiprocessors)
           : tiled ? launch_tiled(ctx, kernel, across, multiprocessors)
                   : launch_across(ctx, kernel, across, multiprocessors);
}
