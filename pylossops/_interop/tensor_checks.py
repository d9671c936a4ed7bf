"""Whether a PyTorch tensor can be read: its elements are in memory, and nothing tracks them.

DLPack cannot tell: for a tensor without memory, PyTorch exports a null pointer plus the offset.
"""

import sys
from typing import Any

_TRACEABLE = "The losses in pylossops.torch take such an input"
_REMEDIES = {
    "AsyncCollectiveTensor": ". Call .wait() to finish the collective",
    "DTensor": ". Call .to_local() or .full_tensor(), or see pylossops.distributed",
    "FakeTensor": f". {_TRACEABLE}",
}


def has_tangent(torch: Any, tensor: Any) -> bool:
    forward_ad = torch.autograd.forward_ad  # its level is far cheaper to read than a tangent
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def lost_tracking(torch: Any, tensor: Any) -> str | None:
    """What would be lost, as the rest of a sentence, or None."""
    core, proxy = torch._C, torch._C._TorchDispatchModeKey.PROXY
    in_fx = core._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy)
    if tracer := "make_fx" if in_fx else core._is_tracing() and "torch.jit.trace":
        return (
            f"is a tensor while {tracer} records, expected a call outside it: the trace would"
            f" hold the result as a constant. {_TRACEABLE}"
        )
    if has_tangent(torch, tensor):
        return "has a forward-mode tangent, expected a detached tensor: it would be dropped"
    return None


def storage_end(torch: Any, tensor: Any) -> int:
    """The address just past the tensor's storage, or 0 if that has no memory."""
    try:
        storage = tensor.untyped_storage()
        # A fake tensor warns if it is asked for an address.
        fake = type(tensor) is not torch.Tensor and storage.device.type == "meta"
        return 0 if fake or not (start := storage.data_ptr()) else start + storage.nbytes()
    except RuntimeError:  # there is no storage, or it has no address
        return 0


def missing_memory(torch: Any, tensor: Any) -> str | None:
    """Why the elements cannot be read, as the rest of a sentence, or None if they can."""
    if tensor.is_nested or tensor.layout is not torch.strided:
        return "is a sparse or nested tensor, expected a dense one"
    if tensor.numel() == 0 and not tensor.is_meta:  # no result could be on that device
        return None
    span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    if (end := storage_end(torch, tensor)) and tensor.data_ptr() + span * tensor.itemsize <= end:
        return None
    cause, remedy = _cause(torch, tensor)
    return f"{cause}, expected a tensor with its elements in memory{remedy}"


def empty_stand_in(tensor: Any) -> Any:
    """A plain tensor for an empty one, which may be a wrapper that cannot be exported."""
    empty, shape = sys.modules["torch"].empty, tensor.shape
    return tensor if tensor.numel() else empty(shape, dtype=tensor.dtype, device=tensor.device)


def _cause(torch: Any, tensor: Any) -> tuple[str, str]:
    kind = type(tensor)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {kind.__name__} with no memory of its own", _REMEDIES.get(kind.__name__, "")
    if tensor.is_meta:
        return "is a meta tensor", f". {_TRACEABLE}"
    if torch._is_functional_tensor(tensor):
        return "is a functional tensor", ""
    if tensor._is_zerotensor():
        return "is one of autograd's zero tensors", ". Call .clone()"
    if not torch._C._has_storage(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        cause = "is a wrapper with no storage, as in vmap and the other torch.func transforms"
        return cause, f". {_TRACEABLE}"
    return "has storage that was freed or shrunk", ""
