"""Stand-ins for `ops` that put a call's inputs or results in another layout."""

import numpy as np

from pylossops import reference
from tests.oracle import Through
from tests.support import as_tuple

WIDE_LOSSES = (
    "cross_entropy",
    "nll_loss",
    "softmax_focal_loss",
    "kl_div_with_logits",
    "js_div_with_logits",
    "softmax_entropy",
    "dice_loss",
)


def main_position(name):
    return 1 if name == "cross_entropy_with_softmax_grad" else 0


def with_inputs_in(layout, ops, main):
    """Moves the main operand, or else all of the other arrays."""

    def call(name, *arguments, **options):
        def moved(value, key):
            chosen = isinstance(value, np.ndarray) and (key == main_position(name)) == main
            return layout(value) if chosen and value.ndim else value

        arguments = [moved(value, i) for i, value in enumerate(arguments)]
        return getattr(ops, name)(*arguments, **{k: moved(v, k) for k, v in options.items()})

    return Through(call)


def with_results_in(layout, ops, over_the_input=False):
    def call(name, *arguments, **options):
        arguments, main = list(arguments), main_position(name)
        x, shapes = arguments[main], as_tuple(getattr(reference, name)(*arguments, **options))
        out = [layout(np.full(a.shape, 7, x.dtype)) if a.ndim else None for a in shapes]
        if name in WIDE_LOSSES and x.itemsize == 2:
            out[0] = None
        for i, each in enumerate(shapes):
            if over_the_input and each.shape == x.shape:
                out[i] = arguments[main] = layout(x)
        given = tuple(out) if len(out) > 1 else out[0]
        results = as_tuple(getattr(ops, name)(*arguments, out=given, **options))
        assert all(to is None or to is result for to, result in zip(out, results, strict=True))
        return tuple(result.astype(result.dtype.name) for result in results)

    return Through(call)


PLACEMENTS = {
    "logits": lambda layout, ops: with_inputs_in(layout, ops, main=True),
    "targets": lambda layout, ops: with_inputs_in(layout, ops, main=False),
    "out": with_results_in,
    "in place": lambda layout, ops: with_results_in(layout, ops, over_the_input=True),
}
