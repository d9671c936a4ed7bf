"""Fits the polynomials of csrc/math/ and prints csrc/math/coefficients.h.

python tools/fit_polynomials.py > csrc/math/coefficients.h
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np

mp.mp.dps = 60
Function = Callable[[mp.mpf], mp.mpf]
GRID_POINTS = 600
REMEZ_ROUNDS = 14


@dataclass(frozen=True)
class Fit:
    """A polynomial P that stands for `exact` between `low` and `high`."""

    name: str
    identity: str
    exact: Function
    weight: Function  # turns an error in P into the relative error of the identity
    low: float
    high: float
    terms: tuple[int, int]  # for float32 and for float64


def atanh_tail(u: mp.mpf) -> mp.mpf:
    return (2 * mp.atanh(mp.sqrt(u)) / mp.sqrt(u) - 2) / u


def odd_tail(name: str, identity: str, f: Function, high: float, terms: tuple[int, int]) -> Fit:
    """f(r) = r + r^3 P(r^2), for |r| <= high."""
    return Fit(
        name,
        identity,
        lambda u: (f(mp.sqrt(u)) / mp.sqrt(u) - 1) / u,
        lambda u: u * mp.sqrt(u) / f(mp.sqrt(u)),
        0,
        high**2,
        terms,
    )


def even_tail(name: str, identity: str, f: Function, high: float, terms: tuple[int, int]) -> Fit:
    """f(r) = 1 + r^2 P(r^2), for |r| <= high."""
    return Fit(
        name,
        identity,
        lambda u: (f(mp.sqrt(u)) - 1) / u,
        lambda u: u / f(mp.sqrt(u)),
        0,
        high**2,
        terms,
    )


def tanh_tail(u: mp.mpf) -> mp.mpf:
    return (1 - mp.tanh(mp.sqrt(u)) / mp.sqrt(u)) / u


NORMAL_TAIL_SCALE = 4


def normal_argument(u: mp.mpf) -> mp.mpf:
    return NORMAL_TAIL_SCALE * u / (1 - u)


def normal_tail(u: mp.mpf) -> mp.mpf:
    a = normal_argument(u)
    return mp.ncdf(-a) * mp.exp(a**2 / 2) / (1 - u)


FITS = [
    Fit(
        "EXP",
        "e^r - 1 = r + r^2 P(r), |r| <= log(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        -0.3467,
        0.3468,
        (5, 11),
    ),
    Fit(
        "EXP_STEP",
        "e^r = 1 + r + r^2 P(r), |r| <= log(2) / 32",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        -0.0217,
        0.02171,
        (2, 5),
    ),
    Fit(
        "LOG1P",
        "2 atanh(s) = 2s + s^3 P(s^2), |s| <= 1/3",
        atanh_tail,
        lambda u: u / 2,
        0,
        1 / 9,
        (4, 10),
    ),
    odd_tail("SIN", "sin(r) = r + r^3 P(r^2), |r| <= pi/4", mp.sin, 0.81, (3, 6)),
    even_tail("COS", "cos(r) = 1 + r^2 P(r^2), |r| <= pi/4", mp.cos, 0.81, (4, 7)),
    odd_tail("ASIN", "asin(s) = s + s^3 P(s^2), |s| <= 1/2", mp.asin, 0.5, (5, 12)),
    odd_tail("ATAN", "atan(t) = t + t^3 P(t^2), |t| <= 1/2", mp.atan, 0.5, (5, 12)),
    odd_tail("SINH", "sinh(r) = r + r^3 P(r^2), |r| <= log(2) / 2", mp.sinh, 0.3468, (2, 5)),
    even_tail("COSH", "cosh(r) = 1 + r^2 P(r^2), |r| <= log(2) / 2", mp.cosh, 0.3468, (3, 5)),
    # Far out, the rounding of a^2 is the larger error, so the fit is let go as that grows.
    Fit(
        "NORMAL_TAIL",
        f"e^(a^2/2) Phi(-a) = (1 - u) (1/2 + u P(u)), u = a / (a + {NORMAL_TAIL_SCALE})",
        lambda u: (normal_tail(u) - 0.5) / u,
        lambda u: u / normal_tail(u) / (1 + normal_argument(u) ** 2 / 2),
        0,
        0.91,
        (8, 21),
    ),
]

# Where tanh reaches 1, and the terms of P; Q has one more.
TANH_SHRINK = {np.float32: (9, 4), np.float64: (18, 9)}

# pi/2 in parts, and the largest argument that they reduce. Without a fused multiply-add, the parts
# must be short enough for their products with the quadrant's number to be exact.
HALF_PI_PARTS: dict[type[np.floating], dict[str, tuple[list[int], int]]] = {
    np.float32: {"fused": ([24, 24, 24], 19), "unfused": ([11, 11, 11, 11, 24], 13)},
    np.float64: {"fused": ([53, 53, 53], 40), "unfused": ([30, 30, 30, 53], 23)},
}


def evaluate(coefficients: list[mp.mpf], x: mp.mpf) -> mp.mpf:
    return mp.polyval(coefficients[::-1], x)


def alternating_peaks(errors: list[mp.mpf], count: int) -> list[int]:
    """Where the error is largest in each stretch of one sign; the largest `count` in a row."""
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def fit_coefficients(fit: Fit, terms: int, dtype: type[np.floating]) -> tuple[list[float], float]:
    """Remez's exchange. Each coefficient is rounded in turn, and the later ones make up for it."""
    middle, radius = (mp.mpf(fit.low) + fit.high) / 2, (mp.mpf(fit.high) - fit.low) / 2
    grid = [middle - radius * mp.cospi((i + 0.5) / GRID_POINTS) for i in range(GRID_POINTS)]
    weights = [fit.weight(x) for x in grid]
    remainder = [fit.exact(x) for x in grid]
    rounded: list[float] = []
    for fixed in range(terms):
        free = terms - fixed
        # With the first coefficients fixed, what is left is x^fixed times a shorter polynomial.
        scale = [w * abs(x) ** fixed for x, w in zip(grid, weights, strict=True)]
        target = [r / x**fixed for x, r in zip(grid, remainder, strict=True)]
        nodes = [int((i + 0.7) * GRID_POINTS / (free + 1)) for i in range(free + 1)]
        best_error, best = mp.inf, mp.mpf(0)
        for _ in range(REMEZ_ROUNDS):
            rows = [
                [grid[n] ** power for power in range(free)] + [(-1) ** i / scale[n]]
                for i, n in enumerate(nodes)
            ]
            solution = list(mp.lu_solve(rows, [target[n] for n in nodes]))[:free]
            errors = [
                (evaluate(solution, x) - t) * s for x, t, s in zip(grid, target, scale, strict=True)
            ]
            if max(map(abs, errors)) < best_error:
                best_error, best = max(map(abs, errors)), solution[0]
            nodes = alternating_peaks(errors, free + 1)
            if len(nodes) <= free:
                break
        rounded.append(float(dtype(float(best))))
        remainder = [r - rounded[-1] * x**fixed for x, r in zip(grid, remainder, strict=True)]
    worst = max(abs(r * w) for r, w in zip(remainder, weights, strict=True))
    return rounded, float(worst / (float(np.finfo(dtype).eps) / 2))


