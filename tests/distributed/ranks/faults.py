"""Scenarios in which one rank is given something wrong, or something else than the others."""

import re

import numpy as np

import pylossops
from pylossops import distributed
from tests.support import as_tuple, assert_same_bits, f32
from tools.accuracy.row_inputs import factors, logits

from .scenarios import scenario
from .sharded import MULTI, SINGLE, the_same

FUSED = "distributed.cross_entropy"
X, LABELS, MANY = logits((3, 4)), np.array([0, 5, 2]), np.array([[0, 1], [5, 5], [2, -100]])
SEVERAL = (2, 3, 4)


def call(team, function, **changes):
    if function == FUSED:
        weight = factors(4 * team.size, "f4")
        arguments = {"target": LABELS, "group": team.group, "weight": weight, "return_grad": True}
    elif function == MULTI:
        arguments = {"label": MANY, "smooth_weight": factors(MANY.shape, "f4")}
    else:
        arguments = {"label": LABELS}
    op = distributed.cross_entropy if function == FUSED else getattr(pylossops, function)
    return op(**{"logits": X, "device": team.device, **arguments, **changes})


def losses(team, function, changes=lambda rank: {}):
    at = 0 if function == FUSED else 1
    return the_same(team.each(lambda i: as_tuple(call(team, function, **changes(i)))[at]))


def expect(team, faults, odd_ranks=None, **common):
    """Each fault, on one rank, raises on all, changes no input, and does not spoil the next call.

    The rank takes turns. A pattern's {rank} is that rank, or 1 where it is rank 0.
    """
    functions = sorted({fault[0] for fault in faults})  # a set's order differs between processes
    right = {function: losses(team, function) for function in functions}
    for turn, (function, changes, kind, pattern) in enumerate(faults):
        odd = odd_ranks or [(turn + 1) % team.size]

        def work(rank, function=function, changes=changes, odd=odd):
            x = X.copy()
            in_place = {"logits": x, "out": (None, x) if function == FUSED else (x, None)}
            try:
                return call(team, function, **in_place | common | (changes if rank in odd else {}))
            finally:
                assert x.tobytes() == X.tobytes(), "the logits were changed"

        for rank, error in enumerate(team.outcomes(work)):
            about = f"{function} with {changes} on ranks {odd} gave {error!r} on rank {rank}"
            assert type(error) is kind, about
            assert re.search(pattern.format(rank=odd[0] or 1), str(error)), about
            assert str(error).startswith(f"{function}(): "), about
            passed_on = rank not in odd and "the ranks disagree" not in str(error)
            assert (f"(): on rank {odd[0]}, " in str(error)) == passed_on, about
        assert_same_bits(losses(team, function), right[function])


@scenario(SEVERAL)
def a_bad_argument_on_one_rank(team):
    faults = [
        (FUSED, {"logits": X.astype("c8")}, TypeError, "logits has dtype complex64"),
        (FUSED, {"logits": None}, TypeError, "logits is None"),
        (FUSED, {"logits": 1.0}, ValueError, r"logits has shape \(\)"),
        (FUSED, {"target": LABELS[:2]}, ValueError, r"target has shape \(2,\)"),
        (FUSED, {"reduction": "average"}, ValueError, "reduction is 'average'"),
        (FUSED, {"label_smoothing": "0.1"}, TypeError, "label_smoothing has type str"),
        (FUSED, {"label_smoothing": 2}, ValueError, "label_smoothing is 2"),
        (FUSED, {"softcap": 0}, ValueError, "softcap is 0"),
        (FUSED, {"z_loss": "0.1"}, TypeError, "z_loss has type str"),
        (FUSED, {"sample_weight": np.ones(2)}, ValueError, r"sample_weight has shape \(2,\)"),
        (FUSED, {"weight": np.ones(4, "c8")}, TypeError, "weight has dtype"),
        (FUSED, {"out_grad": np.ones(2)}, ValueError, r"out_grad has shape \(2,\)"),
        (FUSED, {"device": "tpu"}, ValueError, "device is 'tpu'"),
        (FUSED, {"device": "cuda:99"}, pylossops.cuda.CudaError, "cuda:99|CUDA|GPU|driver"),
        (SINGLE, {"label": ["a", "b", "c"]}, TypeError, "label has dtype"),
        (SINGLE, {"ignore_index": 0.5}, TypeError, "ignore_index has type float"),
        (MULTI, {"smooth_weight": np.ones(3)}, ValueError, r"smooth_weight has shape \(3,\)"),
    ]
    expect(team, faults)


@scenario(SEVERAL)
def a_fault_that_shows_after_the_first_collective(team):
    faults = [
        (FUSED, {"out": (None, np.empty((3, 5), "f4"))}, ValueError, r"out.* shape \(3, 5\)"),
        (SINGLE, {"out": (np.broadcast_to(X, X.shape), None)}, ValueError, "out.* read-only"),
        (MULTI, {"out": (None, [0, 0, 0])}, TypeError, "out.* has type list"),
        (FUSED, {"weight": np.ones(4)}, ValueError, r"weight has shape \(4,\)"),
    ]
    expect(team, faults, validate=False)


