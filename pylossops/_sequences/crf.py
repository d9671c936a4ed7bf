"""The linear-chain conditional random field."""

from collections.abc import Sequence

from .. import _lossops
from .._declarations import chosen_names, differentiates
from .._types import Array, ArrayLike, Reduction
from .._warnings import warn

__all__ = ["crf_decode", "crf_loss", "crf_marginals"]

DIFFERENTIATED = ("emissions", "transitions", "start", "end")


@differentiates(*DIFFERENTIATED, items=lambda shape, options: shape[:-2])
def crf_loss(
    emissions: ArrayLike, tags: ArrayLike, transitions: ArrayLike,
    *, start: ArrayLike | None = None, end: ArrayLike | None = None, mask: ArrayLike | None = None,
    ignore_index: int | None = -100, wrt: str | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None, reduction: Reduction = "mean",
    return_grad: bool = False, out_grad: ArrayLike | None = None, device: str | None = None,
    validate: bool = True,
) -> Array:  # fmt: skip
    """``-log P(tags)`` of each sequence, and on request the gradients for all four arrays.

    A path's score is the sum of its emissions and transitions, and of its first tag's ``start`` and
    its last tag's ``end``. ``P`` is the softmax of the scores of all paths. Any score may be
    ``-inf``. Tags that those forbid have loss ``inf`` and gradients of 0. The keywords that are not
    listed below are those of `cross_entropy`.

    Args:
        emissions: ``(N, T, K)`` for ``N`` sequences, ``T`` steps and ``K`` tags, or ``(T, K)``.
        tags: The right tag of each step.
        transitions: ``(K, K)``. ``transitions[i, j]`` scores a step from tag ``i`` to tag ``j``.
        start: ``(K,)``, as is ``end``. None means 0.
        mask: Shaped like ``tags``. A step where it is False, or whose tag is ``ignore_index``, is
            taken out and its neighbours are joined. That serves padding and sub-word tokens.
        wrt: The names of the arrays whose gradients to compute. None means all.
        reduction: ``"mean"`` is over the sequences that have a step.
        return_grad: True gives the loss and a tuple of the gradients for ``emissions``,
            ``transitions``, ``start`` and ``end``. It is None if not given or not in ``wrt``.

    Raises:
        ValueError: A shape does not fit, a tag is neither one of the ``K`` nor ``ignore_index``,
            the mask has a value other than 0 and 1, or the weights are refused as in `mse_loss`.
        TypeError: An array is not of real numbers.

    >>> loss, grads = crf_loss([[0.0, 0.0], [0.0, 0.0]], [0, 1], [[0, 1], [0, 0]], return_grad=True)
    >>> round(float(loss), 4), grads[1].round(4).tolist()
    (0.7437, [[0.1749, -0.5246], [0.1749, 0.1749]])
    """
    names = chosen_names("crf_loss", wrt, DIFFERENTIATED)
    given = dict(zip(DIFFERENTIATED, (emissions, transitions, start, end), strict=True))
    wanted = [name in names and given[name] is not None for name in DIFFERENTIATED]
    results = _lossops.crf_loss(
        emissions, tags, transitions, start, end, mask, ignore_index,
        sum(each << bit for bit, each in enumerate(wanted)), sample_weight, reduction, return_grad,
        out_grad, validate, None, device,
    )  # fmt: skip
    if not return_grad:
        if wrt is not None:
            warn("crf_loss", "wrt has no effect without return_grad=True")
        return results
    loss, *grads = results if any(wanted) else (results,)
    return loss, tuple(grads.pop(0) if each else None for each in wanted)


def crf_decode(
    emissions: ArrayLike, transitions: ArrayLike,
    *, start: ArrayLike | None = None, end: ArrayLike | None = None, mask: ArrayLike | None = None,
    device: str | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """``(tags, score)`` of each sequence's best path. The arguments are those of `crf_loss`.

    A masked step has the tag -100. Ties go to the lowest tag, from the last step backwards. With no
    possible path, the tags are -100 and the score is ``-inf``.

    >>> tags, score = crf_decode([[2.0, 0.0], [0.0, 1.0]], [[0, -9], [0, 0]])
    >>> tags.tolist(), float(score)
    ([0, 0], 2.0)
    """
    results: tuple[Array, Array] = _lossops.crf_decode(
        emissions, transitions, start, end, mask, None, device
    )
    return results


def crf_marginals(
    emissions: ArrayLike, transitions: ArrayLike,
    *, start: ArrayLike | None = None, end: ArrayLike | None = None, mask: ArrayLike | None = None,
    device: str | None = None,
) -> Array:  # fmt: skip
    """Each tag's probability at each step. The arguments are those of `crf_loss`.

    They are 0 at a masked step, and in a sequence that has no possible path.

    >>> crf_marginals([[0.0, 0.0], [0.0, 0.0]], [[0, -float("inf")], [0, 0]]).round(4).tolist()
    [[0.3333, 0.6667], [0.6667, 0.3333]]
    """
    return _lossops.crf_marginals(emissions, transitions, start, end, mask, None, device)
