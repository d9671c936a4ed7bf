"""Pins every public name and signature. A name is permanent, so these lists only grow.

Each line has names and then the parameters that they share.
"""

import inspect
import pkgutil
import re

import numpy as np

import pylossops
from tests.support import peer
from tools.pointwise.table import LOSSES

# Each also takes the keywords out=None and device=None, but for the op that is in place. Those
# marked "checked" then take validate=True.
ARRAY_FUNCTIONS = """
sigmoid_cross_entropy_with_logits sigmoid_cross_entropy_with_logits_(x, label, pos_weight=None,
    normalize=False, ignore_index=-100, *, pos_weight_mode='standard')
sigmoid_cross_entropy_with_logits_grad(x, label, pos_weight, out_grad, normalize=False,
    ignore_index=-100, *, pos_weight_mode='standard')

softmax log_softmax(x, axis=-1)
softmax_grad log_softmax_grad(y, out_grad, axis=-1)
cross_entropy_with_softmax(logits, label, soft_label=False, use_softmax=True,
    numeric_stable_mode=True, ignore_index=-100, axis=-1) checked
cross_entropy_with_softmax_grad(label, softmax, loss_grad, soft_label=False, use_softmax=True,
    numeric_stable_mode=True, ignore_index=-100, axis=-1) checked
softmax_cross_entropy_loss(scores, labels, weights=None, reduction='mean', ignore_index=None, *,
    return_log_prob=False) checked
softmax_cross_entropy_loss_grad(log_prob, labels, weights, out_grad, reduction='mean',
    ignore_index=None) checked

cross_entropy(logits, target, *, weight=None, ignore_index=-100, label_smoothing=0.0, softcap=None,
    z_loss=0.0, axis=-1, sample_weight=None, reduction='mean', return_grad=False, return_hess=False,
    out_grad=None) checked
nll_loss(log_probs, target, *, weight=None, ignore_index=-100, axis=-1, sample_weight=None,
    reduction='mean', return_grad=False, out_grad=None) checked
kl_div_with_logits(logits, teacher_logits, *, reverse=False, temperature=1.0, axis=-1,
    sample_weight=None, reduction='mean', return_grad=False, out_grad=None) checked
js_div_with_logits(logits, teacher_logits, *, beta=0.5, temperature=1.0, axis=-1,
    sample_weight=None, reduction='mean', return_grad=False, out_grad=None) checked
token_log_probs(logits, target, *, temperature=1.0, softcap=None, ignore_index=-100,
    axis=-1) checked
token_log_probs_grad(logits, target, log_prob_grad, entropy_grad=None, *, temperature=1.0,
    softcap=None, ignore_index=-100, axis=-1) checked
softmax_entropy(logits, *, temperature=1.0, axis=-1, sample_weight=None, reduction='mean',
    return_grad=False, out_grad=None) checked
dice_loss(logits, target, *, smooth=1.0, ignore_index=-100, axis=None, sample_weight=None,
    reduction='mean', return_grad=False, out_grad=None) checked
softmax_focal_loss(logits, target, *, gamma=2.0, weight=None, ignore_index=-100, axis=-1,
    sample_weight=None, reduction='mean', return_grad=False, out_grad=None) checked
softmax_dice_loss(logits, target, *, smooth=1.0, alpha=0.5, beta=0.5, batch=False, weight=None,
    ignore_index=-100, axis=-1, sample_weight=None, reduction='mean', return_grad=False,
    out_grad=None) checked
ssim_loss(prediction, target, *, data_range, window_size=11, sigma=1.5, axis=(-2, -1),
    sample_weight=None, reduction='mean', return_grad=False, out_grad=None) checked
ms_ssim_loss(prediction, target, *, data_range, window_size=11, sigma=1.5, scale_weights=None,
    axis=(-2, -1), sample_weight=None, reduction='mean', return_grad=False, out_grad=None) checked
ctc_loss(logits, targets, input_lengths=None, target_lengths=None, *, blank=0, use_softmax=True,
    zero_infinity=False, sample_weight=None, reduction='mean', return_grad=False,
    out_grad=None) checked
rnnt_loss(logits, targets, input_lengths=None, target_lengths=None, *, blank=0, use_softmax=True,
    fastemit=0.0, zero_infinity=False, sample_weight=None, reduction='mean', return_grad=False,
    out_grad=None) checked

c_softmax_with_cross_entropy(logits, label, ignore_index=-100, ring_id=0, rank=0, nranks=0) checked
c_softmax_with_cross_entropy_grad(softmax, label, loss_grad, ignore_index=-100, ring_id=0, rank=0,
    nranks=0) checked
c_softmax_with_multi_label_cross_entropy(logits, label, smooth_weight, ignore_index=-100,
    sum_multi_label_loss=True, ring_id=0, rank=0, nranks=0) checked
c_softmax_with_multi_label_cross_entropy_grad(softmax, label, smooth_weight, loss_grad,
    ignore_index=-100, sum_multi_label_loss=True, ring_id=0, rank=0, nranks=0) checked

sin cos tan asin acos atan sinh cosh asinh acosh atanh log log2 log10 log1p silu tanh_shrink
    logsigmoid tanh sigmoid relu relu6 hardswish(x)
sin_grad cos_grad tan_grad asin_grad acos_grad atan_grad sinh_grad cosh_grad asinh_grad acosh_grad
    atanh_grad log_grad log2_grad log10_grad log1p_grad silu_grad tanh_shrink_grad
    logsigmoid_grad hardswish_grad(x, out_grad)
tanh_grad sigmoid_grad relu_grad relu6_grad(y, out_grad)
elu(x, alpha=1.0)
elu_grad(x, y, out_grad, alpha=1.0)
leaky_relu(x, negative_slope=0.01)
leaky_relu_grad(x, out_grad, negative_slope=0.01)
thresholded_relu(x, threshold=1.0, value=0.0)
thresholded_relu_grad(x, out_grad, threshold=1.0, value=0.0)
softshrink hardshrink soft_shrink hard_shrink(x, threshold=0.5)
softshrink_grad hardshrink_grad soft_shrink_grad hard_shrink_grad(x, out_grad, threshold=0.5)
hardtanh brelu(x, t_min=-1.0, t_max=1.0)
hardtanh_grad brelu_grad(x, out_grad, t_min=-1.0, t_max=1.0)
hardsigmoid hard_sigmoid(x, slope=0.16666666666666666, offset=0.5)
hardsigmoid_grad hard_sigmoid_grad(y, out_grad, slope=0.16666666666666666, offset=0.5)
gelu(x, approximate=False)
gelu_grad(x, out_grad, approximate=False)
softplus(x, beta=1.0, threshold=20.0)
softplus_grad(x, out_grad, beta=1.0, threshold=20.0)
mish(x, threshold=20.0)
mish_grad(x, out_grad, threshold=20.0)
selu(x, scale=1.0507009873554805, alpha=1.6732632423543772)
selu_grad(y, out_grad, scale=1.0507009873554805, alpha=1.6732632423543772)
swiglu(x, y=None)
swiglu_grad(x, y, out_grad)

relu_double_grad(y, grad_x_grad)
leaky_relu_double_grad(x, grad_x_grad, negative_slope=0.01)
tanh_double_grad sigmoid_double_grad(y, grad_out, grad_x_grad)
log_double_grad(x, grad_out, grad_x_grad)
elu_double_grad(x, grad_out, grad_x_grad, alpha=1.0)
tanh_triple_grad sigmoid_triple_grad(y, grad_out, grad_x_grad, y_grad_grad, grad_out_grad_grad)

max_pool_with_argmax_v2(x, kernel_size, strides=None, pads=0, dilation=1, ceil_mode=False,
    argmax_type=numpy.int64)
max_pool_grad_with_argmax_v2(x, grad, argmax, kernel_size=None, strides=None, pads=0, dilation=1,
    ceil_mode=False) checked
"""
POINTWISE = """
{name}({first}, target, *, {own}, sample_weight=None, reduction='mean', return_grad=False,
    return_hess=False, out_grad=None) checked
"""


