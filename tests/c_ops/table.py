"""Each function of pylossops.c_ops: its parameters, which pins them, and arguments to try."""

import dataclasses
import functools
import itertools
import re

import numpy as np

import pylossops
from pylossops import c_ops
from tests.support import as_tuple, to_host

# A parameter marked with * is the one that the op's form in place writes over.
SIGNATURES = """
sin cos tan asin acos atan sinh cosh asinh acosh atanh log log2 log10 log1p(*x)
silu tanh sigmoid relu(*x)
tanh_shrink logsigmoid hardswish relu6 swish(x)
sin_grad cos_grad tan_grad asin_grad acos_grad atan_grad sinh_grad cosh_grad asinh_grad acosh_grad
    atanh_grad log_grad log2_grad log10_grad log1p_grad tanh_shrink_grad logsigmoid_grad
    hardswish_grad swish_grad(x *out_grad)
tanh_grad sigmoid_grad relu_grad relu6_grad(out *out_grad)
silu_grad(x out *out_grad)
elu(*x alpha) elu_grad(x out *out_grad alpha)
leaky_relu(*x negative_slope) leaky_relu_grad(x *out_grad negative_slope)
thresholded_relu(*x threshold value) thresholded_relu_grad(x *out_grad threshold value)
softshrink hardshrink mish(x threshold)
softshrink_grad hardshrink_grad mish_grad(x *out_grad threshold)
hardtanh(*x t_min t_max) hardtanh_grad(x *out_grad t_min t_max)
hardsigmoid(x slope offset) hardsigmoid_grad(out *out_grad slope offset)
gelu(x approximate) gelu_grad(x out_grad approximate)
softplus(x beta threshold) softplus_grad(x *out_grad beta threshold)
selu(x scale alpha) selu_grad(out out_grad scale alpha)
swiglu(x y) swiglu_grad(x y out_grad)

bce_loss(*input label) bce_loss_grad(input label *out_grad)
log_loss(input label epsilon) log_loss_grad(input label out_grad epsilon)
huber_loss(input label delta) huber_loss_grad(residual out_grad delta)
hinge_loss(logits labels) hinge_loss_grad(logits labels loss_grad)
kldiv_loss(x label reduction log_target) kldiv_loss_grad(x label out_grad reduction log_target)
sigmoid_cross_entropy_with_logits(*x label pos_weight normalize ignore_index)
sigmoid_cross_entropy_with_logits_grad(x label pos_weight *out_grad normalize ignore_index)

nll_loss(input label weight ignore_index reduction)
nll_loss_grad(input label weight total_weight out_grad ignore_index reduction)
label_smooth(label prior_dist epsilon) label_smooth_grad(out_grad epsilon)
softmax(*x axis) log_softmax(x axis) softmax_grad log_softmax_grad(out out_grad axis)
cross_entropy_with_softmax(*input label soft_label use_softmax numeric_stable_mode ignore_index
    axis)
cross_entropy_with_softmax_grad(label *softmax loss_grad soft_label use_softmax numeric_stable_mode
    ignore_index axis)
c_softmax_with_cross_entropy(logits label ignore_index ring_id rank nranks)
c_softmax_with_cross_entropy_grad(softmax label loss_grad ignore_index ring_id rank nranks)
c_softmax_with_multi_label_cross_entropy(logits label smooth_weight ignore_index
    sum_multi_label_loss ring_id rank nranks)
c_softmax_with_multi_label_cross_entropy_grad(softmax label smooth_weight loss_grad ignore_index
    sum_multi_label_loss ring_id rank nranks)
"""
PARAMETERS, OVERWRITTEN = {}, {}
for _names, _text in re.findall(r"([\w\s]+)\((.*?)\)", SIGNATURES, re.S):
    for _name in _names.split():
        PARAMETERS[_name] = _text.replace("*", "").split()
        if _marked := re.search(r"\*(\w+)", _text):
            OVERWRITTEN[_name] = _marked[1]


@dataclasses.dataclass(frozen=True, eq=False)
class Call:
    name: str
    arguments: tuple

    def __str__(self):
        return f"{self.name}{tuple(getattr(a, 'shape', a) for a in self.arguments)}"


def placed(ops, value):
    """These functions have no device=, so the arrays choose the back end."""
    on_gpu = ops.device and isinstance(value, np.ndarray)
    return pylossops.cuda.to_device(value) if on_gpu else value


def run(ops, name, *arguments):
    results = getattr(c_ops, name)(*(placed(ops, each) for each in arguments))
    return tuple(map(to_host, results)) if isinstance(results, tuple) else to_host(results)


