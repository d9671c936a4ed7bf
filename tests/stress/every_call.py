"""A valid call of each kind in every family, at any size. Light enough for child processes."""

import dataclasses
import inspect
import itertools

import numpy as np

import pylossops
from pylossops.testing._expected import flattened
from tools.pointwise.table import LOSSES

# One for each number of inputs and results. The others differ only in their formula.
TYPICAL_ACTIVATIONS = ("gelu", "silu_grad", "tanh_double_grad", "sigmoid_triple_grad")
ACTIVATIONS = [
    name
    for name, value in vars(pylossops).items()
    if inspect.isfunction(value) and value.__name__ == name
    if "._activations." in value.__globals__["__name__"]
]


@dataclasses.dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple
    options: dict

    def __str__(self):
        shapes = ", ".join(f"{a.dtype}{list(a.shape)}" for a in self.arrays)
        return f"{self.name}({shapes}; {', '.join(self.options)})"

    def __call__(self, **options):
        """Its results, always as one flat tuple."""
        got = getattr(pylossops, self.name)(*self.arguments, **self.options | options)
        return tuple(flattened(got))

    @property
    def arrays(self):
        return [a for a in (*self.arguments, *self.options.values()) if isinstance(a, np.ndarray)]

    @property
    def main_operand(self):
        """The array that sets the results' dtype."""
        return self.arguments[self.name.endswith(("with_softmax_grad", "grad_with_argmax_v2"))]

    def with_arrays(self, change):
        def changed(value):
            return change(value) if isinstance(value, np.ndarray) else value

        options = {name: changed(value) for name, value in self.options.items()}
        return Call(self.name, tuple(map(changed, self.arguments)), options)


def call(name, *arguments, **options):
    return Call(name, arguments, options)


def bits(results):
    return [result.tobytes() for result in results]


def fits(result, array):
    return (result.shape, result.dtype) == (array.shape, array.dtype)


def outputs_like(results):
    return tuple(np.full_like(result, 7) for result in results)


def stretched(array, rows):
    """An array of a call with 3 rows, as a broadcast view with that many."""
    first = array[tuple(slice(1) if n == 3 else slice(None) for n in array.shape)]
    return np.broadcast_to(first, [rows if n == 3 else n for n in array.shape])


class Operands:
    """Arrays of `rows` rows and `width` columns, and others that go with them."""

    def __init__(self, rows, width, dtype):
        rng = np.random.default_rng(width)
        self.x = rng.uniform(-4, 4, (rows, width)).astype(dtype)
        self.p = (rng.uniform(0.999, 1, (rows, width)) / width).astype(dtype)  # rows sum to 1
        self.mask = rng.random((rows, width)) < 0.5
        self.per_class = rng.uniform(1, 2, width).astype(dtype)
        self.per_row = rng.uniform(1, 2, (rows, 1)).astype(dtype)
        self.labels = rng.integers(0, width, rows)
        self.several_labels = rng.integers(0, width, (rows, 2), "i4")
        self.planes = rng.uniform(-4, 4, (rows, 2, width)).astype(dtype)


def activations(a, names):
    for name in names:
        parameters = inspect.signature(getattr(pylossops, name)).parameters.values()
        yield call(name, a.p, *[a.x for p in parameters if p.default is p.empty][1:])


def swiglu(a):
    yield call("swiglu", a.x.repeat(2, axis=1))
    yield call("swiglu_grad", a.x, a.p, a.per_row)


def sigmoid_losses(a):
    yield call("sigmoid_cross_entropy_with_logits", a.x, a.p, a.per_class, normalize=True)
    yield call("sigmoid_cross_entropy_with_logits_grad", a.x, a.mask, None, a.per_row)
    name = "binary_cross_entropy_with_logits"
    yield call(name, a.x, a.mask.astype("i8"), weight=a.p, reduction="none")


def pointwise_losses(a):
    for loss in LOSSES:
        x, t = loss.batch(a.x.shape, a.x.dtype)
        yield call(loss.name, x, t, return_grad=True)
        yield call(loss.name, x, t, sample_weight=a.per_row, return_hess=True)
    unreduced = {"reduction": "none", "return_grad": True}
    yield call("huber_loss", a.x, a.p, sample_weight=a.p[::-1].copy(), out_grad=-a.x, **unreduced)


