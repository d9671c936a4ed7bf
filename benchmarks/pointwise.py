"""The rows for each loss of tools/pointwise/table.py."""

from functools import partial

import numpy as np

import pylossops
from tools.pointwise.row import Loss
from tools.pointwise.table import LOSSES

from .floor import floors
from .harness import Case, Contest, Work

WORK = {False: "mean loss and gradient", True: "mean loss, gradient and Hessian"}
IN_SIGMOID_LOSS = ("binary_cross_entropy_with_logits", False)
ROWS = {
    f"`{loss}`, {work}": (loss, with_hess)
    for loss in LOSSES
    for with_hess, work in WORK.items()
    if (loss.name, with_hess) != IN_SIGMOID_LOSS
}


def contest(loss: Loss, with_hess: bool) -> Contest:
    x, t = loss.batch((2**20,), np.float32)

    def peers() -> dict[str, Work]:
        from .peers.pointwise import loss_peers

        return loss_peers(loss, with_hess, x, t)

    ours = partial(getattr(pylossops, loss.name), x, t, return_grad=True, return_hess=with_hess)
    out = [np.zeros_like(x) for _ in range(1 + with_hess)]
    moves = {} if with_hess else floors(out[0], x, t)  # a floor writes one array
    return Contest(ours, peers, partial(ours, out=(None, *out)), moves, 2e-3)


def call_overhead(loss: Loss) -> Contest:
    x, t = loss.batch((64,), np.float32)
    function, add = getattr(pylossops, loss.name), np.add
    yardstick: dict[str, Work] = {"`numpy.add`": lambda: add(x, t)}
    return Contest(lambda: function(x, t, return_grad=True), yardstick.copy, tolerance=None)


CASES = [
    *(
        Case(f"{work}, 2^20", loss.speedup, partial(contest, loss, with_hess))
        for work, (loss, with_hess) in ROWS.items()
    ),
    *(Case(f"`{loss}`, {WORK[False]}, 64", 0.33, partial(call_overhead, loss)) for loss in LOSSES),
]
