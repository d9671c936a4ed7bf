// The softmax engine. A team of threads takes each row: one thread, part of a warp, a warp or a
// block. A row is read once to measure it and once more to emit it.
#include "cuda/layout.cuh"
#include "cuda/totals.cuh"

#include "math/running_sum.h"
#include "math/softmax.h"

DEVICE row_stats merged(row_stats a, row_stats b) { return merge_stats(a, b); }

namespace {

struct target_sums {
    real mass, cost;
};
DEVICE target_sums merged(target_sums a, target_sums b) {
    return {a.mass + b.mass, a.cost + b.cost};
}

enum { X, TARGET, EMITTED, LABELS, UPSTREAM, LOSSES, STATS, OPERANDS };
enum { LONG_ROW_BLOCK = BY_PRECISION(512, 256) };

struct row_operand {
    char *data; // null if there is none
    dtype type;
    int64_t class_stride;
};

struct softmax_plan {
    row_input input;
    row_output output;
    bool dense, mean;
    int team; // a power of two up to WARP, or the whole block
    row_steps steps;
    int64_t rows, width, first_class; // a row has `width` of the rules' classes
    label_rules rules;
    row_operand arrays[OPERANDS], weights;
    smoothing smooth;
    real upstream;
    const tally *counted;
    totals_plan totals;
    layout<OPERANDS> joint; // of the rows
};

// One thread's share of a row. Pack number i holds the classes from i * N - skew on.
struct row_share {
    const char *x, *target;
    char *emitted;
    int skew, member;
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
DEVICE void load_classes(const softmax_plan &plan, const char *row, int64_t first, real (&x)[N]) {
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
DEVICE void store_classes(const softmax_plan &plan, char *row, int64_t first,
                          const real (&values)[N]) {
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

DEVICE real weight_of(const softmax_plan &plan, int64_t c) {
    return plan.weights.data ? element_of(plan.weights, plan.weights.data, c) : K(1);
}

// The packed kernels leave targets and weighted smoothing to the general one.
template <int N> DEVICE real target_of(const softmax_plan &plan, const row_share &row, int64_t c) {
    if (N > 1 || !plan.dense)
        return plan.smooth.spread;
    real target = row.target ? element_of(plan.arrays[TARGET], row.target, c) : K(0);
    return target_part(target, weight_of(plan, plan.first_class + c), plan.smooth);
}

template <class Value> DEVICE Value reduce_team(const softmax_plan &plan, Value value) {
    return plan.team > WARP ? reduce_block(value) : reduce_lanes(value, plan.team);
}

// `max` and `rest` in one pass. The largest value so far is held out of the sum, and joins it when
// a larger one takes its place. Terms are taken against a `base` that follows the maximum only in
// large steps, since each move rounds the whole sum.
template <class T> DEVICE row_stats measure_logits(const softmax_plan &plan, const row_share &row) {
    constexpr int N = pack_size<T>;
    row_stats stats = no_stats();
    real base = -REAL_MAX;
    lane_sum rest = no_sum();
    NO_UNROLL
    for (int64_t index = row.member; index < row.packs; index += plan.team) {
        real x[N];
        load_classes<T>(plan, row.x, index * N - row.skew, x);
        UNROLL
        for (int i = 0; i < N; i++) {
            real loser = at_most(x[i], stats.max);
            stats.max = LIBM(fmax)(stats.max, x[i]);
            x[i] = loser;
        }
        if (stats.max > base + K(2)) {
            real moved = at_most(stats.max, REAL_MAX);
            real shrink = exp_nonpositive(base - moved);
            rest = {rest.sum * shrink, rest.excess * shrink};
            base = moved;
        }
        real terms = 0;
        UNROLL
        for (int i = 0; i < N; i++)
            terms += exponential(x[i] - base);
        add_finite(&rest, terms);
    }
    stats.rest = rest.sum * exp_nonpositive(at_most(base - stats.max, K(0)));
    return reduce_team(plan, stats);
}

template <class T>
DEVICE void measure_target(const softmax_plan &plan, const row_share &row, row_input input,
                           row_stats *stats) {
    constexpr int N = pack_size<T>;
    lane_sum mass = no_sum();
    lane_sum cost = no_sum();
    NO_UNROLL
    for (int64_t index = row.member; index < row.packs; index += plan.team) {
        int64_t first = index * N - row.skew;
        real x[N];
        load_classes<T>(plan, row.x, first, x);
        target_sums terms = {0, 0};
        UNROLL
        for (int i = 0; i < N; i++) {
            if ((uint64_t)(first + i) >= (uint64_t)plan.width)
                continue;
            real t = target_of<N>(plan, row, first + i);
            terms =
                merged(terms, {mass_term(input, x[i], t), cost_term(input, x[i], t, stats->max)});
        }
        add_any(&mass, terms.mass);
        add_any(&cost, terms.cost);
    }
    target_sums all = reduce_team(plan, target_sums{mass.sum, cost.sum});
    stats->mass = all.mass;
    stats->cost = all.cost;
}

// Last to first, as the end of the row is the likeliest to be still in L2.
template <class T>
DEVICE void emit_row(const softmax_plan &plan, const row_share &row, row_input input,
                     row_output output, const row_result &result, int64_t label) {
    constexpr int N = pack_size<T>;
    NO_UNROLL
    for (int64_t index = row.packs - 1 - row.member; index >= 0; index -= plan.team) {
        int64_t first = index * N - row.skew;
        real x[N];
        load_classes<T>(plan, row.x, first, x);
        bool patches = output == EMIT_GRADIENT && label >= 0 && (uint64_t)(label - first) < N;
        int patched = patches ? (int)(label - first) : -1;
        UNROLL
        for (int i = 0; i < N; i++) {
            real value = emit_class(input, output, plan.dense, result, x[i],
                                    target_of<N>(plan, row, first + i));
            x[i] = i == patched ? result.at_label : value;
        }
        store_classes<T>(plan, row.emitted, first, x);
    }
}

DEVICE int64_t label_of(const softmax_plan &plan, int64_t offset) {
    const row_operand &labels = plan.arrays[LABELS];
    return labels.data ? class_of(labels.data + offset, labels.type, plan.rules)
                       : (int64_t)NO_LABEL;
}

DEVICE void write_stats(const softmax_plan &plan, int64_t offset, row_input input,
                        row_stats stats) {
    const row_operand &to = plan.arrays[STATS];
    auto field = [&](int which) { return (real *)(to.data + offset + which * to.class_stride); };
    *field(input == CHECK_ROWS ? STAT_PICKED : STAT_MASS) = stats.mass;
    if (input == CHECK_ROWS)
        return;
    *field(STAT_MAX) = stats.max;
    *field(STAT_REST) = stats.rest;
    *field(STAT_COST) = stats.cost;
}

DEVICE row_stats read_stats(const softmax_plan &plan, int64_t offset, row_input input,
                            real *picked) {
    const row_operand &from = plan.arrays[STATS];
    auto field = [&](int which) {
        return *(const real *)(from.data + offset + which * from.class_stride);
    };
    *picked = field(STAT_PICKED);
    return {field(STAT_MAX), field(STAT_REST), input == CHECK_ROWS ? *picked : field(STAT_MASS),
            field(STAT_COST)};
}

DEVICE row_label read_label(const softmax_plan &plan, const row_share &row, int64_t label,
                            int64_t upstream_offset) {
    const row_operand &upstream = plan.arrays[UPSTREAM];
    real inverse_count = plan.mean ? (real)plan.counted->inverse : K(1);
    row_label read;
    int64_t place = place_among(label, plan.first_class, plan.width);
    read.picked = place >= 0 ? element_of(plan.arrays[X], row.x, place) : K(1);
    read.weight = label >= 0 ? weight_of(plan, label) : label == BAD_LABEL ? K(NAN) : K(0);
    read.upstream =
        upstream.data ? element_of(upstream, upstream.data + upstream_offset, 0) : plan.upstream;
    read.upstream *= inverse_count;
    read.kept = label != IGNORED_LABEL && !(plan.mean && plan.counted->count == 0);
    return read;
}

template <class T>
DEVICE row_share share_of(const softmax_plan &plan, const int64_t offsets[], int member,
                          bool works) {
    row_share row = {plan.arrays[X].data + offsets[X], nullptr,
                     plan.arrays[EMITTED].data + offsets[EMITTED]};
    if (plan.arrays[TARGET].data)
        row.target = plan.arrays[TARGET].data + offsets[TARGET];
    // Packs follow the row's offset, and so 16-byte boundaries whatever the number of classes. They
    // do not follow its address, which must not change the order of the sum.
    if constexpr (pack_size<T> > 1)
        row.skew = (int)((uint64_t)offsets[X] % PACK_BYTES / sizeof(T));
    row.member = member;
    row.packs = works ? (plan.width + row.skew + pack_size<T> - 1) / pack_size<T> : 0;
    return row;
}

// INPUT is a constant for the packed kernels. Teams without a row still join the reductions.
template <class T, int INPUT>
__global__ void __launch_bounds__(LONG_ROW_BLOCK, BY_PRECISION(pack_size<T> > 1 ? 2 : 1, 1))
    softmax_rows(softmax_plan plan) {
    row_input input = INPUT < 0 ? plan.input : (row_input)INPUT;
    int teams = (int)blockDim.x / plan.team;
    int member = (int)threadIdx.x % plan.team;
    totals own = no_totals();
    NO_UNROLL
    for (int64_t base = (int64_t)blockIdx.x * teams; base < plan.rows;
         base += (int64_t)gridDim.x * teams) {
        int64_t number = base + threadIdx.x / plan.team;
        bool works = number < plan.rows;
        int64_t offsets[OPERANDS];
        find_offsets(plan.joint, works ? number : 0, offsets);
        row_share row = share_of<T>(plan, offsets, member, works);
        int64_t label = works ? label_of(plan, offsets[LABELS]) : (int64_t)NO_LABEL;
        row_label read = {};
        if (works)
            read = read_label(plan, row, label, offsets[UPSTREAM]);

        row_stats stats = no_stats();
        if (plan.steps == AFTER_MEASURING) {
            if (works)
                stats = read_stats(plan, offsets[STATS], input, &read.picked);
        } else {
            if (input == FROM_LOGITS)
                stats = measure_logits<T>(plan, row);
            if (plan.dense || input == CHECK_ROWS)
                measure_target<T>(plan, row, input, &stats);
        }
        // The team has read the row's label and its logit before anybody writes over them.
        if (plan.team > WARP)
            __syncthreads();
        else
            __syncwarp();

        if (plan.steps == ONLY_MEASURE) {
            if (works && member == 0)
                write_stats(plan, offsets[STATS], input, stats);
            continue;
        }
        if (input == CHECK_ROWS) {
            if (works && member == 0)
                count_item(&own, K(1), !is_distribution(stats.mass), number);
            continue;
        }
        row_result result = finish_row(input, plan.output, stats, read, plan.smooth);
        if (plan.output == EMIT_GRADIENT)
            emit_row<T>(plan, row, input, EMIT_GRADIENT, result,
                        place_among(label, plan.first_class, plan.width));
        else if (plan.output != EMIT_NOTHING)
            emit_row<T>(plan, row, input, plan.output, result,
                        place_among(label, plan.first_class, plan.width));
        // Last, as the loss of a single class may be written over it.
        if (works && member == 0) {
            const row_operand &losses = plan.arrays[LOSSES];
            if (losses.data)
                store_element(losses.data + offsets[LOSSES], losses.type, result.loss);
            add_term(&own.sum, result.loss);
        }
    }
    leave_part(plan.totals, own);
}

// A bad label counts as 1, so that an unvalidated one spoils no row but its own.
__global__ void __launch_bounds__(BLOCK) check_labels(softmax_plan plan) {
    totals own = no_totals();
    for (int64_t number = grid_thread(); number < plan.rows; number += grid_threads()) {
        int64_t offsets[OPERANDS];
        find_offsets(plan.joint, number, offsets);
        int64_t label = label_of(plan, offsets[LABELS]);
        if (label != IGNORED_LABEL)
            count_item(&own, label >= 0 ? weight_of(plan, label) : K(1), label == BAD_LABEL,
                       number);
    }
    leave_part(plan.totals, own);
}

typedef void rows_kernel(softmax_plan);

template <class T> rows_kernel *packed_kernel(row_input input) {
    return input == FROM_LOGITS        ? softmax_rows<T, FROM_LOGITS>
           : input == FROM_SOFTMAX     ? softmax_rows<T, FROM_SOFTMAX>
           : input == FROM_LOG_SOFTMAX ? softmax_rows<T, FROM_LOG_SOFTMAX>
                                       : nullptr;
}

// Null unless the classes lie side by side, and in rows long enough to fill packs.
rows_kernel *choose_packed(const softmax_plan &plan) {
    const row_operand &x = plan.arrays[X];
    const row_operand &emitted = plan.arrays[EMITTED];
    if (x.class_stride != dtype_size(x.type) || plan.width < 64 || plan.arrays[TARGET].data ||
        (plan.dense && plan.weights.data) ||
        (emitted.data && (emitted.class_stride != x.class_stride || emitted.type != x.type)))
        return nullptr;
#define CHOOSE_TYPE(id, T) \
    if (x.type == id)      \
        return packed_kernel<T>(plan.input);
    STORAGE_TYPES(CHOOSE_TYPE)
    return nullptr;
}

// Enough threads for a few packs each. Where neighbouring rows are what lies side by side, and
// there are enough of them, a thread for each row makes the loads coalesce instead.
int team_size(const softmax_plan &plan, int64_t packs) {
    if (plan.steps == AFTER_MEASURING && plan.output == EMIT_NOTHING)
        return 1; // no class is touched
    int last = plan.joint.ndim - 1;
    if (last >= 0 && plan.joint.shape[last] >= WARP && (plan.rows >= 8192 || packs <= WARP) &&
        llabs(plan.joint.strides[last][X]) < llabs(plan.arrays[X].class_stride))
        return 1;
    int team = 1;
    while (team < LONG_ROW_BLOCK && team * (team < WARP ? 2 : 8) < packs)
        team *= 2;
    return team;
}

row_operand operand_of(const view *array, int64_t class_stride) {
    return array ? row_operand{array->data, array->type, class_stride} : row_operand{};
}

} // namespace

bool JOIN(cuda_softmax_, REAL_BITS)(context *place, const softmax_job *job) {
    const view *const arrays[OPERANDS] = {job->x,      job->target,         job->emitted,
                                          job->labels, job->upstream.array, job->losses,
                                          job->stats};
    int order[MAX_DIMS];
    softmax_plan plan = {job->input, job->output, has_dense_target(job), job->mean};
    plan.rows = softmax_order(job, order);
    plan.steps = job->steps;
    plan.width = job->x->shape[job->axis];
    plan.first_class = job->first_class;
    plan.rules = label_rules_of(job);
    for (int k = 0; k < OPERANDS; k++)
        plan.arrays[k] =
            operand_of(arrays[k], arrays[k] ? broadcast_stride(arrays[k], job->x, job->axis) : 0);
    plan.weights = operand_of(job->weights, job->weights ? job->weights->strides[0] : 0);
    plan.smooth = {(real)(1 - job->smoothing), (real)(job->smoothing / (double)plan.rules.classes)};
    plan.upstream = (real)job->upstream.constant;
    plan.counted = job->counted;
    plan.totals = totals_into(is_check(job) ? job->counted : nullptr, job->sum,
                              job->mean ? job->counted : nullptr);
    if (!plan_layout(place, &plan.joint, arrays, job->x, order, job->x->ndim - 1))
        return false;

    if (job->input == CHECK_LABELS) {
        int64_t blocks = grid_for(place, plan.rows, 4);
        return blocks && launch_counting(place, check_labels, blocks, plan);
    }
    rows_kernel *kernel = choose_packed(plan);
    int64_t per_pack = kernel ? PACK_BYTES / dtype_size(job->x->type) : 1;
    plan.team = team_size(plan, plan.width / per_pack);
    int threads = plan.team > WARP ? plan.team : BLOCK;
    int64_t blocks =
        grid_for(place, smaller(divide_up(plan.rows, threads / plan.team), INT32_MAX) * BLOCK, 64);
    return blocks && launch_counting(place, kernel ? kernel : softmax_rows<any_type, -1>, blocks,
                                     plan, threads);
}