def pointwise_line(loss):
    own = loss.defaults | {"ignore_index": loss.defaults.get("ignore_index")}
    keywords = ", ".join(f"{name}={default!r}" for name, default in own.items())
    return POINTWISE.format(name=loss.name, first=loss.first, own=keywords)


ARRAY_FUNCTIONS += "".join(map(pointwise_line, LOSSES))
WITHOUT_OUT = """
forced_align(logits, targets, input_lengths=None, target_lengths=None, *, blank=0, use_softmax=True,
    device=None, validate=True)
crf_loss(emissions, tags, transitions, *, start=None, end=None, mask=None, ignore_index=-100,
    wrt=None, sample_weight=None, reduction='mean', return_grad=False, out_grad=None, device=None,
    validate=True)
crf_decode crf_marginals(emissions, transitions, *, start=None, end=None, mask=None, device=None)
linear_cross_entropy(hidden, linear_weight, target, *, linear_bias=None, chunk_size=None,
    weight=None, ignore_index=-100, label_smoothing=0.0, softcap=None, z_loss=0.0,
    sample_weight=None, reduction='mean', return_grad=False, out_grad=None, wrt=None,
    validate=True)
linear_token_log_probs(hidden, linear_weight, target, *, linear_bias=None, chunk_size=None,
    temperature=1.0, softcap=None, ignore_index=-100, validate=True)
linear_token_log_probs_grad(hidden, linear_weight, target, log_prob_grad, entropy_grad=None, *,
    wrt=None, linear_bias=None, chunk_size=None, temperature=1.0, softcap=None, ignore_index=-100,
    validate=True)
"""
RUNTIME = "set_num_threads(n) get_num_threads info empty_cache()"
CUDA = "is_built is_available() to_device(a)"
TESTING = """
ulp_error(got, want) assert_ulp(got, want, max_ulp=8)
gradcheck(f, grad_f, x, *, more=None, rtol=1e-06, atol=1e-08)
assert_matches(got, op, /, *args, strict=False, slack=1.0, **kwargs)
cases(op, *, dtype='float32', options=None)
"""
DISTRIBUTED = """
register_ring(group, ring_id=0)
unregister_ring(ring_id=0)
cross_entropy(logits, target, group, *, weight=None, ignore_index=-100, label_smoothing=0.0,
    softcap=None, z_loss=0.0, sample_weight=None, reduction='mean', return_grad=False,
    out_grad=None, out=None, device=None, validate=True)
"""
TORCH = """
differentiable(loss)
cross_entropy(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None,
    reduction='mean', label_smoothing=0.0, *, validate=True)
binary_cross_entropy_with_logits(input, target, weight=None, size_average=None, reduce=None,
    reduction='mean', pos_weight=None, *, validate=True)
ctc_loss(log_probs, targets, input_lengths, target_lengths, blank=0, reduction='mean',
    zero_infinity=False)
linear_cross_entropy(input, linear_weight, target, *, linear_bias=None, weight=None,
    reduction='mean', ignore_index=None, label_smoothing=0.0, chunk_size=None, softcap=None,
    z_loss=0.0, sample_weight=None)
causal_lm_loss(logits, labels, vocab_size, num_items_in_batch=None, ignore_index=-100,
    shift_labels=None, **unused)
patch_causal_lm(model)
CrossEntropyLoss(weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean',
    label_smoothing=0.0, *, validate=True)
BCEWithLogitsLoss(weight=None, size_average=None, reduce=None, reduction='mean', pos_weight=None, *,
    validate=True)
CTCLoss(blank=0, reduction='mean', zero_infinity=False)
"""
# And torch and jax, which are imported on request. tests/c_ops/ pins the names of c_ops.
MODULES = {"boosting", "c_ops", "cuda", "distributed", "reference", "testing"}


