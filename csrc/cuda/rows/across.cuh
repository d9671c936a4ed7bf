// The schedules in which neighbouring threads have neighbouring rows. Where the class axis is not
// last, that makes their accesses coalesce. Short rows that lie together go through a tile in
// shared memory instead.
#pragma once

#include "cuda/rows/steps.cuh"

namespace {

struct across_plan : row_plan {
    // The rows have two axes, whose strides fit 32 bits.
    int inner_size;
    divisor inner;
    int strides[2][OPERANDS];

    int slice_bits; // without a tile: 2^this many threads share a row, if rows are too few
    int tile_rows;  // with one
    int pitch;      // elements from one row of the tile to the next
    divisor padded; // a pack of padding follows this many, against bank conflicts
};

typedef void across_kernel(across_plan);

// A thread takes RUN classes at a time. If the row IS_SHORT, that is all of them.
template <class T, int RUN, bool IS_SHORT, bool TILED, bool HAS_TARGET = false>
struct thread_share : row_share {
    static constexpr int STORED_BYTES = sizeof(T);
    const across_plan &plan;
    const T *x;
    T *emitted;
    int first, width;

    template <class Element> METHOD Element *class_after(Element *from, int which, int c) const {
        int stride = (int)plan.arrays[which].class_stride;
        return TILED ? from + c : (Element *)((const char *)from + wide_product(c, stride));
    }

    METHOD real logit(int64_t c) const { return widened(*class_after(x, X, (int)c)); }
    METHOD int64_t sample_weight_offset() const { return offsets[SAMPLE_WEIGHTS]; }
    METHOD bool is_shared() const { return !TILED && !IS_SHORT && plan.slice_bits > 0; }

    // Calls visit(i) for each class c + i of the run. Only a row's last run pays for checks, and a
    // short row has more classes than half of its run.
    template <class Visit> METHOD void for_run(int c, Visit visit) const {
        if (!IS_SHORT && width - c >= RUN) {
            UNROLL
            for (int i = 0; i < RUN; i++)
                visit(i);
            return;
        }
        UNROLL
        for (int i = 0; i < RUN; i++)
            if ((IS_SHORT && i <= RUN / 2) || i < width - c)
                visit(i);
    }

    template <class Value> METHOD Value reduce(Value value) const {
        return is_shared() ? reduce_columns(value, plan.slice_bits) : value;
    }

    METHOD void synchronize() const {
        if (is_shared())
            __syncthreads();
    }

    METHOD pack<real, RUN> run_at(int c) const {
        pack<real, RUN> values = filled_with<RUN>(-INFINITY);
        const T *run = IS_SHORT ? x : class_after(x, X, c);
        for_run(c, [&](int i) { values.element[i] = widened(i ? *class_after(run, X, i) : *run); });
        return values;
    }

    METHOD pack<real, RUN> targets_at(int c) const {
        pack<real, RUN> values = filled_with<RUN>(HAS_TARGET ? -INFINITY : 0);
        if constexpr (HAS_TARGET) {
            const T *row = (const T *)(plan.arrays[TARGET].data + offsets[TARGET]);
            const T *run = class_after(row, TARGET, c);
            for_run(c, [&](int i) { values.element[i] = widened(*class_after(run, TARGET, i)); });
        }
        return values;
    }

    METHOD int step() const { return TILED ? RUN : RUN << plan.slice_bits; }

    template <class Visit> METHOD void read(Visit visit) const {
        pack<real, RUN> values = run_at(first);
        pack<real, RUN> targets = targets_at(first);
        visit(values, targets, first, width - first, true);
        NO_UNROLL
        for (int c = first + step(); !IS_SHORT && c < width; c += step()) {
            values = run_at(c);
            targets = targets_at(c);
            visit(values, targets, c, width - c, false);
        }
    }