def fit_ratio(
    exact: Function, high: float, terms: int, dtype: type[np.floating]
) -> tuple[list[float], list[float], float]:
    """P / Q from 0 to `high`, with Q(0) = 1, and its relative error.

    Least squares on P - exact Q, which is linear. Dividing by the last round's Q makes that the
    error of the ratio. Each round also rounds one more coefficient, and the others make up for it.
    """
    grid = [high * mp.sinpi((i + 0.5) / GRID_POINTS / 2) ** 4 for i in range(0, GRID_POINTS, 3)]
    values = [exact(x) for x in grid]
    basis = [
        [term for k in range(terms) for term in (x**k / y, -(x ** (k + 1)))]
        for x, y in zip(grid, values, strict=True)
    ]
    rounded: list[float] = []
    denominator = [mp.mpf(1)]
    for turn in range(-3, 2 * terms):
        scales = [1 / evaluate(denominator, x) for x in grid]
        rows = [[t * s for t in row[len(rounded) :]] for row, s in zip(basis, scales, strict=True)]
        rest = [(1 - mp.fdot(row, rounded)) * s for row, s in zip(basis, scales, strict=True)]
        solution = rounded + list(mp.lu_solve(rows, rest))
        denominator = [1, *solution[1::2]]
        if turn >= 0:
            rounded.append(float(dtype(float(solution[turn]))))
    p, q = rounded[::2], [1.0, *rounded[1::2]]
    ratios = [evaluate(p, x) / evaluate(q, x) / y for x, y in zip(grid, values, strict=True)]
    return p, q, float(max(abs(r - 1) for r in ratios) / (float(np.finfo(dtype).eps) / 2))


def split_half_pi(widths: list[int]) -> list[float]:
    parts: list[float] = []
    for bits in widths:
        rest = mp.pi / 2 - mp.fsum(parts)
        with mp.workprec(bits):
            parts.append(float(+rest))
    return parts


def print_list(name: str, values: list[float], dtype: type[np.floating]) -> None:
    literals = [f"{dtype(value)!s}{'F' * (dtype is np.float32)}" for value in values]
    lines = [", ".join(literals[i : i + 3]) for i in range(0, len(literals), 3)]
    print(f"#define {name} \\\n    " + ", \\\n    ".join(lines))


def print_definitions(column: int, dtype: type[np.floating]) -> None:
    for fit in FITS:
        coefficients, error = fit_coefficients(fit, fit.terms[column], dtype)
        print(f"// {fit.identity}. The fit is within {error:.2f} ULP.")
        print_list(f"{fit.name}_COEFFICIENTS", coefficients, dtype)
    print("// 2^(i / 16)")
    print_list("EXP_TABLE", [mp.mpf(2) ** (mp.mpf(i) / 16) for i in range(16)], dtype)
    high, terms = TANH_SHRINK[dtype]
    p, q, error = fit_ratio(tanh_tail, high**2, terms, dtype)
    print(f"// a - tanh(a) = a^3 P(a^2) / Q(a^2). The fit is within {error:.2f} ULP.")
    print(f"#define TANH_SATURATES {high}")
    print_list("TANH_SHRINK_NUMERATOR", p, dtype)
    print_list("TANH_SHRINK_DENOMINATOR", q, dtype)
    for kind, (widths, limit) in HALF_PI_PARTS[dtype].items():
        print("#if MUL_ADD_IS_FUSED" if kind == "fused" else "#else")
        print_list("HALF_PI_PARTS", split_half_pi(widths), dtype)
        print(f"#define REDUCES_UP_TO 0x1p{limit}")
    print("#endif")


def main() -> None:
    print("// Minimax polynomials, lowest power first. Written by tools/fit_polynomials.py.")
    print("// clang-format off\n#pragma once\n")
    print(f'#include "simd/lanes.h"\n\n#define NORMAL_TAIL_SCALE {NORMAL_TAIL_SCALE}\n')
    print("#if REAL_BITS == 32")
    print_definitions(0, np.float32)
    print("#else")
    print_definitions(1, np.float64)
    print("#endif")


if __name__ == "__main__":
    main()
