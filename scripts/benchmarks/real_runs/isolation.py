"""The cgroup that a quota needs. It is made for one run, and removed after it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .job import Failed, Job

PERIOD_US = 100_000  # the kernel's and Kubernetes's default


def own_cgroup() -> Path:
    """In the hierarchy that has the CPU controller."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in lines:
        if "cpu" in controllers.split(","):
            return Path(f"/sys/fs/cgroup/{controllers}{path}")
    return Path(f"/sys/fs/cgroup{lines[-1][2]}")


@contextmanager
def in_cgroup(job: Job, rank: int) -> Iterator[Callable[[float | None], None]]:
    """Has the rank start in a new cgroup below ours. Yields a function that sets its quota, in cores."""
    group = own_cgroup() / f"real-runs-{os.getpid()}"

    def set_quota(cores: float | None) -> None:
        if (group / "cpu.max").exists():
            (group / "cpu.max").write_text(f"{round(cores * PERIOD_US) if cores else 'max'} {PERIOD_US}")
        else:
            (group / "cpu.cfs_quota_us").write_text(str(round(cores * PERIOD_US) if cores else -1))

    group.mkdir()
    try:
        if not any((group / name).exists() for name in ("cpu.max", "cpu.cfs_quota_us")):
            raise Failed(f"{group.parent} does not give its children the CPU controller")
        job.setup[rank] = f"echo $$ > {group}/cgroup.procs"
        yield set_quota
    finally:
        group.rmdir()
