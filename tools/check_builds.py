"""Compiles the sources with clang and for arm64, with warnings as errors."""

import os
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import setup


def compile_with(compiler: str, includes: Sequence[str] = (), flags: str = "") -> list[str]:
    with mock.patch.dict(os.environ, CC=compiler, CFLAGS=f"-Werror {flags}"):
        return setup.build_all(setup.cpu_units(includes), Path("build") / compiler)


def main() -> None:
    # Optimising takes most of the time. clang's warnings do not depend on it, and GCC's that do are
    # met in the usual build. GCC needs -O1 to drop the branches that inlining makes dead.
    for compiler, level in (("clang", "-O0"), ("aarch64-linux-gnu-gcc", "-O1")):
        print(f"{compiler}: {len(compile_with(compiler, flags=level))} objects")


if __name__ == "__main__":
    main()
