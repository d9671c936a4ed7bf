"""Threads, settings, memory and the process."""

import ctypes
import ctypes.util
import math
import os
import platform
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pylossops
from pylossops import _lossops
from pylossops._runtime import cpu_count
from tests.backends import ISAS
from tests.support import ROOT, assert_same_bits, each_value, linux_only, peer, run_python, size

LARGE_CALL = """
import numpy as np, pylossops
x = np.random.default_rng(0).normal(0, 3, 2**20).astype("f4")
def call():
    loss, grad = pylossops.binary_cross_entropy_with_logits(x, x > 1, return_grad=True)
    return loss.tobytes() + grad.tobytes()
"""


def large_call(ops=pylossops):
    x = (np.arange(300_001) % 2001 / 128 - 7).astype("f4")
    loss, grad = ops.binary_cross_entropy_with_logits(x, x > 1, return_grad=True)
    return np.append(grad, loss)


@pytest.mark.usefixtures("restore_threads")
def test_many_callers_while_the_thread_count_changes():
    want = large_call()

    def call(number):
        pylossops.set_num_threads(1 + number % 5)
        assert_same_bits(large_call(), want)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(80)))


def test_callers_rounding_mode_is_neither_used_nor_changed(ops):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = 0x800 if platform.machine() == "x86_64" else 0x400000
    want = large_call(ops)
    assert libm.fesetround(upward) == 0
    try:
        got = large_call(ops)
        one, tiny = 1.0, 1e-300
        assert one + tiny > one
        assert tiny * 1e-10 > 0  # flush-to-zero is off again
    finally:
        libm.fesetround(0)
    assert_same_bits(got, want)


def test_the_gil_is_released():
    x = np.broadcast_to(np.float32(1), 2**27)
    started, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (started.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that nothing else hands it over
    try:
        other.start()
        time.sleep(0.01)
        started.set()
        pylossops.binary_cross_entropy_with_logits(x, x)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


@linux_only
def test_fork_restarts_the_pool():
    child = """
import os, threading
def workers():
    return len(os.listdir("/proc/self/task"))
before = workers()
want = call()
assert workers() == before + 2
threading.Thread(target=lambda: [call() for _ in range(300)], daemon=True).start()
for _ in range(10):
    pid = os.fork()
    if pid == 0:
        os._exit(0 if call() == want and workers() == 3 else 1)
    assert os.waitpid(pid, 0)[1] == 0
"""
    run_python(LARGE_CALL + child, PYLOSSOPS_NUM_THREADS="3")


@pytest.mark.parametrize("first", ["torch, sklearn.ensemble", *size([], ["pylossops"])])
def test_beside_other_thread_runtimes(first):
    peer("torch")
    peer("sklearn")
    check = """
import torch, sklearn.ensemble
want = call()
torch.tensor(x).sigmoid().sum()
sklearn.ensemble.HistGradientBoostingClassifier(max_iter=2).fit(x[:999, None], x[:999] > 0)
assert call() == want
"""
    run_python(f"import {first}{LARGE_CALL}{check}")


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (2**40, ValueError), (1.0, TypeError)])
def test_bad_thread_count(n, error):
    with pytest.raises(error, match=r"set_num_threads\(\): n is"):
        pylossops.set_num_threads(n)


def setting(name, **environment):
    return run_python(f"import pylossops; print(pylossops.info()['{name}'])", **environment).stdout


def test_thread_count_from_the_environment():
    assert setting("threads", PYLOSSOPS_NUM_THREADS="5", OMP_NUM_THREADS="3") == "5\n"
    assert setting("threads", OMP_NUM_THREADS="7,2") == "7\n"
    assert setting("threads", OMP_NUM_THREADS="many") == f"{cpu_count.usable_cpus()}\n"


@linux_only
def test_thread_count_follows_affinity():
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    run_python(f"{pin}; import pylossops; assert pylossops.get_num_threads() == 1")


@each_value
@linux_only
@pytest.mark.parametrize("imports", ["sklearn.ensemble, pylossops", "pylossops, torch", "torch"])
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=min)
def test_workers_are_not_bound_by_openmp(imports, binding):
    peer("torch" if "torch" in imports else "sklearn")
    check = f"""
import os
given = os.sched_getaffinity(0)
import {imports}
assert len(os.sched_getaffinity(0)) == 1, "OpenMP has not bound this thread"
{LARGE_CALL}
assert pylossops.get_num_threads() == {cpu_count.usable_cpus()}
before = set(os.listdir("/proc/self/task"))
pylossops.set_num_threads(3)
call()
workers = set(os.listdir("/proc/self/task")) - before
assert [os.sched_getaffinity(int(each)) for each in workers] == [given] * 2
assert len(os.sched_getaffinity(0)) == 1
"""
    run_python(check, **binding)


@each_value
@linux_only
@pytest.mark.parametrize("imports", ["torch, pylossops", "pylossops, torch", "pylossops"])
@pytest.mark.parametrize(
    "setting", ["OMP_PROC_BIND=true", "OMP_PROC_BIND=FALSE", "KMP_AFFINITY=disabled"]
)
def test_a_later_affinity_confines_the_workers(imports, setting):
    if "torch" in imports:
        peer("torch")
    # With binding, a mask of the first CPU alone could not be told from OpenMP's own.
    chosen = {(max if setting.endswith("true") else min)(os.sched_getaffinity(0))}
    check = f"""
import os, {imports}
os.sched_setaffinity(0, {chosen})
{LARGE_CALL}
before = set(os.listdir("/proc/self/task"))
pylossops.set_num_threads(3)
call()
workers = set(os.listdir("/proc/self/task")) - before
assert [os.sched_getaffinity(int(each)) for each in workers] == [{chosen}] * 2
"""
    run_python(check, **dict([setting.split("=")]))


