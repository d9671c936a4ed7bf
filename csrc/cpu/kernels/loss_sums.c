// The lean loop of a pointwise loss that is only wanted as a sum, with or without derivatives. It
// checks targets without counting them, and converts 16-bit floats as it goes.
#define MAY_GIVE_NAN 1
#include "cpu/kernels.h"
#include "cpu/kernels/interleave.h"
#include "math/elementwise.h"
#include "math/running_sum.h"

// A block of vectors is added plainly, and shares one logarithm. More would add to the rounding.
enum {
    BLOCK_VECTORS = 16,
    BLOCK_SIZE = BLOCK_VECTORS * LANES,
    TILE_VECTORS = TILE_BYTES / VECTOR_BYTES,
    TILE_SIZE = TILE_VECTORS * LANES,
};

typedef struct {
    loss_terms (*terms)(const lane in[], const lane fixed[]);
    mask (*is_valid)(lane x, lane target);
    int rule_traits, arrays, attributes;
    sum_form form;
    // The binary losses can also mask, and convert in every form. To keep the build short, a table
    // loss hands ignored targets back.
    bool is_binary;
    // As one loop, these two would make a chain too long for a core to overlap. So their
    // exponentials get a loop of their own, and so does the sigmoid loss's logarithm.
    bool is_sigmoid, is_squared_focal;
} summed_formula;

typedef struct {
    int64_t start, end; // in the stretch
    lane blocks[TILE_VECTORS / BLOCK_VECTORS];
    lane e[TILE_VECTORS]; // e^-|x|; 0 for an ignored element
} summed_tile;

// A NaN target is passed over, as is a bad probability: each spoils the sum instead.
typedef struct {
    lane least, largest; // without masking
    mask are_whole;
    lane ignored; // their count, with masking; NaN after a bad target
} target_summary;

// This loop is bound by arithmetic, so it also prefetches the targets and the gradient.
NOINLINE void find_exponentials(const summed_stretch *shared, summed_tile *tile) {
    summed_stretch work = *shared;
    const char *result =
        work.derivatives[0] && !work.streams[0] ? work.derivatives[0] : work.coming_targets;
    int64_t target_size = work.coming_target_size;
    int64_t result_size =
        result == work.coming_targets ? target_size : dtype_size(work.derivative_types[0]);
    lane *e = tile->e;
    for (int64_t at = tile->start, end = tile->end; at < end; at += STEP_LANES, e += INTERLEAVE) {
        lane x[INTERLEAVE];
        load_step_as(work.types[0], x, work.inputs[0], at, true);
        prefetch_step(work.coming_targets + at * target_size - PREFETCH_BYTES, true);
        prefetch_step(work.coming_targets + at * target_size + STEP_BYTES - PREFETCH_BYTES,
                      target_size > (int64_t)sizeof(real));
        prefetch_step(result + at * result_size - PREFETCH_BYTES, true);
        FOR_EACH_VECTOR x[v] = exp_neg_abs(x[v]);
        FOR_EACH_VECTOR e[v] = x[v];
    }
}

INLINE bool has_exp_loop(summed_formula formula) {
    return formula.is_sigmoid || formula.is_squared_focal;
}

INLINE dtype type_in_loop(summed_formula formula, dtype type) {
    return formula.form == ANY_SUM || formula.is_binary ? type : REAL_DTYPE;
}

