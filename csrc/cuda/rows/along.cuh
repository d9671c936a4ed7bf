// The schedule in which a team of threads runs along each row: one thread, part of a warp, a warp
// or a block. Several blocks split a long row if there are few.
#pragma once

#include "cuda/rows/steps.cuh"

namespace {

enum { MAX_TEAM = BY_PRECISION(512, 256) };

struct along_plan : row_plan {
    int team_bits;    // a team has 2^this many threads: up to a warp, or the whole block
    int split_bits;   // 2^this many blocks share a row, and take its packs in turns
    bool splits_runs; // or takes its runs in turns
    bool stages;      // each thread first copies its packs to shared memory, and so reads them once
};

typedef void along_kernel(along_plan);

struct team_share : row_share {
    const along_plan &plan;
    int first, step; // the thread takes this class or pack of the row, and every step-th after it

    METHOD int64_t sample_weight_offset() const {
        int64_t found[OPERANDS];
        find_offsets(plan.joint, works ? number : 0, found);
        return found[SAMPLE_WEIGHTS];
    }

    METHOD bool is_shared() const { return plan.team_bits > 0; }

    template <class Value> METHOD Value reduce(Value value) const {
        int team = 1 << plan.team_bits;
        return team > WARP ? reduce_block(value) : reduce_lanes(value, team);
    }

    METHOD void synchronize() const {
        if (1 << plan.team_bits > WARP)
            __syncthreads();
        else
            __syncwarp();
    }
};

// Each element is found by its stride, and converted by its dtype.
struct strided_share : team_share {
    static constexpr int STORED_BYTES = sizeof(real);

    METHOD explicit strided_share(const team_share &team) : team_share(team) {}
    METHOD real logit(int64_t c) const { return element_of(plan.arrays[X], offsets[X], c); }

    // Calls visit(x, t, class, where it is emitted).
    template <class Visit> METHOD void visit_classes(Visit visit) const {
        NO_UNROLL
        for (int64_t c = first; works && c < plan.width; c += step) {
            int64_t run = plan.run_axes ? divide_index(c, plan.run_width) : 0;
            int64_t at[OPERANDS];
            UNROLL
            for (int k = 0; k < OPERANDS; k++)
                at[k] = offsets[k] + (c - run * plan.run_width) * plan.arrays[k].class_stride;
            if (plan.run_axes)
                add_run_offsets(plan, run, at);
            pack<real, 1> x = {}, t = {};
            if (!row_op_has(plan.op, READS_ONLY_LABEL))
                x = {element_of(plan.arrays[X], at[X], 0)};
            if (plan.arrays[TARGET].data)
                t = {element_of(plan.arrays[TARGET], at[TARGET], 0)};
            visit(x, t, c, plan.arrays[EMITTED].data + at[EMITTED]);
        }
    }

    template <class Visit> METHOD void read(Visit visit) const {
        visit_classes([&](auto &x, auto &t, int64_t c, char *) { visit(x, t, c, 1, false); });
    }

