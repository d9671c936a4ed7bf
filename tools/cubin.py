"""Reads the sections of a cubin, which is a 64-bit ELF file."""

import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

_WITHOUT_BITS = 8  # SHT_NOBITS, the type of a section that only has a size


class Section(NamedTuple):
    size: int
    contents: bytes


def sections_in(cubin: Path) -> dict[str, Section]:
    data = cubin.read_bytes()
    table, entry_bytes, count, names_index = struct.unpack_from("<40xQ10x3H", data)
    headers = [struct.unpack_from("<II16xQQ", data, table + n * entry_bytes) for n in range(count)]
    names = headers[names_index][2]
    return {
        data[names + name : data.index(0, names + name)].decode(): Section(
            size, b"" if kind == _WITHOUT_BITS else data[start : start + size]
        )
        for name, kind, start, size in headers
    }


def demangled(names: list[str]) -> list[str]:
    return subprocess.check_output(["c++filt"], input="\n".join(names), text=True).splitlines()
