// The lean loop of a pointwise loss that is only wanted as a sum, with or without derivatives. It
// checks targets without counting them, and converts 16-bit floats as it goes.
#define MAY_GIVE_NAN 1
#include "cpu/kernels.h"
#include "cpu/kernels/interleave.h"
#include "math/elementwise.h"

// A block of vectors is added plainly, and shares one logarithm. More would add to the rounding.
enum {
    BLOCK_VECTORS = 16,
    BLOCK_SIZE = BLOCK_VECTORS * LANES,
    TILE_VECTORS = TILE_BYTES / VECTOR_BYTES
};

typedef struct {
    loss_terms (*terms)(const lane in[], const lane fixed[]);
    mask (*is_valid)(lane x, lane target);
    int arrays, attributes;
    sum_form form;
    // The binary losses have a kernel for each form, which can also mask. Any other has one kernel,
    // to keep the build short. That one asks which derivatives are wanted, and hands ignored
    // targets back.
    bool is_binary;
    // As one loop, these two would make a chain too long for a core to overlap. So their
    // exponentials get a loop of their own, and so does the sigmoid loss's logarithm.
    bool is_sigmoid, is_squared_focal;
} summed_formula;

typedef struct {
    lane blocks[TILE_VECTORS / BLOCK_VECTORS];
    lane e[TILE_VECTORS]; // e^-|x|; 0 for an ignored element
} tile_losses;

typedef struct {
    lane least, largest; // of binary targets, without `masks`; a NaN spoils the sum instead
    mask valid;          // of any other loss's targets
    lane ignored;        // their count, with `masks`; NaN after a bad target
} target_summary;

// This loop is bound by arithmetic, so it also prefetches the targets and the gradient.
NOINLINE void find_exponentials(const summed_stretch *shared, lane e[]) {
    summed_stretch work = *shared;
    const char *result =
        work.derivatives[0] && !work.streams[0] ? work.derivatives[0] : work.inputs[1];
    int64_t target_size = dtype_size(work.types[1]);
    int64_t result_size =
        result == work.inputs[1] ? target_size : dtype_size(work.derivative_types[0]);
    for (int64_t at = 0; at < work.count; at += STEP_LANES, e += INTERLEAVE) {
        lane x[INTERLEAVE];
        load_step_as(work.types[0], x, work.inputs[0], at, true);
        prefetch_step(work.inputs[1] + at * target_size - PREFETCH_BYTES, true);
        prefetch_step(result + at * result_size - PREFETCH_BYTES, true);
        FOR_EACH_VECTOR x[v] = exp_neg_abs(x[v]);
        FOR_EACH_VECTOR e[v] = x[v];
    }
}

INLINE bool has_exp_loop(summed_formula formula) {
    return formula.is_sigmoid || formula.is_squared_focal;
}

INLINE loss_terms terms_given(summed_formula formula, const lane in[], const lane fixed[],
                              const lane *e) {
    if (formula.is_sigmoid)
        return sigmoid_loss_without_log(in[0], in[1], *e);
    if (formula.is_squared_focal)
        return focal_loss_given(in[0], in[1], *e, fixed[LOSS_OPTIONS], K(2), true);
    return formula.terms(in, fixed);
}

// Returns the sum of the step's losses.
INLINE lane take_step(summed_formula formula, const summed_stretch *work, const lane fixed[],
                      int64_t at, bool masks, lane e[], target_summary *targets) {
    lane in[MAX_INPUTS][INTERLEAVE];
    lane derivatives[2][INTERLEAVE];
    lane sum = K(0);
    UNROLL
    for (int i = 0; i < formula.arrays; i++)
        load_step_as(work->types[i], in[i], work->inputs[i], at, !has_exp_loop(formula));
    FOR_EACH_VECTOR {
        lane operands[MAX_INPUTS];
        operands_of(operands, in, formula.arrays, v);
        lane t = operands[1];
        loss_terms terms = terms_given(formula, operands, fixed, e + v);
        if (formula.form == SUM_AND_DERIVATIVES)
            terms = scale_derivatives(terms, K(work->upstream));
        terms = scale_derivatives(terms, fixed[LOSS_SCALE]);
        if (masks) {
            mask ignored = is_ignored(t, fixed[LOSS_IGNORED]);
            terms = drop_terms(terms, ignored);
            if (formula.is_sigmoid)
                e[v] = where(ignored, K(0), e[v]);
            targets->ignored +=
                where(ignored, K(1), where(formula.is_valid(operands[0], t), K(0), K(NAN)));
        } else if (!formula.is_binary) {
            targets->valid = both(targets->valid, formula.is_valid(operands[0], t));
        } else {
            targets->least = at_most(targets->least, t);
            targets->largest = at_least(targets->largest, t);
        }
        sum = v ? sum + terms.loss : terms.loss;
        derivatives[0][v] = terms.grad;
        derivatives[1][v] = terms.hess;
    }
    UNROLL
    for (int i = 0; i < 2; i++)
        if (i ? formula.form == SUM_AND_DERIVATIVES && work->derivatives[1]
              : formula.form != SUM_ALONE && (formula.is_binary || work->derivatives[0]))
            store_step_as(work->derivative_types[i], work->derivatives[i], at, work->streams[i],
                          derivatives[i], i || !has_exp_loop(formula));
    return sum;
}

