// Drives an elementwise kernel. Kernels see only whole vectors of the compute type: any other
// operand is gathered, converted, broadcast or padded through a tile on the way.
#include "cpu/map_plan.h"
#include "cpu/thread_pool.h"

#include <stdlib.h>

enum {
    MIN_CHUNK_BYTES = 32 * 1024,
    LEAN_CHUNK_BYTES = 128 * 1024, // if that leaves LEAST_CHUNKS for the threads to share
    LEAST_CHUNKS = 32,
    // An operand that lies the other way round is met in blocks, which use all of its cache lines.
    BAND_ROWS = 32,
    BAND_COLUMNS = 128,
    // A result this large would not stay in the caches, so writing it need not read it in first.
    STREAMED_FROM_BYTES = 32 << 20,
};

static void unroll_repeating_inputs(const map_plan *plan, tile_set *tiles, int64_t count) {
    int64_t span = reals_in(plan, padded_bytes(plan, smaller(count, plan->tile_size)));
    for (int i = 0; i < plan->arity.arrays; i++) {
        const operand *input = &plan->inputs[i];
        char *tile = tiles->inputs[i];
        if (!input->present) {
            plan->kernels->tiles->fill(tile, plan->job->inputs[i].constant, span);
        } else if (input->period) {
            read_reals(plan->kernels, tile, &input->flat, 0, input->period);
            int64_t wanted = (span + input->period) * plan->real_size;
            for (int64_t filled = input->period * plan->real_size; filled < wanted; filled *= 2)
                memcpy(tile + filled, tile, (size_t)smaller(filled, wanted - filled));
        }
    }
}

static int64_t first_nan(const map_plan *plan, const char *tile) {
    int64_t i = 0;
    while (!isnan(element_value(tile + i * plan->real_size, plan->job->compute, false)))
        i++;
    return i;
}

static void run_tile(const map_plan *plan, tile_set *tiles, chunk_totals *totals, int64_t start,
                     int64_t count) {
    const map_job *job = plan->job;
    map_stretch work = {.attributes = job->attributes, .bytes = padded_bytes(plan, count)};
    for (int i = 0; i < plan->arity.arrays; i++)
        work.inputs[i] = stage_input(plan, &plan->inputs[i], tiles->inputs[i], start, count);
    for (int i = 0; i < plan->arity.outputs; i++) {
        char *own = usable_in_place(plan, &plan->outputs[i], start, count);
        work.outputs[i] = own ? own : tiles->outputs[i];
        work.streams[i] = own && plan->streams && bytes_to_cache_line(own) == 0;
    }
    plan->kernels->map->ops[job->op](&work);
    for (int i = 0; i < plan->arity.outputs; i++)
        if (plan->outputs[i].present && work.outputs[i] == tiles->outputs[i])
            write_reals(plan->kernels, &plan->outputs[i].flat, start, count, tiles->outputs[i]);

    if (plan->wanted & SUMS)
        plan->kernels->tiles->accumulate(&totals->sum, tiles->outputs[0], count);
    if (plan->wanted & COUNTS) {
        // NOLINTNEXTLINE(*ArrayBound): every op has an output
        char *counts = tiles->outputs[plan->arity.outputs - 1];
        plan->kernels->tiles->accumulate(&totals->count, counts, count);
        if (isnan(totals->count.shrunk.sum) && totals->first_bad == NO_POSITION)
            totals->first_bad = start + first_nan(plan, counts);
    }
}

// Runs a tile, or perhaps more of the elements up to `end`. Returns how many.
static int64_t advance(const map_plan *plan, tile_set *tiles, chunk_totals *totals, int64_t start,
                       int64_t count, int64_t end) {
    int64_t block = reals_in(plan, BLOCK_BYTES);
    int64_t done = 0;
    if (plan->lean_sum && (count & -block) == count)
        done = sum_stretch(plan, tiles, start,
                           plan->sums_without_tiles ? (end - start) & -block : count);
    if (!done)
        run_tile(plan, tiles, totals, start, count);
    return done ? done : count;
}

static void run_span(const map_plan *plan, tile_set *tiles, chunk_totals *totals, int64_t start,
                     int64_t end) {
    int64_t block = reals_in(plan, BLOCK_BYTES);
    while (start < end) {
        int64_t count = plan->needs_tiles ? smaller(plan->tile_size, end - start) : end - start;
        if (plan->row_width)
            count = smaller(count, plan->row_width - start % plan->row_width);
        if (count > block && (plan->row_width || !plan->needs_tiles || plan->lean_sum))
            count &= -block;
        start += advance(plan, tiles, totals, start, count, end);
    }
}

