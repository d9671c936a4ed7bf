"""The names and addresses of the emulated kernels, and their static shared memory."""

import ctypes
import functools
import re
import subprocess
from pathlib import Path

# A host compiler cannot tell what nvcc keeps of a kernel's declarations, so the sizes are listed.
STATIC_SHARED_LIST = Path(__file__).with_name("static_shared_memory.txt")


def short_name(name: str) -> str:
    return name.replace("(anonymous namespace)::", "").removeprefix("void ").partition("(")[0]


def listed_static_shared() -> dict[str, int]:
    """The bytes of each kernel that also takes dynamic shared memory, by its short name."""
    lines = re.findall(r"^(\d+) (.*)", STATIC_SHARED_LIST.read_text(), re.M)
    return {name: int(size) for size, name in lines}


@functools.cache
def functions_in(file: str | Path) -> list[tuple[int, str]]:
    """The offset and name of each one, in order."""
    command = ["nm", "--demangle", "--defined-only", "-n", str(file)]
    listing = subprocess.check_output(command, text=True)
    return [(int(at, 16), name) for at, name in re.findall(r"^(\w+) [tT] (.*)", listing, re.M)]


def loaded_functions(library: str, original: str) -> list[tuple[int, str]]:
    """The address and name of each one, in `library`, which is `original` or a copy of it."""
    functions, known = functions_in(original), "emulator_intercept"
    address = ctypes.cast(ctypes.CDLL(library)[known], ctypes.c_void_p).value or 0
    base = address - next(offset for offset, name in functions if name.lstrip("_") == known)
    return [(base + offset, name) for offset, name in functions]
