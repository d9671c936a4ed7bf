"""pylossops' training losses for PyTorch, with autograd.

`differentiable` makes any of them a function of tensors, and `patch_causal_lm` makes a Hugging Face
model use `causal_lm_loss`. The other names take the arguments of their namesakes in
``torch.nn.functional`` or ``torch.nn``. docs/pytorch.md lists what is supported and what differs.
"""

from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "pylossops.torch needs PyTorch, which is not installed: run `pip install torch`. The rest"
        " of pylossops works without it",
        name="torch",
    ) from None

from .._declarations import declaration_of as _declaration_of
from .._public_names import publish as _publish
from . import _checks, _legacy_operators  # noqa: F401  (the second defines operators)
from ._adapters import ADAPTERS as _ADAPTERS
from ._causal_lm import causal_lm_loss, patch_causal_lm
from ._conversion import as_operand as _as_operand
from ._entry import run_loss as _run_loss

__all__ = [
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CrossEntropyLoss",
    "binary_cross_entropy_with_logits",
    "causal_lm_loss",
    "cross_entropy",
    "ctc_loss",
    "differentiable",
    "linear_cross_entropy",
    "patch_causal_lm",
]


def differentiable(loss: _Callable[..., _Any]) -> _Callable[..., _Any]:
    """A training loss, or `token_log_probs` or its linear form, for tensors and with autograd.

    It takes the loss's own arguments, less ``return_grad``, ``return_hess``, ``out_grad``, ``wrt``,
    ``out`` and ``device``. The first tensor has a gradient, and so have a linear layer's weight and
    bias, a teacher's logits and a regression's target. Only those that autograd needs are computed.
    The loss of 16-bit input is float32. It works under ``torch.compile``, autocast,
    ``torch.func.grad`` and ``vmap``. The pointwise losses, and `pylossops.cross_entropy` without
    ``softcap`` or ``z_loss``, have second derivatives in eager mode. Any other derivative raises
    ``NotImplementedError``.

    Raises:
        TypeError: ``loss`` is none of those.

    >>> import pylossops
    >>> x = torch.tensor([1.0, 5.0], requires_grad=True)
    >>> differentiable(pylossops.huber_loss)(x, torch.zeros(2), delta=2.0).backward()
    >>> x.grad.tolist()
    [0.5, 1.0]
    """
    return _ADAPTERS[_declaration_of(loss).name]


vars(differentiable).update(_ADAPTERS)  # where pickle looks for them


def cross_entropy(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    validate: bool = True,
) -> torch.Tensor:
    """`pylossops.cross_entropy`, in place of ``torch.nn.functional.cross_entropy``.

    A row's loss is ``-sum(weight * q * log_softmax(input))``, where for ``C`` classes
    ``q = (1 - label_smoothing) * target + label_smoothing / C`` and a class label counts as its
    one-hot row. Unreduced, the loss has the shape of ``input`` without the class axis.

    Args:
        input: Logits of shape ``(C,)``, ``(N, C)`` or ``(N, C, D1, ..., Dk)``.
        target: Class numbers in the shape of the unreduced loss, or probabilities in the shape of
            ``input``, with none negative and each row summing to at most 1.05. One-hot integers or
            bools count as probabilities.
        weight: Shape ``(C,)``.
        size_average, reduce: PyTorch's deprecated way to say ``reduction``, which they override.
        ignore_index: Rows with this label have loss and gradient 0.
        reduction: ``"none"``, ``"sum"`` or ``"mean"``, which divides by the summed weights of the
            labels that are not ignored, or by the number of rows for probabilities.
        validate: False skips the checks of the target and weights and, on a GPU, the wait for them.
            A bad label then gives NaN.

    Raises:
        ValueError: A shape does not fit, a target is not as above, or an option is out of range.
        TypeError: An operand is not a tensor, or ``input`` is not of floats.
        NotImplementedError: ``target`` or ``weight`` needs a gradient.

    >>> logits = torch.zeros(2, 2, requires_grad=True)
    >>> loss = cross_entropy(logits, torch.tensor([0, -100]))
    >>> loss.backward()
    >>> round(loss.item(), 4), logits.grad.tolist()
    (0.6931, [[-0.5, 0.5], [0.0, 0.0]])
    """
    name = "cross_entropy"
    operands = {
        "logits": _checks.check_input(name, "input", input),
        "target": _checks.check_operand(name, "target", target),
    }
    if weight is not None:
        operands["weight"] = _checks.check_operand(name, "weight", weight)
    dtype = input.dtype
    if target.is_floating_point() and target.shape == input.shape:
        dtype = torch.promote_types(dtype, target.dtype)
        dtype = dtype if weight is None else torch.promote_types(dtype, weight.dtype)
    options = {
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
        "axis": 1 if input.ndim > 1 else 0,
        "reduction": _checks.chosen_reduction(size_average, reduce, reduction),
        "validate": validate,
    }
    return _checks.in_dtype(_run_loss(name, operands, options), dtype)