def softmax_losses(a):
    yield call("softmax", a.x)
    yield call("log_softmax", a.x.T.copy(), axis=0)
    yield call("softmax_grad", a.p, a.x)
    yield call("cross_entropy_with_softmax", a.x, a.labels)
    yield call("cross_entropy_with_softmax_grad", a.p, a.p, a.per_row, soft_label=True)
    yield call("softmax_cross_entropy_loss", a.x, a.labels, a.per_class, return_log_prob=True)
    yield call("softmax_cross_entropy_loss_grad", a.x, a.labels.astype("i4"), a.per_class, 2.0)
    options = {"weight": a.per_class, "label_smoothing": 0.1, "return_grad": True}
    yield call("cross_entropy", a.x, a.labels, **options)
    if a.x.shape[1] > 1:
        yield call("cross_entropy", a.x, a.p, reduction="none", **options)


def row_losses(a):
    weighted = {"sample_weight": a.per_row[:, 0], "return_grad": True}
    yield call("cross_entropy", a.x, a.labels, softcap=3.0, z_loss=0.1, **weighted)
    yield call("cross_entropy", a.x, a.labels, return_hess=True)
    yield call("nll_loss", a.x, a.labels, weight=a.per_class, **weighted)
    yield call("kl_div_with_logits", a.x, a.p, temperature=2.0, **weighted)
    yield call("kl_div_with_logits", a.x, a.p, reverse=True, **weighted)
    yield call("js_div_with_logits", a.x, a.p, **weighted)
    yield call("token_log_probs", a.x, a.labels, softcap=3.0)
    yield call("token_log_probs_grad", a.x, a.labels, a.per_row[:, 0], a.per_row[::-1, 0])
    yield call("softmax_entropy", a.x, temperature=2.0, **weighted)
    yield call("softmax_focal_loss", a.x, a.labels, **weighted)
    yield call("dice_loss", a.x, a.mask, **weighted)
    yield call("dice_loss", a.planes, a.planes > 1, axis=(0, 2), return_grad=True)


def images(a):
    """The rows are samples, and then the rows of two planes."""
    labels = a.mask.astype("u1")
    yield call("softmax_dice_loss", a.planes, labels, axis=1, batch=True, return_grad=True)
    window = {"data_range": 8.0, "window_size": 1, "axis": (0, 2), "return_grad": True}
    target = a.planes + a.p[:, None]
    yield call("ssim_loss", a.planes, target, **window)
    yield call("ms_ssim_loss", a.planes, target, scale_weights=(0.5,), **window)


