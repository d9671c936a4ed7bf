"""Builds the extension. Settings are described in docs/building.md."""

import os
import platform
import shlex
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCES = Path("csrc")
C_FLAGS = [
    *("-std=gnu11", "-O3", "-fPIC", "-fvisibility=hidden", "-pthread", f"-I{SOURCES}"),
    *("-ffp-contract=off", "-fno-math-errno"),  # the formulas say where to fuse
    *("-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers"),
]
X86_FLAGS = {
    "avx2": ["-mavx2", "-mfma", "-mf16c"],
    "avx512": [
        *("-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma", "-mf16c"),
        "-mprefer-vector-width=512",
    ],
}
# GCC otherwise leaves the two vectors of a kernel's loop one after the other.
GCC_KERNEL_FLAGS = ["-fschedule-insns", "-fsched-pressure"]


@dataclass(frozen=True)
class Unit:
    """One source file, compiled one way."""

    source: Path
    variant: str
    command: list[str]

    def build(self, directory: Path) -> str:
        target = directory / self.source.with_suffix(f".{self.variant}.o")
        rules, record = target.with_suffix(".d"), target.with_suffix(".command")
        command = [*self.command, "-MD", "-MF", str(rules), "-c", str(self.source)]
        if not (is_fresh(target, rules) and record.exists() and record.read_text() == str(command)):
            target.parent.mkdir(parents=True, exist_ok=True)
            record.unlink(missing_ok=True)
            run([*command, "-o", str(target)])
            record.write_text(str(command))
        return str(target)


def is_fresh(target: Path, rules: Path) -> bool:
    """Whether an object is newer than every file that its compiler said it read."""
    try:
        needed = shlex.split(rules.read_text().replace("\\\n", " ").partition(":")[2])
        return all(Path(path).stat().st_mtime < target.stat().st_mtime for path in needed)
    except (OSError, ValueError):
        return False


def run(command: list[str]) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise CompileError(f"this command failed: {shlex.join(command)}")


def build_all(units: list[Unit], directory: Path) -> list[str]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda unit: unit.build(directory), units))


def predefined_macros(compiler: list[str]) -> set[str]:
    probe = [*compiler, "-dM", "-E", "-x", "c", os.devnull]
    return set(subprocess.run(probe, check=True, capture_output=True, text=True).stdout.split())


def cpu_units() -> list[Unit]:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    command = [*compiler, *C_FLAGS, *shlex.split(os.environ.get("CFLAGS", ""))]
    if platform.system() == "Darwin":
        command += shlex.split(os.environ.get("ARCHFLAGS", ""))
    macros = predefined_macros(command)
    isas = {**(X86_FLAGS if "__x86_64__" in macros else {}), "generic": []}
    tuning = [] if "__clang__" in macros else GCC_KERNEL_FLAGS
    units = []
    for source in sorted(SOURCES.glob("cpu/kernels/*.c")):
        for isa, flags in isas.items():
            for bits in (32, 64):
                defines = [f"-DISA_{isa}", f"-DREAL_BITS={bits}", f"-DKERNEL_BUILD={isa}_{bits}"]
                units.append(Unit(source, f"{isa}_{bits}", [*command, *tuning, *flags, *defines]))
    headers = ["-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include()]
    for source in sorted(SOURCES.glob("*/*.c")):
        extra = headers if source.parent.name == "python" else []
        units.append(Unit(source, "host", command + extra))
    return units


class BuildKernels(build_ext):
    """Compiles in parallel, once per instruction set and precision, and only what has changed."""

    def build_extension(self, ext: Extension) -> None:
        directory = Path(os.environ.get("PYLOSSOPS_BUILD_DIR", "build/objects"))
        objects = build_all(cpu_units(), directory)
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            libraries=["m", "dl"],
            extra_postargs=["-pthread"],
        )

    def run(self) -> None:
        self.force = True  # Unit.build decides what is out of date
        super().run()


if __name__ == "__main__":
    setup(
        ext_modules=[Extension("pylossops._lossops", sources=[])],
        cmdclass={"build_ext": BuildKernels},
    )