    template <class Emit> METHOD void write(Emit emit, int64_t label, real at_label) const {
        visit_classes([&](auto &x, auto &t, int64_t c, char *to) {
            store_element(to, plan.arrays[EMITTED].type,
                          c == label ? at_label : emit(x.element[0], t.element[0], c));
        });
    }
};

// The classes lie side by side. Those before and after the packs are taken singly. A target may
// be of any dtype.
template <class T, int OP> struct packed_share : team_share {
    static constexpr bool HAS_TARGET = row_kind<OP, false>::HAS_TARGET;
    static constexpr int N = pack_size<T>, IN_FLIGHT = HAS_TARGET ? 2 : 4, STORED_BYTES = sizeof(T);
    typedef pack<T, N> stored;
    typedef pack<real, N> reals;

    const T *x;
    T *emitted;
    stored *staged; // the thread's packs, a block's size apart
    int head, packs, singles, step_bits;

    METHOD explicit packed_share(const team_share &team) : team_share(team) {
        DYNAMIC_SHARED(rows);
        staged = (stored *)rows + threadIdx.x;
        step_bits = plan.team_bits + plan.split_bits;
        locate();
        if (!plan.stages)
            return;
        stored *slot = staged;
        NO_UNROLL
        for (int number = first; number < packs; number += step, slot += blockDim.x)
            stage_pack(slot, body(), number);
        wait_for_copies();
    }

    METHOD void locate() {
        x = (const T *)(plan.arrays[X].data + offsets[X]);
        emitted = (T *)(plan.arrays[EMITTED].data + offsets[EMITTED]);
        // Packs follow the row's offset, and so 16-byte boundaries whatever the number of classes.
        // They do not follow its address, which must not change the order of the sum.
        unsigned offset = (unsigned)(plan.arrays[EMITTED].data ? offsets[EMITTED] : offsets[X]);
        head = (int)(-offset % PACK_BYTES / sizeof(T));
        packs = works ? (int)((unsigned)(plan.run_width - head) / N) : 0;
        singles = works ? (int)plan.run_width - packs * N : 0;
    }

    // Calls visit(share) for each run that the thread has a part in.
    template <class Visit> METHOD void visit_runs(Visit visit) const {
        if constexpr (!row_kind<OP, false>::MAY_HAVE_RUNS) {
            visit(*this);
            return;
        }
        int split_bits = plan.splits_runs ? plan.split_bits : 0;
        NO_UNROLL
        for (int64_t run = plan.splits_runs ? first >> plan.team_bits : 0; run < plan.runs;
             run += 1 << split_bits) {
            packed_share share = *this;
            share.step_bits -= split_bits;
            share.step >>= split_bits;
            share.first &= share.step - 1;
            add_run_offsets(plan, run, share.offsets);
            share.locate();
            visit(share);
        }
    }

    METHOD const char *body() const { return (const char *)(x + head); }
    METHOD real logit(int64_t c) const { return widened(x[c]); }

    METHOD reals target_pack(int number) const {
        const row_operand &target = plan.arrays[TARGET];
        const char *packed = target.data + offsets[TARGET] + head * target.class_stride;
        return target.type == plan.arrays[X].type
                   ? widened(load_pack<T, N>(packed, number))
                   : load_converted_pack<N>(packed, target.type, number);
    }

    // Calls visit(values, targets, number) for each pack. A load past the last pack repeats an
    // earlier one.
    template <bool BACKWARDS, class Visit> METHOD void visit_packs(Visit visit) const {
        int turns = (packs - first + step - 1) >> step_bits;
        NO_UNROLL
        for (int turn = BACKWARDS ? (turns - 1) & -IN_FLIGHT : 0;
             BACKWARDS ? turn >= 0 : turn < turns; turn += BACKWARDS ? -IN_FLIGHT : IN_FLIGHT) {
            words_of<T, N> loaded[IN_FLIGHT];
            auto load_all = [&](auto load) {
                UNROLL
                for (int i = 0; i < IN_FLIGHT; i++)
                    loaded[i] = load(turn + i < turns ? turn + i : turn);
            };
            if (plan.stages)
                load_all([&](int t) {
                    return load_aligned<T, N>((const char *)staged, t * blockDim.x);
                });
            else if (has_aligned_packs<T, N>(body()))
                load_all([&](int t) { return load_aligned<T, N>(body(), first + t * step); });
            else
                load_all([&](int t) { return load_misaligned<T, N>(body(), first + t * step); });
            reals targets[IN_FLIGHT] = {};
            if constexpr (HAS_TARGET) {
                UNROLL
                for (int i = 0; i < IN_FLIGHT; i++)
                    targets[i] = target_pack(first + (turn + i < turns ? turn + i : turn) * step);
            }
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++)
                if (turn + i < turns)
                    visit(widened(with_bits_of<stored>(loaded[i])), targets[i],
                          first + (turn + i) * step);
        }
    }

    // Calls visit(value, target, class) for each class outside the packs.
    template <class Visit> METHOD void visit_singles(Visit visit) const {
        NO_UNROLL
        for (int single = first; single < singles; single += step) {
            int c = single < head ? single : single + packs * N;
            real target = HAS_TARGET ? element_of(plan.arrays[TARGET], offsets[TARGET], c) : 0;
            visit(pack<real, 1>{logit(c)}, pack<real, 1>{target}, c);
        }
    }

    template <class Visit> METHOD void read(Visit visit) const {
        visit_runs([&](const packed_share &run) { run.read_run(visit); });
    }

    template <class Emit> METHOD void write(Emit emit, int64_t label, real at_label) const {
        visit_runs([&](const packed_share &run) { run.write_run(emit, label, at_label); });
    }

    template <class Visit> METHOD void read_run(Visit visit) const {
        visit_packs<false>([&](reals values, reals targets, int number) {
            visit(values, targets, head + number * N, N, false);
        });
        visit_singles([&](auto value, auto target, int c) { visit(value, target, c, 1, false); });
    }