def binary_cross_entropy_with_logits(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: torch.Tensor | None = None,
    *,
    validate: bool = True,
) -> torch.Tensor:
    """`pylossops.binary_cross_entropy_with_logits`, in place of ``torch.nn.functional``'s.

    With ``sp(t) = log(1 + exp(t))``, an element's loss is
    ``weight * (pos_weight * target * sp(-input) + (1 - target) * sp(input))``.

    Args:
        input: Logits of any shape, which the unreduced loss also has.
        target: Values within 0.01 of [0, 1], with exactly the shape of ``input``. None are
            ignored, but one whose ``weight`` is 0 is not checked and adds 0.
        weight, pos_weight: Broadcast to ``input``.
        size_average, reduce: PyTorch's deprecated way to say ``reduction``, which they override.
        reduction: ``"none"``, ``"sum"`` or ``"mean"``.
        validate: False skips the check of the target and, on a GPU, the wait for it.

    Raises:
        ValueError: A shape does not fit, a target is not as above, or the reduction is unknown.
        TypeError: An operand is not a tensor, or ``input`` is not of floats.
        NotImplementedError: ``target``, ``weight`` or ``pos_weight`` needs a gradient.

    >>> logits = torch.zeros(2, requires_grad=True)
    >>> loss = binary_cross_entropy_with_logits(logits, torch.tensor([0.0, 1.0]))
    >>> loss.backward()
    >>> round(loss.item(), 4), logits.grad.tolist()
    (0.6931, [0.25, -0.25])
    """
    name = "binary_cross_entropy_with_logits"
    operands = {
        "logits": _checks.check_input(name, "input", input),
        "target": _checks.check_operand(name, "target", target),
    }
    for key, tensor in (("weight", weight), ("pos_weight", pos_weight)):
        if tensor is not None:
            operands[key] = _checks.check_operand(name, key, tensor)
    reduction = _checks.chosen_reduction(size_average, reduce, reduction)
    options = {"ignore_index": None, "reduction": reduction, "validate": validate}
    dtype = target.dtype if target.is_floating_point() else input.dtype  # PyTorch's rule
    return _checks.in_dtype(_run_loss(name, operands, options, like_target=True), dtype)