@scenario(SEVERAL)
def a_wrong_place_in_the_ring(team):
    faults = [
        (SINGLE, {"nranks": 5}, ValueError, "nranks is 5, expected"),
        (SINGLE, {"rank": 4}, ValueError, "rank is 4 and nranks is 0, expected"),
        (MULTI, {"rank": -1}, ValueError, "rank is -1"),
        (MULTI, {"nranks": "2"}, TypeError, "nranks has type str"),
    ]
    expect(team, faults)
    expect(team, [(SINGLE, {"nranks": team.size}, ValueError, "rank is 0 and")], odd_ranks=[1])


def disagreement(function, about, **changes):
    pattern = f"the ranks disagree on {about}: rank 0 has .* and rank {{rank}} has"
    return function, changes, ValueError, pattern


@scenario(SEVERAL)
def ranks_that_disagree_on_arrays(team):
    wide = {"label": np.zeros((3, 900), int), "smooth_weight": np.ones((3, 900))}
    faults = [
        disagreement(FUSED, "the batch shape of logits", logits=X[:2], target=LABELS[:2]),
        disagreement(SINGLE, "the batch shape of logits", logits=X[None], label=LABELS[None]),
        disagreement(FUSED, "the dtype of logits", logits=X.astype("f8")),
        disagreement(SINGLE, "the dtype of logits", logits=X.astype("f2")),
        disagreement(FUSED, "target", target=[0, 99, 2]),
        disagreement(FUSED, "the kind of target", target=X * 0),
        disagreement(FUSED, "weight", weight=np.ones(4 * team.size)),
        disagreement(FUSED, "weight", weight=None),
        disagreement(FUSED, "sample_weight", sample_weight=np.ones(3)),
        disagreement(SINGLE, "label", label=LABELS[::-1]),
        disagreement(MULTI, "label", label=MANY[:, ::-1]),
        disagreement(MULTI, "smooth_weight", smooth_weight=np.ones((3, 2))),
        disagreement(MULTI, "the number of labels in a row", **wide),
    ]
    expect(team, faults)
    other_values = disagreement(FUSED, "sample_weight", sample_weight=[1, 0, 3])
    expect(team, [other_values], sample_weight=[1, 2, 3])


@scenario(SEVERAL)
def ranks_that_disagree_on_options(team):
    faults = [
        disagreement(FUSED, "ignore_index", ignore_index=None),
        disagreement(FUSED, "label_smoothing", label_smoothing=1e-300),
        disagreement(FUSED, "softcap", softcap=30),
        disagreement(FUSED, "z_loss", z_loss=1e-4),
        disagreement(FUSED, "reduction", reduction="sum"),
        disagreement(FUSED, "return_grad", return_grad=False),
        disagreement(FUSED, "validate", validate=False),
        disagreement(SINGLE, "ignore_index", ignore_index=-1),
        disagreement(MULTI, "sum_multi_label_loss", sum_multi_label_loss=False),
    ]
    expect(team, faults)
    expect(team, [disagreement(FUSED, "softcap", softcap=50)], softcap=30, validate=False)
    for error in team.outcomes(lambda rank: call(team, MULTI if rank else SINGLE)):
        assert f"the function: rank 0 has {SINGLE} and rank 1 has {MULTI}," in str(error)


@scenario(SEVERAL)
def bad_values_on_every_rank(team):
    classes = 4 * team.size
    faults = [
        (FUSED, {"target": [0, classes, 2]}, ValueError, rf"is {classes} at position \(1,\)"),
        (SINGLE, {"label": [0, 1, -1]}, ValueError, rf"-1 at position \(2,\).* {classes - 1}"),
        (MULTI, {"label": MANY + 0.5}, ValueError, r"is 0.5 at position \(0, 0\)"),
        # Each shard sums to 1, and so the rows do not.
        (FUSED, {"target": X * 0 + 0.25}, ValueError, r"position \(0,\) that is not probabilities"),
    ]
    expect(team, faults, odd_ranks=range(team.size))


@scenario(SEVERAL)
def a_bad_probability_in_one_shard(team):
    def work(rank):
        target = np.full((3, 4), 0.25 / team.size, "f4")
        target[2, :2] += f32([-0.5, 0.5]) * (rank == 1)  # the sum stays 1
        return call(team, FUSED, target=target)

    for error in team.outcomes(work):
        assert type(error) is ValueError
        assert "position (2,) that is not probabilities" in str(error)


@scenario(SEVERAL)
def ranks_agree_by_value(team):
    weight = factors(4 * team.size, "f8")
    others = {
        "target": f32([[-0.0], [5], [2]]),
        "weight": weight.tolist(),
        "ignore_index": np.int8(-100),
        "label_smoothing": 0,
        "reduction": np.str_("mean"),
        "return_grad": 1,
        "validate": np.True_,
    }
    assert_same_bits(losses(team, FUSED, lambda i: others if i else {}), losses(team, FUSED))
    given = [
        {"softcap": 30.0, "z_loss": 1.0, "sample_weight": np.full(3, 2.0)},
        {"softcap": 30, "z_loss": np.float32(1), "sample_weight": [2, 2, 2]},
    ]
    losses(team, FUSED, lambda i: given[i % 2])
    label = {"label": MANY.astype(">i4", order="F")}
    assert_same_bits(losses(team, MULTI, lambda i: label if i else {}), losses(team, MULTI))
