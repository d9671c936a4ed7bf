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
#include "cuda/totals.cuh"

#include "math/rows.h"

struct largest {
    real value;
};

// Of threads that share a row: each one's terms, and whether it has the row's maximum.
struct shared_terms {
    real sum, maxima;
};

struct both_largest {
    real student, teacher;
};

// The first N sums of class_terms.
template <int N> struct class_sums {
    real sum[N];
};

// Statistics with what merging them takes, which is the same in all threads.
struct tempered_stats {
    row_stats stats;
    row_options options;
};

DEVICE largest merged(largest a, largest b) { return {at_least(a.value, b.value)}; }
DEVICE both_largest merged(both_largest a, both_largest b) {
    return {at_least(a.student, b.student), at_least(a.teacher, b.teacher)};
}
DEVICE shared_terms merged(shared_terms a, shared_terms b) {
    return {a.sum + b.sum, a.maxima + b.maxima};
}
DEVICE lane_sum merged(lane_sum a, lane_sum b) { return merge_finite(a, b); }
DEVICE row_stats merged(row_stats a, row_stats b) { return merge_stats(a, b); }
DEVICE tempered_stats merged(tempered_stats a, tempered_stats b) {
    return {merge_divergence(a.stats, b.stats, &a.options), a.options};
}
template <int N> DEVICE class_sums<N> merged(class_sums<N> a, class_sums<N> b) {
    UNROLL
    for (int i = 0; i < N; i++)
        a.sum[i] += b.sum[i];
    return a;
}

