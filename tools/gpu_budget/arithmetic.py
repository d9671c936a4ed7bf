"""What the instructions that touch only registers compute. NVIDIA does not document them, so these
follow their PTX counterparts, and every run checks its results against the CPU's.
"""

import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from .registers import FLOATS, SIGNED, UNSIGNED, ZERO, Array, Registers, is_predicate

Modifiers = tuple[str, ...]
INSTRUCTIONS: dict[str, Callable[..., None]] = {}  # each takes registers, modifiers and operands
COMPARISONS = {
    name.upper(): getattr(operator, name) for name in ("lt", "le", "eq", "ge", "gt", "ne")
}
COMBINATIONS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
HALVES = {"F16": np.float16, "BF16": ml_dtypes.bfloat16}
WIDER = {32: np.float64, 64: np.longdouble}


def instruction(*opcodes: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        INSTRUCTIONS.update(dict.fromkeys(opcodes, function))
        return function

    return register


def float_instruction(*names: str) -> Callable[[Any], Any]:
    """Both FADD and DADD, say. The function also takes the number of bits."""

    def register(function: Any) -> Any:
        for name in names:
            INSTRUCTIONS[f"F{name}"] = lambda *operands: function(32, *operands)
            INSTRUCTIONS[f"D{name}"] = lambda *operands: function(64, *operands)
        return function

    return register


# Moves


@instruction("MOV", "UMOV", "S2R", "S2UR", "R2UR")
def move(r: Registers, _: Modifiers, to: str, value: str) -> None:
    r.write(to, r.unsigned(value))


@instruction("CS2R")
def clear_pair(r: Registers, _: Modifiers, to: str, zero: str) -> None:
    r.write(to, r.unsigned(zero, 64))


@instruction("SEL", "USEL")
def select(r: Registers, _: Modifiers, to: str, yes: str, no: str, which: str) -> None:
    r.write(to, np.where(r.truth(which), r.unsigned(yes), r.unsigned(no)))


@instruction("FSEL")
def select_float(r: Registers, _: Modifiers, to: str, yes: str, no: str, which: str) -> None:
    r.write(to, np.where(r.truth(which), r.real(yes), r.real(no)))


@instruction("P2R")
def save_predicates(r: Registers, m: Modifiers, to: str, _: str, rest: str, which: str) -> None:
    byte, chosen = 8 * int(m[0][1]) if m else 0, int(which, 0)
    bits = sum(r.truth(f"P{i}").astype(np.uint32) << i for i in range(7) if chosen >> i & 1)
    r.write(to, r.unsigned(rest) & ~np.uint32(chosen << byte) | bits << byte)


@instruction("R2P")
def restore_predicates(r: Registers, _: Modifiers, to: str, source: str, which: str) -> None:
    name, _dot, byte = source.partition(".B")
    for i in range(7):
        if int(which, 0) >> i & 1:
            r.write(f"P{i}", r.unsigned(name) >> (i + 8 * int(byte or 0)) & 1 == 1)


# Integers


def _pair(r: Registers, low: str, high: str) -> Array:
    return r.unsigned(high).astype(np.uint64) << 32 | r.unsigned(low)


def _integer(r: Registers, m: Modifiers, operand: str) -> Array:
    return r.unsigned(operand) if "U32" in m else r.unsigned(operand).view(np.int32)


def _split_carries(operands: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """The predicates that receive carries, the values, and the predicates that give carries."""
    values = [each for each in operands if not is_predicate(each)]
    first = operands.index(values[0])
    return list(operands[:first]), values, list(operands[first + len(values) :])


def _signed_term(sign: str, word: Array) -> Array:
    """With -x as ~x + 1 in 64 bits, so that it carries as on the GPU."""
    return (~word if sign in ("-", "~") else word).astype(np.uint64) + np.uint64(sign == "-")


def _term(r: Registers, operand: str) -> Array:
    return _signed_term(operand[0], r.unsigned(operand.lstrip("-~")))


def _write_sum(r: Registers, to: str, terms: list[Array], outs: list[str], ins: list[str]) -> None:
    total = sum((*terms[1:], *map(r.truth, ins)), terms[0])
    r.write(to, total.astype(np.uint32))
    for lesser, carry in enumerate(outs):
        r.write(carry, total >> 32 > lesser)


@instruction("IADD3", "UIADD3", "VIADD")
def add(r: Registers, _: Modifiers, to: str, *operands: str) -> None:
    outs, values, ins = _split_carries(operands)
    _write_sum(r, to, [_term(r, each) for each in values], outs, ins)


@instruction("LEA", "ULEA")
def shift_and_add(r: Registers, m: Modifiers, to: str, *operands: str) -> None:
    outs, (a, b, *high, shift), ins = _split_carries(operands)
    low = a.lstrip("-~")
    value = _pair(r, low, *high) if high else r.unsigned(low).view(np.int32).astype(np.uint64)
    shifted = (value << int(shift, 0) >> 32 * ("HI" in m)).astype(np.uint32)
    _write_sum(r, to, [_signed_term(a[0], shifted), _term(r, b)], outs, ins)


@instruction("IMAD", "UIMAD")
def multiply_and_add(r: Registers, m: Modifiers, to: str, *operands: str) -> None:
    outs, (a, b, c), ins = _split_carries(operands)
    if "WIDE" not in m and "HI" not in m:
        r.write(to, sum(map(r.truth, ins), r.unsigned(a) * r.unsigned(b) + r.unsigned(c)))
        return
    product = _integer(r, m, a).astype(np.uint64) * _integer(r, m, b).astype(np.uint64)
    total = sum(map(r.truth, ins), product + r.unsigned(c, 64))
    r.write(to, (total >> 32).astype(np.uint32) if "HI" in m else total)
    for carry in outs:
        r.write(carry, total < product)


@instruction("SGXT", "USGXT")
def extend_sign(r: Registers, m: Modifiers, to: str, a: str, bits: str) -> None:
    unused = 32 - int(bits, 0)
    r.write(to, _integer(r, m, a) << unused >> unused)


@instruction("IABS")
def magnitude(r: Registers, m: Modifiers, to: str, a: str) -> None:
    r.write(to, abs(_integer(r, m, a)))


@instruction("VIMNMX", "VIADDMNMX")
def least_or_largest(r: Registers, m: Modifiers, to: str, *operands: str) -> None:
    *terms, b, least = operands
    a, other = np.broadcast_arrays(sum(map(r.unsigned, terms)), r.unsigned(b))
    kind = {"U32": np.uint32, "U16x2": np.uint16, "S16x2": np.int16}[m[0]] if m else np.int32
    a, other = a.copy().view(kind), other.copy().view(kind)
    lesser, larger = np.minimum(a, other).view(np.uint32), np.maximum(a, other).view(np.uint32)
    r.write(to, np.where(r.truth(least), lesser, larger))


@instruction("SHF", "USHF")
def funnel_shift(r: Registers, m: Modifiers, to: str, low: str, by: str, high: str) -> None:
    bits = 64 if "U64" in m or "S64" in m else 32
    count = r.unsigned(by) % bits if "W" in m else np.minimum(r.unsigned(by), bits)
    value = _pair(r, low, high).view(np.int64 if "S32" in m or "S64" in m else np.uint64)
    value = value << count if "L" in m else value >> count
    r.write(to, (value >> 32 * ("HI" in m)).astype(np.uint32))


@instruction("PRMT", "UPRMT")
def permute_bytes(r: Registers, _: Modifiers, to: str, low: str, selectors: str, high: str) -> None:
    source, result = _pair(r, low, high), ZERO
    for i in range(4):
        selector = r.unsigned(selectors) >> 4 * i
        byte = (source >> 8 * (selector & 7)).astype(np.uint32) & 255
        result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * i
    r.write(to, result)


def _look_up(table: str, a: Array, b: Array, c: Array) -> Array:
    """Any function of three bits, given as its truth table."""
    result = a & ~a
    for row in range(8):
        if int(table, 0) >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result


@instruction("LOP3", "ULOP3")
def logic(r: Registers, _: Modifiers, *operands: str) -> None:
    nonzero, (to, *values, table), _ins = _split_carries(operands)
    result = _look_up(table, *map(r.unsigned, values))
    r.write(to, result)
    for predicate in nonzero:
        r.write(predicate, result != 0)


@instruction("PLOP3", "UPLOP3")
def predicate_logic(r: Registers, _: Modifiers, *operands: str) -> None:
    values = [r.truth(each) for each in operands[2:5]]
    for to, table in zip(operands[:2], operands[5:], strict=True):
        r.write(to, _look_up(table, *values))


def _write_comparison(
    r: Registers, m: Modifiers, holds: Array, yes: str, no: str, other: str
) -> None:
    combine = next(COMBINATIONS[each] for each in m if each in COMBINATIONS)
    given = r.truth(other)
    r.write(yes, combine(holds, given))
    r.write(no, combine(~holds, given))


@instruction("ISETP", "UISETP")
def compare(r: Registers, m: Modifiers, yes: str, no: str, *operands: str) -> None:
    a, b = (_integer(r, m, each) for each in operands[:2])
    holds = COMPARISONS[m[0]](a, b)
    if "EX" in m:  # these are the high words, and the low ones have been compared
        holds = np.where(a == b, r.truth(operands[3]), holds)
    _write_comparison(r, m, holds, yes, no, operands[2])


# Floats


def _flushed(x: Array) -> Array:
    return np.where(abs(x) < np.finfo(x.dtype).tiny, x * 0, x)


def _rounded(exact: Array, bits: int, m: Modifiers) -> Array:
    value = exact.astype(FLOATS[bits])
    for mode, towards in (("RM", -np.inf), ("RP", np.inf), ("RZ", 0)):
        if mode in m:
            overshot = np.where(towards < exact, value > exact, value < exact)
            value = np.where(overshot, np.nextafter(value, np.array(towards, value.dtype)), value)
    value = np.fmin(np.fmax(value, 0), 1) if "SAT" in m else value
    return _flushed(value) if "FTZ" in m else value


@float_instruction("ADD")
def add_floats(bits: int, r: Registers, m: Modifiers, to: str, a: str, b: str) -> None:
    x = r.real(a, bits)
    r.write(to, _rounded((x.astype(WIDER[bits]) if m else x) + r.real(b, bits), bits, m))


@float_instruction("MUL", "FMA")
def multiply_floats(bits: int, r: Registers, m: Modifiers, to: str, *operands: str) -> None:
    a, b, *addend = (r.real(each, bits) for each in operands)
    scale = next((2.0 ** (int(e[1]).bit_length() - 1) for e in m if e[1].isdigit()), 1.0)
    product = a.astype(WIDER[bits]) * b * (1 / scale if m and m[-1][0] == "D" else scale)
    r.write(to, _rounded(sum(addend, product), bits, m))


def _compare_floats(name: str, a: Array, b: Array) -> Array:
    unordered = np.isnan(a) | np.isnan(b)
    if name in ("NAN", "NUM"):
        return unordered == (name == "NAN")
    return np.where(unordered, name[-1] == "U", COMPARISONS[name[:2]](a, b))


@float_instruction("SETP")
def compare_floats(bits: int, r: Registers, m: Modifiers, *operands: str) -> None:
    yes, no, a, b, other = operands
    _write_comparison(r, m, _compare_floats(m[0], r.real(a, bits), r.real(b, bits)), yes, no, other)


@instruction("FSET")
def one_if(r: Registers, m: Modifiers, to: str, a: str, b: str, other: str) -> None:
    holds = COMBINATIONS[m[-1]](_compare_floats(m[1], r.real(a), r.real(b)), r.truth(other))
    r.write(to, holds.astype(np.float32))


@instruction("FMNMX")
def extreme(r: Registers, m: Modifiers, to: str, a: str, b: str, least: str) -> None:
    lesser, larger = (np.minimum, np.maximum) if "NAN" in m else (np.fmin, np.fmax)
    r.write(
        to, np.where(r.truth(least), lesser(r.real(a), r.real(b)), larger(r.real(a), r.real(b)))
    )


@instruction("FCHK")
def check_division(r: Registers, _: Modifiers, is_hard: str, a: str, b: str) -> None:
    sizes = abs(r.real(a)), abs(r.real(b))
    r.write(is_hard, ~((np.minimum(*sizes) > 2.0**-60) & (np.maximum(*sizes) < 2.0**60)))


@instruction("MUFU")
def approximate(r: Registers, m: Modifiers, to: str, a: str) -> None:
    function: Any = {
        "EX2": np.exp2,
        "LG2": np.log2,
        "RCP": np.reciprocal,
        "RSQ": lambda x: 1 / np.sqrt(x),
    }[m[0][:3]]
    if m[0].endswith("64H"):  # on the high words of float64
        x = (r.real(a).view(np.uint32).astype(np.uint64) << 32).view(np.float64)
        r.write(to, (function(x).view(np.uint64) >> 32).astype(np.uint32))
    else:
        r.write(to, _rounded(function(_flushed(r.real(a)).astype(np.float64)), 32, ("FTZ",)))


# Conversions


def _as_half(x: Array, name: str) -> Array:
    return x.astype(HALVES[name]).view(np.uint16).astype(np.uint32)


def _integer_type(m: Modifiers) -> Any:
    name = next((each for each in m if each[0] in "SU" and each[1].isdigit()), "S32")
    return np.dtype((SIGNED if name[0] == "S" else UNSIGNED)[int(name[1:])])


def _whole(x: Array, m: Modifiers) -> Array:
    modes = {"TRUNC": np.trunc, "FLOOR": np.floor, "CEIL": np.ceil}
    return next((modes[each] for each in m if each in modes), np.rint)(x)


@instruction("F2F")
def convert_float(r: Registers, m: Modifiers, to: str, a: str) -> None:
    x = r.real(a, int(m[1][1:]))
    r.write(to, _as_half(x, m[0]) if m[0] in HALVES else _rounded(x, int(m[0][1:]), m))


@instruction("F2FP")
def pack_halves(r: Registers, m: Modifiers, to: str, *halves: str) -> None:
    name, least = next(each for each in m if each in HALVES), 0 if "RELU" in m else -np.inf
    high, low = (_as_half(np.maximum(r.real(each), least), name) for each in halves)
    r.write(to, high << 16 | low)


@instruction("HADD2")
def widen_half(r: Registers, _: Modifiers, to: str, zero: str, half: str) -> None:
    word = r.unsigned(half.partition(".")[0]) >> 16 * half.endswith("H1")
    r.write(to, word.astype(np.uint16).view(np.float16).astype(np.float32))


@instruction("HFMA2")  # only as the compiler's other way to load a constant
def load_halves(
    r: Registers, _: Modifiers, to: str, zero: str, nil: str, high: str, low: str
) -> None:
    pack_halves(r, ("F16",), to, high, low)


@instruction("FRND")
def round_to_whole(r: Registers, m: Modifiers, to: str, a: str) -> None:
    r.write(to, _whole(r.real(a, 64 if "F64" in m else 32), m))


@instruction("F2I")
def float_to_integer(r: Registers, m: Modifiers, to: str, a: str) -> None:
    x = _whole(r.real(a, 64 if "F64" in m else 32), m).astype(np.longdouble)
    limits = np.iinfo(_integer_type(m))
    value = np.clip(np.nan_to_num(x), limits.min, limits.max).astype(limits.dtype)
    r.write(to, value if value.itemsize == 8 else value.astype(np.uint32))


@instruction("I2F", "I2FP")
def integer_to_float(r: Registers, m: Modifiers, to: str, a: str) -> None:
    kind = _integer_type(m)
    name, _dot, part = a.partition(".")  # such as R4.B1 or R4.H1
    value = r.unsigned(name, max(32, 8 * kind.itemsize)) >> 8 * kind.itemsize * int(part[1:] or 0)
    r.write(to, _rounded(value.astype(kind).astype(np.longdouble), 64 if "F64" in m else 32, m))
