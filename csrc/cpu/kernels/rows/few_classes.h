// The lean schedule for a few classes. Each lane has a row. With the class count as a constant, the
// first loop transposes a vector of rows in registers, and the last transposes it back. In between,
// the tile has a vector for each class. Each loop's chains are short enough for a core to overlap.
#pragma once

#include "cpu/kernels/rows/short_block.h"
#include "cpu/kernels/transpose.h"

// Up to this many classes, a label's logit and gradient are found by comparing it with each class.
enum { MOST_COMPARED_CLASSES = VECTOR_BYTES == 64 ? FEW_CLASSES : 7 };
// Likewise for its exponential, which is otherwise taken again.
enum { MOST_COMPARED_FOR_EXP = 7 };

// A vector for each class, or a whole group's worth.
typedef lane class_vectors[FEW_CLASSES];

// A row's last group of classes overlaps the one before it.
#define FOR_EACH_GROUP(classes)                          \
    UNROLL for (int group = 0, c = 0; group < (classes); \
                group += GROUP_LANES, c = (int)smaller(group, (classes) - GROUP_LANES))
#define FOR_EACH_CLASS(classes) UNROLL for (int c = 0; c < (classes); c++)
// The pairs c and c + half of a tree whose root is class 0.
#define FOR_EACH_PAIR(classes)                                   \
    UNROLL for (int half = FEW_CLASSES / 2; half > 0; half /= 2) \
        FOR_EACH_CLASS((int)smaller(half, (classes) - half))

INLINE void load_classes(class_vectors values, const real *x, int classes) {
    FOR_EACH_GROUP(classes) load_square(values + c, x + c, classes);
}

INLINE void store_classes(real *out, const class_vectors values, int classes) {
    FOR_EACH_GROUP(classes) {
        lane square[GROUP_LANES];
        UNROLL for (int i = 0; i < GROUP_LANES; i++) square[i] =
            values[smaller(c + i, classes - 1)];
        store_square(out + c, classes, square);
    }
}

INLINE lane *tile_at(const short_block *block, int64_t row, int classes) {
    return (lane *)(block->tile + row * classes);
}

// A row without a label gives its first class.
INLINE lane select_label(const lane values[], lane code, int classes) {
    lane picked = values[0];
    FOR_EACH_CLASS(classes - 1) picked = where(equal(code, K(c + 1)), values[c + 1], picked);
    return picked;
}

// For a block with an infinite maximum, which subtracting from itself has turned into NaN.
NOINLINE void subtract_any_maxima(const short_block *block) {
    int classes = (int)block->classes;
    FOR_EACH_VECTOR_OF(*block) {
        lane *tile = tile_at(block, row, classes);
        rows_to_columns((real *)tile, LANES, block->x + row * classes, LANES, classes);
        for (int c = 0; c < classes; c++)
            tile[c] = below_max(tile[c], load(stat_of(block, STAT_max) + row));
    }
}

// Leaves x - max in the tile. A maximum may pass over NaN, which reaches the row through the sum.
INLINE void subtract_maxima(const short_block *shared, int classes) {
    const short_block block = *shared; // a copy, which no store can be thought to change
    lane zeros = K(0);
    FOR_EACH_VECTOR_OF(block) {
        class_vectors x;
        class_vectors max;
        load_classes(x, block.x + row * classes, classes);
        FOR_EACH_CLASS(classes) max[c] = x[c];
        FOR_EACH_PAIR(classes) max[c] = at_least(max[c], max[c + half]);
        store(stat_of(&block, STAT_max) + row, max[0]);
        zeros += max[0] - max[0];
        if (classes <= MOST_COMPARED_CLASSES)
            store(stat_of(&block, STAT_picked) + row,
                  select_label(x, load(label_codes(&block) + row), classes));
        FOR_EACH_CLASS(classes) tile_at(&block, row, classes)[c] = x[c] - max[0];
    }
    if (UNLIKELY(any_lane(is_nan(zeros))))
        subtract_any_maxima(shared);
}

NOINLINE void exponentiate(const short_block *shared) {
    const short_block block = *shared;
    lane *tile = (lane *)block.tile;
    int64_t vectors = divide_up(block.count, LANES) * block.classes;
    for (int64_t i = vectors; i % STEP_VECTORS; i++)
        tile[i] = K(0);
    for (int64_t i = 0; i < vectors; i += STEP_VECTORS) {
        prefetch_later_step(&block, i * LANES);
        lane e[STEP_VECTORS];
        FOR_EACH_IN_STEP e[v] = exp_of_rounded(tile[i + v]);
        FOR_EACH_IN_STEP tile[i + v] = e[v];
    }
}

