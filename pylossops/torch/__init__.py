"""PyTorch's cross-entropy losses on pylossops' kernels, with autograd for the logits.

The four names here take the arguments of their namesakes in ``torch.nn.functional`` and
``torch.nn``. docs/pytorch.md lists what is supported and what differs.
"""

import warnings as _warnings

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

from .._interop.tensor_checks import has_tangent as _has_tangent
from ._ops import differentiable_loss as _differentiable_loss

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
]

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def cross_entropy(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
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
    _check_operands("cross_entropy", input, target, weight=weight)
    reduction = _chosen_reduction(size_average, reduce, reduction)
    dtype = input.dtype
    if target.is_floating_point() and target.shape == input.shape:
        dtype = torch.promote_types(dtype, target.dtype)
        dtype = dtype if weight is None else torch.promote_types(dtype, weight.dtype)
    options = (False, ignore_index, label_smoothing, reduction, _after_autocast(dtype, input))
    return _differentiable_loss(input, target, weight, None, *options)


def binary_cross_entropy_with_logits(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: torch.Tensor | None = None,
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
    _check_operands(
        "binary_cross_entropy_with_logits", input, target, weight=weight, pos_weight=pos_weight
    )
    reduction = _chosen_reduction(size_average, reduce, reduction)
    dtype = target.dtype if target.is_floating_point() else input.dtype  # PyTorch's rule
    options = (True, None, 0.0, reduction, _after_autocast(dtype, input))
    return _differentiable_loss(input, target, weight, pos_weight, *options)


class CrossEntropyLoss(torch.nn.CrossEntropyLoss):  # type: ignore[misc]
    """``torch.nn.CrossEntropyLoss`` with the formula, shapes and errors of `cross_entropy`.

    >>> criterion = CrossEntropyLoss(reduction="sum")
    >>> round(criterion(torch.zeros(2, 2), torch.tensor([0, 1])).item(), 4)
    1.3863
    """

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCEWithLogitsLoss(torch.nn.BCEWithLogitsLoss):  # type: ignore[misc]
    """``torch.nn.BCEWithLogitsLoss`` with the formula, shapes and errors of
    `binary_cross_entropy_with_logits`.

    >>> criterion = BCEWithLogitsLoss(pos_weight=torch.tensor(2.0))
    >>> round(criterion(torch.zeros(1), torch.ones(1)).item(), 4)
    1.3863
    """

    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


def _check_operands(
    function: str, input: torch.Tensor, target: torch.Tensor, **weights: torch.Tensor | None
) -> None:
    _check_tensor(function, "input", input)
    if input.dtype not in _FLOATS:
        raise TypeError(
            f"{function}(): input has dtype {input.dtype}, expected float16, bfloat16, float32 or"
            " float64"
        )
    _check_tensor(function, "target", target)
    for name, weight in weights.items():
        if weight is not None:
            _check_tensor(function, name, weight)


def _check_tensor(function: str, name: str, tensor: torch.Tensor) -> None:
    """Also refuses the gradients that would otherwise be dropped in silence."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{function}(): {name} has type {type(tensor).__name__}, expected a tensor")
    if tensor.is_nested or tensor.layout != torch.strided:
        raise TypeError(f"{function}(): {name} is a sparse or nested tensor, expected a dense one")
    if name != "input" and tensor.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError(
            f"{function}(): {name} requires grad, but pylossops.torch has gradients for input"
            f" alone. Pass {name}.detach(), or use PyTorch's own loss"
        )
    if _has_tangent(torch, tensor):
        raise NotImplementedError(
            f"{function}(): {name} has a tangent, but pylossops.torch has no forward-mode gradients"
        )


def _chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    reduced = "mean" if size_average is None or size_average else "sum"
    reduction = reduced if reduce is None or reduce else "none"
    if not torch.compiler.is_compiling():  # a warning would break the graph
        _warnings.warn(
            f"size_average and reduce are deprecated: pass reduction={reduction!r}", stacklevel=3
        )
    return reduction


def _after_autocast(dtype: torch.dtype, input: torch.Tensor) -> torch.dtype:
    """Autocast widens a 16-bit loss. The kernels compute in float32, so the logits can stay."""
    narrow = dtype in (torch.float16, torch.bfloat16)
    if narrow and torch.is_autocast_enabled("cuda" if input.is_cuda else "cpu"):
        return torch.float32
    return dtype