namespace {

enum { X, TARGET, EMITTED, LABELS, UPSTREAM, SAMPLE_WEIGHTS, LOSSES, OPERANDS };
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
    real upstream;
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
    static constexpr bool IS_PLAIN = PLAIN, IS_GENERAL = OP == ANY_OP,
                          MAY_EMIT = OP != ROW_CHECK_MASK;
    static constexpr bool HAS_TARGET = !IS_GENERAL && row_op_has((row_op)OP, NEEDS_TARGET);
    static constexpr bool MAY_HAVE_RUNS = !IS_GENERAL && row_op_has((row_op)OP, HAS_MASK);
    static constexpr bool MAY_COMPENSATE = IS_GENERAL || row_op_has((row_op)OP, COMPENSATES);
    // For rows that are one run of classes. Each costs build time.
    static constexpr bool HAS_SHORT_KERNELS =
        PLAIN && (OP == ROW_SOFTMAX || OP == ROW_LOG_SOFTMAX || OP == ROW_CROSS_ENTROPY);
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
template <class Kind> DEVICE row_class class_at(const row_plan &plan, real x, real t, int64_t c) {
    row_class found = {x, plan.smooth.spread, 0, 0, &plan.options, !Kind::IS_PLAIN && plan.dense};
    if (Kind::has(plan, NEEDS_TARGET))
        found.t = t;
    else if (Kind::IS_GENERAL && plan.dense)
        found.t = smoothed_target(t, weight_of(plan, plan.first_class + c), plan.smooth);
    return found;
}

template <class Kind, int N> DEVICE void cap_if_wanted(const row_plan &plan, pack<real, N> *x) {
    if (!Kind::caps(plan))
        return;
    UNROLL
    for (real &each : x->element)
        each = cap_logit(each, &plan.options).x;
}

template <class Kind, class Row>
DEVICE row_stats measure_exp_sum(const row_plan &plan, const Row &row) {
    online_stats running = no_online_stats();
    row.read([&](auto &x, auto &, int64_t, int, bool is_first) {
        cap_if_wanted<Kind>(plan, &x);
        if (is_first)
            running = start_online(x.element, COUNT_OF(x.element));
        else
            add_online(&running, x.element, COUNT_OF(x.element));
    });
    row_stats stats = no_stats();
    stats.max = row.reduce(largest{running.max}).value;
    stats.exp_sum = online_exp_sum(running, stats.max);
    if (!row.is_shared())
        return stats;
    // Each thread has left out its largest term, but only one maximum is to stay out.
    bool has_max = running.max == stats.max;
    real own = has_max ? stats.exp_sum : stats.exp_sum + exp_of_rounded(running.max - stats.max);
    shared_terms all = row.reduce(shared_terms{own, (real)has_max});
    stats.exp_sum = all.sum + (all.maxima - 1);
    return stats;
}

template <class Row> DEVICE row_stats find_both_maxima(const Row &row) {
    both_largest found = {-INFINITY, -INFINITY};
    row.read([&](auto &x, auto &t, int64_t, int, bool) {
        UNROLL
        for (int i = 0; i < COUNT_OF(x.element); i++)
            found = merged(found, both_largest{x.element[i], t.element[i]});
    });
    found = row.reduce(found);
    row_stats stats = no_stats();
    stats.max = found.student;
    stats.picked = found.teacher;
    return stats;
}

template <class Kind, int SUMS, class Row>
DEVICE void sum_over_classes(const row_plan &plan, const Row &row, row_op op, row_stats *stats) {
    constexpr int CHAINS = Kind::MAY_COMPENSATE ? 2 : 1; // two round half as often
    lane_sum running[SUMS] = {};
    row.read([&](auto &x, auto &t, int64_t first, int count, bool) {
        cap_if_wanted<Kind>(plan, &x);
        class_sums<SUMS> run[CHAINS] = {};
        UNROLL
        for (int i = 0; i < COUNT_OF(x.element); i++) {
            row_class c = class_at<Kind>(plan, x.element[i], t.element[i], first + i);
            class_terms terms =
                measure_class(op, {c.x, c.t, stats->max, stats->picked, c.options, true});
            auto own = with_bits_of<class_sums<SUMS>>(terms);
            if (i < count)
                run[i % CHAINS] = CHAINS > 1 && i < CHAINS ? own : merged(run[i % CHAINS], own);
        }
        UNROLL
        for (int i = 0; i < SUMS; i++) {
            real sum = CHAINS == 1 ? run[0].sum[i] : run[0].sum[i] + run[CHAINS - 1].sum[i];
            if (Kind::has(plan, COMPENSATES))
                add_finite(&running[i], sum);
            else
                add_any(&running[i], sum);
        }
    });
    class_sums<SUMS> own;
    UNROLL
    for (int i = 0; i < SUMS; i++)
        own.sum[i] = running[i].sum;
    if (row_op_has(op, COMPENSATES)) {
        UNROLL
        for (int i = 0; i < SUMS; i++) {
            lane_sum all = row.reduce(running[i]);
            own.sum[i] = all.sum - all.excess;
        }
    } else {
        own = row.reduce(own);
    }
    class_terms all = {};
    memcpy(&all, &own, sizeof own);
    take_sums(op, stats, all);
}

// `label` is its index in the row, or negative.
template <class Kind, class Row>
DEVICE row_stats measure_row(const row_plan &plan, const Row &row, int64_t label) {
    if (Kind::has(plan, HAS_TEACHER)) {
        row_stats stats = find_both_maxima(row);
        sum_over_classes<Kind, MOST_SUMS>(plan, row, ROW_DIVERGENCE, &stats);
        return stats;
    }
    pack<real, 1> picked = {label >= 0 ? row.logit(label) : 0};
    cap_if_wanted<Kind>(plan, &picked);
    row_stats stats = Kind::has(plan, NORMALIZES) ? measure_exp_sum<Kind>(plan, row) : no_stats();
    if (!Kind::IS_PLAIN && !Kind::has(plan, READS_ONLY_LABEL) && plan.sums_classes)
        sum_over_classes<Kind, USUAL_SUMS>(plan, row, Kind::op(plan), &stats);
    stats.picked = picked.element[0];
    return stats;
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

struct labelled_target : row_target {
    int64_t label; // its index in the row, or negative
    real given_upstream;
};

// A plain row leaves this until a gradient is wanted, as a short row's loss alone would pay for it.
template <class Kind> DEVICE row_target masked(const row_plan &plan, labelled_target target) {
    if (Kind::IS_PLAIN)
        target.has_gradient = has_gradient_of(Kind::op(plan), target.counts, target.given_upstream);
    return target;
}

template <class Kind, class Row>
DEVICE labelled_target read_target(const row_plan &plan, const Row &row, mean_factor mean) {
    const row_operand &labels = plan.arrays[LABELS];
    const row_operand &upstreams = plan.arrays[UPSTREAM];
    int64_t label = NO_LABEL;
    real weight = 0;
    bool counts = mean.counts;
    if (row.works && labels.data) {
        label = read_class(labels.data + row.offsets[LABELS], labels.type, plan.rules);
        int code = Kind::IS_PLAIN ? (int)label : (int)smaller(label, 0); // to compare in 32 bits
        weight = code >= 0 ? weight_of(plan, label) : label_weight((real)code, 1);
        counts &= code != IGNORED_LABEL;
    }
    real given = upstreams.data ? element_of(upstreams, row.offsets[UPSTREAM], 0) : plan.upstream;
    real upstream = given;
    if (has_sample_weights<Kind>(plan)) {
        real sample_weight = sample_weight_of(plan, row);
        upstream *= sample_weight;
        counts &= sample_weight != 0;
    }
    row_target target =
        target_of_row(weight, plan.smooth, upstream * mean.inverse, counts,
                      Kind::IS_PLAIN || has_gradient_of(Kind::op(plan), counts, given),
                      plan.arrays[EMITTED].data != nullptr, &plan.options);
    if (!Kind::IS_PLAIN)
        return {target, index_among(label, plan.first_class, plan.width)};
    target.hard = weight;
    target.smoothed = 0;
    return {target, (int)label, given};
}

// e^(x - max) for emitting. Rounding to 16 bits hides what the shorter exponential loses.
template <class Row> DEVICE real emitted_exp(real gap) {
    return Row::STORED_BYTES == 2 ? exp_of_rounded(gap) : exp_nonpositive(gap);
}

// A plain row's loss has a shorter formula, unless a statistic is not finite.
template <class Kind, class Row>
DEVICE row_result finish(const row_plan &plan, row_stats stats, labelled_target target) {
    if (Kind::op(plan) != ROW_CROSS_ENTROPY || Kind::IS_GENERAL || (!Kind::IS_PLAIN && plan.dense))
        return finish_row(Kind::op(plan), stats, masked<Kind>(plan, target));
    real loss = one_label_loss(stats, target.hard);
    if (UNLIKELY(negated(magnitude(loss) < INFINITY)))
        return finish_row(ROW_CROSS_ENTROPY, stats, masked<Kind>(plan, target));
    row_result result = {};
    if (target.emits)
        result = finish_one_label(stats, emitted_exp<Row>(stats.picked - stats.max),
                                  masked<Kind>(plan, target));
    result.loss = target.counts ? loss : 0;
    result.counts = target.counts;
    return result;
}

template <class Kind, class Row>
DEVICE void emit_row(const row_plan &plan, const Row &row, row_result result, int64_t label) {
    auto emit = [&](real x, real t, int64_t c) {
        if (Kind::has(plan, EMITS_FROM_EXP))
            x = emitted_exp<Row>(below_max(x, result.max));
        return emit_class(Kind::op(plan), result, class_at<Kind>(plan, x, t, c),
                          Kind::has(plan, EMITS_FROM_EXP));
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
    row_result result = finish<Kind, Row>(plan, stats, target);
    if constexpr (Kind::MAY_EMIT)
        if (target.emits)
            emit_row<Kind>(plan, row, result, target.label);
    const row_operand &losses = plan.arrays[LOSSES];
    if (!row.leads || !(plan.totals.parts || losses.data))
        return;
    // Finishing again lets the compiler leave the loss out above, for a softmax that has none.
    if (!Kind::IS_GENERAL && Kind::op(plan) == ROW_SOFTMAX)
        result = finish_row(ROW_LOG_SOFTMAX, stats, target);
    bool is_bad = Kind::has(plan, CHECKS) && is_nan(result.loss);
    real loss = is_bad ? (real)COUNT_OF_BAD_ROW : result.loss;
    if (has_sample_weights<Kind>(plan))
        loss = times_sample_weight(loss, sample_weight_of(plan, row), result.counts);
    if (losses.data)
        store_element(losses.data + row.offsets[LOSSES], losses.type, loss);
    if (Kind::has(plan, CHECKS))
        count_item(own, loss, is_bad, row.number);
    else
        add_term(&own->sum, loss);
}

} // namespace