def ctc_loss(
    log_probs: torch.Tensor,
    targets: torch.Tensor,
    input_lengths: torch.Tensor | _Sequence[int],
    target_lengths: torch.Tensor | _Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> torch.Tensor:
    """`pylossops.ctc_loss` without its softmax, in place of ``torch.nn.functional.ctc_loss``.

    ``log_probs`` has shape ``(T, N, C)`` or ``(T, C)``, and is taken as it is. Its gradient is the
    true one, and behind a ``log_softmax`` gives the logits the gradient that PyTorch's does. The
    loss of 16-bit input is float32. To fuse the softmax too, use `differentiable`.

    Raises:
        ValueError: A shape does not fit, a label is the blank or no class, or a length is negative
            or too large.
        TypeError: ``log_probs`` is not a tensor of floats.

    >>> log_probs = torch.zeros(2, 1, 2).log_softmax(-1)
    >>> round(ctc_loss(log_probs, torch.tensor([[1]]), [2], [1]).item(), 4)
    0.2877
    """
    _checks.check_input("ctc_loss", "log_probs", log_probs)
    _checks.check_operand("ctc_loss", "targets", targets)
    if log_probs.ndim == targets.ndim == 2:
        targets = targets.squeeze(0)  # PyTorch takes a batch of one beside a single sequence
    lengths = [
        _as_operand("ctc_loss", name, values).reshape(-1)  # PyTorch takes any shape
        for name, values in (("input_lengths", input_lengths), ("target_lengths", target_lengths))
    ]
    return _ADAPTERS["ctc_loss"](
        log_probs, targets, *lengths, blank=blank, use_softmax=False, zero_infinity=zero_infinity,
        reduction=reduction,
    )  # fmt: skip


def linear_cross_entropy(
    input: torch.Tensor,
    linear_weight: torch.Tensor,
    target: torch.Tensor,
    *,
    linear_bias: torch.Tensor | None = None,
    weight: torch.Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    chunk_size: int | None = None,
    softcap: float | None = None,
    z_loss: float = 0.0,
    sample_weight: torch.Tensor | None = None,
) -> torch.Tensor:
    """`pylossops.linear_cross_entropy`, in place of ``torch.nn.functional``'s.

    It is `cross_entropy` of a linear layer, whose logits are never all held at once. ``input``,
    ``linear_weight`` and ``linear_bias`` have gradients. Under autocast the products are 16-bit,
    and the loss is float32.

    Args:
        input: Shape ``(..., H)``.
        linear_weight: Shape ``(C, H)``.
        target: Class numbers, in the shape of ``input`` without its last axis.
        ignore_index: None means -100, as in PyTorch.
        chunk_size: The most rows of logits to hold.
        softcap, z_loss, sample_weight: As in `pylossops.cross_entropy`.

    Raises:
        ValueError: A shape does not fit, a label is no class, or an option is out of range.
        TypeError: An operand is not a tensor, or one with a gradient is not of floats.
        NotImplementedError: ``target`` or a weight for classes or rows needs a gradient.

    >>> matrix = torch.zeros(2, 1, requires_grad=True)
    >>> linear_cross_entropy(torch.ones(1, 1), matrix, torch.tensor([0])).backward()
    >>> matrix.grad.tolist()
    [[-0.5], [0.5]]
    """
    name = "linear_cross_entropy"
    _checks.check_input(name, "input", input)
    _checks.check_input(name, "linear_weight", linear_weight)
    if linear_bias is not None:
        _checks.check_input(name, "linear_bias", linear_bias)
    _checks.check_operand(name, "target", target)
    loss = _ADAPTERS[name](
        input, linear_weight, target, linear_bias=linear_bias, weight=weight, reduction=reduction,
        ignore_index=-100 if ignore_index is None else ignore_index,
        label_smoothing=label_smoothing, chunk_size=chunk_size, softcap=softcap, z_loss=z_loss,
        sample_weight=sample_weight,
    )  # fmt: skip
    return _checks.in_dtype(loss, input.dtype)


class CrossEntropyLoss(torch.nn.CrossEntropyLoss):  # type: ignore[misc]
    """``torch.nn.CrossEntropyLoss`` with the formula, shapes and errors of `cross_entropy`.

    >>> criterion = CrossEntropyLoss(reduction="sum")
    >>> round(criterion(torch.zeros(2, 2), torch.tensor([0, 1])).item(), 4)
    1.3863
    """

    validate = True  # for a pickle that lacks it

    def __init__(
        self, weight: torch.Tensor | None = None, size_average: bool | None = None,
        ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean",
        label_smoothing: float = 0.0, *, validate: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(weight, size_average, ignore_index, reduce, reduction, label_smoothing)
        self.validate = validate

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return cross_entropy(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction,
            label_smoothing=self.label_smoothing, validate=self.validate,
        )  # fmt: skip


class BCEWithLogitsLoss(torch.nn.BCEWithLogitsLoss):  # type: ignore[misc]
    """``torch.nn.BCEWithLogitsLoss`` with the formula, shapes and errors of
    `binary_cross_entropy_with_logits`.

    >>> criterion = BCEWithLogitsLoss(pos_weight=torch.tensor(2.0))
    >>> round(criterion(torch.zeros(1), torch.ones(1)).item(), 4)
    1.3863
    """

    validate = True  # for a pickle that lacks it

    def __init__(
        self, weight: torch.Tensor | None = None, size_average: bool | None = None,
        reduce: bool | None = None, reduction: str = "mean", pos_weight: torch.Tensor | None = None,
        *, validate: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(weight, size_average, reduce, reduction, pos_weight)
        self.validate = validate

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight,
            validate=self.validate,
        )  # fmt: skip


class CTCLoss(torch.nn.CTCLoss):  # type: ignore[misc]
    """``torch.nn.CTCLoss`` with the formula, shapes and errors of `ctc_loss`.

    >>> log_probs = torch.zeros(2, 1, 2).log_softmax(-1)
    >>> round(CTCLoss()(log_probs, torch.tensor([[1]]), [2], [1]).item(), 4)
    0.2877
    """

    def forward(
        self, log_probs: torch.Tensor, targets: torch.Tensor, input_lengths: torch.Tensor,
        target_lengths: torch.Tensor,
    ) -> torch.Tensor:  # fmt: skip
        return ctc_loss(
            log_probs, targets, input_lengths, target_lengths, self.blank, self.reduction,
            self.zero_infinity,
        )  # fmt: skip


_publish(__name__)
for _name in __all__:
    globals()[_name].__prepare_scriptable__ = _checks.refuse_script
