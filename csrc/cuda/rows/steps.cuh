// Takes one row through the steps of a row op, under any schedule. A schedule is a type for one
// thread's share of a row. Beside what `row_share` has, it has:
//   read(visit)                  calls visit(x, t, first, count, is_first) for each of the thread's
//                                runs of classes; x is a pack of reals that is padded with -inf,
//                                and t one of the target's, or of zeros
//   write(emit, label, value)    stores emit(x, t, class) for each, but `value` at the label
//   STORED_BYTES                 the size of an emitted element, or more
//   logit(class)                 reads any class of the row
//   sample_weight_offset()       which a schedule may find only for the rows that have one
//   reduce(value)                merges a value over the threads that share the row
//   synchronize()                waits for those threads
//   is_shared()                  whether there are any others
#pragma once

#include "cuda/layout.cuh"
#include "cuda/packs.cuh"
#include "cuda/rows/online.cuh"
#include "cuda/totals.cuh"

#include "math/rows.h"

template <int N> struct maxima {
    real max[N];
};

// Of threads that share a row: each one's terms, and whether it has the row's maximum.
struct shared_terms {
    real sum, maxima;
};

// The first N sums of class_terms.
template <int N> struct class_sums {
    real sum[N];
};

template <int N> DEVICE maxima<N> merged(maxima<N> a, maxima<N> b) {
    UNROLL
    for (int side = 0; side < N; side++)
        a.max[side] = at_least(a.max[side], b.max[side]);
    return a;
}
DEVICE shared_terms merged(shared_terms a, shared_terms b) {
    return {a.sum + b.sum, a.maxima + b.maxima};
}
DEVICE lane_sum merged(lane_sum a, lane_sum b) { return merge_finite(a, b); }
DEVICE exp_terms merged(exp_terms a, exp_terms b) { return add_exp_terms(a, b); }
DEVICE row_terms merged(row_terms a, row_terms b) { return add_terms(a, b); }
template <int N> DEVICE class_sums<N> merged(class_sums<N> a, class_sums<N> b) {
    UNROLL
    for (int i = 0; i < N; i++)
        a.sum[i] += b.sum[i];
    return a;
}

