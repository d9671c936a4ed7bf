"""Builds the extension, and the CUDA kernels if nvcc is found. See docs/installing.md."""

import functools
import hashlib
import itertools
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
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
    *("-std=gnu11", "-O3", "-fPIC", "-fvisibility=hidden", f"-I{SOURCES}"),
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
X86_MACROS = {"avx2": "__AVX2__", "avx512": "__AVX512VL__"}
# GCC otherwise leaves the two vectors of a kernel's loop one after the other. The row passes and
# SSIM interleave their own, and these flags would make them spill registers.
GCC_KERNEL_FLAGS = ["-fschedule-insns", "-fsched-pressure"]
# It also clears a job's struct with `rep stos`, whose start-up a small call feels.
GCC_X86_FLAGS = ["-mstringop-strategy=libcall"]
# For Windows, PyPI's ziglang has clang and the system's headers, so nobody needs Visual Studio.
ZIG = [sys.executable, "-m", "ziglang", "cc", "-s"]
WINDOWS_COMPILER = [*ZIG, "-target", "x86_64-windows-gnu"]
CUDA_LIBRARY = "pylossops._cuda_kernels"
NVCC_FLAGS = [
    *("-std=c++17", "-O3", "--fmad=false", f"-I{SOURCES}", "-Xfatbin=-compress-all"),
    "-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-Wall",
    "-Wno-deprecated-gpu-targets",  # CUDA 12.9 warns of OLDEST_GPU for every file
]
OLDEST_GPU = 60  # the first with atomicAdd for float64
# By precision, the parts in which <name>_kernels.cu is compiled: see csrc/cuda/parts.cuh. Each
# part costs a few seconds more in all.
KERNEL_PARTS = {"map": {32: 3, 64: 1}, "rows": {32: 3, 64: 1}}
# These start first, so that the build does not end on one core.
SLOWEST_SOURCES = ["rows_kernels.cu", "map_kernels.cu", "map.cu", "bfloat16_sums.cu"]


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
        if "--keep" in command:  # nvcc's intermediate files, for build_kept_kernels
            command.append(f"--keep-dir={target.parent}")
        if not is_fresh(target, command):
            target.parent.mkdir(parents=True, exist_ok=True)
            record.unlink(missing_ok=True)
            run([*command, "-o", str(target)])
            record.write_text(fingerprint(command, rules), "utf-8")
        return str(target)


@functools.cache
def digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def prerequisites(rule: str) -> list[str]:
    """A backslash escapes only a line's end, a space or a #. Others are in Windows's paths."""
    listed = rule.replace("\\\n", " ").replace("$$", "$").partition(": ")[2]
    return [re.sub(r"\\([ #])", r"\1", word) for word in re.findall(r"(?:\\ |\S)+", listed)]


def fingerprint(command: list[str], rules: Path) -> str:
    """A command, and the contents of every file that its compiler said it read.

    Times would not do: an unpacked archive's files can be older than another version's objects.
    """
    needed = prerequisites(rules.read_text("utf-8"))
    return "\n".join([shlex.join(command), *map(digest, needed)])


def is_fresh(target: Path, command: list[str]) -> bool:
    try:
        recorded = target.with_suffix(".command").read_text("utf-8")
        return target.exists() and recorded == fingerprint(command, target.with_suffix(".d"))
    except (OSError, ValueError):
        return False


def words_of(variable: str) -> list[str]:
    """As a shell would split it, but on Windows a backslash is part of a path."""
    text = os.environ.get(variable, "")
    return shlex.split(text.replace("\\", "/") if os.name == "nt" else text)


def run(command: list[str]) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise CompileError(f"this command failed: {shlex.join(command)}")


def build_all(units: list[Unit], directory: Path) -> list[str]:
    """The objects, in the order of `units`."""

    def turn(unit: Unit) -> int:
        return [*SLOWEST_SOURCES, unit.source.name].index(unit.source.name)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {id(unit): pool.submit(unit.build, directory) for unit in sorted(units, key=turn)}
        try:
            return [started[id(unit)].result() for unit in units]
        finally:
            pool.shutdown(cancel_futures=True)


