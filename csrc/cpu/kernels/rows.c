// Carries out a row plan: each thread takes whole panels or, if there are few, parts of them.
#include "cpu/cpu.h"
#include "cpu/interrupts.h"
#include "cpu/kernels/rows/by_panel.h"
#include "cpu/kernels/rows/segment.h"
#include "cpu/thread_pool.h"

// Exponentials are saved where the result goes, which must not be over what emitting still reads.
static bool may_save_in_result(const row_plan *plan) {
    const class_operand *operands = plan->operands;
    for (int which = 0; row_op_has(plan->job->op, EMITS_FROM_E) && which < EMITTED; which++)
        if (operands[which].present && plan->reads[EMIT_PASS] & 1 << which &&
            operands[which].whole.data == operands[EMITTED].whole.data)
            return false;
    return true;
}

// A panel that is not new still holds what is the same for all rows.
static void open_rows(const row_plan *plan, panel *rows, int64_t first, int64_t count,
                      bool is_new) {
    const row_job *job = plan->job;
    rows->first = first;
    rows->count = count;
    rows->padded_count = round_up(rows->count, STRIP_ROWS);
    rows->is_pending = false;
    rows->earlier = NULL;
    rows->later = (strip_array){NULL};
    for (int which = 0; which < CLASS_OPERANDS; which++) {
        const class_operand *operand = &plan->operands[which];
        bool may =
            plan->is_inner && operand->present && (which != EMITTED || may_save_in_result(plan));
        rows->own[which] =
            may ? rows_in_place(operand, rows->first, rows->count) : (strip_array){NULL};
    }
    if (job->labels || is_new || rows->count < plan->panel_rows)
        read_labels(&rows->labels, job->labels ? &plan->labels : NULL, rows->first, rows->count,
                    rows->padded_count, job->rules, job->labels ? plan->weights : NULL);
    if (is_new) {
        clear_terms(&rows->stats.terms, rows);
        FOR_EACH_ROW_VECTOR(rows) {
            store(rows->upstream + row, K(job->upstream.constant));
            store(rows->second_upstream + row, K(job->second_upstream.constant));
            store(rows->sample_weight + row, K(1));
        }
    }
    if (job->upstream.array)
        read_per_row(plan, rows, rows->upstream, &plan->upstream);
    if (job->second_upstream.array)
        read_per_row(plan, rows, rows->second_upstream, &plan->second_upstream);
    if (job->sample_weights)
        read_per_row(plan, rows, rows->sample_weight, &plan->sample_weights);
    clear_maxima(rows->stats.max, rows, plan->has_few_classes ? 0 : softmaxes_of(job->op));
}

static void open_panel(const row_plan *plan, panel *rows, int64_t number, bool is_new) {
    int64_t first = number * plan->panel_rows;
    open_rows(plan, rows, first, smaller(plan->panel_rows, plan->rows - first), is_new);
}

void measure_panel(const segment *piece, int64_t first, int64_t count, bool is_new) {
    open_rows(piece->plan, piece->rows, first, count, is_new);
    if (piece->plan->reads[MAXIMA_PASS])
        find_maxima_in(piece, piece->rows->stats.max);
    measure_segment(piece, &piece->rows->stats.terms);
}

// A softmax emits its exponentials times a scale.
void store_panel(const segment *piece) {
    FOR_EACH_ROW_VECTOR(piece->rows) store(piece->rows->scale + row, K(1));
    emit_segment(piece);
}

// One thread's work on a panel.
typedef struct {
    const row_plan *plan;
    panel *rows;
    int thread;
    const panel_stats *parts; // of a split panel
} panel_task;

static segment segment_of(const panel_task *task, int64_t number) {
    const row_plan *plan = task->plan;
    int64_t first = number * plan->segment_classes;
    return (segment){plan, task->rows, task->thread, first,
                     number + 1 < plan->segments ? plan->segment_classes : plan->classes - first};
}

typedef void term_source(const panel_task *, int64_t number, panel_terms *);

// The tree splits at powers of two, so any aligned run of a power of two of leaves is a subtree.
// NOLINTNEXTLINE(misc-no-recursion)
static void add_pairwise(const panel_task *task, term_source *leaf, int64_t first, int64_t count,
                         panel_terms *terms) {
    if (count <= 1) {
        leaf(task, first, terms);
        return;
    }
    int64_t earlier = (int64_t)1 << (63 - __builtin_clzll((uint64_t)count - 1));
    panel_terms later;
    clear_terms(&later, task->rows);
    add_pairwise(task, leaf, first, earlier, terms);
    add_pairwise(task, leaf, first + earlier, count - earlier, &later);
    FOR_EACH_ROW_VECTOR(task->rows)
    store_terms(terms, row, add_terms(load_terms(terms, row), load_terms(&later, row)));
}

static void terms_of_segment(const panel_task *task, int64_t number, panel_terms *terms) {
    segment piece = segment_of(task, number);
    measure_segment(&piece, terms);
}