def ctc(a):
    """The rows are sequences, and then frames. With only a blank, the targets are empty."""
    rows, _, width = a.planes.shape
    labels = np.sort(np.where(a.several_labels > 0, a.several_labels, -1))[:, ::-1].copy()
    weighted = {"sample_weight": a.per_row[:, 0], "return_grad": True}
    yield call("ctc_loss", a.planes.swapaxes(0, 1), labels, zero_infinity=True, **weighted)
    targets = np.resize(np.arange(1, width) if width > 1 else -1, (2, 1 + min(rows // 2, 20)))
    lengths = np.array([rows, rows - 1])
    yield call("ctc_loss", a.planes, targets, lengths, reduction="none", return_grad=True)


def rnnt(a):
    """The rows are sequences of two frames. With only a blank, the targets are empty."""
    x, labels = np.stack([a.planes, a.planes[:, ::-1]], 2), a.labels[:, None]
    yield call("rnnt_loss", x, np.where(labels > 0, labels, -1), fastemit=0.5, return_grad=True)


def class_parallel_losses(a):
    yield call("c_softmax_with_cross_entropy", a.x, a.labels)
    yield call("c_softmax_with_cross_entropy_grad", a.p, a.labels, a.per_row, rank=1, nranks=2)
    terms = a.several_labels, a.per_row.repeat(2, axis=1)
    yield call("c_softmax_with_multi_label_cross_entropy", a.x, *terms)
    yield call("c_softmax_with_multi_label_cross_entropy_grad", a.p, *terms, a.per_row)


def pooling(a):
    for geometry, index_type in [
        ((2, 2, 0, 1, True), np.int64),
        ((3, 2, 1), np.int32),
        ((1, 1), np.int64),
    ]:
        forward = call("max_pool_with_argmax_v2", a.planes, *geometry, argmax_type=index_type)
        yield forward
        yield call("max_pool_grad_with_argmax_v2", a.planes, *forward(), *geometry)


def every_call(rows, width, dtype="f4", activation_names=TYPICAL_ACTIVATIONS):
    a = Operands(rows, width, dtype)
    losses = sigmoid_losses, pointwise_losses, softmax_losses, row_losses, class_parallel_losses
    families = swiglu, *losses, images, ctc, rnnt, pooling
    return [*activations(a, activation_names), *(c for family in families for c in family(a))]


def calls_without_out(rows, width, dtype="f4"):
    """The rows are steps. A CRF's time grows with the square of its tags, so it has at most 40."""
    a = Operands(rows, min(width, 40), dtype)
    x, ends = a.planes.swapaxes(0, 1), {"start": a.per_class, "end": a.p[0]}
    model, mask = a.per_class + a.x[0, :, None], a.planes[..., 0].T > -3
    targets = np.where(a.several_labels[0] > 0, a.several_labels[0], -1)[:, None]
    return [
        call("forced_align", a.planes, targets),
        call("crf_loss", x, a.several_labels.T, model, mask=mask, **ends, return_grad=True),
        call("crf_decode", x, model, mask=mask, **ends),
        call("crf_marginals", x, model, mask=mask, **ends),
    ]


def row_calls(rows, classes, dtype, axis):
    """Each formula over rows, unreduced. `axis` is 0 or -1."""
    a = Operands(rows, classes, dtype)
    x, p, per_row = (np.moveaxis(each, -1, axis).copy() for each in (a.x, a.p, a.per_row))
    labels = np.where(np.arange(rows) % 5 == 1, -100, a.labels)
    for name in ["softmax", "log_softmax"]:
        yield call(name, x, axis=axis)
        yield call(f"{name}_grad", p, x, axis=axis)
    training = {"axis": axis, "reduction": "none", "return_grad": True}
    yield call("cross_entropy", x, labels, **training)
    yield call("cross_entropy", x, labels, weight=a.per_class, label_smoothing=0.1, **training)
    yield call("cross_entropy", x, labels, softcap=3.0, z_loss=0.1, **training)
    yield call("cross_entropy", x, labels, return_hess=True, **training)
    yield call("cross_entropy", x, p, return_hess=True, **training)
    by_row = {"sample_weight": a.per_row[:, 0], "out_grad": a.per_row[::-1, 0]}
    float_labels = labels.astype("f8" if dtype == "f8" else "f4")  # which a loss can lie over
    yield call("cross_entropy", x, float_labels, **by_row, **training)
    yield call("nll_loss", x, labels, **training)
    yield call("kl_div_with_logits", x, p, **training)
    yield call("kl_div_with_logits", x, p, reverse=True, **training)
    yield call("js_div_with_logits", x, p, **training)
    yield call("token_log_probs", x, float_labels, axis=axis)
    yield call("token_log_probs_grad", x, labels, *by_row.values(), softcap=3.0, axis=axis)
    yield call("softmax_entropy", x, **training)
    yield call("softmax_focal_loss", x, labels, **training)
    yield call("dice_loss", x, p, **training)
    for label, use_softmax in itertools.product([labels, p.copy()], [True, False]):
        options = {"soft_label": label is not labels, "use_softmax": use_softmax, "axis": axis}
        yield call("cross_entropy_with_softmax", x if use_softmax else p, label, **options)
        yield call("cross_entropy_with_softmax_grad", label, p, per_row, **options)
    x, labels = (x, labels) if axis else (x[None], labels[None])  # ONNX has classes on axis 1
    yield call("softmax_cross_entropy_loss", x, labels, None, "none", -100, return_log_prob=True)
    yield call("softmax_cross_entropy_loss_grad", x, labels, None, 2.0, ignore_index=-100)


def other_calls(rows, width, dtype):
    """With `row_calls`, every function that takes `out`."""
    a = Operands(rows, width, dtype)
    families = swiglu, sigmoid_losses, pointwise_losses, images, ctc, rnnt, pooling
    for family in (*families, class_parallel_losses):
        yield from family(a)
    yield from activations(a, ACTIVATIONS)
    yield call("dice_loss", a.planes, a.planes / 8 + 0.5, axis=(0, 2), return_grad=True)
