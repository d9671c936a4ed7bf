"""What each row's estimate must meet. docs/contributing/gpu.md gives the reasons."""

from collections.abc import Iterator

from benchmarks.gpu_work import Kind, Row

from .measure import Estimate

# What an H100 can issue, counted for each thread, in the time that its memory moves a byte.
PER_BYTE = 9.6
PER_BYTE_OF_SHORT_ROWS, PER_BYTE_OF_SPLIT_ROWS = 15, 20
ON_CHIP_BYTES = 224 * 1024  # a block's shared memory, less what the kernels declare
MOST_LAUNCHES, LEAST_BUSY_BLOCKS = 3, 128
# A row's unaligned ends move in narrower pieces, and in partly used sectors.
LEAST_WIDEST, LEAST_COALESCING, EXTRA_PASSES = 0.9, 0.5, 0.1

# Rows that cannot meet the usual budget. docs/contributing/gpu.md gives the reason for each.
OWN_BUDGETS: dict[str, float] = {
    "`asinh`, 2^26, bfloat16": 12,
    "`acosh`, 2^26, bfloat16": 13.5,
    "`atanh`, 2^26, bfloat16": 12.5,
    "`gelu`, 2^26, float64": 10,
    "Sigmoid mean loss and gradient, 2^26, `weight` for rows of 10, bfloat16": 11,
    "Sigmoid mean loss and gradient, 2^26, `sample_weight` for rows of 1024, float32": 10,
    "Sigmoid mean loss and gradient, 2^26, `sample_weight` for rows of 1024, bfloat16": 14,
    "`log_cosh_loss`, mean loss and gradient, 2^26, bfloat16": 10.5,
    "`log_cosh_loss`, mean loss, gradient and Hessian, 2^26, bfloat16": 11.5,
    "`poisson_loss`, mean loss, gradient and Hessian, 2^26, bfloat16": 10,
    "`tweedie_loss`, mean loss and gradient, 2^26, bfloat16": 14,
    "`tweedie_loss`, mean loss, gradient and Hessian, 2^26, bfloat16": 14,
    "`binary_cross_entropy`, mean loss and gradient, 2^26, bfloat16": 14,
    "`binary_cross_entropy`, mean loss, gradient and Hessian, 2^26, bfloat16": 13.5,
    "`sigmoid_focal_loss`, mean loss and gradient, 2^26, bfloat16": 13.5,
    "`sigmoid_focal_loss`, mean loss, gradient and Hessian, 2^26, bfloat16": 15,
    "Softmax mean loss, 65536 x 10, bfloat16": 21.5,
    "Softmax mean loss and gradient, 65536 x 10, bfloat16": 18.5,
    "With the Hessian, 4096 x 32000, bfloat16": 11,
    "With the Hessian, 4194304 x 10, bfloat16": 20.5,
    "With `softcap` and `z_loss`, 4096 x 32000, float32": 16.5,
    "With `softcap` and `z_loss`, 4096 x 32000, bfloat16": 27,
    "With `softcap` and `z_loss`, 4194304 x 10, float32": 24,
    "With `softcap` and `z_loss`, 4194304 x 10, bfloat16": 41.5,
    "Distillation, 4096 x 32000, float32": 11,
    "Distillation, 4096 x 32000, bfloat16": 16,
    "Distillation, 512 x 21 x 64 x 64, bfloat16": 23.5,
    "Jensen-Shannon, 4096 x 32000, bfloat16": 32,
    "`token_log_probs_grad`, 4096 x 32000, bfloat16": 12.5,
    "Dice, 2048 x 256 x 256, float32": 10.5,
    "Dice, 2048 x 256 x 256, bfloat16": 18,
    "Dice, a bool mask, 2048 x 256 x 256, float32": 13.5,
    "Dice, a bool mask, 2048 x 256 x 256, bfloat16": 22,
    "Dice, 4 x 512 x 512, bfloat16": 27.5,
    "Dice by channel, 4 x 4 x 256 x 256, bfloat16": 33.5,
}


def per_byte_budget(row: Row) -> float:
    usual = {Kind.SHORT_ROWS: PER_BYTE_OF_SHORT_ROWS, Kind.FEW_LONG_ROWS: PER_BYTE_OF_SPLIT_ROWS}
    return OWN_BUDGETS.get(row.name, usual.get(row.kind, PER_BYTE))


def _passes_allowed(row: Row) -> float:
    if row.kind is Kind.ELEMENTWISE:
        return 1
    if row.kind is not Kind.LONG_ROWS:
        return 2
    emits = row.ours.keywords.get("return_grad", True)
    return 2 if emits and next(iter(row.batch(1).values())).nbytes > ON_CHIP_BYTES else 1


def excesses(row: Row, found: Estimate) -> Iterator[str]:
    if found.per_byte > per_byte_budget(row):
        yield f"{found.per_byte:.2f} instructions a byte, over {per_byte_budget(row)}"
    passes, launches = _passes_allowed(row) + row.own_passes, MOST_LAUNCHES + row.own_passes
    if found.passes > passes + EXTRA_PASSES:
        yield f"{found.passes:.2f} passes over memory, over {passes}"
    if found.launches > launches or found.waits:
        yield f"{found.launches} launches and {found.waits} waits, over {launches} and 0"
    if row.kind in (Kind.ELEMENTWISE, Kind.LONG_ROWS) and found.widest < LEAST_WIDEST:
        yield f"only {found.widest:.0%} of the bytes move 16 at a time"
    if row.kind not in (Kind.ELEMENTWISE, Kind.POOLING) and found.coalescing < LEAST_COALESCING:
        yield f"accesses use only {found.coalescing:.0%} of their sectors"
    if row.kind is Kind.FEW_LONG_ROWS and found.busy_blocks < LEAST_BUSY_BLOCKS:
        yield f"only {found.busy_blocks} blocks have work"
