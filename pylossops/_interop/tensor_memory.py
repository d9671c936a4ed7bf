"""Whether a PyTorch tensor's elements are in memory.

DLPack cannot tell: for a tensor without memory, PyTorch exports a null pointer plus the offset.
"""

import operator
from typing import Any

TRACEABLE = "The losses in pylossops.torch take such an input"
_REMEDIES = {
    "AsyncCollectiveTensor": ". Call .wait() to finish the collective",
    "DTensor": ". Call .to_local() or .full_tensor(), or see pylossops.distributed",
    "FakeTensor": f". {TRACEABLE}",
}


def missing_memory(torch: Any, tensor: Any) -> str | None:
    """Why the elements cannot be read, as the rest of a sentence, or None if they can."""
    if not tensor.is_nested:
        try:
            storage = tensor.untyped_storage()
            # A fake tensor warns if it is asked for an address.
            fake = type(tensor) is not torch.Tensor and storage.device.type == "meta"
            if not fake and (start := storage.data_ptr()):
                span = tensor.nbytes if tensor.is_contiguous() else _span(tensor)
                if tensor.data_ptr() + span <= start + storage.nbytes():
                    return None
        except RuntimeError:  # there is no storage, or it has no address
            pass
    if tensor.is_nested or tensor.layout is not torch.strided:
        return "is a sparse or nested tensor, expected a dense one"
    if tensor.numel() == 0:
        return None
    cause, remedy = _cause(torch, tensor)
    return f"{cause}, expected a tensor with its elements in memory{remedy}"


def _span(tensor: Any) -> Any:
    """The bytes from the first element to the end of the last. No stride is negative."""
    strides = tensor.stride()
    return (sum(map(operator.mul, tensor.shape, strides)) - sum(strides) + 1) * tensor.itemsize


def _cause(torch: Any, tensor: Any) -> tuple[str, str]:
    kind = type(tensor)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {kind.__name__} with no memory of its own", _REMEDIES.get(kind.__name__, "")
    if tensor.is_meta:
        return "is a meta tensor", f". {TRACEABLE}"
    if torch._is_functional_tensor(tensor):
        return "is a functional tensor", ""
    if tensor._is_zerotensor():
        return "is one of autograd's zero tensors", ". Call .clone()"
    if not torch._C._has_storage(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "is a wrapper with no storage, as in vmap and the other torch.func transforms", ""
    return "has storage that was freed or shrunk", ""