def predefined_macros(compiler: list[str]) -> set[str]:
    # A real source, as not every compiler reads the null device.
    probe = [*compiler, "-dM", "-E", str(SOURCES / "core/view.c")]
    if not (macros := output_of(*probe, shows_errors=True)):
        raise CompileError(
            f"this command failed: {shlex.join(probe)}\n"
            "The build needs GCC or clang (on Windows, ziglang), and one architecture at a time."
        )
    return set(macros.split())


def native_instruction_sets(compiler: list[str]) -> dict[str, list[str]]:
    native = predefined_macros([*compiler, "-march=native"])
    return {isa: flags for isa, flags in X86_FLAGS.items() if X86_MACROS[isa] in native}


def instruction_sets(compiler: list[str], macros: set[str]) -> dict[str, list[str]]:
    """The flags of each one to build: all of the target's, those that this CPU has, or its best."""
    isas = dict(X86_FLAGS) if "__x86_64__" in macros else {}
    choice = os.environ.get("PYLOSSOPS_NATIVE")
    if isas and choice in ("1", "best"):
        isas = native_instruction_sets(compiler)
    if choice == "best":
        isas = dict(list(isas.items())[-1:])
    # After "best", the baseline only keeps the package working on another CPU.
    return {**isas, "generic": ["-O0"] if choice == "best" and isas else []}


def c_command() -> list[str]:
    if os.name == "nt" and sysconfig.get_platform() != "win-amd64":
        raise CompileError("on Windows, pylossops needs a Python for x86-64")
    usual = WINDOWS_COMPILER if os.name == "nt" else shlex.split(sysconfig.get_config_var("CC"))
    archs = words_of("ARCHFLAGS") if platform.system() == "Darwin" else []
    return [*(words_of("CC") or usual), *C_FLAGS, *words_of("CFLAGS"), *archs]


def cpu_units(includes: Sequence[str] = ()) -> list[Unit]:
    """The extension's sources. `includes` has Python's and NumPy's headers, if not this one's."""
    command = c_command()
    macros = predefined_macros(command)
    isas = instruction_sets(command, macros)
    is_gcc = "__clang__" not in macros
    units = []
    for source in sorted(SOURCES.glob("cpu/kernels/*.c")):
        tuning = GCC_KERNEL_FLAGS if is_gcc and source.name not in ("rows.c", "ssim.c") else []
        for isa, flags in isas.items():
            for bits in (32, 64):
                defines = [f"-DISA_{isa}", f"-DREAL_BITS={bits}", f"-DKERNEL_BUILD={isa}_{bits}"]
                variant = f"{isa}_{bits}" + ".unoptimised" * ("-O0" in flags)  # both stay built
                units.append(Unit(source, variant, [*command, *tuning, *flags, *defines]))
    if is_gcc and "__x86_64__" in macros:
        command += GCC_X86_FLAGS
    includes = includes or [sysconfig.get_path("include"), numpy.get_include()]
    headers = [word for folder in includes for word in ("-isystem", folder)]
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # which Windows's headers do not say
        headers.append("-DPy_GIL_DISABLED=1")
    other_system = SOURCES / "system" / ("posix.c" if "_WIN32" in macros else "windows.c")
    for source in sorted(set(SOURCES.glob("*/*.c")) - {other_system}):
        extra = headers if source.parent.name == "python" else []
        if source.name == "dispatch.c":
            extra = [f"-DBUILT_{isa}" for isa in isas]
        units.append(Unit(source, "host", command + extra))
    return units


def link_for_windows(objects: list[str], target: str) -> None:
    """setuptools would look for Visual Studio's linker."""
    threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    python = f"-lpython{sysconfig.get_config_var('py_version_nodot')}{threading}"
    folders = [*words_of("LDFLAGS"), f"-L{Path(sys.base_prefix, 'libs')}"]
    linked = OBJECTS / Path(target).name  # with an import library, which stays out of the package
    run([*c_command(), "-shared", *objects, *folders, python, "-o", str(linked)])
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(linked, target)


