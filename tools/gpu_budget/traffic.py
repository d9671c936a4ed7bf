"""What a kernel's global accesses say about its use of memory."""

import numpy as np

from .registers import WARP, Array

SECTOR_BYTES, WIDEST_BYTES = 32, 16


class Traffic:
    """Watches all stores, and the loads from `streams`, of which the first is the main operand."""

    def __init__(self, streams: list[range], threads_in_block: int) -> None:
        self.streams, self.threads_in_block = streams, threads_in_block
        self.requested = 0  # bytes
        self.in_widest = 0  # those of them that moved 16 at a time
        self.in_sectors = 0  # the bytes of the sectors that each warp's requests touched
        self.main_bytes = 0  # read from the main operand
        self.reading_blocks: set[int] = set()
        self._recent: dict[int, list[Array]] = {}

    def access(self, threads: Array, addresses: Array, size: int, stores: bool) -> None:
        middle = int(addresses[len(addresses) // 2])
        if not stores and not any(middle in stream for stream in self.streams):
            return
        warps = (threads // WARP).astype(np.int64)
        self.requested += size * len(addresses)
        self.in_widest += size * len(addresses) * (size == WIDEST_BYTES)
        self.in_sectors += SECTOR_BYTES * _distinct(warps << 43 | addresses // SECTOR_BYTES)
        if not stores and middle in self.streams[0]:
            self._recent.setdefault(size, []).append(addresses)
            self.reading_blocks.update(set((threads[::WARP] // self.threads_in_block).tolist()))

    def repeat(self) -> None:
        """An address that is read twice in one trip of a loop is still in L1, and counts once."""
        for size, addresses in self._recent.items():
            self.main_bytes += size * _distinct(np.concatenate(addresses))
        self._recent = {}


def _distinct(values: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))