INLINE loss_terms terms_given(summed_formula formula, const lane in[], const lane fixed[],
                              const lane *e) {
    if (formula.is_sigmoid)
        return sigmoid_loss_without_log(in[0], in[1], *e);
    if (formula.is_squared_focal)
        return focal_loss_given(in[0], in[1], *e, fixed[LOSS_OPTIONS + FOCAL_ALPHA], K(2), true);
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
        load_step_as(type_in_loop(formula, work->types[i]), in[i], work->inputs[i], at,
                     !has_exp_loop(formula));
    FOR_EACH_VECTOR {
        lane operands[MAX_INPUTS];
        operands_of(operands, in, formula.arrays, v);
        lane t = operands[1];
        loss_terms terms = terms_given(formula, operands, fixed, e + v);
        if (formula.form == ANY_SUM)
            terms = scale_derivatives(terms, K(work->upstream));
        terms = scale_derivatives(terms, fixed[LOSS_SCALE]);
        if (masks) {
            mask ignored = is_ignored(t, fixed[LOSS_IGNORED]);
            terms = drop_terms(terms, ignored, ignored);
            if (formula.is_sigmoid)
                e[v] = where(ignored, K(0), e[v]);
            targets->ignored +=
                where(ignored, K(1), where(formula.is_valid(operands[0], t), K(0), K(NAN)));
        } else if (formula.is_valid != follows_any_rule) {
            targets->least = at_most(targets->least, t);
            targets->largest = at_least(targets->largest, t);
            if (formula.rule_traits & ONLY_WHOLE)
                targets->are_whole = both(targets->are_whole, is_whole(t));
        }
        sum = v ? sum + terms.loss : terms.loss;
        derivatives[0][v] = terms.grad;
        derivatives[1][v] = terms.hess;
    }
    UNROLL
    for (int i = 0; i < 2; i++)
        if (formula.form == ANY_SUM ? work->derivatives[i] != NULL : i < (int)formula.form)
            store_step_as(type_in_loop(formula, work->derivative_types[i]), work->derivatives[i],
                          at, work->streams[i], derivatives[i], i || !has_exp_loop(formula));
    return sum;
}

INLINE target_summary sum_blocks(summed_formula formula, const summed_stretch *work,
                                 const lane fixed[], bool masks, summed_tile *tile) {
    target_summary targets = {K(INFINITY), K(-INFINITY), equal(K(0), K(0)), K(0)};
    lane *block = tile->blocks;
    lane *e = tile->e;
    for (int64_t at = tile->start, tile_end = tile->end; at < tile_end; block++) {
        lane sum = K(0);
        for (int64_t end = smaller(at + BLOCK_SIZE, tile_end); at < end;
             at += STEP_LANES, e += INTERLEAVE)
            sum += take_step(formula, work, fixed, at, masks, e, &targets);
        *block = sum;
    }
    return targets;
}