# Attributes are exact in float32, in which Paddle keeps them.
ATTRIBUTES = {
    "elu": [(1.5,), (-0.5,)],
    "leaky_relu": [(0.25,)],
    "thresholded_relu": [(0.5, -2.0)],
    "softshrink": [(0.75,)],
    "hardshrink": [(0.75,)],
    "hardtanh": [(-0.5, 1.25)],
    "hardsigmoid": [(0.25, 0.375)],
    "gelu": [(False,), (True,), ("tanh",)],
    "softplus": [(1.0, 20.0), (2.0, 1.5)],
    "selu": [(1.25, 1.5)],
    "mish": [(20.0,), (1.0,), (-1.0,)],
}
RANGES = dict.fromkeys(("asin", "acos", "atanh", "tan"), (-0.9, 0.9))
RANGES |= dict.fromkeys(("acosh", "log", "log2", "log10", "log1p"), (1.1, 9))


def _forward_calls(uniform, rng):
    """The op's name and arguments."""
    for name, parameters in PARAMETERS.items():
        if name in ATTRIBUTES or parameters == ["x"]:
            for attributes in ATTRIBUTES.get(name, [()]):
                yield name, uniform(*RANGES.get(name, (-4, 4))), *attributes
    x, p, z = uniform(-4, 4), uniform(0.01, 0.99), uniform(0, 1)
    yield "swiglu", x, uniform(-4, 4)
    yield "swiglu", x, None
    yield "bce_loss", p, z
    yield "log_loss", p.reshape(-1, 1), z.reshape(-1, 1), 0.125
    yield "huber_loss", x, z, 1.5
    yield "hinge_loss", x.reshape(-1, 1), uniform(-1, 1).round().reshape(-1, 1)
    for reduction in ("none", "sum", "mean", "batchmean"):
        yield "kldiv_loss", -abs(x), uniform(-0.2, 1), reduction, False
        yield "kldiv_loss", -abs(x), -z, reduction, True
    marked = np.where(p < 0.2, -100, z).astype(x.dtype)
    for pos_weight, normalize in itertools.product((None, 3 * p), (False, True)):
        yield "sigmoid_cross_entropy_with_logits", x, marked, pos_weight, normalize, -100

    for shape, reduction in itertools.product(((7, 6), (3, 6, 2, 5)), ("none", "sum", "mean")):
        labels = rng.choice([0, 1, 3, 4, 5], (shape[0], *shape[2:]))
        labels.flat[0] = 2  # ignoring a later one makes Paddle write past a reduced loss
        for weight in (None, uniform(0.5, 2, 6)):
            yield "nll_loss", uniform(-4, 0, shape), labels, weight, 2, reduction
    yield "label_smooth", z[:, :32], None, 0.125  # Paddle divides by that size in float32
    for prior in (p[0], p[:1]):
        yield "label_smooth", z, prior, 0.125
    yield "label_smooth", z[0], p[:1], 0.125
    for name, axis in itertools.product(("softmax", "log_softmax"), (0, -1)):
        yield name, x, axis
    for axis in (0, -1):
        soft, labels = (p / p.sum(axis, keepdims=True)), z.argmax(axis, keepdims=True)
        for label, use_softmax in itertools.product((soft, labels), (True, False)):
            scores = x if use_softmax else np.roll(soft, 1, axis)
            options = label is soft, use_softmax, True, -100 if label is soft else 2, axis
            yield "cross_entropy_with_softmax", scores, label, *options


def _gradient_call(forward, uniform):
    """It takes the forward op's arguments and results by their names."""
    given = dict(zip(PARAMETERS[forward.name], forward.arguments, strict=True))
    results = [np.asarray(r) for r in as_tuple(getattr(c_ops, forward.name)(*forward.arguments))]
    loss = results[-1] if forward.name == "cross_entropy_with_softmax" else results[0]
    upstream = uniform(-2, 2, loss.shape)
    given |= {"out": loss, "out_grad": upstream, "loss_grad": upstream}
    given |= {"softmax": results[0], "total_weight": results[-1]}
    if forward.name == "huber_loss":
        given["residual"] = given["label"] - given["input"]
    given["approximate"] = bool(given.get("approximate"))  # Paddle's gelu_grad takes no "tanh"
    name = f"{forward.name}_grad"
    return Call(name, tuple(given[each] for each in PARAMETERS[name]))


@functools.cache
def calls(dtype):
    """Of every op and gradient but the class-parallel ones, which Paddle cannot run on a CPU."""
    rng = np.random.default_rng(0)

    def uniform(low, high, shape=(7, 38)):
        return np.array(rng.uniform(low, high, shape)).astype(dtype)

    forward = [Call(name, tuple(rest)) for name, *rest in _forward_calls(uniform, rng)]
    return [*forward, *(_gradient_call(each, uniform) for each in forward)]
