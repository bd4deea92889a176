"""The CPU and memory limits of Linux control groups, as containers, Slurm and systemd set them.

A process is bound by its own group and by every group above it. Version 1 has a tree of groups for each controller,
and version 2 has one tree for all.
"""

import math
import os
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def cpu_limits(root: Path = _ROOT) -> list[int]:
    """Return each CPU quota that binds this process, rounded up to whole cores. `root` is that of the file system."""
    limits = []
    for folder in _group_folders("cpu", root):
        # The time allowed in each period, and the period's length.
        match _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return limits


def memory_limits(root: Path = _ROOT) -> list[int]:
    """Return each memory limit that binds this process, in bytes. `root` is that of the file system."""
    folders = _group_folders("memory", root)
    return [limit for folder in folders for limit in _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")]


def _group_folders(controller: str, root: Path) -> list[Path]:
    """The folders of this process's group and of the groups above it."""
    group_by_controller: dict[str, str] = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        group_by_controller |= dict.fromkeys(controllers.split(","), group)
    # The line for version 2 names no controller.
    tree = controller if controller in group_by_controller else ""
    top = root / "sys/fs/cgroup" / tree
    names = PurePosixPath(group_by_controller.get(tree, "/")).parts[1:]
    # A container may be told its group's whole path, although it sees only the tree from its own group down.
    while names and not os.access(top.joinpath(*names), os.F_OK):
        names = names[1:]
    return [top.joinpath(*names[:depth]) for depth in range(len(names) + 1)]


def _numbers(*files: Path) -> list[int]:
    """The numbers in those of the files that exist, without `max` and -1, which stand for no limit."""
    return [int(word) for file in files for word in _read(file).split() if word.isdigit()]


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        # Other systems have no such files, and a group has them only for the controllers that are switched on.
        return ""
