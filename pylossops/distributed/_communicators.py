"""The libraries that carry messages between ranks. None is imported from here."""

import sys
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._interop import is_instance
from .._types import Array

NON_GROUP_MEMBER = -100  # what torch.distributed.new_group gives the ranks that it leaves out


class Communicator(ABC):
    """This process's rank in a group, and the one collective that the ops need."""

    rank: int
    size: int

    def allocate(self, dtype: str, count: int, on_gpu: bool) -> tuple[Array, Array]:
        """A message of `count` zeros, and an array with a row for each rank's message."""
        return np.zeros(count, dtype), np.empty((self.size, count), dtype)

    def exchange(self, header: bytes, sent: Array, received: Array) -> bytes:
        """All-gathers `sent` with `header` over its start, and returns every rank's header."""
        sent.data.cast("B")[: len(header)] = header
        self.all_gather(sent, received)
        return bytes(received.view(np.uint8)[:, : len(header)].tobytes())

    @abstractmethod
    def all_gather(self, sent: Array, received: Array) -> None: ...

    def for_ring(self) -> "Communicator":
        """The same ranks, with traffic of their own where the library can give them that."""
        return self

    def close(self) -> None:  # noqa: B027
        """Frees what `for_ring` made."""


class MpiCommunicator(Communicator):
    """Messages are on the host, so any MPI will do, whether it knows CUDA or not."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self.rank, self.size = comm.Get_rank(), comm.Get_size()

    def all_gather(self, sent: Array, received: Array) -> None:
        self._comm.Allgather(sent, received)

    def for_ring(self) -> Communicator:
        return MpiCommunicator(self._comm.Dup())

    def close(self) -> None:
        if not sys.modules["mpi4py.MPI"].Is_finalized():
            self._comm.Free()


class TorchCommunicator(Communicator):
    """Messages are tensors: on the GPU for NCCL, and otherwise on the host."""

    def __init__(self, group: Any) -> None:
        self._torch = sys.modules["torch"]
        self._group = group
        self.rank, self.size = group.rank(), group.size()
        backends = self._torch.distributed.get_backend_config(group)  # "cpu:gloo,cuda:nccl"
        self._has_host, self._has_nccl = "cpu:" in backends, "cuda:nccl" in backends

    def _device(self, on_gpu: bool) -> Any:
        if self._has_host and not (on_gpu and self._has_nccl):
            return "cpu"
        # Not the logits' device: a rank whose logits are refused must still reach the others.
        return self._group.bound_device_id or self._torch.cuda.current_device()

    def allocate(self, dtype: str, count: int, on_gpu: bool) -> tuple[Array, Array]:
        torch = self._torch
        try:
            # Gloo writes from its own thread, where an inference tensor may be read-only.
            with torch.inference_mode(False):
                sent = torch.zeros(count, dtype=getattr(torch, dtype), device=self._device(on_gpu))
                return sent, sent.new_empty((self.size, count))
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error

    def exchange(self, header: bytes, sent: Array, received: Array) -> bytes:
        byte = self._torch.uint8
        sent.view(byte)[: len(header)] = self._torch.from_numpy(np.array(memoryview(header)))
        self.all_gather(sent, received)
        return bytes(received.view(byte)[:, : len(header)].cpu().numpy().tobytes())

    def all_gather(self, sent: Array, received: Array) -> None:
        library = self._torch.distributed
        # The second is the older name.
        gather = getattr(library, "all_gather_single", None) or library.all_gather_into_tensor
        gather(received.view(-1), sent, self._group)


def communicator_of(function: str, group: Any) -> Communicator:
    if is_instance(group, "mpi4py.MPI", "Comm"):
        if not group:
            raise ValueError(f"{function}(): group is COMM_NULL, expected one with this rank in it")
        if group.Is_inter():
            raise TypeError(f"{function}(): group is an intercommunicator, expected a plain one")
        return MpiCommunicator(group)
    library = sys.modules.get("torch.distributed")
    if library and library.is_available() and library.is_initialized():
        if group is None:
            return TorchCommunicator(library.group.WORLD)
        if isinstance(group, library.ProcessGroup):
            return TorchCommunicator(group)
        if type(group) is int and group == NON_GROUP_MEMBER:
            raise ValueError(
                f"{function}(): group is NON_GROUP_MEMBER, expected one with this rank in it"
            )
    if isinstance(group, Communicator):
        return group
    came = (
        "is None and torch.distributed has no default group"
        if group is None
        else f"has type {type(group).__name__}"
    )
    raise TypeError(
        f"{function}(): group {came}, expected an mpi4py communicator or a torch.distributed"
        " process group"
    )
