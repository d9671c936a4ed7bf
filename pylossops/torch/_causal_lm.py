"""The loss of a Hugging Face causal language model, and how a model comes to use it."""

import inspect
from typing import Any, TypeVar

import torch

from .._interop import is_instance
from ._adapters import ADAPTERS
from ._checks import check_input, check_tensor

_Model = TypeVar("_Model")

# The child in which a wrapper keeps its model: for torch.compile, DataParallel and its like, FSDP
# and activation checkpointing. PEFT's names are too common to mark a wrapper in any other class.
_WRAPPED = ("_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_WRAPPED_BY_PEFT = ("base_model", "model", "lora_model")


def causal_lm_loss(
    logits: torch.Tensor,
    labels: torch.Tensor | None,
    vocab_size: int,
    num_items_in_batch: torch.Tensor | int | None = None,
    ignore_index: int = -100,
    shift_labels: torch.Tensor | None = None,
    **unused: Any,
) -> torch.Tensor:
    """The next-token loss of a Hugging Face model. `patch_causal_lm` makes a model use it.

    The loss is float32, and the logits are neither widened nor copied.

    Args:
        logits: Shape ``(..., positions, vocab_size)``.
        labels: The token at each position. Each is the target of the position before it.
        num_items_in_batch: What the summed loss is divided by. None takes the mean over the
            targets that are not ``ignore_index``.
        shift_labels: The target of each position itself, in place of ``labels``.

    Raises:
        ValueError: A shape does not fit, or a label is neither a token nor ``ignore_index``.
        TypeError: ``logits`` is not a tensor of floats, or the labels are not a tensor.

    >>> round(causal_lm_loss(torch.zeros(1, 3, 2), torch.tensor([[0, 1, 0]]), 2).item(), 4)
    0.6931
    """
    name = "causal_lm_loss"
    check_input(name, "logits", logits)
    if shift_labels is None:
        following = check_tensor(name, "labels", labels)
        following = following if following.is_floating_point() else following.long()  # for -100
        shift_labels = torch.nn.functional.pad(following, (0, 1), value=ignore_index)[..., 1:]
    check_tensor(name, "shift_labels", shift_labels)
    if logits.shape[-1:] != (vocab_size,) or shift_labels.numel() * vocab_size != logits.numel():
        raise ValueError(
            f"{name}(): logits has shape {tuple(logits.shape)}, expected {vocab_size} for each of"
            f" the labels, which have shape {tuple(shift_labels.shape)}"
        )
    loss = ADAPTERS["cross_entropy"](
        logits,
        shift_labels.reshape(logits.shape[:-1]).to(logits.device),
        ignore_index=ignore_index,
        reduction="mean" if num_items_in_batch is None else "sum",
    ).float()
    if isinstance(num_items_in_batch, torch.Tensor):
        return loss / num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch


def patch_causal_lm(model: _Model) -> _Model:
    """Makes a ``transformers`` causal language model use `causal_lm_loss`, and returns ``model``.

    The loss and gradients stay as they were, but no float32 copy of the logits is made. The model
    may be wrapped by PEFT, ``torch.compile``, ``DataParallel``, ``DistributedDataParallel`` or
    FSDP. Pickles and copies of it keep the patch, and ``save_pretrained`` does not.

    Raises:
        TypeError: The model would not call that loss, or has a different one. It is not changed.

    >>> from transformers import GPT2Config, GPT2LMHeadModel
    >>> model = patch_causal_lm(GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=1, n_head=1)))
    >>> model.loss_function is causal_lm_loss
    True
    """
    inner = _unwrap(model)
    if cause := _refusal(inner):
        raise TypeError(f"patch_causal_lm(): {type(inner).__name__} {cause}")
    inner.loss_function = causal_lm_loss
    return model


def _is_from_transformers(model: Any) -> bool:
    return is_instance(model, "transformers.modeling_utils", "PreTrainedModel")


def _unwrap(model: Any) -> Any:
    """A wrapper forwards the reading of an attribute to its model, but most keep what is set."""
    if _is_from_transformers(model) or not isinstance(model, torch.nn.Module):
        return model
    is_peft = any(kind.__module__.startswith("peft.") for kind in type(model).__mro__)
    for name, child in model.named_children():
        if name in (_WRAPPED_BY_PEFT if is_peft else _WRAPPED):
            return _unwrap(child)
    return model


def _refusal(model: Any) -> str | None:
    """Why the patch would do nothing or change the loss, as the rest of a sentence, or None."""
    if not _is_from_transformers(model):
        return "is not a transformers model or a known wrapper of one. Pass the model inside it"
    from transformers.loss.loss_utils import ForCausalLMLoss

    configs = model.config, getattr(model.config, "text_config", None)  # as in BLIP-2
    if any(getattr(each, "is_encoder_decoder", False) for each in configs):
        return "is an encoder-decoder, expected a causal language model"
    if (loss := model.loss_function) not in (ForCausalLMLoss, causal_lm_loss):
        name = getattr(loss, "__name__", type(loss).__name__)
        return f"has the loss_function {name}, expected transformers' ForCausalLMLoss"
    # transformers also gives that loss to every class whose name it does not know.
    if not (getattr(model, "loss_type", None) == "ForCausalLM" or model.can_generate()):
        return "does not generate text, expected a causal language model"
    if not _calls_loss_function(model):
        return (
            "does not call self.loss_function in its forward, so the patch would do nothing. Call"
            " pylossops.torch.cross_entropy on its logits instead"
        )
    return None


def _calls_loss_function(model: Any) -> bool:
    """Reads the names that `forward` uses, as to run it would need inputs, time and memory."""
    inherited = [vars(kind)["forward"] for kind in type(model).__mro__ if "forward" in vars(kind)]
    for forward in (model.forward, *inherited):  # the instance may have one of its own
        code = getattr(inspect.unwrap(forward), "__code__", None)
        names = set(code.co_names if code else ())
        if "loss_function" in names:
            return True
        # A subclass may leave the loss to `super().forward`.
        if "forward" not in names or names & {"cross_entropy", "CrossEntropyLoss"}:
            break
    return False