INLINE bool are_valid(summed_formula formula, target_summary targets) {
    mask in_range =
        both(formula.is_valid(K(0), targets.least), formula.is_valid(K(0), targets.largest));
    return formula.is_valid == follows_any_rule ||
           !any_lane(negated(both(in_range, targets.are_whole)));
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

INLINE int64_t count_blocks(const summed_tile *tile) {
    return divide_up(tile->end - tile->start, BLOCK_SIZE);
}

NOINLINE void add_logarithms(summed_tile *tile) {
    int64_t blocks = count_blocks(tile);
    for (int64_t v = (tile->end - tile->start) / LANES; v < blocks * BLOCK_VECTORS; v++)
        tile->e[v] = K(0);
    for (int64_t b = 0; b < blocks; b++)
        tile->e[b] = merge_block(tile->e + b * BLOCK_VECTORS);
    for (int64_t b = 0; b < blocks; b++)
        tile->blocks[b] += log1p_finite(tile->e[b]);
}

NOINLINE bool has_ignored_target(const summed_stretch *work, const summed_tile *tile) {
    lane ignored = K(work->attributes[LOSS_IGNORED]);
    for (int64_t at = tile->start; at < tile->end; at += STEP_LANES) {
        lane t[INTERLEAVE];
        load_step_as(work->types[1], t, work->inputs[1], at, true);
        mask found = is_ignored(t[0], ignored);
        FOR_EACH_VECTOR found = either(found, is_ignored(t[v], ignored));
        if (any_lane(found))
            return true;
    }
    return false;
}

// Each lane keeps its own sum over the chunk, so a tile needs no sum across lanes. Returns false,
// and adds nothing, if that would not be finite.
INLINE bool add_tile(lean_totals *totals, const summed_tile *tile, real ignored) {
    lane *saved = (lane *)totals->reals;
    lane_sum running = {saved[0], -saved[1]};
    for (int64_t b = 0; b < count_blocks(tile); b++)
        add_finite(&running, tile->blocks[b]);
    if (any_lane(is_nan(running.excess * K(0))))
        return false;
    saved[0] = running.sum;
    saved[1] = -running.excess;
    totals->count += tile->end - tile->start - (int64_t)ignored;
    totals->met_special_tile |= ignored != 0;
    return true;
}

// Returns how many elements are ignored, or NaN to hand the tile back. Masking changes no bit of a
// tile that does not need it.
INLINE real sum_tile(summed_formula formula, const summed_stretch *shared,
                     const summed_stretch *work, const lane fixed[], bool expects_ignored,
                     summed_tile *tile) {
    if (!formula.is_binary && expects_ignored && has_ignored_target(shared, tile))
        return NAN;
    if (has_exp_loop(formula))
        find_exponentials(shared, tile);
    real ignored = 0;
    if ((formula.is_binary && expects_ignored) ||
        !are_valid(formula, sum_blocks(formula, work, fixed, false, tile)))
        ignored = formula.is_binary
                      ? sum_lanes(sum_blocks(formula, work, fixed, true, tile).ignored)
                      : (real)NAN;
    if (formula.is_sigmoid)
        add_logarithms(tile);
    return ignored;
}

INLINE int64_t sum_loop(summed_formula formula, const summed_stretch *shared, lean_totals *totals) {
    const summed_stretch work = *shared; // a copy, which no store can be thought to change
    lane fixed[MAX_ATTRIBUTES] = {0};
    UNROLL
    for (int i = 0; i < formula.attributes; i++)
        fixed[i] = K(work.attributes[i]);
    summed_tile tile;
    for (tile.start = 0; tile.start < work.count; tile.start = tile.end) {
        tile.end = smaller(tile.start + TILE_SIZE, work.count);
        bool expects_ignored = work.ignores_valid_targets || totals->met_special_tile;
        real ignored = sum_tile(formula, shared, &work, fixed, expects_ignored, &tile);
        if (isnan(ignored) || !add_tile(totals, &tile, ignored)) {
            totals->met_special_tile = true;
            break;
        }
    }
    return tile.start;
}

// clang-format off
#define DEFINE_SUM(name, form, terms, rule, arrays, options, ...) \
    static int64_t name##_##form(const summed_stretch *work, lean_totals *totals) { \
        return sum_loop((summed_formula){terms, follows_##rule##_rule, TRAITS_OF_##rule, 2 + (arrays), \
                                         LOSS_OPTIONS + (options), form, __VA_ARGS__}, work, totals); \
    }
#define DEFINE_FORMS(name, third, ...) \
    DEFINE_SUM(name, ANY_SUM, __VA_ARGS__) DEFINE_SUM(name, SUM_AND_GRAD, __VA_ARGS__) \
    DEFINE_SUM(name, third, __VA_ARGS__)
#define DEFINE_BINARY(name, rule, arrays, options, FORMS) \
    DEFINE_FORMS(name, SUM_ALONE, terms_##name, rule, arrays, options, true, LOSS_##name == LOSS_sigmoid_loss)
#define DEFINE_TABLE_LOSS(name, rule, arrays, options, FORMS) \
    DEFINE_FORMS(name, SUM_AND_HESS, terms_##name, rule, arrays, options, false)
BINARY_LOSSES(DEFINE_BINARY)
TABLE_LOSSES(DEFINE_TABLE_LOSS)
DEFINE_FORMS(squared_focal, SUM_AND_HESS, NULL, binary, 0, 1, .is_squared_focal = true)

// ANY_SUM stands in for the form that a loss lacks.
#define TABLE_SUMS(name) {name##_ANY_SUM, name##_SUM_AND_GRAD, name##_SUM_AND_HESS, name##_ANY_SUM}
#define LIST_BINARY(name, ...) \
    [LOSS_##name] = {name##_SUM_ALONE, name##_SUM_AND_GRAD, name##_ANY_SUM, name##_ANY_SUM},
#define LIST_TABLE_LOSS(name, ...) [LOSS_##name] = TABLE_SUMS(name),
const loss_sum_kernels KERNEL_TABLE(loss_sums) = {
    {BINARY_LOSSES(LIST_BINARY) TABLE_LOSSES(LIST_TABLE_LOSS)}, TABLE_SUMS(squared_focal)};
// clang-format on
