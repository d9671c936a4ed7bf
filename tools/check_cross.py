"""Builds for other CPUs and systems, and runs the quick tests where they can be emulated.

For Debian or Ubuntu on x86-64, with qemu-user, gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, wine
and micromamba.
"""

import argparse
import dataclasses
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import setup
from tools.check_builds import compile_with
from tools.installs import DEMO, ROOT, TEST_PACKAGES, Command, Workshop, run_steps

COMPILER = "aarch64-linux-gnu-gcc"
ARM64_ROOT = ROOT / "build/arm64-root"
ARM64_PACKAGES = ["python3-minimal", "libpython3-stdlib", "libpython3-dev", "libstdc++6"]
ARM64_PYTHON: Command = ["qemu-aarch64", "-L", ARM64_ROOT, ARM64_ROOT / "usr/bin/python3"]
VERSION = sysconfig.get_python_version()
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


def install_for(
    shop: Workshop, platforms: list[str], version: str, site: Path, *packages: str | Path
) -> None:
    wheels = [*(f"--platform={each}" for each in platforms), f"--python-version={version}"]
    shop.pip(sys.executable, "install", *wheels, "--only-binary=:all:", f"-t{site}", *packages)


def arm64(shop: Workshop) -> None:
    if not ARM64_ROOT.exists():
        unpack_arm64_python(shop)
    version = (ARM64_ROOT / "usr/bin/python3").resolve().name.removeprefix("python")
    site = ARM64_ROOT / "usr/lib/python3/dist-packages"
    if not (site / "numpy").exists():
        platforms = [f"manylinux_2_{glibc}_aarch64" for glibc in (17, 28)]
        install_for(shop, platforms, version, site, "numpy", *TEST_PACKAGES)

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
        return dataclasses.replace(unit, command=[*unit.command, "-DAVX512_NEEDS=0,0"])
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


def foreign_python(shop: Workshop, platform: str, wheels: str, site: str) -> tuple[Path, Path]:
    """This version of Python for that platform, and the headers of NumPy, which it is given."""
    root = shop.conda_prefix(f"python-{platform}", f"--platform={platform}", f"python={VERSION}")
    if not (root / site / "numpy").exists():
        install_for(shop, [wheels], VERSION, root / site, "numpy")
    return root, root / site / "numpy/_core/include"


def windows(shop: Workshop) -> None:
    """The wheel is setup.py's own work, with Windows's headers ahead of this machine's."""
    root, numpy_headers = foreign_python(shop, "win-64", "win_amd64", "Lib/site-packages")
    folder = shop.new_folder()
    settings = {
        "CC": shlex.join(setup.WINDOWS_COMPILER),
        "CFLAGS": shlex.join(["-Werror", f"-isystem{root}/include", f"-isystem{numpy_headers}"]),
        "LDFLAGS": shlex.quote(f"-L{root}/libs"),
        "PYLOSSOPS_BUILD_DIR": str(ROOT / "build/windows-objects"),
        "PYLOSSOPS_CUDA": "0",
        "SETUPTOOLS_EXT_SUFFIX": f".cp{VERSION.replace('.', '')}-win_amd64.pyd",
        "_PYTHON_HOST_PLATFORM": "win-amd64",
    }
    build = ["-m", "build", "--wheel", "--no-isolation", "--outdir"]
    shop.run(sys.executable, *build, folder, cwd=shop.copy_of_tree(), **settings)
    wheel, site = next(folder.glob("*.whl")), shop.new_folder()
    print(f"{wheel.name}: {wheel.stat().st_size} bytes")
    # pip reads the requirements' markers for this system, so those of Windows are named.
    install_for(shop, ["win_amd64"], VERSION, site, f"{wheel}[demo]", *TEST_PACKAGES, "colorama")
    wine = [f"WINEPREFIX={ROOT}/build/wine", "WINEDEBUG=-all", f"PYTHONPATH={site}"]
    # Wine's own C library lacks functions that NumPy calls, and its WMI one that Python 3.12 does.
    wine += ["WINEDLLOVERRIDES=ucrtbase=n,b;wbemprox=", f"WINEPATH={root}/Library/bin", "wine"]
    python: Command = ["env", *wine, root / "python.exe"]
    *_, widest_isa = "generic", *setup.native_instruction_sets(setup.c_command())
    shop.test(python, widest_isa)
    print(shop.run(*python, shop.repository / "docs/examples" / DEMO[0]).splitlines()[-1])


def macos(shop: Workshop) -> None:
    """It is compiled and linked, and cannot be run."""
    site = f"lib/python{VERSION}/site-packages"
    root, numpy_headers = foreign_python(shop, "osx-arm64", "macosx_11_0_arm64", site)
    compiler = [*setup.ZIG, "-target", "aarch64-macos.11.0"]
    includes = [f"{root}/include/python{VERSION}", str(numpy_headers)]
    objects = compile_with(shlex.join(compiler), includes, folder="macos-objects")
    # A real extension leaves Python's symbols open. With its library, any other is an error.
    library = root / f"lib/libpython{VERSION}.dylib"
    shop.run(*compiler, "-shared", *objects, library, "-o", shop.folder / "_lossops.so", cwd=ROOT)


if __name__ == "__main__":
    steps = {"arm64": arm64, "no-avx": no_avx, "avx512": avx512, "windows": windows, "macos": macos}
    sys.exit(run_steps(argparse.ArgumentParser(description=__doc__), steps))
