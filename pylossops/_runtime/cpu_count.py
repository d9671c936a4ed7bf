"""How many CPUs this process may use."""

import math
import os
from pathlib import Path

from .. import _lossops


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


def usable_cpus() -> int:
    by_python = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = _lossops.allowed_cpus() or by_python
    quota = cgroup_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return math.ceil(min(allowed or 1, quota))
