// The lean loop of a pointwise loss that is only wanted as a sum, with or without derivatives.
// It takes few logarithms, checks targets by their extremes, and converts 16-bit floats as it goes.
#include "cpu/kernels.h"
#include "cpu/kernels/interleave.h"
#include "math/elementwise.h"

// One logarithm serves a group of vectors. More would add to the rounding of their product.
enum {
    GROUP_VECTORS = 16,
    GROUP_SIZE = GROUP_VECTORS * LANES,
    TILE_VECTORS = TILE_BYTES / VECTOR_BYTES
};

typedef struct {
    loss_terms (*terms)(const lane in[], const lane fixed[]);
    mask (*is_valid)(lane target);
    int arrays, attributes;
    sum_form form;
} summed_formula;

// A tile's losses, in the two parts of loss_terms. Merging the second is a loop of its own, as
// behind an exponential it would make a chain too long for a core to overlap.
typedef struct {
    lane linear[TILE_VECTORS / GROUP_VECTORS];
    lane excess[TILE_VECTORS];
} loss_parts;

typedef struct {
    lane least, largest; // of the targets, without `masks`; a NaN spoils the sum instead
    lane ignored;        // their count, with `masks`; NaN after a bad target
} target_summary;

// Returns the sum of the step's linear parts.
INLINE lane take_step(summed_formula formula, const summed_stretch *work, const lane fixed[],
                      int64_t at, bool masks, lane excess[], target_summary *targets) {
    lane in[MAX_INPUTS][INTERLEAVE];
    lane derivatives[2][INTERLEAVE];
    lane linear = K(0);
    UNROLL
    for (int i = 0; i < formula.arrays; i++)
        load_step_as(work->types[i], in[i], work->inputs[i], at);
    FOR_EACH_VECTOR {
        lane operands[MAX_INPUTS];
        operands_of(operands, in, formula.arrays, v);
        lane t = operands[1];
        loss_terms terms = formula.terms(operands, fixed);
        if (formula.form == SUM_AND_DERIVATIVES) {
            terms.grad *= K(work->upstream);
            terms.hess *= K(work->upstream);
        }
        derivatives[0][v] = terms.grad * fixed[LOSS_SCALE];
        derivatives[1][v] = terms.hess * fixed[LOSS_SCALE];
        if (masks) {
            mask ignored = is_ignored(t, fixed[LOSS_IGNORED]);
            terms.linear = where(ignored, K(0), terms.linear);
            terms.excess = where(ignored, K(0), terms.excess);
            derivatives[0][v] = where(ignored, K(0), derivatives[0][v]);
            derivatives[1][v] = where(ignored, K(0), derivatives[1][v]);
            targets->ignored += where(ignored, K(1), where(formula.is_valid(t), K(0), K(NAN)));
        } else {
            targets->least = at_most(targets->least, t);
            targets->largest = at_least(targets->largest, t);
        }
        linear = v ? linear + terms.linear : terms.linear;
        excess[v] = terms.excess;
    }
    UNROLL
    for (int i = 0; i < 2; i++)
        if (i ? formula.form == SUM_AND_DERIVATIVES && work->derivatives[1]
              : formula.form != SUM_ALONE)
            store_step_as(work->derivative_types[i], work->derivatives[i], at, work->streams[i],
                          derivatives[i]);
    return linear;
}

INLINE target_summary find_parts(summed_formula formula, const summed_stretch *work,
                                 const lane fixed[], bool masks, loss_parts *parts) {
    target_summary targets = {K(INFINITY), K(-INFINITY), K(0)};
    for (int64_t start = 0; start < work->count; start += GROUP_SIZE) {
        lane linear = K(0);
        int64_t end = smaller(start + GROUP_SIZE, work->count);
        for (int64_t at = start; at < end; at += STEP_LANES)
            linear += take_step(formula, work, fixed, at, masks,
                                parts->excess + (uint64_t)at / LANES, &targets);
        parts->linear[start / GROUP_SIZE] = linear;
    }
    return targets;
}

INLINE lane sum_of_logarithms(const lane excess[GROUP_VECTORS]) {
    lane merged[GROUP_VECTORS];
    UNROLL
    for (int width = GROUP_VECTORS / 2; width > 0; width /= 2) {
        const lane *from = width == GROUP_VECTORS / 2 ? excess : merged;
        UNROLL
        for (int v = 0; v < width; v++)
            merged[v] = merge_log1p(from[2 * v], from[2 * v + 1]);
    }
    return log1p_finite(merged[0]);
}

static real add_parts(loss_parts *parts, int64_t count, bool has_logarithm) {
    int64_t groups = divide_up(count, GROUP_SIZE);
    for (int64_t v = count / LANES; v < groups * GROUP_VECTORS; v++)
        parts->excess[v] = K(0);
    for (int64_t g = 0; has_logarithm && g < groups; g++)
        parts->linear[g] += sum_of_logarithms(parts->excess + g * GROUP_VECTORS);
    return sum_pairwise(parts->linear, groups);
}

// `work` is a copy, as a store through a derivative could otherwise change any of it. Masking
// changes no bit of a tile that does not need it.
INLINE tile_sum sum_loop(summed_formula formula, summed_stretch work) {
    lane fixed[MAX_ATTRIBUTES] = {0};
    UNROLL
    for (int i = 0; i < formula.attributes; i++)
        fixed[i] = K(work.attributes[i]);
    loss_parts parts;
    double count = (double)work.count;
    if (!work.masks) {
        target_summary targets = find_parts(formula, &work, fixed, false, &parts);
        work.masks = any_lane(
            negated(both(formula.is_valid(targets.least), formula.is_valid(targets.largest))));
    }
    if (work.masks)
        count -= sum_lanes(find_parts(formula, &work, fixed, true, &parts).ignored);
    return (tile_sum){add_parts(&parts, work.count, formula.terms(fixed, fixed).has_logarithm),
                      count};
}

// clang-format off
#define EACH_FORM(F, ...) \
    F(SUM_ALONE, __VA_ARGS__) F(SUM_AND_GRAD, __VA_ARGS__) F(SUM_AND_DERIVATIVES, __VA_ARGS__)
#define DEFINE_SUM(form, name, rule, arrays, options) \
    static tile_sum name##_##form(const summed_stretch *work) { \
        return sum_loop((summed_formula){terms_##name, is_##rule##_target, 2 + (arrays), \
                                         LOSS_OPTIONS + (options), form}, *work); \
    }
#define DEFINE_SUMS(name, rule, arrays, options, FORMS) \
    EACH_FORM(DEFINE_SUM, name, rule, arrays, options)
TRAINING_LOSSES(DEFINE_SUMS)

#define LIST_SUM(form, name) name##_##form,
#define LIST_SUMS(name, ...) [LOSS_##name] = {EACH_FORM(LIST_SUM, name)},
const loss_sum_kernels KERNEL_TABLE(loss_sums) = {{TRAINING_LOSSES(LIST_SUMS)}};
// clang-format on
