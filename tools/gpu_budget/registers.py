"""The registers of every thread of a grid, and SASS operands as arrays with a value for each."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

Array = Any  # one element stands for a value that all threads share
WARP = 32
FLOATS = {32: np.float32, 64: np.float64}
UNSIGNED = {8: np.uint8, 16: np.uint16, 32: np.uint32, 64: np.uint64}
SIGNED = {8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64}
ZERO, TRUE = np.zeros(1, np.uint32), np.ones(1, bool)
_CONSTANT = re.compile(r"c\[(\w+)\]\[(.*)\]")


def is_predicate(operand: str) -> bool:
    return operand.lstrip("!U")[:1] == "P" and operand != "PR"


def following(register: str, step: int) -> str:
    """The register that holds a later word of a wide value."""
    bank = register.rstrip("0123456789")
    return register if register[-1] == "Z" else f"{bank}{int(register[len(bank) :]) + step}"


class Registers:
    """A uniform register is held for each thread too."""

    def __init__(self, constant_banks: dict[int, bytes]) -> None:
        self.banks = {bank: np.frombuffer(data, np.uint8) for bank, data in constant_banks.items()}
        self.words: dict[str, Array] = defaultdict(lambda: ZERO, SRZ=ZERO)
        self.predicates: dict[str, Array] = defaultdict(lambda: ~TRUE, PT=TRUE, UPT=TRUE)
        self.writers: Array = None  # the threads whose writes count; None for all

    def truth(self, operand: str) -> Array:
        return ~self.predicates[operand[1:]] if operand[0] == "!" else self.predicates[operand]

    def constant(self, operand: str, bits: int) -> Array:
        bank, offset = _CONSTANT.findall(operand)[0]
        values = self.banks[int(bank, 0)].view(UNSIGNED[bits])
        return values.take(self.address(offset) // (bits // 8), mode="clip")

    def unsigned(self, operand: str, bits: int = 32) -> Array:
        if operand[0] in "-~":
            return ~self.unsigned(operand[1:], bits) + UNSIGNED[bits](operand[0] == "-")
        if operand[0] == "c":
            return self.constant(operand, bits)
        if operand[0].isdigit():
            return np.array([int(operand, 0)], UNSIGNED[bits])
        if bits == 32:
            return self.words[operand]
        return self.words[following(operand, 1)].astype(np.uint64) << 32 | self.words[operand]

    def real(self, operand: str, bits: int = 32) -> Array:
        if operand[0] == "-":
            return -self.real(operand[1:], bits)
        if operand[0] == "|":
            return abs(self.real(operand.strip("|"), bits))
        if operand[0] in "RUc" or operand.startswith("0x"):
            return self.unsigned(operand, bits).view(FLOATS[bits])
        return np.array([float(re.sub("[QS]NAN", "nan", operand))], FLOATS[bits])

    def address(self, terms: str) -> Array:
        """Of a sum such as R4.64+0x10."""
        total = np.zeros(1, np.int64)
        for term in terms.split("+"):
            name, _, suffix = term.partition(".")
            if "x" in name:
                total = total + int(name, 0)
            else:
                total = total + self.unsigned(name, 64 if suffix == "64" else 32).astype(np.int64)
        return total

    def write(self, operand: str, value: Array) -> None:
        if value.itemsize == 8:
            self.write(following(operand, 1), (value.view(np.uint64) >> 32).astype(np.uint32))
            value = value.view(np.uint64).astype(np.uint32)
        if operand[-1] in "ZT":  # RZ and PT drop what is written
            return
        bank = self.predicates if value.dtype == bool else self.words
        value = value if value.dtype == bool else value.view(np.uint32)
        bank[operand] = (
            value if self.writers is None else np.where(self.writers, value, bank[operand])
        )
