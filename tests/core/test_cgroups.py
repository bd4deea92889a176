"""The limits of control groups, on made-up folder trees."""

from functools import partial

import pytest

from mlrun.core import memory, threads
from mlrun.core.cgroups import cpu_limits, memory_limits

UNLIMITED = 9223372036854771712
# For each: /proc/self/cgroup, and the files under /sys/fs/cgroup. They leave 2 cores and 4,096 bytes.
MACHINES = {
    "version 2, limited above the process's own group": (
        "0::/system.slice/job_7/step_0\n",
        {
            "system.slice/cpu.max": "800000 100000",
            "system.slice/memory.max": "8192",
            "system.slice/job_7/cpu.max": "150000 100000",
            "system.slice/job_7/memory.max": "4096",
            "system.slice/job_7/step_0/cpu.max": "max 100000",
            "system.slice/job_7/step_0/memory.max": "max",
            "system.slice/job_8/cpu.max": "10000 100000",
            "system.slice/job_8/memory.max": "1",
        },
    ),
    "version 2 in a container": ("0::/\n", {"cpu.max": "200000 100000", "memory.max": "4096"}),
    "version 1, with a group for each controller": (
        "4:memory:/slurm/job:7\n2:cpu,cpuacct:/user.slice\n1:name=systemd:/other\n0::/other\n",
        {
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/user.slice/cpu.cfs_quota_us": "100000",
            "cpu/user.slice/cpu.cfs_period_us": "50000",
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/slurm/job:7/memory.limit_in_bytes": "4096",
        },
    ),
    "version 1 in a container, which is told the whole path": (
        "4:memory:/docker/abc/job\n2:cpu:/docker/abc\n",
        {
            "cpu/cpu.cfs_quota_us": "200000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "8192",
            "memory/job/memory.limit_in_bytes": "4096",
        },
    ),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_tightest_limit_of_the_group_and_those_above_it_holds(machine, tmp_path, monkeypatch):
    membership, limits = MACHINES[machine]
    files = {f"sys/fs/cgroup/{name}": f"{limit}\n" for name, limit in limits.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "cpu_limits", partial(cpu_limits, tmp_path))
    monkeypatch.setattr(memory, "memory_limits", partial(memory_limits, tmp_path))
    assert threads.available_cores() == 2
    assert memory.memory_limit.__wrapped__() == 4096


def test_a_system_without_control_groups_has_no_limits(tmp_path):
    assert cpu_limits(tmp_path) == memory_limits(tmp_path) == []
