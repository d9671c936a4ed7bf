// Takes one row through the steps of a row op, under any schedule. A schedule is a type for one
// thread's share of a row. Beside what `row_share` has, it has:
//   read(visit)                  calls visit(x, first, count, is_first) for each of the thread's
//                                runs of classes; x is a pack of reals that is padded with -inf
//   write(emit, label, value)    stores emit(x, class) for each of them, but `value` at the label
//   STORED_BYTES                 the size of an emitted element, or more
//   logit(class)                 reads any class of the row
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

DEVICE largest merged(largest a, largest b) { return {at_least(a.value, b.value)}; }
DEVICE shared_terms merged(shared_terms a, shared_terms b) {
    return {a.sum + b.sum, a.maxima + b.maxima};
}
DEVICE row_stats merged(row_stats a, row_stats b) { return merge_stats(a, b); }
DEVICE class_terms merged(class_terms a, class_terms b) {
    return class_terms_of(a.target_sum + b.target_sum, a.weighted_gap + b.weighted_gap);
}

namespace {

enum { X, TARGET, EMITTED, LABELS, UPSTREAM, LOSSES, OPERANDS };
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
    real upstream;
    const tally *mean;
    totals_plan totals;
    layout<OPERANDS> joint; // of the rows
};

// What a kernel is compiled for. A plain row has no target but a label, and is whole.
template <int OP, bool PLAIN> struct row_kind {
    static constexpr bool IS_PLAIN = PLAIN, IS_GENERAL = OP == ANY_OP;
    // For rows that are one run of classes. Each costs build time.
    static constexpr bool HAS_SHORT_KERNELS =
        PLAIN && (OP == ROW_SOFTMAX || OP == ROW_LOG_SOFTMAX || OP == ROW_CROSS_ENTROPY);
    DEVICE row_op op(const row_plan &plan) { return IS_GENERAL ? plan.op : (row_op)OP; }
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
DEVICE row_class class_at(const row_plan &plan, const row_share &row, real x, int64_t c) {
    row_class found = {x, plan.smooth.spread, !Kind::IS_PLAIN && plan.dense};
    if (Kind::IS_GENERAL && plan.dense) {
        const row_operand &array = plan.arrays[TARGET];
        real target = array.data ? element_of(array, row.offsets[TARGET], c) : K(0);
        found.t = smoothed_target(target, weight_of(plan, plan.first_class + c), plan.smooth);
    }
    return found;
}

template <class Row> DEVICE row_stats measure_exp_sum(const Row &row) {
    online_stats running = no_online_stats();
    row.read([&](auto &x, int64_t, int, bool is_first) {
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

template <class Kind, class Row>
DEVICE class_terms sum_over_classes(const row_plan &plan, const Row &row, real max) {
    lane_sum target_sum = no_sum();
    lane_sum weighted_gap = no_sum();
    row.read([&](auto &x, int64_t first, int count, bool) {
        class_terms terms = {0, 0};
        UNROLL
        for (int i = 0; i < COUNT_OF(x.element); i++) {
            row_class c = class_at<Kind>(plan, row, x.element[i], first + i);
            if (i < count)
                terms = merged(terms, measure_class(Kind::op(plan), {c.x, c.t, true, max}));
        }
        add_any(&target_sum, terms.target_sum);
        add_any(&weighted_gap, terms.weighted_gap);
    });
    return row.reduce(class_terms_of(target_sum.sum, weighted_gap.sum));
}

// `label` is its index in the row, or negative.
template <class Kind, class Row>
DEVICE row_stats measure_row(const row_plan &plan, const Row &row, int64_t label) {
    real picked = label >= 0 ? row.logit(label) : 0;
    row_stats stats = row_op_has(Kind::op(plan), NORMALIZES) ? measure_exp_sum(row) : no_stats();
    if (!Kind::IS_PLAIN && plan.sums_classes) {
        class_terms sums = sum_over_classes<Kind>(plan, row, stats.max);
        stats.target_sum = sums.target_sum;
        stats.weighted_gap = sums.weighted_gap;
    }
    stats.picked = picked;
    return stats;
}

struct labelled_target : row_target {
    int64_t label; // its index in the row, or negative
};

template <class Kind>
DEVICE labelled_target read_target(const row_plan &plan, const row_share &row, mean_factor mean) {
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
    real upstream =
        upstreams.data ? element_of(upstreams, row.offsets[UPSTREAM], 0) : plan.upstream;
    row_target target = target_of_row(weight, plan.smooth, upstream * mean.inverse, counts,
                                      plan.arrays[EMITTED].data != nullptr);
    if (!Kind::IS_PLAIN)
        return {target, index_among(label, plan.first_class, plan.width)};
    target.hard = weight;
    target.smoothed = 0;
    return {target, (int)label};
}

// e^(x - max) for emitting. Rounding to 16 bits hides what the shorter exponential loses.
template <class Row> DEVICE real emitted_exp(real gap) {
    return Row::STORED_BYTES == 2 ? exp_of_rounded(gap) : exp_nonpositive(gap);
}

// A plain row's loss has a shorter formula, unless a statistic is not finite.
template <class Kind, class Row>
DEVICE row_result finish(const row_plan &plan, row_stats stats, row_target target) {
    if (Kind::op(plan) != ROW_CROSS_ENTROPY || Kind::IS_GENERAL || (!Kind::IS_PLAIN && plan.dense))
        return finish_row(Kind::op(plan), stats, target);
    real loss = one_label_loss(stats, target.hard);
    if (UNLIKELY(negated(magnitude(loss) < INFINITY)))
        return finish_row(ROW_CROSS_ENTROPY, stats, target);
    row_result result = {};
    if (target.emits)
        result = finish_one_label(stats, emitted_exp<Row>(stats.picked - stats.max), target);
    result.loss = target.counts ? loss : 0;
    return result;
}

// Emits the row, and then writes its loss, as that of a single class may lie over the class.
template <class Kind, class Row>
DEVICE void finish_and_emit(const row_plan &plan, const Row &row, row_stats stats,
                            labelled_target target, totals *own) {
    row_op op = Kind::op(plan);
    row_result result = finish<Kind, Row>(plan, stats, target);
    if (target.emits)
        row.write(
            [&](real x, int64_t c) {
                if (row_op_has(op, EMITS_FROM_EXP))
                    x = emitted_exp<Row>(below_max(x, result.max));
                return emit_class(op, result, class_at<Kind>(plan, row, x, c), true);
            },
            row_op_has(op, EMITS_GRADIENT) ? target.label : (int64_t)NO_LABEL, result.at_label);
    const row_operand &losses = plan.arrays[LOSSES];
    if (!row.leads || !(plan.totals.parts || losses.data))
        return;
    // Finishing again lets the compiler leave the loss out above, for a softmax that has none.
    if (!Kind::IS_GENERAL && op == ROW_SOFTMAX)
        result = finish_row(ROW_LOG_SOFTMAX, stats, target);
    if (losses.data)
        store_element(losses.data + row.offsets[LOSSES], losses.type, result.loss);
    add_term(&own->sum, result.loss);
    if (Kind::IS_GENERAL && is_nan(result.loss))
        own->first_bad = smaller(own->first_bad, row.number);
}

} // namespace
