"""The number of CPU cores available to this process."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# The quota and period files of the CPU controllers named in /proc/self/cgroup.
QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # v2, v1


def count_available_cores(root: Path = Path("/")) -> int:
    """Return the size of the CPU affinity set, capped by the quotas of all enclosing cgroups."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *_iter_cpu_quotas(root)])


def _iter_cpu_quotas(root: Path) -> Iterator[int]:
    lines = []
    with suppress(OSError):  # only Linux has it
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        for controller in QUOTA_FILES.keys() & controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            # A container may mount its cgroup as the root, so that the subdirectories are absent.
            for ancestor in group, *group.parents:
                directory = root / "sys/fs/cgroup" / controller / ancestor
                with suppress(OSError, ValueError):  # no quota reads "max" or -1
                    texts = ((directory / name).read_text() for name in QUOTA_FILES[controller])
                    quota, period = map(int, " ".join(texts).split())
                    if quota > 0:
                        yield math.ceil(quota / period)