SIGNATURE = r"([\w\s]+)\(((?:[^()]|\([^()]*\))*)\)( checked)?"  # a default may be a tuple


def listed(text, array_functions=False):
    signatures = {}
    for names, parameters, checked in re.findall(SIGNATURE, text):
        for name in names.split():
            parts = [" ".join(parameters.split())]
            if array_functions:
                parts += ["*"] * ("*" not in parameters) + ["out=None"] * (not name.endswith("_"))
                parts += ["device=None"] + ["validate=True"] * bool(checked)
            signatures[name] = f"({', '.join(parts)})"
    return signatures


def signature(function):
    """Without annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return str(bare).replace(repr(np.int64), "numpy.int64")


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def check(module, signatures, others=frozenset(), optional=frozenset()):
    assert sorted(module.__all__) == sorted(signatures.keys() | others)
    assert public(module) - optional == set(module.__all__)
    assert {name: signature(getattr(module, name)) for name in signatures} == signatures


def test_the_package():
    signatures = (
        listed(ARRAY_FUNCTIONS, array_functions=True) | listed(WITHOUT_OUT) | listed(RUNTIME)
    )
    check(pylossops, signatures, MODULES, optional={"torch", "jax"})
    assert pylossops.info().keys() >= {"version", "isa", "threads", "cuda_built"}


def test_no_other_module_is_public():
    for package, wanted in [(pylossops, {*MODULES, "torch", "jax"}), (pylossops.reference, set())]:
        found = {module.name for module in pkgutil.iter_modules(package.__path__)}
        assert {name for name in found if not name.startswith("_")} == wanted


def test_reference_has_every_array_function():
    check(pylossops.reference, listed(ARRAY_FUNCTIONS, array_functions=True) | listed(WITHOUT_OUT))
    assert all(getattr(pylossops.reference, name).__doc__ for name in pylossops.reference.__all__)


def test_distributed():
    check(pylossops.distributed, listed(DISTRIBUTED))


def test_testing():
    check(pylossops.testing, listed(TESTING), {"Case"})


def test_boosting():
    check(pylossops.boosting, listed("objective(loss, **options)"))


def test_cuda():
    cuda = pylossops.cuda
    check(cuda, listed(CUDA), {"CudaError", "DeviceArray"})
    assert issubclass(cuda.CudaError, RuntimeError)
    assert public(cuda.DeviceArray) == {"shape", "dtype", "numpy"}
    assert vars(cuda.DeviceArray).keys() >= {"__dlpack__", "__dlpack_device__"}


def test_torch():
    peer("torch")
    check(peer("pylossops.torch"), listed(TORCH), optional={"torch"})  # PyTorch itself


def test_jax():
    peer("jax")
    check(peer("pylossops.jax"), listed("differentiable(loss)"))