    template <class Emit> METHOD void write(Emit emit, int64_t label, real at_label) const {
        int c = first;
        NO_UNROLL
        do {
            pack<real, RUN> values = run_at(c), targets = targets_at(c);
            UNROLL
            for (int i = 0; i < RUN; i++)
                values.element[i] = emit(values.element[i], targets.element[i], c + i);
            T *run = IS_SHORT ? emitted : class_after(emitted, EMITTED, c);
            for_run(c, [&](int i) {
                narrow_into(i ? class_after(run, EMITTED, i) : run, values.element[i]);
            });
            c += step();
        } while (!IS_SHORT && c < width);
        // Slices take runs in turns, and the one that wrote the label's run corrects it.
        if (label >= 0 && (!is_shared() || ((int)label & (step() - RUN)) == first))
            narrow_into(class_after(emitted, EMITTED, (int)label), at_label);
    }
};

template <class Kind, class Share>
DEVICE void run_row(const Share &row, mean_factor mean, totals *own) {
    labelled_target target = read_target<Kind>(row.plan, row, mean);
    row_stats stats = measure_row<Kind>(row.plan, row, target.label);
    sum_late<Kind>(row.plan, row, &stats);
    row.synchronize();
    finish_and_emit<Kind>(row.plan, row, stats, target, own);
}

template <class T, class Kind, int RUN, bool IS_SHORT>
__global__ void __launch_bounds__(BLOCK, 2) run_across_rows(across_plan plan) {
    int slice_bits = IS_SHORT ? 0 : plan.slice_bits;
    uint32_t in_block = BLOCK >> slice_bits;
    int slice = (int)(threadIdx.x << slice_bits) / BLOCK;
    mean_factor mean = read_mean(plan);
    totals own = no_totals();
    NO_UNROLL
    for (uint32_t base = blockIdx.x * in_block; base < (uint32_t)plan.rows;
         base += gridDim.x * in_block) {
        uint32_t number = base + (threadIdx.x & (in_block - 1));
        if (slice_bits == 0 && number >= (uint32_t)plan.rows)
            break;
        bool works = IS_SHORT || number < (uint32_t)plan.rows;
        thread_share<T, RUN, IS_SHORT, false, Kind::HAS_TARGET> row = {
            {number, {}, works, works && slice == 0}, plan};
        int outer = (int)((works ? number : 0) / plan.inner);
        int inner = works ? (int)number - outer * plan.inner_size : 0;
        UNROLL
        for (int k = 0; k < OPERANDS; k++)
            row.offsets[k] =
                wide_product(outer, plan.strides[0][k]) + wide_product(inner, plan.strides[1][k]);
        row.x = (const T *)(plan.arrays[X].data + row.offsets[X]);
        row.emitted = (T *)(plan.arrays[EMITTED].data + row.offsets[EMITTED]);
        row.first = slice * RUN;
        row.width = works ? (int)plan.width : 0;
        run_row<Kind>(row, mean, &own);
    }
    leave_part(plan.totals, own);
}

// A tile is read and written in packs, and its rows are emitted over themselves.
template <class T, class Kind, int RUN, bool IS_SHORT>
__global__ void __launch_bounds__(BLOCK, 2) run_tiled_rows(across_plan plan) {
    constexpr int N = pack_size<T>;
    DYNAMIC_SHARED(memory);
    T *tile = (T *)memory;
    auto slot_of = [&](uint32_t number) {
        return (pack<T, N> *)memory + (number + number / plan.padded);
    };
    int width = (int)plan.width;
    mean_factor mean = read_mean(plan);
    totals own = no_totals();
    NO_UNROLL
    for (uint32_t base = blockIdx.x * plan.tile_rows; base < (uint32_t)plan.rows;
         base += gridDim.x * plan.tile_rows) {
        uint32_t rows = (uint32_t)smaller(plan.tile_rows, (uint32_t)plan.rows - base);
        uint32_t packs = rows * width / N;
        uint32_t single = packs * N + threadIdx.x; // only the last tile can have any, unpadded
        const T *x = (const T *)plan.arrays[X].data + (int64_t)base * width;
        __syncthreads(); // the last tile may still be on its way out
        NO_UNROLL
        for (uint32_t number = threadIdx.x; number < packs; number += blockDim.x)
            stage_pack(slot_of(number), (const char *)x, number);
        if (single < rows * width)
            tile[single] = x[single];
        wait_for_copies();
        __syncthreads();

        NO_UNROLL
        for (uint32_t i = threadIdx.x; i < rows; i += blockDim.x) {
            T *classes = tile + i * plan.pitch;
            thread_share<T, RUN, IS_SHORT, true> row = {
                {base + i, {}, true, true}, plan, classes, classes, 0, width};
            UNROLL
            for (int k = LABELS; k < OPERANDS; k++)
                row.offsets[k] = wide_product((int)(base + i), plan.strides[1][k]);
            run_row<Kind>(row, mean, &own);
        }
        __syncthreads();

        if (!plan.arrays[EMITTED].data)
            continue;
        T *emitted = (T *)plan.arrays[EMITTED].data + (int64_t)base * width;
        NO_UNROLL
        for (uint32_t number = threadIdx.x; number < packs; number += blockDim.x)
            store_pack(
                (char *)emitted, number,
                with_bits_of<pack<T, N>>(load_aligned<T, N>((const char *)slot_of(number), 0)));
        if (single < rows * width)
            emitted[single] = tile[single];
    }
    leave_part(plan.totals, own);
}

} // namespace