def output_of(*command: str, shows_errors: bool = False) -> str:
    """What a command prints, or nothing if it is missing or fails."""
    errors = None if shows_errors else subprocess.DEVNULL
    try:
        return subprocess.check_output(command, stderr=errors, text=True, errors="replace")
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
    if wanted != "0" and sys.platform == "linux" and release and int(release[1]) >= 12:
        return nvcc
    if wanted == "1":
        raise CompileError("PYLOSSOPS_CUDA=1, but that needs Linux, and nvcc of CUDA 12 or later")
    return None


def gpu_targets(nvcc: str) -> list[str]:
    """Machine code for the GPUs asked for or seen, else for sm_90, and PTX for the others."""
    listed = map(int, re.findall(r"compute_(\d+)", output_of(nvcc, "--list-gpu-arch")))
    known = sorted(arch for arch in listed if arch >= OLDEST_GPU)
    if not known:
        raise CompileError(f"this command failed: {nvcc} --list-gpu-arch")
    seen = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    asked = os.environ.get("PYLOSSOPS_CUDA_ARCHS", "")
    archs = sorted(set(map(int, re.findall(r"\d+", (asked or seen).replace(".", "")))))
    # The driver compiles PTX for any GPU that is at least as new.
    if archs and (asked or set(archs) <= set(known)):
        ptx = archs[0]
    else:
        archs, ptx = [90], known[0]
    machine_code = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
    return [*machine_code, f"-gencode=arch=compute_{ptx},code=compute_{ptx}"]