static void run_bands(const map_plan *plan, tile_set *tiles, chunk_totals *totals, int64_t start,
                      int64_t end) {
    int64_t width = plan->band_width;
    for (int64_t band = start; band < end; band += BAND_ROWS * width)
        for (int64_t column = 0; column < width; column += BAND_COLUMNS)
            for (int64_t row = band; row < smaller(band + BAND_ROWS * width, end); row += width)
                advance(plan, tiles, totals, row + column, smaller(BAND_COLUMNS, width - column),
                        end);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread, chunk_totals *totals) {
    (void)thread;
    map_plan *plan = shared_plan;
    if (atomic_load_explicit(&plan->gave_up, memory_order_relaxed))
        return;
    int64_t after_head = plan->head + chunk * plan->chunk_size;
    int64_t start = chunk ? after_head : 0;
    int64_t end = smaller(after_head + plan->chunk_size, plan->size);
    tile_set tiles;
    if (plan->lean_sum)
        tiles.lean = (lean_totals){0};
    unroll_repeating_inputs(plan, &tiles, end - start);
    if (start < after_head)
        run_tile(plan, &tiles, totals, 0, plan->head);
    (plan->band_width ? run_bands : run_span)(plan, &tiles, totals, after_head, end);
    if (plan->lean_sum)
        add_lean_totals(plan, totals, &tiles.lean);
    if (plan->streams)
        finish_streaming();
    if (plan->wanted & GIVES_UP && total_over(&totals->count, 1) != (double)(end - start))
        plan->gave_up = true;
}

// Lets an operand of several axes change how the whole job is walked: row by row if its rows can be
// used in place, or in bands if it lies the other way round.
static void choose_walk(map_plan *plan, const operand *planned) {
    int last = planned->flat.ndim - 1;
    int64_t width = planned->flat.shape[last];
    int64_t column_step = planned->flat.strides[last];
    int64_t row_step = planned->flat.strides[last - 1];
    if (planned->direct && column_step == plan->real_size && width * column_step > MAX_PERIOD_BYTES)
        plan->row_width = width;
    bool transposed = llabs(column_step) >= CACHE_LINE && row_step && llabs(row_step) < CACHE_LINE;
    if (transposed && width > 2 * BAND_COLUMNS && !plan->job->in_c_order)
        plan->band_width = width;
}

static void plan_operand(map_plan *plan, operand *planned, const view *array, const int order[]) {
    planned->present = array != NULL;
    planned->direct = array && array->type == plan->job->compute;
    planned->period = 0;
    plan->needs_tiles |= !planned->direct;
    if (!array)
        return;
    view *flat = &planned->flat;
    view_flatten(flat, array, plan->job->shape, order, plan->job->shape->ndim);
    plan->needs_tiles |= !view_is_run(flat);
    if (flat->ndim > 1)
        choose_walk(plan, planned);
    if (flat->strides[0] == 0 && flat->shape[0] > 1) {
        int64_t period = plan->size / flat->shape[0];
        planned->period = period <= reals_in(plan, MAX_PERIOD_BYTES) ? period : 0;
    }
}

static void plan_map(map_plan *plan, const map_job *job, int64_t size, int wanted) {
    plan->job = job;
    plan->kernels = kernels_for(job->compute);
    plan->arity = arity_of(job->op);
    plan->real_size = dtype_size(job->compute);
    plan->wanted = wanted;
    plan->size = size;
    plan->head = plan->row_width = plan->band_width = 0;
    plan->needs_tiles = false;
    plan->streams = size >= reals_in(plan, STREAMED_FROM_BYTES);
    plan->tile_size = reals_in(plan, TILE_BYTES);
    plan->chunk_size =
        larger(reals_in(plan, MIN_CHUNK_BYTES), round_up(divide_up(size, MAX_CHUNKS), TILE_BYTES));
    atomic_init(&plan->gave_up, false);

    int order[MAX_DIMS];
    visiting_order(job->shape, job->in_c_order, order);
    for (int i = 0; i < plan->arity.arrays; i++)
        plan_operand(plan, &plan->inputs[i], job->inputs[i].array, order);
    for (int i = 0; i < plan->arity.outputs; i++)
        plan_operand(plan, &plan->outputs[i], job->outputs[i], order);

    // Only whole lines are streamed, and NumPy's arrays start within one. A sum's order, though,
    // must not depend on an address.
    if (plan->band_width)
        plan->chunk_size = round_up(plan->chunk_size,
                                    smaller(BAND_ROWS, size / plan->band_width) * plan->band_width);
    else if (plan->streams && job->outputs[0] && !(wanted & SUMS))
        plan->head = reals_in(plan, bytes_to_cache_line(job->outputs[0]->data));
}

bool cpu_map_totals(context *ctx, const map_job *job, int wanted, const loss_job *summed,
                    chunk_totals *totals) {
    int64_t size = view_size(job->shape);
    *totals = NO_TOTALS;
    if (size == 0 || (!wanted && try_small_map(job, size)))
        return true;
    map_plan plan;
    plan_map(&plan, job, size, wanted);
    plan_lean_sum(&plan, summed);
    // A chunk's start is not prefetched, which the short formulas feel.
    if (plan.lean_sum && !plan.band_width) {
        int64_t share = larger(size / LEAST_CHUNKS & -plan.tile_size, 1);
        plan.chunk_size =
            larger(plan.chunk_size, smaller(reals_in(&plan, LEAN_CHUNK_BYTES), share));
    }
    if (size <= plan.chunk_size) {
        run_chunk(&plan, 0, 0, totals);
        return true;
    }
    int64_t chunks = divide_up(size - plan.head, plan.chunk_size);
    return parallel_totals(ctx, chunks, threads_for(chunks), run_chunk, &plan,
                           wanted ? totals : NULL);
}
