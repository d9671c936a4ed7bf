"""Deals whole logits out to a team, and holds the joined results to the documented bound."""

import numpy as np

import pylossops
from pylossops import distributed
from tests.oracle import check_call
from tests.rows.checks import check_training
from tests.support import BFLOAT16, as_tuple, assert_same_bits, compute_type
from tools.accuracy.row_inputs import factors, labels_for, probabilities_for

SINGLE = "c_softmax_with_cross_entropy"
MULTI = "c_softmax_with_multi_label_cross_entropy"


def on_host(array):
    if type(array).__module__ == "torch":
        name = str(array.dtype).removeprefix("torch.")
        return array.double().cpu().numpy().astype(BFLOAT16 if name == "bfloat16" else name)
    return array.numpy() if isinstance(array, pylossops.cuda.DeviceArray) else array


def the_same(losses):
    for loss in losses:
        assert_same_bits(loss, losses[0])
    return losses[0]


def joined(shards):
    return np.concatenate(shards, -1).astype(shards[0].dtype.name)


class Sharded:
    """Stands for `ops`. `place(array, rank)` makes a rank's own copy of each of its arrays."""

    def __init__(self, team, widths=None, place=lambda array, rank: array.copy(), in_place=False):
        self.team, self.widths, self.place, self.in_place = team, widths, place, in_place

    def _split(self, x):
        if self.widths is None:
            return np.array_split(x, self.team.size, -1)
        assert (len(self.widths), sum(self.widths)) == (self.team.size, x.shape[-1])
        return np.split(x, np.cumsum(self.widths)[:-1], -1)

    def _call(self, function, arguments, options, out, split=1):
        """The first `split` arguments are sharded. `out(shard)` is out= for a call in place."""
        shards = [self._split(array) for array in arguments[:split]]

        def work(rank):
            def own(value):
                is_array = isinstance(value, np.ndarray) and value.ndim
                return self.place(value, rank) if is_array else value

            mine = [own(value) for value in (*(each[rank] for each in shards), *arguments[split:])]
            keywords = {name: own(value) for name, value in options.items()}
            keywords["out"] = out(mine[0]) if self.in_place else None
            results = as_tuple(function(*mine, **keywords, device=self.team.device))
            assert keywords["out"] is None or any(result is mine[0] for result in results)
            assert all(type(each) is type(mine[0]) for each in results if len(each.shape))
            return [on_host(result) for result in results]

        return zip(*self.team.each(work), strict=True)

    def cross_entropy(self, x, target, axis=-1, return_grad=False, **options):
        assert axis == -1
        options |= {"group": self.team.group, "return_grad": return_grad}
        losses, *grads = self._call(
            distributed.cross_entropy,
            (x, target),
            options,
            lambda shard: (None, shard) if return_grad else None,
            split=2 if target.shape == x.shape and target.dtype.kind not in "biu" else 1,
        )
        return (the_same(losses), joined(*grads)) if return_grad else the_same(losses)

    def __getattr__(self, name):
        def forward(*arguments, **options):
            shards, losses = self._call(function, arguments, options, lambda shard: (shard, None))
            return joined(shards), the_same(losses)

        def backward(*arguments, **options):
            return joined(*self._call(function, arguments, options, lambda shard: shard))

        function = getattr(pylossops, name)
        return backward if name.endswith("_grad") else forward


def many_labels_for(x, count, ignored=0.2):
    rng, shape = np.random.default_rng(6), (*x.shape[:-1], count)
    return np.where(rng.random(shape) < ignored, -100, rng.integers(0, x.shape[-1], shape))


def check_single_label(ops, x, label, **options):
    p, loss = check_call(ops, SINGLE, x, label, **options)
    g = factors(loss.shape, x.dtype)
    check_call(ops, f"{SINGLE}_grad", p.astype(x.dtype), label, g, **options)


def check_multi_label(ops, x, label, weight=None, **options):
    """Summed and not."""
    weight = factors(label.shape, compute_type(x.dtype), seed=7) if weight is None else weight
    for summed in (True, False):
        options["sum_multi_label_loss"] = summed
        p, loss = check_call(ops, MULTI, x, label, weight, **options)
        g = factors(loss.shape, x.dtype)
        check_call(ops, f"{MULTI}_grad", p.astype(x.dtype), label, weight, g, **options)


def check_fused(ops, x):
    """distributed.cross_entropy on each kind of target."""
    labels, weight = labels_for(x, ignored=0.15), factors(x.shape[-1], compute_type(x.dtype))
    each_row = {"reduction": "none", "out_grad": factors(labels.shape, weight.dtype, seed=5)}
    check_training(ops, x, labels, loss_alone=True)
    check_training(ops, x, labels, weight=weight, label_smoothing=0.125, **each_row)
    if x.shape[-1] > 1:
        check_training(ops, x, probabilities_for(x), weight=weight, **each_row)


def check_every_op(ops, x):
    check_fused(ops, x)
    check_single_label(ops, x, labels_for(x, ignored=0.15))
    check_multi_label(ops, x, many_labels_for(x, 3))
