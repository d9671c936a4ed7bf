"""Checks the compiled kernels' static shared memory against what the planners may add to it, and
against the list from which the emulator takes it.
"""

import argparse
import os
import re
import sys
from pathlib import Path

import setup
from tools.cuda_emulator.symbols import STATIC_SHARED_LIST, listed_static_shared, short_name

from .cubin import demangled, sections_in

BLOCK_BYTES = 48 * 1024  # static and dynamic together, unless the kernel asks for more
# An sm_90 cubin's sizes include this much for the driver, which no limit counts.
RESERVED_BYTES = 1024
DYNAMIC_ARRAY = re.compile(r"\.extern \.shared .* (\S+)\[\]")


def usual_dynamic_bytes() -> int:
    """What a planner may take without asking."""
    source = (setup.SOURCES / "cuda/runtime.cuh").read_text()
    (kibibytes,) = re.findall(r"USUAL_SHARED_BYTES = (\d+) \* 1024 ", source)
    return 1024 * int(kibibytes)


def static_bytes(ptx: str, cubin: Path) -> dict[str, int]:
    """Of each kernel that takes dynamic shared memory, by its short name."""
    arrays = DYNAMIC_ARRAY.findall(ptx)
    _, *pieces = re.split(r"\.(entry|func) ", DYNAMIC_ARRAY.sub("", ptx))
    routines = list(zip(pieces[::2], pieces[1::2], strict=True))
    users = [(kind, text) for kind, text in routines if any(name in text for name in arrays)]
    if any(kind == "func" for kind, _ in users):  # any kernel may call it
        users = routines
    names = [text.partition("(")[0] for kind, text in users if kind == "entry"]
    sections = sections_in(cubin)
    sizes = [max(sections[f".nv.shared.{name}"].size - RESERVED_BYTES, 0) for name in names]
    return dict(zip(map(short_name, demangled(names)), sizes, strict=True))


def excesses(sizes: dict[str, int], dynamic_bytes: int) -> list[str]:
    return [
        f"{name}: {size} static and {dynamic_bytes} dynamic bytes are over {BLOCK_BYTES}"
        for name, size in sizes.items()
        if size + dynamic_bytes > BLOCK_BYTES
    ]


def compiled_sizes() -> dict[str, int]:
    """For an H100. A name that both precisions have gets the larger size."""
    os.environ.update(PYLOSSOPS_CUDA="1", PYLOSSOPS_CUDA_ARCHS="90")
    sizes: dict[str, int] = {}
    for unit in setup.build_kept_kernels():
        ptx, cubin = (next(unit.folder(setup.OBJECTS).glob(end)) for end in ("*.ptx", "*.cubin"))
        for name, size in static_bytes(ptx.read_text(), cubin).items():
            sizes[name] = max(size, sizes.get(name, 0))
    return sizes


def main() -> str | None:
    parser = argparse.ArgumentParser("python -m tools.check_shared_memory", description=__doc__)
    parser.add_argument("--update", action="store_true", help="rewrite the emulator's list")
    updates = parser.parse_args().update
    sizes, dynamic_bytes = compiled_sizes(), usual_dynamic_bytes()
    print(
        f"{len(sizes)} kernels take dynamic shared memory. The most static memory among them is"
        f" {max(sizes.values())} bytes, of {BLOCK_BYTES - dynamic_bytes} that are left for it."
    )
    if updates:
        lines = [f"{size} {name}\n" for name, size in sorted(sizes.items())]
        STATIC_SHARED_LIST.write_text("".join([f"# Written by {parser.prog} --update\n", *lines]))
    faults = excesses(sizes, dynamic_bytes)
    if listed_static_shared() != sizes:
        faults.append(f"{STATIC_SHARED_LIST.name} is out of date: run {parser.prog} --update")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main())
