"""What setup.py and the Makefile decide, with scripts in place of nvcc and nvidia-smi."""

import os
import shutil
import subprocess
import sys

import pytest

import setup
from tests.support import ROOT, shell_script

KNOWN = {12: "50 52 60 70 80 86 90", 13: "75 80 86 90 100 120"}
SETTINGS = ("PYLOSSOPS_", "NVCC", "CUDA_HOME", "CXX", "MAKE", "MFLAGS")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder at the front of the PATH, on a machine with no GPU and no build settings."""
    for name in [name for name in os.environ if name == "CC" or name.startswith(SETTINGS)]:
        monkeypatch.delenv(name)
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    shell_script(folder / "nvidia-smi", "echo No devices were found; exit 6")
    return folder


def fake_nvcc(programs, release=13):
    """It records its commands. Its output is its command, and it reads no header."""
    script = f"""
        case " $* " in
            *" --version "*) echo "Cuda compilation tools, release {release}.0"; exit;;
            *" --list-gpu-arch "*) printf 'compute_%s\\n' {KNOWN[release]}; exit;;
        esac
        echo "$*" >> "$0.log"
        command=$*
        while [ $# != 0 ]; do
            case $1 in -o) echo "$command" > "$2";; -MF) : > "$2";; esac
            shift
        done
    """
    return shell_script(programs / "nvcc", script)


@pytest.mark.parametrize(
    ("release", "seen", "asked", "wanted"),
    [
        (12, "", "", "sm_90 compute_60"),
        (13, "", "", "sm_90 compute_75"),
        (13, "9.0 9.0", "", "sm_90 compute_90"),
        (13, "12.0 8.6", "", "sm_86 sm_120 compute_86"),
        (12, "12.0", "", "sm_90 compute_60"),  # newer than the toolkit
        (12, "5.2", "", "sm_90 compute_60"),  # too old for the kernels
        (13, "8.6", "100,8.0", "sm_80 sm_100 compute_80"),
    ],
)
def test_targets(programs, monkeypatch, release, seen, asked, wanted):
    if seen:
        shell_script(programs / "nvidia-smi", f"printf '%s\\n' {seen}")
    monkeypatch.setenv("PYLOSSOPS_CUDA_ARCHS", asked)
    assert setup.gpu_targets(fake_nvcc(programs, release)) == [
        f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in wanted.split()
    ]


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, []),
        ({"CC": "gcc-12"}, ["-ccbin=gcc-12"]),
        ({"CC": "gcc-15", "CXX": "/opt/g++-12"}, ["-ccbin=/opt/g++-12"]),
        ({"CC": "ccache gcc -isystem /opt/include"}, ["-ccbin=gcc"]),
        # nvcc warns of a second one.
        ({"CXX": "g++", "NVCCFLAGS": "-ccbin=clang++"}, ["-ccbin=clang++"]),
        ({"CXX": "g++", "NVCC_PREPEND_FLAGS": "--compiler-bindir /opt"}, []),
        ({"CXX": "g++", "NVCC_CCBIN": "clang++"}, []),
    ],
)
def test_host_compiler(programs, monkeypatch, settings, wanted):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    command = setup.nvcc_command(fake_nvcc(programs))
    assert [word for word in command if word.startswith("-ccbin")] == wanted


@pytest.mark.parametrize(
    ("native", "cpu", "wanted"),
    [
        ("0", "", "avx2 avx512 generic"),
        ("1", "__AVX2__ __AVX512VL__", "avx2 avx512 generic"),
        ("1", "__AVX2__", "avx2 generic"),
        ("1", "", "generic"),
        ("best", "__AVX2__ __AVX512VL__", "avx512 generic"),
        ("best", "", "generic"),
    ],
)
def test_a_native_build_has_only_what_this_cpu_runs(programs, monkeypatch, native, cpu, wanted):
    script = f'echo __x86_64__; case "$*" in *-march=native*) echo {cpu};; esac'
    monkeypatch.setenv("CC", str(shell_script(programs / "cc", script)))
    monkeypatch.setenv("PYLOSSOPS_NATIVE", native)
    monkeypatch.chdir(ROOT)
    units = setup.cpu_units()
    assert {unit.variant.split("_")[0] for unit in units} == {"host", *wanted.split()}
    (dispatch,) = (unit.command for unit in units if unit.source.name == "dispatch.c")
    assert [flag.removeprefix("-DBUILT_") for flag in dispatch if "BUILT" in flag] == wanted.split()


def test_the_paths_in_a_compilers_rule():
    rule = "C:\\unit.o: csrc\\a.c \\\n  C:\\Program\\ Files\\b.h c\\#$$.h\n"
    assert setup.prerequisites(rule) == ["csrc\\a.c", "C:\\Program Files\\b.h", "c#$.h"]


@pytest.fixture
def build(tmp_path, programs):
    """Runs setup.py on a source of one line for each compiler."""
    for source in ("csrc/core/view.c", "csrc/cuda/backend.cu", "pylossops/__init__.py"):
        (tmp_path / source).parent.mkdir(parents=True)
        (tmp_path / source).write_text("int value;\n")
    (tmp_path / "tools").mkdir()
    for empty in ("tools/__init__.py", "tools/write_stubs.py"):
        (tmp_path / empty).touch()
    shutil.copy(ROOT / "setup.py", tmp_path)
    (tmp_path / "setup.cfg").write_text("[options]\npackages = pylossops\n")

    def run(**settings):
        command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        options = {"cwd": tmp_path, "capture_output": True, "text": True}
        done = subprocess.run(command, env=os.environ | settings, **options)
        return done, sorted(path.name.split(".")[0] for path in tmp_path.glob("pylossops/*.so"))

    return run


@pytest.mark.parametrize("stage", ["--list-gpu-arch", "-c", "-shared"])
def test_a_failing_nvcc_leaves_the_cpu_package(programs, build, stage):
    nvcc = fake_nvcc(programs)
    done, built = build(CXX="c++")
    assert (done.returncode, done.stderr, built) == (0, "", ["_cuda_kernels", "_lossops"])
    commands = (programs / "nvcc.log").read_text().splitlines()
    assert ["-ccbin=c++" in command for command in commands] == [True, True]  # the link as well

    shutil.move(nvcc, programs / "working")
    failing = f'case " $* " in *" {stage} "*) exit 1;; esac; exec "{programs}/working" "$@"'
    shell_script(programs / "nvcc", failing)
    done, built = build()
    assert (done.returncode, built) == (0, ["_lossops"])
    assert "built for the CPU alone" in done.stderr

    done, _ = build(PYLOSSOPS_CUDA="1")
    assert done.returncode != 0
    assert f"this command failed: {nvcc}" in done.stderr


def test_a_library_that_was_built_beforehand(tmp_path, programs, build):
    fake_nvcc(programs)
    build()
    (library,) = tmp_path.glob("pylossops/_cuda_kernels*")
    contents, given = library.read_bytes(), shutil.copy(library, tmp_path / "given.so")
    shell_script(programs / "nvcc", "exit 1")
    for path in (given, library):
        done, _ = build(PYLOSSOPS_CUDA="1", PYLOSSOPS_CUDA_LIBRARY=str(path))
        assert (done.returncode, done.stderr, library.read_bytes()) == (0, "", contents)

    (tmp_path / "csrc/cuda/backend.cu").write_text("int other;\n")
    for path, complaint in ((given, "was not built from these sources"), ("no", "does not exist")):
        done, _ = build(PYLOSSOPS_CUDA_LIBRARY=str(path))
        assert done.returncode != 0
        assert done.stderr.startswith(f"error: the CUDA library {path} {complaint}")


def test_the_slowest_units_start_first(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    started, units = [], setup.gpu_units(["nvcc"])
    monkeypatch.setattr(setup.Unit, "build", lambda unit, _: started.append(unit) or unit)
    assert setup.build_all(units, setup.OBJECTS) == units  # which is the order of the link
    names = list(dict.fromkeys(unit.source.name for unit in started))
    assert names[: len(setup.SLOWEST_SOURCES)] == setup.SLOWEST_SOURCES


def test_nvcc_is_not_run_when_it_is_not_wanted(programs, build):
    fake_nvcc(programs)
    done, built = build(PYLOSSOPS_CUDA="0")
    assert (done.returncode, done.stderr, built) == (0, "", ["_lossops"])
    assert not (programs / "nvcc.log").exists()


@pytest.mark.parametrize("target", ["demo", "test"])
@pytest.mark.parametrize(
    ("has_gpu", "given", "wanted"), [(False, None, "0"), (False, "1", "1"), (True, None, "unset")]
)
def test_make_skips_nvcc_without_a_gpu(tmp_path, programs, target, has_gpu, given, wanted):
    if has_gpu:
        shell_script(programs / "nvidia-smi", "echo 'GPU 0: NVIDIA H100 (UUID: GPU-0)'")
    shell_script(programs / "python", 'echo "${PYLOSSOPS_CUDA-unset}"')
    command = ["make", "--silent", target, f"VENV={tmp_path}"]
    settings = {"PYLOSSOPS_CUDA": given} if given else {}
    printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | settings, text=True)
    assert set(printed.split()) == {wanted}  # by pip, by setup.py and by the target itself
