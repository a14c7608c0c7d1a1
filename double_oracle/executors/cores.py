"""Counts the cores that this process may use, which in a container is fewer than it sees."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The smallest of the affinity mask and the cgroup quotas found under `root`."""
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none.
    visible = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([visible, *filter(None, map(_quota, _cgroups(root)))])


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's cgroups and their ancestors, whose quotas bind it too."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def _quota(cgroup: Path) -> int | None:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            text = " ".join((cgroup / name).read_text() for name in files)
            quota, period = map(int, text.split())
        except (OSError, ValueError):  # Version 2 writes "max" for no quota; version 1 writes -1.
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None
