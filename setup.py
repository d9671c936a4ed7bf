"""Builds the extension, and the CUDA kernels if nvcc is found. See docs/building.md."""

import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCES = Path("csrc")
OBJECTS = Path(os.environ.get("PYLOSSOPS_BUILD_DIR", "build/objects"))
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
CUDA_LIBRARY = "pylossops._cuda_kernels"
NVCC_FLAGS = [
    *("-std=c++17", "-O3", "--fmad=false", f"-I{SOURCES}", "-Xfatbin=-compress-all"),
    "-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-Wall",
]


@dataclass(frozen=True)
class Unit:
    """One source file, compiled one way."""

    source: Path
    variant: str
    command: list[str]

    def folder(self, directory: Path) -> Path:
        return directory / self.source.with_suffix(f".{self.variant}")

    def build(self, directory: Path) -> str:
        target = self.folder(directory) / "unit.o"
        rules, record = target.with_suffix(".d"), target.with_suffix(".command")
        command = [*self.command, "-MD", "-MF", str(rules), "-c", str(self.source)]
        if "--keep" in command:  # nvcc's intermediate files, for tools/check_ptx.py
            command.append(f"--keep-dir={target.parent}")
        if not is_fresh(target, command):
            target.parent.mkdir(parents=True, exist_ok=True)
            record.unlink(missing_ok=True)
            run([*command, "-o", str(target)])
            record.write_text(fingerprint(command, rules))
        return str(target)


@functools.cache
def digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def fingerprint(command: list[str], rules: Path) -> str:
    """A command, and the contents of every file that its compiler said it read.

    Times would not do: an unpacked archive's files can be older than another version's objects.
    """
    needed = shlex.split(rules.read_text().replace("\\\n", " ").partition(":")[2])
    return "\n".join([shlex.join(command), *map(digest, needed)])


def is_fresh(target: Path, command: list[str]) -> bool:
    try:
        recorded = target.with_suffix(".command").read_text()
        return target.exists() and recorded == fingerprint(command, target.with_suffix(".d"))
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
    if not (macros := output_of(*probe)):
        raise CompileError(
            f"this command failed: {shlex.join(probe)}\n"
            "The build needs GCC or clang, and one architecture at a time."
        )
    return set(macros.split())


def cpu_units(includes: Sequence[str] = ()) -> list[Unit]:
    """The extension's sources. `includes` has Python's and NumPy's headers, if not this one's."""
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
    includes = includes or [sysconfig.get_path("include"), numpy.get_include()]
    headers = [word for folder in includes for word in ("-isystem", folder)]
    for source in sorted(SOURCES.glob("*/*.c")):
        extra = headers if source.parent.name == "python" else []
        units.append(Unit(source, "host", command + extra))
    return units


def output_of(*command: str) -> str:
    """What a command prints, or nothing if it is missing or fails."""
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


def find_nvcc() -> str | None:
    wanted = os.environ.get("PYLOSSOPS_CUDA", "")
    if wanted not in ("", "0", "1"):
        raise CompileError(f"PYLOSSOPS_CUDA is {wanted!r}, expected 0 or 1")
    home = os.environ.get("CUDA_HOME")
    nvcc = shutil.which(f"{home}/bin/nvcc") if home else None
    nvcc = nvcc or shutil.which("nvcc")
    release = nvcc and re.search(r"release (\d+)", output_of(nvcc, "--version"))
    if wanted != "0" and release and int(release[1]) >= 12:
        return nvcc
    if wanted == "1":
        raise CompileError("PYLOSSOPS_CUDA=1, but no nvcc of CUDA 12 or later was found")
    return None


def gpu_targets(nvcc: str) -> list[str]:
    """Machine code for the GPUs asked for or seen, else for sm_90 with PTX for all others."""
    known = sorted(map(int, re.findall(r"compute_(\d+)", output_of(nvcc, "--list-gpu-arch"))))
    seen = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    asked = os.environ.get("PYLOSSOPS_CUDA_ARCHS", "")
    archs = sorted(set(re.findall(r"\d+", (asked or seen).replace(".", ""))))
    portable = []
    if not archs or not (asked or all(int(arch) in known for arch in archs)):
        archs, portable = ["90"], [f"-gencode=arch=compute_{known[0]},code=compute_{known[0]}"]
    return [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs] + portable


def nvcc_command(nvcc: str) -> list[str]:
    return [nvcc, *NVCC_FLAGS, *gpu_targets(nvcc), *shlex.split(os.environ.get("NVCCFLAGS", ""))]


def gpu_units(compiler: list[str]) -> list[Unit]:
    """The CUDA library's sources, for nvcc or for the tests' emulator."""
    units = [
        Unit(source, f"cuda_{bits}", [*compiler, f"-DREAL_BITS={bits}"])
        for source in sorted(SOURCES.glob("cuda/kernels/*.cu"))
        for bits in (32, 64)
    ]
    units += [Unit(source, "cuda", compiler) for source in sorted(SOURCES.glob("cuda/*.cu"))]
    return units + [unit for unit in cpu_units() if unit.source.parent.name == "core"]


class BuildKernels(build_ext):  # type: ignore[misc]
    """Compiles in parallel, once per instruction set and precision, and only what has changed."""

    def build_extension(self, ext: Extension) -> None:
        if ext.name == CUDA_LIBRARY and (nvcc := find_nvcc()):
            objects = build_all(gpu_units(nvcc_command(nvcc)), OBJECTS)
            library = Path(self.get_ext_fullpath(ext.name))
            library.parent.mkdir(parents=True, exist_ok=True)
            # The runtime is linked in and hidden, so it cannot clash with another library's.
            private = ["-cudart=static", "-Xlinker=--exclude-libs=ALL"]
            private.append(f"-L{Path(nvcc).parent.parent / 'lib'}")  # where pip's toolkit has it
            run([nvcc, "-shared", *private, *gpu_targets(nvcc), *objects, "-o", str(library)])
            return
        objects = build_all(cpu_units(), OBJECTS)
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            libraries=["m", "dl"],
            extra_postargs=["-pthread"],
        )

    def run(self) -> None:
        self.force = True  # Unit.build decides what is out of date
        if not find_nvcc():  # an earlier build's kernels may no longer fit the extension
            for root in (self.build_lib, "." if self.inplace else self.build_lib):
                Path(root, self.get_ext_filename(CUDA_LIBRARY)).unlink(missing_ok=True)
        super().run()


if __name__ == "__main__":
    names = ["pylossops._lossops", *([CUDA_LIBRARY] if find_nvcc() else [])]
    setup(
        ext_modules=[Extension(name, sources=[]) for name in names],
        cmdclass={"build_ext": BuildKernels},
    )
