"""What every team must get right, whether its ranks are threads or processes."""

import numpy as np

import pylossops
from tests.rows.checks import check_training
from tests.rows.training_checks import SHARDED_FORMS
from tests.support import FLOATS, LAYOUTS, REDUCTIONS, assert_printed, assert_same_bits, f32, inf
from tools.accuracy.row_inputs import factors, labels_for, logits

from .sharded import (
    Sharded,
    check_every_op,
    check_fused,
    check_multi_label,
    check_single_label,
    many_labels_for,
    the_same,
)

SCENARIOS = {}  # by name, each with the team sizes that it suits


def scenario(sizes=(1, 2, 3, 4), table=SCENARIOS):
    def add(check):
        table[check.__name__] = check, sizes
        return check

    return add


@scenario()
def results_equal_those_of_one_process(team):
    check_every_op(Sharded(team), logits((2, 3, 12)))
    for dtype in FLOATS:
        x = logits((5, 600), dtype)
        check_training(Sharded(team), x, labels_for(x))
        check_single_label(Sharded(team), x, labels_for(x)[:, None])


@scenario()
def uneven_shards_with_weights_and_smoothing(team):
    widths = [300, 1, 17, 130][: team.size]  # short rows and long ones take different kernels
    x = logits((37, sum(widths)))
    options = {"weight": factors(sum(widths), "f4"), "label_smoothing": 0.25}
    check_fused(Sharded(team, widths), x)
    for reduction in REDUCTIONS:
        check_training(Sharded(team, widths), x, labels_for(x), reduction=reduction, **options)


@scenario()
def a_cap_z_loss_and_sample_weights(team):
    widths = [140, 1, 0, 17][: team.size]
    x = logits((9, sum(widths)))
    x[4, :140] = -inf if team.size > 1 else 0
    for form in SHARDED_FORMS.values():
        form.check(Sharded(team, widths), x)


@scenario(sizes=(2, 3, 4))
def empty_shards(team):
    for widths in ([0, 5, 0, 2], [7, 0, 3, 0]):
        widths = widths[: team.size]
        check_fused(Sharded(team, widths), logits((4, sum(widths))))


@scenario(sizes=(2, 3, 4))
def wholly_masked_shards(team):
    x = logits((team.size, team.size, 5))
    x[np.arange(team.size), np.arange(team.size)] = -inf  # another rank's in each row
    x = x.reshape(team.size, -1)
    check_every_op(Sharded(team), x)
    check_training(Sharded(team), x, x.argmax(1))


@scenario()
def ignored_labels(team):
    ops, x = Sharded(team), logits((4, 12))
    x[0] = np.nan
    labels = np.array([7, 0, 11, 7])  # the ignored label is a class of one rank
    check_training(ops, x, labels, ignore_index=7, label_smoothing=0.1)
    check_single_label(ops, x, labels, ignore_index=7)
    loss, grad = ops.cross_entropy(x, np.full(4, -100), return_grad=True)
    assert loss == 0
    assert not grad.any()


@scenario()
def multi_label_weights_that_do_not_sum_to_one(team):
    x = logits((6, 24))
    check_multi_label(Sharded(team), x, many_labels_for(x, 5), 3 * factors((6, 5), "f4"))


@scenario()
def no_rows(team):
    check_every_op(Sharded(team), np.zeros((0, 12), "f4"))


@scenario(sizes=(2, 3))
def each_rank_with_its_own_layout(team):
    layouts = [LAYOUTS[name] for name in ("dense", "fortran", "reversed")]
    ops = Sharded(team, place=lambda array, rank: layouts[rank](array), in_place=True)
    check_every_op(ops, logits((9, 31, 6), deviation=8))


@scenario(sizes=(2,))
def smoothing_sees_every_shard(team):
    ops = Sharded(team, [2, 2])
    loss = ops.cross_entropy(f32([[0, 1, 2, 3]]), np.array([3]), label_smoothing=0.1)
    assert_printed(loss, 0.590189699)


@scenario(sizes=(2,))
def uneven_shards_suit_only_the_fused_call(team):
    shards = [f32([[0, 1, 2]]), f32([[3, 4]])]
    assert_printed(Sharded(team, [3, 2]).cross_entropy(np.hstack(shards), np.array([3])), 1.4519144)
    for error in team.outcomes(lambda i: pylossops.c_softmax_with_cross_entropy(shards[i], [3])):
        assert type(error) is ValueError
        assert "3 classes on rank 0 and 2 on rank 1" in str(error)


@scenario(sizes=(1, 2))
def an_ignored_label_takes_its_weight_with_it(team):
    ops, label, weight = Sharded(team), [[0, -100]], [[2, 5]]
    p, loss = ops.c_softmax_with_multi_label_cross_entropy(f32([[0, 0]]), label, weight)
    assert_printed(loss, [[1.38629436]])
    grad = ops.c_softmax_with_multi_label_cross_entropy_grad(p, label, weight, 1.0)
    assert_printed(grad, [[-1, 1]])


@scenario()
def rank_and_nranks_may_be_spelled_out(team):
    x = logits((3, team.size, 4))

    def loss(rank, /, **place):
        return pylossops.c_softmax_with_cross_entropy(x[:, rank], [0, 3, 1], **place)[1]

    want = the_same(team.each(loss))
    assert_same_bits(the_same(team.each(lambda i: loss(i, rank=i, nranks=team.size))), want)
    assert_same_bits(the_same(team.each(lambda i: loss(i, rank=np.int32(i)))), want)
    # The others make no call, so this one would wait in vain if it used the ring.
    alone = team.each(lambda i: loss(0, nranks=1) if i == 0 else None)[0]
    assert_printed(alone, pylossops.reference.cross_entropy_with_softmax(x[:, 0], [0, 3, 1])[1])