namespace {

enum {
    X,
    TARGET,
    EMITTED,
    LABELS,
    UPSTREAM,
    SECOND_UPSTREAM,
    SAMPLE_WEIGHTS,
    LOSSES,
    SECOND_OUTPUTS,
    OPERANDS
};
enum { ANY_OP = -1 };

struct row_operand {
    char *data; // null if there is none
    dtype type;
    int64_t class_stride;
};

struct row_plan {
    row_op op;
    bool dense, sums_classes;
    int64_t rows, width, first_class; // a row has `width` of the rules' classes
    label_rules rules;
    row_operand arrays[OPERANDS], weights;
    row_parts given, measured;
    smoothing smooth;
    row_options options;
    real upstream, second_upstream;
    const tally *mean;
    totals_plan totals;
    // If no one stride describes a row, it has several runs of classes, and their axes follow those
    // of the rows.
    int64_t runs, run_width;
    int run_axes;
    layout<OPERANDS> joint;
};

// What a kernel is compiled for. A plain row has no target but a label, and is whole.
template <int OP, bool PLAIN> struct row_kind {
    static constexpr bool IS_PLAIN = PLAIN, IS_GENERAL = OP == ANY_OP;
    static constexpr bool MAY_EMIT = IS_GENERAL || !row_op_has((row_op)OP, CHECKS);
    static constexpr bool HAS_TARGET = !IS_GENERAL && row_op_has((row_op)OP, NEEDS_TARGET);
    static constexpr bool MAY_HAVE_RUNS = !IS_GENERAL && row_op_has((row_op)OP, HAS_MASK);
    static constexpr bool MAY_COMPENSATE = IS_GENERAL || row_op_has((row_op)OP, COMPENSATES);
    static constexpr bool MAY_SUM_LATE = IS_GENERAL || row_op_has((row_op)OP, SUMS_LATE);
    // For rows that are one run of classes.
    static constexpr bool HAS_SHORT_KERNELS = PLAIN && row_op_has((row_op)OP, IS_COMMON);
    // The most that it may have. Each is 1 at least, for the size of an array.
    static constexpr int SOFTMAXES = IS_GENERAL || softmaxes_of((row_op)OP) > 1 ? 2 : 1;
    static constexpr int SUMS = IS_GENERAL || sums_of((row_op)OP) > 1 ? 2 : 1;
    DEVICE row_op op(const row_plan &plan) { return IS_GENERAL ? plan.op : (row_op)OP; }
    DEVICE bool has(const row_plan &plan, int trait) { return row_op_has(op(plan), trait); }
    DEVICE bool caps(const row_plan &plan) {
        return has(plan, MAY_CAP) && plan.options.softcap != 0;
    }
};

struct row_share {
    int64_t number, offsets[OPERANDS];
    bool works; // a thread without a row still joins the reductions
    bool leads; // one thread of each row does
};

// What a mean does to every row, which a kernel reads once.
struct mean_factor {
    real inverse;
    bool counts; // a mean over nothing ignores all
};

DEVICE mean_factor read_mean(const row_plan &plan) {
    return plan.mean ? mean_factor{(real)plan.mean->inverse, plan.mean->count != 0}
                     : mean_factor{1, true};
}

DEVICE real element_of(const row_operand &array, int64_t offset, int64_t c) {
    return load_element(array.data + offset + c * array.class_stride, array.type);
}

DEVICE real weight_of(const row_plan &plan, int64_t c) {
    return plan.weights.data ? element_of(plan.weights, 0, c) : K(1);
}

// Only the general kernel takes probabilities, or smoothing with weights.
template <class Kind>
DEVICE row_class class_at(const row_plan &plan, real x, real t, int64_t c, const real max[]) {
    row_class found = {x, plan.smooth.spread};
    found.options = &plan.options;
    found.dense = !Kind::IS_PLAIN && plan.dense;
    if (Kind::has(plan, NEEDS_TARGET))
        found.t = t;
    else if (Kind::IS_GENERAL && plan.dense)
        found.t = smoothed_target(t, weight_of(plan, plan.first_class + c), plan.smooth);
    set_gaps(&found, Kind::op(plan), max, false);
    return found;
}

template <class Kind, int N> DEVICE void cap_if_wanted(const row_plan &plan, pack<real, N> *x) {
    if (!Kind::caps(plan))
        return;
    UNROLL
    for (real &each : x->element)
        each = cap_logit(each, &plan.options).x;
}

// Where no sum waits for the maximum, one reading gives the normalizer.
template <class Kind> DEVICE bool normalizes_online(const row_plan &plan) {
    return softmaxes_of(Kind::op(plan)) == 1 && !Kind::has(plan, TEMPERED) &&
           (Kind::has(plan, SUMS_TARGET) || sums_of(Kind::op(plan)) == 0);
}

template <class Kind, class Row>
DEVICE normalizer find_normalizer(const row_plan &plan, const Row &row) {
    online_stats running = no_online_stats();
    row.read([&](auto &x, auto &, int64_t, int, bool is_first) {
        cap_if_wanted<Kind>(plan, &x);
        if (is_first)
            running = start_online(x.element, COUNT_OF(x.element));
        else
            add_online(&running, x.element, COUNT_OF(x.element));
    });
    real max = row.reduce(maxima<1>{running.max}).max[0];
    real rest = online_rest(running, max);
    if (!row.is_shared())
        return {max, rest};
    // Each thread has left out its largest term, but only one maximum is to stay out.
    bool has_max = running.max == max;
    real own = has_max ? rest : rest + exp_of_rounded(running.max - max);
    shared_terms all = row.reduce(shared_terms{own, (real)has_max});
    return {max, all.sum + (all.maxima - 1)};
}

template <class Kind, class Row>
DEVICE void find_maxima(const row_plan &plan, const Row &row, row_stats *stats) {
    typedef maxima<Kind::SOFTMAXES> each_max;
    auto found = with_bits_of<each_max>(maxima<2>{-INFINITY, -INFINITY});
    row.read([&](auto &x, auto &t, int64_t, int, bool) {
        cap_if_wanted<Kind>(plan, &x);
        UNROLL
        for (int i = 0; i < COUNT_OF(x.element); i++)
            found = merged(found, with_bits_of<each_max>(maxima<2>{x.element[i], t.element[i]}));
    });
    found = row.reduce(found);
    UNROLL
    for (int side = 0; side < Kind::SOFTMAXES; side++)
        stats->n[side].max = found.max[side];
}

// Takes the op's sums and, of the first `softmaxes`, the rest. An op that SUMS_LATE gets its sums
// only from the LATE pass, which takes no rest.
template <class Kind, bool LATE = false, class Row>
DEVICE void sum_over_classes(const row_plan &plan, const Row &row, int softmaxes,
                             row_stats *stats) {
    constexpr int SUMS = Kind::SUMS, SIDES = Kind::SOFTMAXES;
    constexpr int CHAINS = Kind::MAY_COMPENSATE ? 2 : 1; // two round half as often
    const real max[] = {stats->n[STUDENT].max, stats->n[TEACHER].max};
    const real known_rest[] = {stats->n[STUDENT].rest, stats->n[TEACHER].rest};
    row_op op = Kind::op(plan);
    bool sums_are_due = LATE == Kind::has(plan, SUMS_LATE);
    lane_sum running[SUMS] = {}, rest[SIDES] = {};
    real largest[SIDES] = {};
    row.read([&](auto &x, auto &t, int64_t first, int count, bool) {
        cap_if_wanted<Kind>(plan, &x);
        class_sums<SUMS> run[CHAINS] = {};
        real others[SIDES] = {};
        UNROLL
        for (int i = 0; i < COUNT_OF(x.element); i++) {
            row_class c = class_at<Kind>(plan, x.element[i], t.element[i], first + i, max);
            UNROLL
            for (int side = 0; side < SIDES; side++) {
                if (LATE || side < softmaxes || Kind::has(plan, HAS_SIGMOID))
                    c.e[side] = exponential_of(op, c, side);
                if (side < softmaxes && i < count)
                    others[side] += all_but_largest(c.e[side], &largest[side]);
            }
            if (!sums_are_due)
                continue;
            if (LATE)
                set_probabilities(&c, known_rest);
            auto own = with_bits_of<class_sums<SUMS>>(measure_class(op, c));
            if (i < count)
                run[i % CHAINS] = CHAINS > 1 && i < CHAINS ? own : merged(run[i % CHAINS], own);
        }
        UNROLL
        for (int side = 0; side < SIDES; side++)
            if (side < softmaxes)
                add_finite(&rest[side], others[side]);
        UNROLL
        for (int i = 0; i < SUMS; i++) {
            real sum = CHAINS == 1 ? run[0].sum[i] : run[0].sum[i] + run[CHAINS - 1].sum[i];
            if (Kind::has(plan, COMPENSATES))
                add_finite(&running[i], sum);
            else
                add_any(&running[i], sum);
        }
    });
    UNROLL
    for (int side = 0; side < SIDES; side++)
        if (side < softmaxes)
            stats->n[side].rest = row.reduce(exp_terms{largest[side], rest[side].sum}).rest;
    if (!sums_are_due)
        return;
    class_sums<SUMS> own;
    UNROLL
    for (int i = 0; i < SUMS; i++)
        own.sum[i] = running[i].sum;
    if (Kind::has(plan, COMPENSATES)) {
        UNROLL
        for (int i = 0; i < SUMS; i++) {
            lane_sum all = row.reduce(running[i]);
            own.sum[i] = all.sum - all.excess;
        }
    } else {
        own = row.reduce(own);
    }
    memcpy(stats->sum, &own, sizeof own);
}

// `label` is its index in the row, or negative.
template <class Kind, class Row>
DEVICE row_stats measure_row(const row_plan &plan, const Row &row, int64_t label) {
    pack<real, 1> picked = {!Kind::HAS_TARGET && label >= 0 ? row.logit(label) : 0};
    cap_if_wanted<Kind>(plan, &picked);
    row_stats stats = no_stats();
    int softmaxes = normalizes_online<Kind>(plan) ? 0 : softmaxes_of(Kind::op(plan));
    if (normalizes_online<Kind>(plan))
        stats.n[STUDENT] = find_normalizer<Kind>(plan, row);
    if (softmaxes > 0)
        find_maxima<Kind>(plan, row, &stats);
    bool may_sum = !Kind::IS_PLAIN || !Kind::has(plan, SUMS_TARGET);
    if (softmaxes > 0 || (may_sum && sums_of(Kind::op(plan)) > 0 && plan.sums_classes))
        sum_over_classes<Kind>(plan, row, softmaxes, &stats);
    stats.picked = picked.element[0];
    return stats;
}

template <class Kind, class Row>
DEVICE void sum_late(const row_plan &plan, const Row &row, row_stats *stats) {
    if constexpr (Kind::MAY_SUM_LATE)
        if (Kind::has(plan, SUMS_LATE))
            sum_over_classes<Kind, true>(plan, row, 0, stats);
}

DEVICE void add_run_offsets(const row_plan &plan, int64_t run, int64_t (&offsets)[OPERANDS]) {
    add_offsets(plan.joint, plan.joint.ndim, plan.joint.ndim + plan.run_axes, run, offsets);
}

template <class Kind> DEVICE bool has_sample_weights(const row_plan &plan) {
    return Kind::has(plan, EMITS_GRADIENT | CHECKS) && plan.arrays[SAMPLE_WEIGHTS].data;
}

template <class Row> DEVICE real sample_weight_of(const row_plan &plan, const Row &row) {
    return element_of(plan.arrays[SAMPLE_WEIGHTS], row.sample_weight_offset(), 0);
}

DEVICE real value_of_row(const row_plan &plan, const row_share &row, int which, real constant) {
    const row_operand &array = plan.arrays[which];
    return array.data ? element_of(array, row.offsets[which], 0) : constant;
}

struct labelled_target : row_target {
    int64_t label; // its index in the row, or negative
    real given_upstream;
};

// A plain row leaves this until a gradient is wanted, as a short row's loss alone would pay for it.
template <class Kind> DEVICE row_target masked(const row_plan &plan, labelled_target target) {
    if (Kind::IS_PLAIN)
        target.has_gradient = has_gradient_of(Kind::op(plan), target, target.given_upstream);
    return target;
}

template <class Kind, class Row>
DEVICE labelled_target read_target(const row_plan &plan, const Row &row, mean_factor mean) {
    const row_operand &labels = plan.arrays[LABELS];
    int64_t label = NO_LABEL;
    real weight = 0;
    bool counts = mean.counts;
    if (row.works && labels.data) {
        label = read_class(labels.data + row.offsets[LABELS], labels.type, plan.rules);
        int code = Kind::IS_PLAIN ? (int)label : (int)smaller(label, 0); // to compare in 32 bits
        weight = code >= 0 ? weight_of(plan, label) : label_weight((real)code, 1);
        counts &= code != IGNORED_LABEL;
    }
    real given = value_of_row(plan, row, UPSTREAM, plan.upstream);
    real upstream = given;
    if (has_sample_weights<Kind>(plan)) {
        real sample_weight = sample_weight_of(plan, row);
        upstream *= sample_weight;
        counts &= sample_weight != 0;
    }
    labelled_target target = {};
    target.upstream = upstream * mean.inverse;
    target.counts = counts;
    if (Kind::has(plan, HAS_TWO_OUTPUTS))
        target.second_upstream = value_of_row(plan, row, SECOND_UPSTREAM, plan.second_upstream);
    target.has_gradient = Kind::IS_PLAIN || has_gradient_of(Kind::op(plan), target, given);
    target.dense = !Kind::IS_PLAIN && plan.dense;
    target.emits = plan.arrays[EMITTED].data != nullptr;
    target.has_loss = true;
    target.options = &plan.options;
    set_label_weight(&target, weight, plan.smooth);
    target.label = Kind::IS_PLAIN ? (int)label : index_among(label, plan.first_class, plan.width);
    target.given_upstream = given;
    return target;
}

// For emitting. Rounding to 16 bits hides what the shorter exponential loses, and the many
// roundings of a sigmoid's gradient leave no room even for the longer.
template <class Kind, class Row>
DEVICE real emitted_exp(const row_plan &plan, row_class c, int side) {
    if (Kind::has(plan, HAS_SIGMOID))
        return accurate_exp_nonpositive(negative_magnitude(c.x));
    return Row::STORED_BYTES == 2 ? exp_of_rounded(c.gap[side]) : exp_nonpositive(c.gap[side]);
}

template <class Kind, class Row>
DEVICE row_result finish(const row_plan &plan, row_stats stats, labelled_target target) {
    const real max[] = {stats.n[STUDENT].max, stats.n[TEACHER].max};
    if (needs_label_e(Kind::op(plan), target.emits))
        target.label_e =
            emitted_exp<Kind, Row>(plan, class_at<Kind>(plan, stats.picked, 0, 0, max), STUDENT);
    return finish_row(Kind::op(plan), stats, masked<Kind>(plan, target));
}

template <class Kind, class Row>
DEVICE void emit_row(const row_plan &plan, const Row &row, row_stats stats, row_result result,
                     int64_t label) {
    const real max[] = {stats.n[STUDENT].max, stats.n[TEACHER].max};
    auto emit = [&](real x, real t, int64_t c) {
        row_class found = class_at<Kind>(plan, x, t, c, max);
        UNROLL
        for (int side = 0; side < Kind::SOFTMAXES; side++)
            if (Kind::has(plan, EMITS_FROM_E) && side < exponentials_of(Kind::op(plan)))
                found.e[side] = emitted_exp<Kind, Row>(plan, found, side);
        const real rest[] = {stats.n[STUDENT].rest, stats.n[TEACHER].rest};
        if (Kind::has(plan, SUMS_LATE)) {
            set_probabilities(&found, rest);
            found.kept = measure_class(Kind::op(plan), found).kept;
        }
        return emit_class(Kind::op(plan), result.factors, result.has_gradient, found);
    };
    if (!Kind::caps(plan)) {
        row.write(emit, Kind::has(plan, EMITS_GRADIENT) ? label : (int64_t)NO_LABEL,
                  result.at_label);
        return;
    }
    row.write(
        [&](real x, real t, int64_t c) {
            capped_logit capped = cap_logit(x, &plan.options);
            return through_cap(c == label ? result.at_label : emit(capped.x, t, c), capped.slope);
        },
        NO_LABEL, 0);
}

// Emits the row, and then writes its loss, as that of a single class may lie over the class.
template <class Kind, class Row>
DEVICE void finish_and_emit(const row_plan &plan, const Row &row, row_stats stats,
                            labelled_target target, totals *own) {
    // Finishing twice lets the compiler leave the loss out, where only a softmax is wanted.
    bool has_optional_loss =
        !Kind::IS_GENERAL && softmaxes_of(Kind::op(plan)) > 0 && !Kind::has(plan, EMITS_GRADIENT);
    target.has_loss = !has_optional_loss;
    row_result result = finish<Kind, Row>(plan, stats, target);
    if constexpr (Kind::MAY_EMIT)
        if (target.emits)
            emit_row<Kind>(plan, row, stats, result, target.label);
    const row_operand &losses = plan.arrays[LOSSES];
    if (!row.leads || !(plan.totals.parts || losses.data))
        return;
    target.has_loss = true;
    target.emits = false;
    if (has_optional_loss)
        result = finish<Kind, Row>(plan, stats, target);
    bool is_bad = Kind::has(plan, CHECKS) && is_nan(result.loss);
    real loss = is_bad ? (real)COUNT_OF_BAD_ROW : result.loss;
    if (has_sample_weights<Kind>(plan))
        loss = times_sample_weight(loss, sample_weight_of(plan, row), result.counts);
    if (losses.data)
        store_element(losses.data + row.offsets[LOSSES], losses.type, loss);
    const row_operand &second = plan.arrays[SECOND_OUTPUTS];
    if (Kind::has(plan, HAS_TWO_OUTPUTS) && losses.data)
        store_element(second.data + row.offsets[SECOND_OUTPUTS], second.type, result.second_output);
    if (Kind::has(plan, CHECKS))
        count_item(own, loss, is_bad, row.number);
    else
        add_term(&own->sum, loss);
}

} // namespace
