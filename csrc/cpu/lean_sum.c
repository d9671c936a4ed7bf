// Drives the kernels of cpu/kernels/loss_sums.c within an elementwise pass.
#include "cpu/map_plan.h"

void plan_lean_sum(map_plan *plan, const loss_job *summed) {
    plan->summed = summed;
    plan->lean_sum = NULL;
    if (!summed)
        return;
    sum_form form = !summed->grad                          ? SUM_ALONE
                    : summed->hess || summed->has_upstream ? SUM_AND_DERIVATIVES
                                                           : SUM_AND_GRAD;
    const loss_sum_kernels *sums = plan->kernels->loss_sums;
    bool squares = summed->formula == LOSS_sigmoid_focal_loss && summed->options[1] == 2;
    plan->lean_sum = squares ? sums->squared_focal : sums->by_loss[summed->formula][form];
    plan->ignores_valid_targets = isnan(summed->ignored) || ignores_a_valid_target(summed);
}

// Where the lean kernel can use an operand as it is, or NULL.
static char *summable_in_place(const map_plan *plan, const operand *array, int64_t start,
                               int64_t count) {
    bool converts = array->present && plan->real_size == 4 &&
                    (array->flat.type == DT_FLOAT16 || array->flat.type == DT_BFLOAT16);
    return array->direct || converts ? dense_stretch(&array->flat, start, count) : NULL;
}

static bool lies_over_an_input(const map_plan *plan, const operand *output) {
    bool found = false;
    for (int i = 0; i < plan->arity.arrays; i++)
        found |= plan->inputs[i].present && plan->inputs[i].flat.data == output->flat.data;
    return found;
}

// If this fails the general kernel follows, so a derivative goes over an input only afterwards.
bool sum_tile(const map_plan *plan, tile_set *tiles, chunk_totals *totals, int64_t start,
              int64_t count) {
    summed_stretch work = {.upstream = plan->summed->upstream.constant,
                           .masks = plan->ignores_valid_targets || tiles->has_ignored,
                           .attributes = plan->job->attributes,
                           .count = count};
    for (int i = 0; i < plan->arity.arrays; i++) {
        const operand *input = &plan->inputs[i];
        const char *own = summable_in_place(plan, input, start, count);
        work.inputs[i] = own ? own : stage_input(plan, input, tiles->inputs[i], start, count);
        work.types[i] = own ? input->flat.type : plan->job->compute;
    }
    int derivatives = (plan->summed->grad != NULL) + (plan->summed->hess != NULL);
    for (int i = 0; i < derivatives; i++) {
        const operand *output = &plan->outputs[1 + i];
        char *own =
            lies_over_an_input(plan, output) ? NULL : summable_in_place(plan, output, start, count);
        work.derivatives[i] = own ? own : tiles->outputs[1 + i];
        work.derivative_types[i] = own ? output->flat.type : plan->job->compute;
        work.streams[i] = own && plan->streams && bytes_to_cache_line(own) == 0;
    }
    tile_sum found = plan->lean_sum(&work);
    tiles->has_ignored |= found.count != (double)count;
    if (!isfinite(found.sum) || !isfinite(found.count))
        return false;
    for (int i = 0; i < derivatives; i++)
        if (work.derivatives[i] == tiles->outputs[1 + i])
            write_reals(plan->kernels, &plan->outputs[1 + i].flat, start, count,
                        work.derivatives[i]);
    total_add(&totals->sum, found.sum);
    total_add(&totals->count, found.count);
    return true;
}
