"""What one result says of each of its hosts and GPUs."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..report.heat_csv import read_hosts
from ..report.stored import amount

# The other causes come with the job: its work, its pauses, its placement and its quota.
_MACHINE_CAUSES = {"cpu_contention", "cpu_slow", "memory", "network", "io", "gpu_contention", "gpu_slow", "transfer"}
_NOTABLE_SHARE = 0.01  # of the job's time
_LEAST_WORK = 0.02  # of the job's time. The few instructions between a job's calls have no pace to speak of.
_MOST_ENDS = 4  # hosts of which one had the slow link


@dataclass
class Visit:
    """One job on one host or GPU."""

    job: "Job"
    host: str
    ranks: int
    first_rank: int
    model: str = ""  # of the processor or the GPU
    speed: float | None = None  # on the same clusters, against its peers
    proven: bool = False  # that the peers had the same work
    reference_ps: float | None = None
    reference_speed: float | None = None
    causes: set[str] = field(default_factory=set)  # of the findings that single it out
    lost_s: float = 0  # its part of what those cost the job
    throughout: bool = False  # whether one of them lasted the whole run
    failures: list[str] = field(default_factory=list)  # the kinds of the first failures that struck it


@dataclass
class Job:
    path: str
    format: int
    identity: tuple[object, ...]
    program: str
    version: str
    start_unix_s: float
    duration_s: float
    work_s: float  # a rank's mean, on the host or waiting for its GPU
    judged: bool
    hosts: dict[str, Visit] = field(default_factory=dict)
    gpus: dict[str, Visit] = field(default_factory=dict)  # by UUID
    open_links: list[dict[str, Any]] = field(default_factory=list)  # findings that name both ends of a slow link

    @property
    def end_unix_s(self) -> float:
        return self.start_unix_s + self.duration_s


def read_job(summary: dict[str, Any], directory: Path) -> Job:
    host_of_rank = read_hosts(directory / "host.csv", int(summary["ranks"]))
    command, sensitivity = [str(word) for word in summary["command"]], summary["sensitivity"].values()
    job = Job(
        path=str(directory),
        format=int(float(summary["format"])),
        identity=(str(summary["run"]), *command, *sorted(set(host_of_rank.values()))),
        program=_program(command),
        version=str(summary["gvarp"]),
        start_unix_s=amount(summary["start_unix_s"]),
        duration_s=amount(summary["duration_s"]),
        work_s=sum(amount((summary.get("budget") or {}).get(name, 0)) for name in ("compute_s", "device_wait_s")),
        judged=summary.get("status") != "unjudged" and any(value is not None for value in sensitivity),
    )
    sizes = Counter(host_of_rank.values())
    for rank, host in sorted(host_of_rank.items()):
        if host and host not in job.hosts:
            job.hosts[host] = Visit(job, host, sizes[host], rank)
    computes = amount((summary.get("terms_s") or {}).get("computing", job.duration_s)) >= _LEAST_WORK * job.duration_s
    for row in summary.get("host_speeds") or ():
        if visit := job.hosts.get(row["host"]):
            visit.model, visit.reference_ps = str(row["cpu"]), _positive(row["reference_ps"])
            visit.speed, visit.proven = _positive(row["speed"]) if computes else None, bool(row["proven"])
    for row in summary.get("gpu_speeds") or ():
        ranks = [int(rank) for rank in row["ranks"]]
        if row["uuid"] and ranks:
            visit = Visit(job, str(row["host"]), len(ranks), min(ranks), str(row["name"]), _positive(row["speed"]))
            visit.proven = bool(row["proven"])
            job.gpus[str(row["uuid"])] = visit
    for finding in summary["findings"]:
        # Counters tell work apart only coarsely, so a host that is known to have had more is not held to its pace.
        for host in finding["hosts"] if finding.get("own_work") else ():
            if host in job.hosts:
                job.hosts[host].proven = False
        if _is_the_machines(finding, job) and finding.get("direction") == "between":
            job.open_links += [_link(finding)] if len(finding["hosts"]) <= _MOST_ENDS else []
        elif _is_the_machines(finding, job):
            _charge(finding, job.hosts, finding["hosts"])
            _charge(finding, job.gpus, finding.get("gpus") or ())
    for attempt in summary.get("attempts") or ():
        _count_failure(attempt["first_failure"], job)
    return job


def _count_failure(failure: dict[str, Any] | None, job: Job) -> None:
    """One that other ranks had too says nothing about its host. Only the hardware's own make a suspect."""
    if not failure or not failure["host"] or failure["alike"]:
        return
    host, rank = str(failure["host"]), int(min(failure["ranks"]))
    # A requeued job may have gone on without that host.
    for visits, name in ((job.hosts, host), (job.gpus, failure["gpu"])):
        if name:
            visit = visits.setdefault(str(name), Visit(job, host, 1, rank))
            visit.failures.append(str(failure["kind"]))
            visit.causes |= {"failure"} if failure["hardware"] else set()


def _link(finding: dict[str, Any]) -> dict[str, Any]:
    """What `_charge` needs of it. It is checked here, where a damaged result is only skipped."""
    kept = {"hosts": [str(host) for host in finding["hosts"]], "job_lost_s": amount(finding["job_lost_s"])}
    return kept | {"cause": finding["cause"], "pattern": finding["pattern"]}


def settle_links(jobs: Sequence[Job]) -> None:
    """Charges a slow link between two hosts to the end whose link was slow in more jobs, as with other partners."""
    named = Counter(host for job in jobs for host, visit in job.hosts.items() if "network" in visit.causes)
    named += Counter(host for job in jobs for host in {host for link in job.open_links for host in link["hosts"]})
    for job in jobs:
        for link in job.open_links:
            most = max((named[host] for host in link["hosts"]), default=0)
            if len(ends := [host for host in link["hosts"] if named[host] == most]) == 1:
                _charge(link, job.hosts, ends)


def _program(command: list[str]) -> str:
    """Python's programs are told apart by their scripts."""
    return os.path.basename(next((word for word in command if word.endswith(".py")), command[0] if command else ""))


def _positive(value: Any) -> float | None:
    return None if value is None else amount(value) or None


def _is_the_machines(finding: dict[str, Any], job: Job) -> bool:
    duty = finding["cause"] == "io" and 0 in finding["ranks"]
    # Format 1 has no cause of its own for ranks that were bound to the same cores.
    placement = job.format == 1 and "They share cores." in finding["sentence"]
    sure = finding["confidence"] != "low" and amount(finding["lost_s"]) >= _NOTABLE_SHARE * job.duration_s
    return sure and finding["cause"] in _MACHINE_CAUSES and not duty and not placement


def _charge(finding: dict[str, Any], visits: dict[str, Visit], names: Iterable[str]) -> None:
    """What struck most of a job's hosts, such as a busy network, says nothing about any one of them."""
    struck = [visits[name] for name in set(names) if name in visits]
    if len(struck) <= math.ceil(len(visits) / 2):
        for visit in struck:
            visit.causes.add(finding["cause"])
            visit.lost_s += amount(finding["job_lost_s"]) / len(struck)
            visit.throughout |= finding["pattern"] == "throughout"