    // Last to first, as the end of a row that is read again is the likeliest to be still in L2.
    template <class Emit> METHOD void write_run(Emit emit, int64_t label, real at_label) const {
        int labelled_pack = label < head ? -1 : (int)((unsigned)(label - head) / N);
        visit_singles([&](auto value, auto target, int c) {
            narrow_into(emitted + c,
                        c == (int)label ? at_label : emit(value.element[0], target.element[0], c));
        });
        visit_packs<true>([&](reals values, reals targets, int number) {
            UNROLL
            for (int i = 0; i < N; i++)
                values.element[i] =
                    emit(values.element[i], targets.element[i], head + number * N + i);
            store_pack((char *)(emitted + head), number, narrowed<T>(values));
            if (number == labelled_pack)
                narrow_into(emitted + label, at_label);
        });
    }
};

DEVICE real &stat_of(const row_plan &plan, const row_parts &parts, int64_t part, int field,
                     int64_t number) {
    return ((real *)field_of(parts, part, field, plan.rows, REAL_DTYPE))[number];
}

DEVICE row_stats read_part(const row_plan &plan, int64_t number, int64_t part) {
    row_stats stats = no_stats();
#define READ_STAT(name, member)          \
    if (STAT_##name < plan.given.fields) \
        stats.member = stat_of(plan, plan.given, part, STAT_##name, number);
    ROW_STATS(READ_STAT)
    return stats;
}

// Each thread of the team takes some of the parts.
template <class Kind> DEVICE row_stats merge_given(const team_share &row, int64_t number) {
    const along_plan &plan = row.plan;
    int team = 1 << plan.team_bits;
    int64_t parts = row.works ? plan.given.count : 0;
    maxima<MOST_SOFTMAXES> found = {-INFINITY, -INFINITY};
    NO_UNROLL
    for (int64_t part = row.first & (team - 1); part < parts; part += team) {
        row_stats next = read_part(plan, number, part);
        found = merged(found, maxima<MOST_SOFTMAXES>{next.n[STUDENT].max, next.n[TEACHER].max});
    }
    if (softmaxes_of(Kind::op(plan)) > 0)
        found = row.reduce(found);
    row_terms terms = {};
    NO_UNROLL
    for (int64_t part = row.first & (team - 1); part < parts; part += team)
        terms = add_terms(terms, terms_of_part(Kind::op(plan), read_part(plan, number, part),
                                               found.max, &plan.options));
    return stats_of(found.max, row.reduce(terms));
}

DEVICE void write_part(const row_plan &plan, int64_t number, int part, row_stats stats) {
#define WRITE_STAT(name, member)            \
    if (STAT_##name < plan.measured.fields) \
        stat_of(plan, plan.measured, part, STAT_##name, number) = stats.member;
    ROW_STATS(WRITE_STAT)
}

template <class Share, int OP>
__global__ void __launch_bounds__(MAX_TEAM, 1) run_along_rows(GRID_CONSTANT along_plan plan) {
    typedef row_kind<OP, false> kind;
    int teams = (int)blockDim.x >> plan.team_bits;
    int member = (int)threadIdx.x & ((1 << plan.team_bits) - 1);
    mean_factor mean = read_mean(plan);
    totals own = no_totals();
    NO_UNROLL
    for (int64_t base = (int64_t)blockIdx.x * teams; base < plan.rows << plan.split_bits;
         base += (int64_t)gridDim.x * teams) {
        int64_t number = (base + (threadIdx.x >> plan.team_bits)) >> plan.split_bits;
        int part = (int)base & ((1 << plan.split_bits) - 1);
        int first = (part << plan.team_bits) + member;
        bool works = number < plan.rows;
        team_share team = {{number, {}, works, works && first == 0},
                           plan,
                           first,
                           1 << (plan.team_bits + plan.split_bits)};
        find_offsets(plan.joint, works ? number : 0, team.offsets);
        labelled_target target = read_target<kind>(plan, team, mean);
        Share row(team);
        // Only the first block of a split row picks the label's logit, as merging adds these up.
        row_stats stats =
            plan.given.data ? merge_given<kind>(row, number)
                            : measure_row<kind>(plan, row, part ? (int64_t)NO_LABEL : target.label);
        bool is_whole_row = !plan.given.data && !plan.measured.data;
        bool is_late_launch = plan.given.data && plan.measured.data;
        if (kind::has(plan, SUMS_LATE) && (is_whole_row || is_late_launch)) {
            sum_late<kind>(plan, row, &stats);
            // The part keeps its own normalizers, or the next merge would count the row's each
            // time.
            if (is_late_launch)
                memcpy(stats.n, read_part(plan, number, part).n, sizeof stats.n);
        }
        row.synchronize(); // the label and its logit are read before anybody overwrites them
        if (plan.measured.data) {
            if (works && member == 0)
                write_part(plan, number, part, stats);
        } else if (target.emits || row.leads) {
            finish_and_emit<kind>(plan, row, stats, target, &own);
        }
    }
    leave_part(plan.totals, own);
}

} // namespace
