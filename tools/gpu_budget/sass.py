"""Reads kernels' machine code (SASS) from nvdisasm's listing."""

import functools
import importlib.metadata
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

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
            _parse(re.sub(r"`\((.*)\)", lambda label: hex(labels[label[1]]), text))
            for text in texts
        ]


def _parse(text: str) -> Instruction:
    words = text.replace(".reuse", "").replace(",", " ").split()
    guard = words.pop(0)[1:] if words[0].startswith("@") else "PT"
    opcode, *modifiers = words[0].split(".")
    return Instruction(guard, opcode, tuple(modifiers), tuple(words[1:]))


def _output(*command: object, text: str = "") -> str:
    return subprocess.check_output(list(map(str, command)), input=text, text=True)


def kernels_in(cubin: Path) -> dict[str, Kernel]:
    """By their demangled names."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm") or []
    listing = _output(next(file.locate() for file in files if file.name == "nvdisasm"), cubin)
    sections = dict(each.split(",", 1) for each in listing.split("\t.section\t")[1:])
    registers = dict(re.findall(r"REGCOUNT.*?index@\((\S+)\).*?\.word\s+(\w+)", listing, re.S))
    names = [name.removeprefix(".text.") for name in sections if name.startswith(".text.")]

    def kernel(name: str) -> Kernel:
        shared = re.findall(r"\.zero\s+(\d+)", sections.get(f".nv.shared.{name}", ""))
        tables = re.findall(r"0x(\w\w)\b", sections.get(f".nv.constant2.{name}", ""))
        code = sections[f".text.{name}"]
        return Kernel(
            int(registers[name], 0), sum(map(int, shared)), code, bytes.fromhex("".join(tables))
        )

    demangled = _output("c++filt", text="\n".join(names)).splitlines()
    return dict(zip(demangled, map(kernel, names), strict=True))
