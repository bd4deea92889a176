"""How many cores this process may use. joblib knows too, but takes a tenth of a second to import."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def cpu_count(cgroup: Path = _CGROUP) -> int:
    """The lesser of the CPU affinity and the container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # The quota and its period: in one file under cgroup v2, and in two under v1.
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        words = [word for name in names if (cgroup / name).is_file() for word in (cgroup / name).read_text().split()]
        if len(words) == 2 and words[0].isdigit():
            return min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores
