"""Reads kernels' machine code (SASS) from nvdisasm's listing."""

import functools
import importlib.metadata
import re
import struct
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tools.cubin import Section, demangled, sections_in

INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Instruction:
    guard: str  # the predicate that it runs under
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]  # labels have become addresses

    def __str__(self) -> str:
        return f"{'.'.join((self.opcode, *self.modifiers))} {', '.join(self.operands)}"


@dataclass(frozen=True)
class Kernel:
    registers: int
    shared_bytes: int
    listing: str
    encoding: bytes  # of the same instructions
    jump_tables: bytes  # constant bank 2

    @functools.cached_property
    def code(self) -> list[Instruction]:
        lines = re.findall(
            r"^(\S+):$|^\s+/\*\w{4,}\*/\s+([^;(]+(?:\([^*]*?\))?)", self.listing, re.M
        )
        labels: dict[str, int] = {}
        texts: list[str] = []
        for label, text in lines:
            labels[label] = len(texts) * INSTRUCTION_BYTES
            texts += [text] if text else []
        return [
            _parse(re.sub(r"`\((.*)\)", lambda label: hex(labels[label[1]]), self._exact(n, text)))
            for n, text in enumerate(texts)
        ]

    def _exact(self, number: int, text: str) -> str:
        """FSEL also selects halves of doubles, and the listing omits the bits of a half that would
        be a NaN as a float. They are the instruction's second word."""
        (bits,) = struct.unpack_from("<4xI", self.encoding, number * INSTRUCTION_BYTES)
        return re.sub("[+-][QS]NAN", hex(bits), text) if "FSEL" in text else text


def _parse(text: str) -> Instruction:
    words = text.replace(".reuse", "").replace(",", " ").split()
    guard = words.pop(0)[1:] if words[0].startswith("@") else "PT"
    opcode, *modifiers = words[0].split(".")
    return Instruction(guard, opcode, tuple(modifiers), tuple(words[1:]))


def kernels_in(cubin: Path) -> dict[str, Kernel]:
    """By their demangled names."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm") or []
    nvdisasm = next(file.locate() for file in files if file.name == "nvdisasm")
    listing = subprocess.check_output([str(nvdisasm), cubin], text=True)
    sections = dict(each.split(",", 1) for each in listing.split("\t.section\t")[1:])
    registers = dict(re.findall(r"REGCOUNT.*?index@\((\S+)\).*?\.word\s+(\w+)", listing, re.S))
    names = [name.removeprefix(".text.") for name in sections if name.startswith(".text.")]
    binary = defaultdict(lambda: Section(0, b""), sections_in(cubin))

    def kernel(name: str) -> Kernel:
        return Kernel(
            registers=int(registers[name], 0),
            shared_bytes=binary[f".nv.shared.{name}"].size,
            listing=sections[f".text.{name}"],
            encoding=binary[f".text.{name}"].contents,
            jump_tables=binary[f".nv.constant2.{name}"].contents,
        )

    return dict(zip(demangled(names), map(kernel, names), strict=True))
