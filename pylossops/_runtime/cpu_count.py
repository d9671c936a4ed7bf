"""Which CPUs, and how many, this process may use."""

import contextlib
import math
import os
import re
from pathlib import Path

_OPENMP_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def _quota_in(group: Path) -> float:
    """The CPU quota of one control group, version 2 or 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
        except (OSError, ValueError):  # not there, or "max"
            continue
        if quota > 0 and period > 0:
            return quota / period
    return math.inf


def cgroup_quota(memberships: Path, root: Path) -> float:
    """The tightest quota of the process's control groups and their parents."""
    try:
        lines = memberships.read_text().splitlines()
    except OSError:
        return math.inf
    quotas = [math.inf]
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            quotas += [_quota_in(root / controllers / each) for each in (group, *group.parents)]
    return min(quotas)


def _openmp_places(library: str) -> list[set[int]]:
    import ctypes

    runtime, places = ctypes.CDLL(library), []
    for place in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cpus)
        places.append(set(cpus))
    return places


def cpus_before_openmp() -> set[int]:
    """The process's CPUs if OpenMP is set to bind threads, and otherwise none.

    On loading, OpenMP confines the calling thread to one of its "places", and new threads inherit
    that. Its list of places is then the only record of what the process was given.
    """
    if not hasattr(os, "sched_getaffinity") or not any(map(os.environ.get, _OPENMP_BINDING)):
        return set()
    own = os.sched_getaffinity(0)
    if len(own) == os.cpu_count():  # asking would start a runtime that binds on first use
        return own
    given, loaded = set(own), Path("/proc/self/maps").read_text(errors="surrogateescape")
    for library in set(re.findall(r"/.*/lib[gi]?omp5?(?:-\w+)?\.so[.\d]*$", loaded, re.MULTILINE)):
        with contextlib.suppress(AttributeError, OSError):  # from before OpenMP 4.5
            if own in (places := _openmp_places(library)):
                given.update(*places)
    return given


def usable_cpus() -> int:
    allowed = os.cpu_count()
    if hasattr(os, "sched_getaffinity"):
        allowed = len(cpus_before_openmp() or os.sched_getaffinity(0))
    quota = cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return math.ceil(min(allowed or 1, quota))
