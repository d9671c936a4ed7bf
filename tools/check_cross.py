"""Runs the quick tests for CPUs that this one is not: arm64, x86-64 without AVX, and AVX-512.

For Debian or Ubuntu on x86-64, with qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
"""

import argparse
import dataclasses
import shutil
import sys

import setup
from tools.check_builds import compile_with
from tools.installs import ROOT, TEST_PACKAGES, Command, Workshop, run_steps

COMPILER = "aarch64-linux-gnu-gcc"
ARM64_ROOT = ROOT / "build/arm64-root"
ARM64_PACKAGES = ["python3-minimal", "libpython3-stdlib", "libpython3-dev", "libstdc++6"]
ARM64_PYTHON: Command = ["qemu-aarch64", "-L", ARM64_ROOT, ARM64_ROOT / "usr/bin/python3"]
OLD_CPU = "Nehalem"  # NumPy needs its SSE4.2


def unpack_arm64_python(shop: Workshop) -> None:
    """From the system's package sources, but with apt's state apart, so nothing is installed."""
    state, root = shop.new_folder(), shop.new_folder() / "root"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    settings = [
        *("APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"),
        *(f"Dir::State={state}", f"Dir::State::status={state}/status", f"Dir::Cache={state}"),
    ]
    apt = ["apt-get", "-y", *(word for setting in settings for word in ("-o", setting))]
    shop.run(*apt, "update")
    shop.run(*apt, "install", "--download-only", "--no-install-recommends", *ARM64_PACKAGES)
    for package in state.glob("archives/*.deb"):
        shop.run("dpkg-deb", "--extract", package, root)
    if not (root / "lib").exists():  # newer releases have everything under /usr
        (root / "lib").symlink_to("usr/lib")
    ARM64_ROOT.parent.mkdir(exist_ok=True)
    shutil.move(root, ARM64_ROOT)


def arm64(shop: Workshop) -> None:
    if not ARM64_ROOT.exists():
        unpack_arm64_python(shop)
    version = (ARM64_ROOT / "usr/bin/python3").resolve().name.removeprefix("python")
    site = ARM64_ROOT / "usr/lib/python3/dist-packages"
    if not (site / "numpy").exists():
        wheels = [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in (17, 28)]
        wheels += [f"--python-version={version}", "--only-binary=:all:", f"--target={site}"]
        shop.pip(sys.executable, "install", *wheels, "numpy", *TEST_PACKAGES)

    headers = ARM64_ROOT / "usr/include"
    includes = [f"{headers}/python{version}", str(headers), f"{site}/numpy/_core/include"]
    objects = compile_with(COMPILER, includes)
    package = site / "pylossops"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(shop.repository / "pylossops", package)
    setup.run([COMPILER, "-shared", "-pthread", *objects, "-lm", "-o", f"{package}/_lossops.so"])
    shop.test(ARM64_PYTHON, isa="generic")


def no_avx(shop: Workshop) -> None:
    python = shop.venv()
    shop.pip(python, "install", shop.wheel(), *TEST_PACKAGES)
    shop.test(["qemu-x86_64", "-cpu", OLD_CPU, python], isa="generic")


def over_stand_in(unit: setup.Unit) -> setup.Unit:
    """qemu has no AVX-512, so its intrinsics are replaced, and dispatch is told it is there."""
    if unit.source.name == "dispatch.c":
        return dataclasses.replace(unit, command=[*unit.command, "-D__builtin_cpu_supports(x)=1"])
    if not unit.variant.startswith("avx512"):
        return unit
    command = [flag for flag in unit.command if "512" not in flag or flag.startswith("-D")]
    stand_in = ["-mavx2", "-O1", "-w", "-Wno-psabi", "-Itests/avx512_stand_in"]
    return dataclasses.replace(unit, command=command + stand_in)


def avx512(shop: Workshop) -> None:
    python = shop.venv()
    shop.pip(python, "install", shop.wheel(), *TEST_PACKAGES)
    (extension,) = python.parents[1].glob("lib/*/site-packages/pylossops/_lossops.*.so")
    units = [over_stand_in(unit) for unit in setup.cpu_units()]
    objects = setup.build_all(units, ROOT / "build/avx512-stand-in")
    setup.run([units[0].command[0], "-shared", "-pthread", *objects, "-lm", "-o", str(extension)])
    shop.test([python], isa="avx512")


if __name__ == "__main__":
    steps = {"arm64": arm64, "no-avx": no_avx, "avx512": avx512}
    sys.exit(run_steps(argparse.ArgumentParser(description=__doc__), steps))
