// The schedule of the row ops. A team of threads takes each row: one thread, part of a warp, a warp
// or a block, and several blocks split a long row if there are few. A row is read once to measure
// it and once more to emit it.
#include "cuda/layout.cuh"
#include "cuda/totals.cuh"

#include "math/rows.h"

DEVICE row_stats merged(row_stats a, row_stats b) { return merge_stats(a, b); }
DEVICE class_terms merged(class_terms a, class_terms b) {
    return class_terms_of(a.target_sum + b.target_sum, a.weighted_gap + b.weighted_gap);
}

namespace {

enum { X, TARGET, EMITTED, LABELS, UPSTREAM, LOSSES, OPERANDS };
enum { LONG_ROW_BLOCK = BY_PRECISION(512, 256) };
// Rows are split until there are about this many blocks, or each has this many classes.
enum { BUSY_BLOCKS = 256, LEAST_PART = 8192 };

struct row_operand {
    char *data; // null if there is none
    dtype type;
    int64_t class_stride;
};

struct row_plan {
    row_op op;
    bool dense, sums_classes;
    int team;                         // a power of two up to WARP, or the whole block
    int split_bits;                   // 2^this many blocks share a row, and take its packs in turns
    int64_t rows, width, first_class; // a row has `width` of the rules' classes
    label_rules rules;
    row_operand arrays[OPERANDS], weights;
    row_parts given, measured;
    smoothing smooth;
    real upstream;
    const tally *mean;
    totals_plan totals;
    layout<OPERANDS> joint; // of the rows
};

// One thread's share of a row. Pack number i holds the classes from i * N - skew on.
struct row_share {
    const char *x, *target;
    char *emitted;
    int skew, first_pack;
    int64_t packs;
};

struct any_type; // for T: each element is found by its stride and converted by its dtype

template <class T> constexpr int pack_size = PACK_BYTES / sizeof(T);
template <> constexpr int pack_size<any_type> = 1;

template <class T> DEVICE bool moves_whole(const char *row, int64_t first, int64_t classes) {
    return first >= 0 && first + pack_size<T> <= classes &&
           (uintptr_t)(row + first * (int64_t)sizeof(T)) % PACK_BYTES == 0;
}

DEVICE real element_of(const row_operand &array, const char *row, int64_t c) {
    return load_element(row + c * array.class_stride, array.type);
}

// Classes outside the row read as -inf, which changes no statistic.
template <class T, int N>
DEVICE void load_classes(const row_plan &plan, const char *row, int64_t first, real (&x)[N]) {
    if constexpr (N == 1) {
        x[0] = element_of(plan.arrays[X], row, first);
    } else if (moves_whole<T>(row, first, plan.width)) {
        widen_pack(load_pack<T, N>(row, first), x);
    } else {
        UNROLL
        for (int i = 0; i < N; i++)
            x[i] = (uint64_t)(first + i) < (uint64_t)plan.width
                       ? widened(((const T *)row)[first + i])
                       : K(-INFINITY);
    }
}

template <class T, int N>
DEVICE void store_classes(const row_plan &plan, char *row, int64_t first, const real (&values)[N]) {
    if constexpr (N == 1) {
        const row_operand &emitted = plan.arrays[EMITTED];
        store_element(row + first * emitted.class_stride, emitted.type, values[0]);
    } else if (moves_whole<T>(row, first, plan.width)) {
        store_pack<T>(row, first, values);
    } else {
        UNROLL
        for (int i = 0; i < N; i++)
            if ((uint64_t)(first + i) < (uint64_t)plan.width)
                narrow_into((T *)row + first + i, values[i]);
    }
}

DEVICE real weight_of(const row_plan &plan, int64_t c) {
    return plan.weights.data ? element_of(plan.weights, plan.weights.data, c) : K(1);
}

// The packed kernels leave targets and weighted smoothing to the general one.
template <int N> DEVICE real target_of(const row_plan &plan, const row_share &row, int64_t c) {
    if (N > 1 || !plan.dense)
        return plan.smooth.spread;
    real target = row.target ? element_of(plan.arrays[TARGET], row.target, c) : K(0);
    return smoothed_target(target, weight_of(plan, plan.first_class + c), plan.smooth);
}

template <class Value> DEVICE Value reduce_team(const row_plan &plan, Value value) {
    return plan.team > WARP ? reduce_block(value) : reduce_lanes(value, plan.team);
}

DEVICE int pack_step(const row_plan &plan) { return plan.team << plan.split_bits; }

template <class T> DEVICE row_stats measure_exp_sum(const row_plan &plan, const row_share &row) {
    constexpr int N = pack_size<T>;
    online_stats running = no_online_stats();
    NO_UNROLL
    for (int64_t index = row.first_pack; index < row.packs; index += pack_step(plan)) {
        real x[N];
        load_classes<T>(plan, row.x, index * N - row.skew, x);
        add_online(&running, x, N);
    }
    return reduce_team(plan, stats_of_online(running));
}

template <class T>
DEVICE class_terms sum_over_classes(const row_plan &plan, const row_share &row, row_op op,
                                    real max) {
    constexpr int N = pack_size<T>;
    lane_sum target_sum = no_sum();
    lane_sum weighted_gap = no_sum();
    NO_UNROLL
    for (int64_t index = row.first_pack; index < row.packs; index += pack_step(plan)) {
        int64_t first = index * N - row.skew;
        real x[N];
        load_classes<T>(plan, row.x, first, x);
        class_terms terms = {0, 0};
        UNROLL
        for (int i = 0; i < N; i++)
            if ((uint64_t)(first + i) < (uint64_t)plan.width)
                terms = merged(terms, measure_class(op, {x[i], target_of<N>(plan, row, first + i),
                                                         true, max}));
        add_any(&target_sum, terms.target_sum);
        add_any(&weighted_gap, terms.weighted_gap);
    }
    return reduce_team(plan, class_terms_of(target_sum.sum, weighted_gap.sum));
}

// `label` is its index in the row, or negative.
template <class T>
DEVICE row_stats measure_row(const row_plan &plan, const row_share &row, row_op op, int64_t label) {
    row_stats stats = row_op_has(op, NORMALIZES) ? measure_exp_sum<T>(plan, row) : no_stats();
    if (plan.sums_classes) {
        class_terms sums = sum_over_classes<T>(plan, row, op, stats.max);
        stats.target_sum = sums.target_sum;
        stats.weighted_gap = sums.weighted_gap;
    }
    // Only the first block of a split row picks, as merging adds these up.
    stats.picked =
        label >= 0 && row.first_pack < plan.team ? element_of(plan.arrays[X], row.x, label) : 0;
    return stats;
}

DEVICE real &stat_of(const row_plan &plan, const row_parts &parts, int64_t part, int field,
                     int64_t number) {
    return ((real *)field_of(parts, part, field, plan.rows, REAL_DTYPE))[number];
}

DEVICE row_stats merge_given(const row_plan &plan, int64_t number, int member) {
    row_stats stats = no_stats();
    NO_UNROLL
    for (int64_t part = member; number < plan.rows && part < plan.given.count; part += plan.team) {
        row_stats next = no_stats();
#define READ_STAT(name)                  \
    if (STAT_##name < plan.given.fields) \
        next.name = stat_of(plan, plan.given, part, STAT_##name, number);
        ROW_STATS(READ_STAT)
        stats = merged(stats, next);
    }
    return reduce_team(plan, stats);
}

DEVICE void write_part(const row_plan &plan, int64_t number, int part, row_stats stats) {
#define WRITE_STAT(name)                    \
    if (STAT_##name < plan.measured.fields) \
        stat_of(plan, plan.measured, part, STAT_##name, number) = stats.name;
    ROW_STATS(WRITE_STAT)
}

DEVICE row_target read_target(const row_plan &plan, int64_t label, int64_t upstream_offset) {
    const row_operand &array = plan.arrays[UPSTREAM];
    real upstream = array.data ? element_of(array, array.data + upstream_offset, 0) : plan.upstream;
    bool counts = label != IGNORED_LABEL && !(plan.mean && plan.mean->count == 0);
    return target_of_row(label >= 0 ? weight_of(plan, label) : label_weight((real)label, 1),
                         plan.smooth, upstream * (plan.mean ? (real)plan.mean->inverse : K(1)),
                         counts, plan.arrays[EMITTED].data != nullptr);
}

// Last to first, as the end of the row is the likeliest to be still in L2.
template <class T>
DEVICE void emit_row(const row_plan &plan, const row_share &row, row_op op,
                     const row_result &result, int64_t label) {
    constexpr int N = pack_size<T>;
    NO_UNROLL
    for (int64_t index = row.packs - 1 - row.first_pack; index >= 0; index -= pack_step(plan)) {
        int64_t first = index * N - row.skew;
        real x[N];
        load_classes<T>(plan, row.x, first, x);
        bool patches =
            row_op_has(op, EMITS_GRADIENT) && label >= 0 && (uint64_t)(label - first) < N;
        int patched = patches ? (int)(label - first) : -1;
        UNROLL
        for (int i = 0; i < N; i++) {
            row_class c = {x[i], target_of<N>(plan, row, first + i), plan.dense};
            x[i] = i == patched ? result.at_label : emit_class(op, result, c, false);
        }
        store_classes<T>(plan, row.emitted, first, x);
    }
}

template <class T>
DEVICE row_share share_of(const row_plan &plan, const int64_t offsets[], int first_pack,
                          bool works) {
    row_share row = {plan.arrays[X].data + offsets[X], nullptr,
                     plan.arrays[EMITTED].data + offsets[EMITTED]};
    if (plan.arrays[TARGET].data)
        row.target = plan.arrays[TARGET].data + offsets[TARGET];
    // Packs follow the row's offset, and so 16-byte boundaries whatever the number of classes. They
    // do not follow its address, which must not change the order of the sum.
    if constexpr (pack_size<T> > 1)
        row.skew = (int)((uint64_t)offsets[X] % PACK_BYTES / sizeof(T));
    row.first_pack = first_pack;
    row.packs = works ? (plan.width + row.skew + pack_size<T> - 1) / pack_size<T> : 0;
    return row;
}

// OP is a constant for the packed kernels. Teams without a row still join the reductions.
template <class T, int OP>
__global__ void __launch_bounds__(LONG_ROW_BLOCK, BY_PRECISION(pack_size<T> > 1 ? 2 : 1, 1))
    run_rows(row_plan plan) {
    row_op op = OP < 0 ? plan.op : (row_op)OP;
    int teams = (int)blockDim.x / plan.team;
    int member = (int)threadIdx.x % plan.team;
    totals own = no_totals();
    NO_UNROLL
    for (int64_t base = (int64_t)blockIdx.x * teams; base < plan.rows << plan.split_bits;
         base += (int64_t)gridDim.x * teams) {
        int64_t number = (base + threadIdx.x / plan.team) >> plan.split_bits;
        int part = (int)base & ((1 << plan.split_bits) - 1);
        bool works = number < plan.rows;
        int64_t offsets[OPERANDS];
        find_offsets(plan.joint, works ? number : 0, offsets);
        row_share row = share_of<T>(plan, offsets, part * plan.team + member, works);
        const row_operand &labels = plan.arrays[LABELS];
        int64_t label = works && labels.data
                            ? class_of(labels.data + offsets[LABELS], labels.type, plan.rules)
                            : (int64_t)NO_LABEL;
        row_target target = read_target(plan, label, offsets[UPSTREAM]);
        label = index_among(label, plan.first_class, plan.width);

        row_stats stats = plan.given.data ? merge_given(plan, number, member)
                                          : measure_row<T>(plan, row, op, label);
        // The team has read the row's label and its logit before anybody writes over them.
        if (plan.team > WARP)
            __syncthreads();
        else
            __syncwarp();
        if (plan.measured.data) {
            if (works && member == 0)
                write_part(plan, number, part, stats);
            continue;
        }
        row_result result = finish_row(op, stats, target);
        if (target.emits)
            emit_row<T>(plan, row, op, result, label);
        // Last, as the loss of a single class may be written over it.
        if (works && member == 0) {
            const row_operand &losses = plan.arrays[LOSSES];
            if (losses.data)
                store_element(losses.data + offsets[LOSSES], losses.type, result.loss);
            add_term(&own.sum, result.loss);
            if (OP < 0 && is_nan(result.loss))
                own.first_bad = smaller(own.first_bad, number);
        }
    }
    leave_part(plan.totals, own);
}

typedef void row_kernel(row_plan);

template <class T> row_kernel *packed_kernel(row_op op) {
    switch (op) {
    case ROW_SOFTMAX: return run_rows<T, ROW_SOFTMAX>;
    case ROW_LOG_SOFTMAX: return run_rows<T, ROW_LOG_SOFTMAX>;
    case ROW_CROSS_ENTROPY: return run_rows<T, ROW_CROSS_ENTROPY>;
    case ROW_FROM_SOFTMAX: return run_rows<T, ROW_FROM_SOFTMAX>;
    case ROW_FROM_LOG_SOFTMAX: return run_rows<T, ROW_FROM_LOG_SOFTMAX>;
    default: return nullptr;
    }
}

// Null unless the classes lie side by side, and in rows long enough to fill packs.
row_kernel *choose_packed(const row_plan &plan) {
    const row_operand &x = plan.arrays[X];
    const row_operand &emitted = plan.arrays[EMITTED];
    if (x.class_stride != dtype_size(x.type) || plan.width < 64 || plan.arrays[TARGET].data ||
        (plan.dense && plan.weights.data) ||
        (emitted.data && (emitted.class_stride != x.class_stride || emitted.type != x.type)))
        return nullptr;
#define CHOOSE_TYPE(id, T) \
    if (x.type == id)      \
        return packed_kernel<T>(plan.op);
    STORAGE_TYPES(CHOOSE_TYPE);
    return nullptr;
}

// Enough threads to merge given parts pairwise, and for a few packs each. Where neighbouring rows
// are what lies side by side, and there are enough, a thread for each makes loads coalesce instead.
int team_size(const row_plan &plan, int64_t packs) {
    int team = 1;
    while (team < smaller(plan.given.count, WARP))
        team *= 2;
    int last = plan.joint.ndim - 1;
    bool across = last >= 0 && plan.joint.shape[last] >= WARP &&
                  (plan.rows >= 8192 || packs <= WARP) &&
                  llabs(plan.joint.strides[last][X]) < llabs(plan.arrays[X].class_stride);
    bool reads_classes = !plan.given.data || plan.arrays[EMITTED].data;
    while (reads_classes && !across && team < LONG_ROW_BLOCK &&
           team * (team < WARP ? 2 : 8) < packs)
        team *= 2;
    return team;
}

bool launch_rows(context *ctx, row_plan plan) {
    row_kernel *kernel = choose_packed(plan);
    int64_t per_pack = kernel ? PACK_BYTES / dtype_size(plan.arrays[X].type) : 1;
    plan.team = plan.split_bits ? LONG_ROW_BLOCK : team_size(plan, plan.width / per_pack);
    int threads = plan.team > WARP ? plan.team : BLOCK;
    int64_t wanted = divide_up(plan.rows << plan.split_bits, threads / plan.team);
    int64_t blocks = grid_for(ctx, smaller(wanted, INT32_MAX) * BLOCK, 64);
    return blocks &&
           launch_counting(ctx, kernel ? kernel : run_rows<any_type, -1>, blocks, plan, threads);
}

// Blocks cannot wait for each other, so measuring, emitting and the losses are a launch each. The
// losses come last, as they may be written over what the others read.
bool launch_split_rows(context *ctx, row_plan whole, int split_bits) {
    row_plan split = whole;
    split.split_bits = split_bits;
    split.arrays[LOSSES] = {};
    split.totals = totals_into(nullptr, nullptr, nullptr);
    if (!whole.given.data) {
        int64_t stride = STAT_COUNT * whole.rows * (int64_t)sizeof(real);
        split.measured = {(char *)cuda_scratch(ctx, stride << split_bits), 1 << split_bits, stride,
                          STAT_COUNT};
        if (!split.measured.data || !launch_rows(ctx, split))
            return false;
        whole.given = split.given = split.measured;
        split.measured = {};
    }
    if (whole.arrays[EMITTED].data && !launch_rows(ctx, split))
        return false;
    whole.arrays[EMITTED] = {};
    bool is_done = !whole.arrays[LOSSES].data && !whole.totals.sum && !whole.totals.counted &&
                   !whole.measured.data;
    return is_done || launch_rows(ctx, whole);
}

row_operand operand_of(const view *array, int64_t class_stride) {
    return array ? row_operand{array->data, array->type, class_stride} : row_operand{};
}

} // namespace

bool JOIN(cuda_rows_, REAL_BITS)(context *ctx, const row_job *job) {
    const view *const arrays[OPERANDS] = {job->x,      job->target,         job->emitted,
                                          job->labels, job->upstream.array, job->losses};
    int order[MAX_DIMS];
    row_plan plan = {job->op, has_dense_target(job), sums_over_classes(job)};
    plan.rows = row_order(job->x, job->axis, job->in_c_order, order);
    plan.width = job->x->shape[job->axis];
    plan.first_class = job->first_class;
    plan.rules = job->rules;
    for (int k = 0; k < OPERANDS; k++)
        plan.arrays[k] =
            operand_of(arrays[k], arrays[k] ? broadcast_stride(arrays[k], job->x, job->axis) : 0);
    plan.weights = operand_of(job->weights, job->weights ? job->weights->strides[0] : 0);
    plan.given = job->given;
    plan.measured = job->measured;
    plan.smooth = {(real)(1 - job->smoothing), (real)(job->smoothing / (double)plan.rules.classes)};
    plan.upstream = (real)job->upstream.constant;
    plan.mean = job->mean;
    plan.totals = totals_into(job->checked, job->sum, job->mean);
    if (!plan_layout(ctx, &plan.joint, arrays, job->x, order, job->x->ndim - 1))
        return false;
    int bits = 0;
    while (plan.rows > 0 && plan.rows <= BUSY_BLOCKS >> (bits + 1) &&
           plan.width >> (bits + 1) >= LEAST_PART)
        bits++;
    return bits ? launch_split_rows(ctx, plan, bits) : launch_rows(ctx, plan);
}
