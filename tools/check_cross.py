"""Runs the quick tests under qemu-user: on arm64, and on an x86-64 CPU without AVX.

For Debian or Ubuntu on x86-64, with qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
"""

import argparse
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


if __name__ == "__main__":
    steps = {"arm64": arm64, "no-avx": no_avx}
    sys.exit(run_steps(argparse.ArgumentParser(description=__doc__), steps))