def host_compiler() -> list[str]:
    """The flag that gives nvcc CXX or CC, unless its own settings already name a compiler."""
    names = ("NVCCFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
    flags = " ".join(os.environ.get(name, "") for name in names)
    if os.environ.get("NVCC_CCBIN") or "-ccbin" in flags or "--compiler-bindir" in flags:
        return []
    chosen = words_of("CXX") or words_of("CC")
    # nvcc takes one program, so "ccache g++ -m64" gives g++.
    programs = list(itertools.takewhile(lambda word: not word.startswith("-"), chosen))
    return [f"-ccbin={program}" for program in programs[-1:]]


def nvcc_command(nvcc: str) -> list[str]:
    extra = words_of("NVCCFLAGS")
    return [nvcc, *NVCC_FLAGS, *host_compiler(), *gpu_targets(nvcc), *extra]


def kernel_units(source: Path, bits: int, compiler: list[str]) -> list[Unit]:
    """One for each part of the file. A planner is only told how many parts its kernels have."""
    variant, command = f"cuda_{bits}", [*compiler, f"-DREAL_BITS={bits}"]
    planner = source.stem.removesuffix("_kernels")
    if planner not in KERNEL_PARTS:
        return [Unit(source, variant, command)]
    parts = KERNEL_PARTS[planner][bits]
    command.append(f"-DPARTS={parts}")
    if planner == source.stem:
        return [Unit(source, variant, command)]
    return [Unit(source, f"{variant}.{n}", [*command, f"-DPART={n}"]) for n in range(parts)]


def gpu_units(compiler: list[str]) -> list[Unit]:
    """The CUDA library's sources, for nvcc or for the tests' emulator."""
    units = [
        unit
        for source in sorted(SOURCES.glob("cuda/kernels/*.cu"))
        for bits in ((32,) if source.name == "bfloat16_sums.cu" else (32, 64))
        for unit in kernel_units(source, bits, compiler)
    ]
    units += [Unit(source, "cuda", compiler) for source in sorted(SOURCES.glob("cuda/*.cu"))]
    return units + [unit for unit in cpu_units() if unit.source.parent.name == "core"]


def build_kept_kernels() -> list[Unit]:
    """Compiles cuda/kernels/, and leaves the PTX and machine code beside each object."""
    if not (nvcc := find_nvcc()):
        raise CompileError("nvcc was not found")
    command = nvcc_command(nvcc)
    units = gpu_units(command if "--keep" in command else [*command, "--keep"])
    units = [unit for unit in units if "kernels" in unit.source.parts]
    build_all(units, OBJECTS)
    return units


def sources_mark() -> str:
    """A symbol by which a CUDA library says what it was built from."""
    folders = [SOURCES / name for name in ("core", "cuda", "math", "simd")]
    files = sorted(path for folder in folders for path in folder.rglob("*"))
    files = [path for path in files if path.suffix in (".c", ".h", ".cu", ".cuh")]
    listing = "\n".join(f"{path.as_posix()} {digest(str(path))}" for path in files)
    return f"pylossops_sources_{hashlib.sha256(listing.encode()).hexdigest()}"


def prebuilt_path() -> str | None:
    is_wanted = os.environ.get("PYLOSSOPS_CUDA") != "0"
    return os.environ.get("PYLOSSOPS_CUDA_LIBRARY") if is_wanted else None


def read_prebuilt(path: str) -> bytes:
    remedy = "Build it with `python -m tools.check_cuda_build FOLDER`, or leave it out."
    if not Path(path).is_file():
        raise CompileError(f"the CUDA library {path} does not exist. {remedy}")
    contents = Path(path).read_bytes()
    if sources_mark().encode() not in contents:
        raise CompileError(f"the CUDA library {path} was not built from these sources. {remedy}")
    return contents


def build_cuda_library(nvcc: str, library: Path, directory: Path) -> None:
    command = nvcc_command(nvcc)
    objects = build_all(gpu_units(command), directory)
    library.parent.mkdir(parents=True, exist_ok=True)
    # The runtime is linked in and hidden, so it cannot clash with another library's.
    link = ["-shared", "-cudart=static", "-Xlinker=--exclude-libs=ALL"]
    link.append(f"-L{Path(nvcc).parent.parent / 'lib'}")  # where pip's toolkit has it
    link.append(f"-Xlinker=--defsym={sources_mark()}=0")
    if "--keep" in command:
        link.append(f"--keep-dir={directory}")
    run([*command, *link, *objects, "-o", str(library)])


class BuildKernels(build_ext):  # type: ignore[misc]
    """Compiles in parallel, once per instruction set and precision, and only what has changed."""

    def build_extension(self, ext: Extension) -> None:
        target = self.get_ext_fullpath(ext.name)
        if ext.name == CUDA_LIBRARY and self.prebuilt:
            Path(target).write_bytes(self.prebuilt)
            return
        if ext.name == CUDA_LIBRARY and (nvcc := find_nvcc()):
            build_cuda_library(nvcc, Path(target), OBJECTS)
            return
        objects = build_all(cpu_units(), OBJECTS)
        if target.endswith(".pyd"):
            link_for_windows(objects, target)
            return
        self.compiler.link_shared_object(
            objects, target, libraries=["m", "dl"], extra_postargs=["-pthread"]
        )

    def run(self) -> None:
        self.force = True  # Unit.build decides what is out of date
        self.prebuilt = (path := prebuilt_path()) and read_prebuilt(path)  # it may lie in place
        # If this build makes no CUDA library, an earlier one's may not fit the extension.
        name = self.get_ext_filename(CUDA_LIBRARY)
        for root in (self.build_lib, "." if self.inplace else self.build_lib):
            Path(root, name).unlink(missing_ok=True)
        super().run()
        run([sys.executable, "-m", "tools.write_stubs", "." if self.inplace else self.build_lib])
        if not Path(self.build_lib, name).exists() and find_nvcc():
            self.warn(
                "nvcc failed, so pylossops is built for the CPU alone. CXX chooses nvcc's host"
                " compiler, and PYLOSSOPS_CUDA=1 makes this an error."
            )


if __name__ == "__main__":
    extensions = [Extension("pylossops._lossops", sources=[])]
    if prebuilt_path() or find_nvcc():
        optional = os.environ.get("PYLOSSOPS_CUDA") != "1"
        extensions.append(Extension(CUDA_LIBRARY, sources=[], optional=optional))
    setup(ext_modules=extensions, cmdclass={"build_ext": BuildKernels})
