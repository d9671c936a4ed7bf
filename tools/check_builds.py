"""Compiles the sources with clang and for arm64, with warnings as errors."""

import os
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import setup


def compile_with(
    compiler: str, includes: Sequence[str] = (), flags: str = "", folder: str = ""
) -> list[str]:
    with mock.patch.dict(os.environ, CC=compiler, CFLAGS=f"-Werror {flags}"):
        return setup.build_all(setup.cpu_units(includes), Path("build", folder or compiler))


def main() -> None:
    # Optimising takes most of the time, and the warnings that need it are met in the usual build.
    for compiler in ("clang", "aarch64-linux-gnu-gcc"):
        print(f"{compiler}: {len(compile_with(compiler, flags='-O0'))} objects")


if __name__ == "__main__":
    main()
