"""The cgroups and network namespaces that faults need. Both are made for one run, and removed after it."""

import os
import subprocess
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


def ip(*words: object) -> None:
    subprocess.run(["ip", *map(str, words)], check=True, capture_output=True)


@contextmanager
def on_two_hosts(job: Job) -> Iterator[str]:
    """Has the two ranks start in network namespaces that the device `wire` links. Yields rank 0's namespace."""
    near, far = (f"real-runs-{os.getpid()}-{side}" for side in ("near", "far"))
    agent = job.work / "agent"  # stands in for ssh
    agent.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {far} unshare -u sh -c "hostname far; $*"\n')
    agent.chmod(0o755)
    job.launcher = ["ip", "netns", "exec", near, *job.launcher, "--host", "10.77.0.1,10.77.0.2", "--map-by", "node"]
    job.environment |= {"OMPI_MCA_plm_rsh_agent": str(agent), "OMPI_MCA_btl": "self,tcp"}
    job.environment |= {f"OMPI_MCA_{layer}_tcp_if_include": "wire" for layer in ("btl", "oob")}
    try:
        ip("netns", "add", near)
        ip("netns", "add", far)
        ip("link", "add", "wire", "netns", near, "type", "veth", "peer", "name", "wire", "netns", far)
        for number, name in enumerate((near, far), 1):
            ip("-n", name, "addr", "add", f"10.77.0.{number}/24", "dev", "wire")
            ip("-n", name, "link", "set", "wire", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield near
    finally:
        for name in (near, far):
            subprocess.run(["ip", "netns", "delete", name], check=False, capture_output=True)
