// Drives the kernels of cpu/kernels/loss_sums.c within an elementwise pass.
#include "cpu/map_plan.h"

static bool is_converted_in_loop(const map_plan *plan, const operand *array) {
    return array->present && plan->real_size == 4 &&
           (array->flat.type == DT_FLOAT16 || array->flat.type == DT_BFLOAT16);
}

// Where the lean kernel can use an operand as it is, or NULL.
static char *summable_in_place(const map_plan *plan, const operand *array, int64_t start,
                               int64_t count) {
    return array->direct || is_converted_in_loop(plan, array)
               ? dense_stretch(&array->flat, start, count)
               : NULL;
}

// The general kernel may have to follow, so a derivative goes over an input only afterwards.
static char *writable_in_place(const map_plan *plan, const operand *output, int64_t start,
                               int64_t count) {
    for (int i = 0; i < plan->arity.arrays; i++)
        if (plan->inputs[i].present && plan->inputs[i].flat.data == output->flat.data)
            return NULL;
    return summable_in_place(plan, output, start, count);
}

static int count_inputs(const loss_job *job) { return 2 + has_extra_array(job->formula); }
static int count_derivatives(const loss_job *job) {
    return (job->grad != NULL) + (job->hess != NULL);
}

void plan_lean_sum(map_plan *plan, const loss_job *summed) {
    plan->summed = summed;
    plan->lean_sum = NULL;
    if (!summed)
        return;
    bool converts = is_converted_in_loop(plan, &plan->inputs[0]) ||
                    is_converted_in_loop(plan, &plan->inputs[1]);
    bool is_plain = !summed->has_upstream && (summed->formula < FIRST_TABLE_LOSS || !converts);
    sum_form form = !summed->grad  ? SUM_ALONE
                    : !is_plain    ? ANY_SUM
                    : summed->hess ? SUM_AND_HESS
                                   : SUM_AND_GRAD;
    const loss_sum_kernels *sums = plan->kernels->loss_sums;
    bool squares = summed->formula == LOSS_sigmoid_focal_loss && summed->options[FOCAL_GAMMA] == 2;
    plan->lean_sum = (squares ? sums->squared_focal : sums->by_loss[summed->formula])[form];
    plan->ignores_valid_targets = isnan(summed->ignored) || ignores_a_valid_target(summed);

    bool is_in_place = plan->size > plan->tile_size && !plan->band_width;
    for (int i = 0; is_in_place && i < count_inputs(summed); i++)
        is_in_place = summable_in_place(plan, &plan->inputs[i], 0, plan->size);
    for (int i = 0; is_in_place && i < count_derivatives(summed); i++)
        is_in_place = writable_in_place(plan, &plan->outputs[1 + i], 0, plan->size);
    plan->sums_without_tiles = is_in_place;
}

int64_t sum_stretch(const map_plan *plan, tile_set *tiles, int64_t start, int64_t count) {
    summed_stretch work = {.upstream = plan->summed->upstream.constant,
                           .ignores_valid_targets = plan->ignores_valid_targets,
                           .attributes = plan->job->attributes,
                           .count = count};
    for (int i = 0; i < count_inputs(plan->summed); i++) {
        const operand *input = &plan->inputs[i];
        const char *own = summable_in_place(plan, input, start, count);
        work.inputs[i] = own ? own : stage_input(plan, input, tiles->inputs[i], start, count);
        work.types[i] = own ? input->flat.type : plan->job->compute;
    }
    const operand *targets = &plan->inputs[1];
    const char *next =
        work.inputs[1] == tiles->inputs[1] && targets->present && start + count < plan->size
            ? dense_stretch(&targets->flat, start + count, 1)
            : NULL;
    work.coming_targets = next ? next : work.inputs[1];
    work.coming_target_size = dtype_size(next ? targets->flat.type : work.types[1]);
    int derivatives = count_derivatives(plan->summed);
    for (int i = 0; i < derivatives; i++) {
        const operand *output = &plan->outputs[1 + i];
        char *own = writable_in_place(plan, output, start, count);
        work.derivatives[i] = own ? own : tiles->outputs[1 + i];
        work.derivative_types[i] = own ? output->flat.type : plan->job->compute;
        work.streams[i] = own && plan->streams && bytes_to_cache_line(own) == 0;
    }
    int64_t done = plan->lean_sum(&work, &tiles->lean);
    for (int i = 0; done && i < derivatives; i++)
        if (work.derivatives[i] == tiles->outputs[1 + i])
            write_reals(plan->kernels, &plan->outputs[1 + i].flat, start, count,
                        work.derivatives[i]);
    return done;
}

void add_lean_totals(const map_plan *plan, chunk_totals *totals, lean_totals *lean) {
    plan->kernels->tiles->accumulate(&totals->sum, lean->reals, reals_in(plan, sizeof lean->reals));
    total_add(&totals->count, (double)lean->count);
}
