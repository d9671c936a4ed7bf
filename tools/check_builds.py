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
    # Unlike GCC's, clang's warnings do not depend on optimisation, which takes most of the time.
    for compiler, flags in (("clang", "-O0"), ("aarch64-linux-gnu-gcc", "")):
        print(f"{compiler}: {len(compile_with(compiler, flags=flags))} objects")


if __name__ == "__main__":
    main()
