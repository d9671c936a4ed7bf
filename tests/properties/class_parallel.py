"""The class-parallel ops in one process: whole rows forward, and any rank's shard backward."""

from pylossops import reference
from tests.distributed.ranks.teams import ThreadCommunicator

from .draw import Call
from .row_losses import cross_entropy
from .softmax_loss import BOTH, IGNORED, saved


def _arguments(draw, name, nranks):
    x = draw.reals(draw.shape(least_axes=1), draw.main_dtype())
    arguments = draw.options(ignore_index=IGNORED, validate=BOTH)
    several = "multi_label" in name
    count = draw.one_of(0, 1, 2, 3, 3, 5, 9) if several else 1
    shape = (*x.shape[:-1], count) if several or draw.chance(0.5) else x.shape[:-1]
    classes = max(nranks, 1) * x.shape[-1]
    arguments["label"] = draw.labels(shape, classes, arguments.get("ignore_index", -100))
    if several:
        arguments["smooth_weight"] = draw.weights(shape, x.dtype)
        arguments |= draw.options(sum_multi_label_loss=BOTH)
    loss_shape = (*x.shape[:-1], 1 if arguments.get("sum_multi_label_loss", True) else count)
    return x, loss_shape, arguments | {"nranks": nranks}


def forward(draw, name):
    x, _, arguments = _arguments(draw, name, draw.one_of(0, 1))
    return Call("logits", arguments | {"logits": x})


def backward(draw, name):
    nranks = draw.one_of(0, 1, 2, 3, 8)
    x, loss_shape, arguments = _arguments(draw, name, nranks)
    arguments["softmax"] = saved(draw, reference.softmax, x, -1)
    arguments["loss_grad"] = draw.upstream(loss_shape, x.dtype)
    arguments["rank"] = draw.randrange(max(nranks, 1))
    return Call("softmax", arguments)


def group_of_one(draw, name):
    call = cross_entropy(draw, name, axis=-1)
    del call.arguments["axis"]
    call.arguments["group"] = ThreadCommunicator(1)
    return call


GENERATORS = {
    "distributed.cross_entropy": group_of_one,
    "c_softmax_with_cross_entropy": forward,
    "c_softmax_with_cross_entropy_grad": backward,
    "c_softmax_with_multi_label_cross_entropy": forward,
    "c_softmax_with_multi_label_cross_entropy_grad": backward,
}