INLINE target_summary sum_blocks(summed_formula formula, const summed_stretch *work,
                                 const lane fixed[], bool masks, tile_losses *losses) {
    target_summary targets = {K(INFINITY), K(-INFINITY), equal(K(0), K(0)), K(0)};
    for (int64_t start = 0; start < work->count; start += BLOCK_SIZE) {
        lane sum = K(0);
        int64_t end = smaller(start + BLOCK_SIZE, work->count);
        for (int64_t at = start; at < end; at += STEP_LANES)
            sum += take_step(formula, work, fixed, at, masks, losses->e + (uint64_t)at / LANES,
                             &targets);
        losses->blocks[start / BLOCK_SIZE] = sum;
    }
    return targets;
}

// The t for which log1p(t) is the sum of a block's log1p(e).
INLINE lane merge_block(const lane e[BLOCK_VECTORS]) {
    lane merged[BLOCK_VECTORS];
    UNROLL
    for (int width = BLOCK_VECTORS / 2; width > 0; width /= 2) {
        const lane *from = width == BLOCK_VECTORS / 2 ? e : merged;
        UNROLL
        for (int v = 0; v < width; v++)
            merged[v] = merge_log1p(from[2 * v], from[2 * v + 1]);
    }
    return merged[0];
}

NOINLINE void add_logarithms(tile_losses *losses, int64_t count) {
    int64_t blocks = divide_up(count, BLOCK_SIZE);
    for (int64_t v = count / LANES; v < blocks * BLOCK_VECTORS; v++)
        losses->e[v] = K(0);
    for (int64_t b = 0; b < blocks; b++)
        losses->e[b] = merge_block(losses->e + b * BLOCK_VECTORS);
    for (int64_t b = 0; b < blocks; b++)
        losses->blocks[b] += log1p_finite(losses->e[b]);
}

NOINLINE bool has_ignored_target(const summed_stretch *work) {
    lane ignored = K(work->attributes[LOSS_IGNORED]);
    for (int64_t at = 0; at < work->count; at += STEP_LANES) {
        lane t[INTERLEAVE];
        load_step_as(work->types[1], t, work->inputs[1], at, true);
        mask found = is_ignored(t[0], ignored);
        FOR_EACH_VECTOR found = either(found, is_ignored(t[v], ignored));
        if (any_lane(found))
            return true;
    }
    return false;
}

// Masking changes no bit of a tile that does not need it.
INLINE tile_sum sum_loop(summed_formula formula, const summed_stretch *shared) {
    if (!formula.is_binary && shared->masks && has_ignored_target(shared))
        return (tile_sum){NAN, NAN};
    tile_losses losses;
    if (has_exp_loop(formula))
        find_exponentials(shared, losses.e);
    summed_stretch work = *shared; // a copy, which no store can be thought to change
    lane fixed[MAX_ATTRIBUTES] = {0};
    UNROLL
    for (int i = 0; i < formula.attributes; i++)
        fixed[i] = K(work.attributes[i]);
    double count = (double)work.count;
    if (!work.masks || !formula.is_binary) {
        target_summary targets = sum_blocks(formula, &work, fixed, false, &losses);
        if (formula.is_binary)
            targets.valid = both(formula.is_valid(K(0), targets.least),
                                 formula.is_valid(K(0), targets.largest));
        work.masks = any_lane(negated(targets.valid));
    }
    if (work.masks && !formula.is_binary)
        return (tile_sum){NAN, NAN};
    if (work.masks)
        count -= sum_lanes(sum_blocks(formula, &work, fixed, true, &losses).ignored);
    if (formula.is_sigmoid)
        add_logarithms(&losses, work.count);
    return (tile_sum){sum_pairwise(losses.blocks, divide_up(work.count, BLOCK_SIZE)), count};
}

// clang-format off
#define DEFINE_SUM(form, name, rule, arrays, options, is_binary) \
    static tile_sum name##_##form(const summed_stretch *work) { \
        return sum_loop((summed_formula){terms_##name, follows_##rule##_rule, 2 + (arrays), \
                                         LOSS_OPTIONS + (options), form, is_binary, \
                                         LOSS_##name == LOSS_sigmoid_loss}, work); \
    }
#define DEFINE_EACH_FORM(name, rule, arrays, options, FORMS) \
    DEFINE_SUM(SUM_ALONE, name, rule, arrays, options, true) \
    DEFINE_SUM(SUM_AND_GRAD, name, rule, arrays, options, true) \
    DEFINE_SUM(SUM_AND_DERIVATIVES, name, rule, arrays, options, true)
#define DEFINE_ONE_FORM(name, rule, arrays, options, FORMS) \
    DEFINE_SUM(SUM_AND_DERIVATIVES, name, rule, arrays, options, false)
BINARY_LOSSES(DEFINE_EACH_FORM)
TABLE_LOSSES(DEFINE_ONE_FORM)

static tile_sum squared_focal_sum(const summed_stretch *work) {
    return sum_loop((summed_formula){NULL, follows_binary_rule, 2, LOSS_OPTIONS + 1, SUM_AND_DERIVATIVES,
                                     .is_squared_focal = true}, work);
}

#define LIST_EACH_FORM(name, ...) \
    [LOSS_##name] = {name##_SUM_ALONE, name##_SUM_AND_GRAD, name##_SUM_AND_DERIVATIVES},
#define LIST_ONE_FORM(name, ...) \
    [LOSS_##name] = {name##_SUM_AND_DERIVATIVES, name##_SUM_AND_DERIVATIVES, name##_SUM_AND_DERIVATIVES},
const loss_sum_kernels KERNEL_TABLE(loss_sums) = {
    {BINARY_LOSSES(LIST_EACH_FORM) TABLE_LOSSES(LIST_ONE_FORM)}, squared_focal_sum};
// clang-format on