static void late_terms_of_segment(const panel_task *task, int64_t number, panel_terms *terms) {
    segment piece = segment_of(task, number);
    measure_segment_late(&piece, terms);
}

static void terms_of_given(const panel_task *task, int64_t part, panel_terms *terms) {
    const row_job *job = task->plan->job;
    const row_options options = OPTIONS_OF_JOB;
    FOR_EACH_ROW_VECTOR(task->rows) {
        const per_row *maxima = task->rows->stats.max;
        const lane max[] = {load(maxima[STUDENT] + row), load(maxima[TEACHER] + row)};
        row_stats given = load_given(task->plan, task->rows, part, row);
        store_terms(terms, row, terms_of_part(job->op, given, max, &options));
    }
}

INLINE void raise_to(real *max, lane value) { store(max, at_least(load(max), value)); }

static void merge_given(const panel_task *task) {
    const row_job *job = task->plan->job;
    panel_stats *stats = &task->rows->stats;
    for (int side = 0; side < softmaxes_of(job->op); side++)
        for (int64_t part = 0; part < job->given.count; part++)
            FOR_EACH_ROW_VECTOR(task->rows) {
                raise_to(stats->max[side] + row,
                         load_given(task->plan, task->rows, part, row).n[side].max);
            }
    add_pairwise(task, terms_of_given, 0, job->given.count, &stats->terms);
}

static void find_maxima_of(const panel_task *task, int64_t first, int64_t end, per_row max[]) {
    for (int64_t number = first; task->plan->reads[MAXIMA_PASS] && number < end; number++) {
        segment piece = segment_of(task, number);
        find_maxima_in(&piece, max);
    }
}

// Last to first, as the last to be measured is the likeliest to be in the cache.
static void emit_segments(const panel_task *task, int64_t first, int64_t end) {
    for (int64_t number = end - 1; task->plan->job->emitted && number >= first; number--) {
        segment piece = segment_of(task, number);
        emit_segment(&piece);
    }
}

// Gathers a panel's terms from that many leaves, unless it has them from elsewhere.
static void gather_terms(const panel_task *task, term_source *leaf, int64_t leaves) {
    const row_job *job = task->plan->job;
    if (job->given.data)
        merge_given(task);
    else if (row_op_has(job->op, READS_ONLY_LABEL))
        pick_from_operand(task->plan, task->rows);
    else
        add_pairwise(task, leaf, 0, leaves, &task->rows->stats.terms);
}

static void gather_late_sums(const panel_task *task, term_source *leaf, int64_t leaves) {
    panel_terms late;
    clear_terms(&late, task->rows);
    add_pairwise(task, leaf, 0, leaves, &late);
    // NOLINTNEXTLINE(*UninitializedRead): a panel has a row, so its terms have been cleared
    memcpy(task->rows->stats.terms.sum, late.sum, sizeof late.sum);
}

static void finish_panel(const panel_task *task) {
    const row_job *job = task->plan->job;
    if (job->measured.data) {
        store_measured(task->plan, task->rows);
        return;
    }
    bool has_label_e = task->plan->has_few_classes && task->plan->classes <= MOST_COMPARED_CLASSES;
    if (needs_label_e(job->op, job->emitted) && !has_label_e)
        find_label_exponentials(job, task->rows);
    passes_of(task->plan)->finish(job, task->rows);
}

// Whether the panel's loop takes every step of every row.
static bool can_overlap(const row_plan *plan, const panel *rows) {
    bool can = plan->overlaps && rows->own[X].first;
    for (int64_t row = 0; can && row < rows->count; row++)
        can = !is_ignored_row(plan->job, rows, row);
    return can;
}

// `before` is the panel before, if it has overlapped with this one.
static void run_panel(const panel_task *task, panel *before, bool has_next) {
    const row_plan *plan = task->plan;
    panel *rows = task->rows;
    bool overlaps = can_overlap(plan, rows);
    if (before && before->is_pending && overlaps)
        rows->earlier = before;
    else if (before && before->is_pending)
        emit_segments(&(panel_task){plan, before, task->thread}, 0, plan->segments);
    if (before && before->later.first)
        memcpy(rows->stats.max[STUDENT], before->later_max, (size_t)rows->count * sizeof(real));
    else
        find_maxima_of(task, 0, plan->segments, rows->stats.max);
    if (overlaps && has_next) {
        rows->is_pending = rows->own[EMITTED].first && plan->is_resident;
        rows->later = rows_in_place(&plan->operands[X], rows->first + rows->count, rows->count);
        clear_maxima(&rows->later_max, rows, 1);
    }
    gather_terms(task, terms_of_segment, plan->segments);
    if (plan->reads[LATE_PASS])
        gather_late_sums(task, late_terms_of_segment, plan->segments);
    finish_panel(task);
    if (!rows->is_pending)
        emit_segments(task, 0, plan->segments);
}

