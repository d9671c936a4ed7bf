"""The fixed-size start of every message between ranks: an error, or what a rank was given.

Its size never depends on the arguments, so ranks that disagree on them can still read it.
"""

import struct
from typing import NamedTuple

from ..cuda import CudaError

TEXT_BYTES = 240
_LAYOUT = struct.Struct(f"<qq{TEXT_BYTES}s")
HEADER_BYTES = _LAYOUT.size

# A status is 0, or one more than the index of the first of these that an error is an instance of.
_KINDS = (TypeError, ValueError, MemoryError, CudaError, Exception)


class Header(NamedTuple):
    status: int
    width: int  # of the rank's shard
    text: bytes

    def __str__(self) -> str:
        return self.text.rstrip(b"\0").decode(errors="ignore")


def pack(width: int, text: str) -> bytes:
    return _LAYOUT.pack(0, width, text.encode())


NO_ERROR = pack(0, "")


def pack_error(function: str, error: Exception) -> bytes:
    status = next(i for i, kind in enumerate(_KINDS, 1) if isinstance(error, kind))
    message = str(error).removeprefix(f"{function}(): ")
    if _KINDS[status - 1] is Exception or not message:
        message = f"{type(error).__name__}: {message}".removesuffix(": ")
    text = message.encode(errors="replace")
    if len(text) > TEXT_BYTES:
        text = text[: TEXT_BYTES - 3] + b"..."
    return _LAYOUT.pack(status, 0, text)


def unpack(function: str, gathered: bytes) -> list[Header]:
    """Each rank's header. Raises the first error that one reports."""
    headers = list(map(Header._make, _LAYOUT.iter_unpack(gathered)))
    for rank, header in enumerate(headers):
        if header.status:
            kind = _KINDS[header.status - 1] if 0 < header.status < len(_KINDS) else RuntimeError
            raise kind(f"{function}(): on rank {rank}, {header}")
    return headers