@linux_only
def test_openmp_binding_does_not_widen_what_the_process_was_given():
    peer("sklearn")
    pin = f"import os; os.sched_setaffinity(0, [{max(os.sched_getaffinity(0))}])"
    check = "import sklearn.ensemble, pylossops; assert pylossops.get_num_threads() == 1"
    run_python(f"{pin}; {check}", OMP_PROC_BIND="true")


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("3:cpu:/unseen", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, membership, files, quota):
    for name, text in {**files, "cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_count.cgroup_quota(tmp_path / "cgroup", tmp_path) == quota


@pytest.mark.usefixtures("restore_threads")
def test_threadpoolctl():
    pylossops.set_num_threads(4)
    assert pylossops.info()["threads"] == 4
    with peer("threadpoolctl").threadpool_limits(1):
        assert pylossops.get_num_threads() == 1
    assert pylossops.get_num_threads() == 4


def test_isa_cap():
    assert setting("isa") == setting("isa", PYLOSSOPS_ISA="avx512") == f"{ISAS[-1]}\n"
    assert setting("isa", PYLOSSOPS_ISA="generic") == "generic\n"
    assert setting("isa", PYLOSSOPS_ISA="avx2") == f"{ISAS[:2][-1]}\n"


@pytest.mark.parametrize("name", ["PYLOSSOPS_ISA", "PYLOSSOPS_NUM_THREADS", "PYLOSSOPS_CACHE_MB"])
def test_bad_setting(name):
    assert (
        f"{name} is '-1', expected" in run_python("import pylossops", False, **{name: "-1"}).stderr
    )


def test_command():
    printed = subprocess.check_output([sys.executable, "-m", "pylossops"], cwd=ROOT, text=True)
    assert f"version: {pylossops.__version__}\nisa: " in printed
    assert "gpus: none" in printed or "cuda:0" in printed


def test_unbuilt_checkout_explains_itself(tmp_path):
    shutil.copytree(
        pylossops.__path__[0], tmp_path / "pylossops", ignore=shutil.ignore_patterns("*.so")
    )
    command = [sys.executable, "-S", "-c", "import pylossops"]
    failed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "its C extension is not built" in failed.stderr


def test_large_results_are_reused_only_once_free():
    x = np.zeros(2**20, "f4")
    pylossops.empty_cache()
    part = pylossops.sigmoid_cross_entropy_with_logits(x, x)[:5]
    address = part.ctypes.data
    other = pylossops.sigmoid_cross_entropy_with_logits(x, x)
    assert other.ctypes.data != address
    del part
    assert _lossops.cache_size() == x.nbytes
    assert pylossops.sigmoid_cross_entropy_with_logits(x, x).ctypes.data == address
    other.resize(2**21, refcheck=False)
    assert (other[2**20 - 1], other[2**20]) == (np.float32(np.log(2)), 0)
    pylossops.empty_cache()
    np.ones(2**20)  # NumPy's own arrays stay out of it
    assert _lossops.cache_size() == 0


@pytest.mark.parametrize(("cap", "kept"), [(0, 0), (9, 8)])
def test_cache_cap(cap, kept):
    check = f"""
results = [pylossops.sigmoid_cross_entropy_with_logits(x, x) for _ in range(5)]
del results
assert pylossops._lossops.cache_size() == {kept} << 20
"""
    run_python(LARGE_CALL + check, PYLOSSOPS_CACHE_MB=str(cap))


def test_the_cache_does_not_hoard_growing_results():
    x = np.broadcast_to(np.float32(1), 5_000_000)
    for sizes in (range(1, x.size, 50_000), range(x.size, 0, -50_000)):
        pylossops.empty_cache()
        for n in sizes:
            pylossops.relu(x[:n])
            assert _lossops.cache_size() <= 4 * 4 * max(n, sizes[0])


def test_idle_blocks_stay_within_four_times_the_peak():
    x = np.broadcast_to(np.float32(1), 2**20)
    pylossops.empty_cache()
    for count in (1, 3, 7, 15, 31):  # each batch is as large as x, in blocks that fit no other
        batch = [pylossops.relu(x[: x.size // count]) for _ in range(count)]
        del batch
    assert 3 * x.nbytes < _lossops.cache_size() <= 4 * x.nbytes


@pytest.mark.measures_memory
@pytest.mark.parametrize("step", [1, -1, 7])
def test_a_loop_of_steady_sizes_stops_taking_fresh_pages(step):
    x = np.broadcast_to(np.float32(1), 2**20)
    sizes = [x.size * (1 + step * i % 20) // 20 for i in range(20)]
    pylossops.empty_cache()
    held = []
    for n in 8 * sizes:
        pylossops.relu(x[:n])
        held.append(_lossops.cache_size())
    assert len(set(held[-2 * len(sizes) :])) == 1


@pytest.mark.measures_memory
@linux_only
def test_under_a_megabyte_of_scratch_per_thread():
    run_python(
        """
        import numpy as np, pylossops
        def peak_kb():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        x = np.ones((2000, 4000), ">f2").T
        z, w, out = np.ones((4000, 4000), "i8")[:, ::2], np.ones(2000), np.ones(x.shape, "f2")
        open("/proc/self/clear_refs", "w").write("5")
        before = peak_kb()
        for grad in (out, x):
            pylossops.binary_cross_entropy_with_logits(
                x, z, weight=w, pos_weight=z[:, :1], return_grad=True, out=(None, grad)
            )
        assert peak_kb() - before < 2 * 1024, peak_kb() - before
        """,
        PYLOSSOPS_NUM_THREADS="2",
    )