// A knockout, in which every class but the winner is summed.
INLINE lane exp_sum_of_classes(const lane e[], int classes) {
    class_vectors largest;
    class_vectors losers;
    FOR_EACH_CLASS(classes) largest[c] = e[c];
    FOR_EACH_PAIR(classes) losers[c + half - 1] = all_but_largest(largest[c + half], &largest[c]);
    FOR_EACH_PAIR(classes - 1) losers[c] += losers[c + half];
    return mul_add(largest[0], K(0), losers[0]); // a NaN there was passed over
}

INLINE void sum_classes(const short_block *shared, int classes) {
    const short_block block = *shared;
    FOR_EACH_VECTOR_OF(block) {
        const lane *e = tile_at(&block, row, classes);
        lane exp_sum = exp_sum_of_classes(e, classes);
        if (block.out && block.op == ROW_CROSS_ENTROPY && classes <= MOST_COMPARED_FOR_EXP)
            store(block.values->label_exp + row,
                  select_label(e, load(label_codes(&block) + row), classes));
        store(stat_of(&block, STAT_exp_sum) + row, exp_sum);
    }
}

INLINE void emit_classes(const short_block *shared, int classes) {
    const short_block block = *shared;
    FOR_EACH_VECTOR_OF(block) {
        const lane *e = tile_at(&block, row, classes);
        row_result result = {.max = load(stat_of(&block, STAT_max) + row),
                             .scale = load(block.values->scale + row),
                             .at_label = load(block.values->at_label + row)};
        lane code = load(label_codes(&block) + row);
        class_vectors values;
        if (block.op == ROW_CROSS_ENTROPY && classes <= MOST_COMPARED_CLASSES) {
            FOR_EACH_CLASS(classes)
            values[c] =
                where(equal(code, K(c)), result.at_label, emit_gradient(result, (row_class){e[c]}));
        } else if (block.op != ROW_LOG_SOFTMAX) {
            FOR_EACH_CLASS(classes) values[c] = emit_softmax(result, (row_class){e[c]});
        } else {
            load_classes(values, block.x + row * classes, classes);
            FOR_EACH_CLASS(classes) values[c] = emit_log_softmax(result, (row_class){values[c]});
        }
        store_classes(block.out + row * classes, values, classes);
    }
}

static void clear_rows_without_gradient(const short_block *block) {
    FOR_EACH_VECTOR_OF(*block) {
        mask has_gradient = load_mask(block->rows->has_gradient + block->first + row);
        lane *e = tile_at(block, row, (int)block->classes);
        for (int c = 0; c < block->classes; c++)
            e[c] = where(has_gradient, e[c], K(0));
    }
}

// clang-format off
#define CLASS_COUNTS(X) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
#define DEFINE_LOOP(name, classes) \
    static void name##_##classes(const short_block *block) { name(block, classes); }
#define DEFINE_LOOPS(classes) \
    DEFINE_LOOP(subtract_maxima, classes) DEFINE_LOOP(sum_classes, classes) DEFINE_LOOP(emit_classes, classes)
#define LIST_LOOPS(classes) [classes] = {subtract_maxima_##classes, sum_classes_##classes, emit_classes_##classes},
// clang-format on
CLASS_COUNTS(DEFINE_LOOPS)

static void run_few_class_block(const short_block *block) {
    typedef void loop(const short_block *);
    static const struct {
        loop *subtract_maxima, *sum, *emit;
    } loops[FEW_CLASSES + 1] = {CLASS_COUNTS(LIST_LOOPS)};
    loops[block->classes].subtract_maxima(block); // NOLINT(*CallAndMessage): two classes or more
    bool locates_labels = block->has_labels && block->classes > MOST_COMPARED_CLASSES;
    if (locates_labels)
        pick_label_logits(block);
    exponentiate(block);
    loops[block->classes].sum(block);
    if (!block->out)
        return;
    if (block->op == ROW_CROSS_ENTROPY && block->classes > MOST_COMPARED_FOR_EXP)
        find_label_exponentials(block);
    if (finish_block(block))
        clear_rows_without_gradient(block);
    loops[block->classes].emit(block);
    if (locates_labels && block->op == ROW_CROSS_ENTROPY)
        put_at_labels(block, block->out, block->values->at_label);
}