static void run_panels(void *shared_plan, int64_t chunk, int thread, chunk_totals *totals) {
    const row_plan *plan = shared_plan;
    if (is_interrupted(plan->interrupts, thread))
        return;
    panel panels[2];
    int64_t first = chunk * plan->chunk_panels;
    int64_t count = smaller(plan->chunk_panels, plan->panels - first);
    for (int64_t done = 0; done < count; done++) {
        panel *rows = &panels[plan->overlaps ? done % 2 : 0];
        open_panel(plan, rows, first + done, done < (plan->overlaps ? 2 : 1));
        bool has_next = done + 1 < count && rows->first + 2 * rows->count <= plan->rows;
        run_panel(&(panel_task){plan, rows, thread},
                  plan->overlaps && done ? &panels[1 - done % 2] : NULL, has_next);
        write_losses(plan, rows, totals);
    }
    if (plan->streams)
        finish_streaming();
}

// Split panels take the same steps, with a wait for all threads after each pass.

typedef struct {
    const row_plan *plan;
    panel *panels;
    panel_stats *parts; // of each panel in turn
    row_pass pass;
} split_panels;

static void run_part(void *shared, int64_t number, int thread) {
    const split_panels *split = shared;
    const row_plan *plan = split->plan;
    panel_task task = {plan, &split->panels[number / plan->parts], thread};
    panel_stats *own = &split->parts[number];
    int64_t first = number % plan->parts * plan->part_segments;
    int64_t end = smaller(first + plan->part_segments, plan->segments);
    if (split->pass == MAXIMA_PASS) {
        clear_maxima(own->max, task.rows, MOST_SOFTMAXES);
        find_maxima_of(&task, first, end, own->max);
    } else if (split->pass != EMIT_PASS) {
        term_source *leaf = split->pass == LATE_PASS ? late_terms_of_segment : terms_of_segment;
        clear_terms(&own->terms, task.rows);
        add_pairwise(&task, leaf, first, end - first, &own->terms);
    } else {
        emit_segments(&task, first, end);
        finish_streaming();
    }
}

static void terms_of_own_part(const panel_task *task, int64_t part, panel_terms *terms) {
    FOR_EACH_ROW_VECTOR(task->rows)
    store_terms(terms, row, load_terms(&task->parts[part].terms, row));
}

static void write_split_losses(void *shared, int64_t chunk, int thread, chunk_totals *totals) {
    (void)thread;
    const split_panels *split = shared;
    const row_plan *plan = split->plan;
    int64_t end = smaller((chunk + 1) * plan->chunk_panels, plan->panels);
    for (int64_t number = chunk * plan->chunk_panels; number < end; number++)
        write_losses(plan, &split->panels[number], totals);
}

static bool run_split_panels(context *ctx, const row_plan *plan, chunk_totals *all) {
    const row_job *job = plan->job;
    int64_t tasks = plan->panels * plan->parts;
    split_panels split = {plan, cpu_scratch(ctx, plan->panels * (int64_t)sizeof(panel)),
                          cpu_scratch(ctx, tasks * (int64_t)sizeof(panel_stats)), MAXIMA_PASS};
    if (!split.panels || !split.parts)
        return false;
    for (int64_t number = 0; number < plan->panels; number++)
        open_panel(plan, &split.panels[number], number, true);
    if (plan->reads[MAXIMA_PASS])
        parallel_for(tasks, plan->threads, run_part, &split);
    for (int64_t task = 0; plan->reads[MAXIMA_PASS] && task < tasks; task++) {
        panel *rows = &split.panels[task / plan->parts];
        for (int side = 0; side < softmaxes_of(job->op); side++)
            FOR_EACH_ROW_VECTOR(rows) {
                raise_to(rows->stats.max[side] + row, load(split.parts[task].max[side] + row));
            }
    }
    row_pass last = plan->reads[LATE_PASS] ? LATE_PASS : MEASURE_PASS;
    for (split.pass = MEASURE_PASS; split.pass <= last; split.pass++) {
        if (plan->reads[split.pass])
            parallel_for(tasks, plan->threads, run_part, &split);
        for (int64_t number = 0; number < plan->panels; number++) {
            panel_task task = {plan, &split.panels[number], 0, split.parts + number * plan->parts};
            if (split.pass == LATE_PASS)
                gather_late_sums(&task, terms_of_own_part, plan->parts);
            else
                gather_terms(&task, terms_of_own_part, plan->parts);
            if (split.pass == last)
                finish_panel(&task);
        }
    }
    split.pass = EMIT_PASS;
    if (job->emitted)
        parallel_for(tasks, plan->threads, run_part, &split);
    return parallel_totals(ctx, plan->chunks, 1, write_split_losses, &split, all);
}

static bool run(context *ctx, row_plan *plan, chunk_totals *all) {
    return plan->parts > 1
               ? run_split_panels(ctx, plan, all)
               : parallel_totals(ctx, plan->chunks, plan->threads, run_panels, plan, all);
}

const row_kernels KERNEL_TABLE(rows) = {run, LANES, STRIP_ROWS};
