"""Reads what a comparison needs of a result directory."""

from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError
from ..probe.words import hosts_text
from ..report.heat_csv import read_hosts
from ..report.stored import amount
from ..trace.secrets import stored_command
from .clusters import Segment, read_segments

CLUSTERS = "clusters.csv"
# These pauses are the program's own, so another run would have them again.
_OWN_PAUSES = ("gc", "gil", "data_loader")
_PASSING_SHARE = 0.5  # of the run; a longer disturbance is the run's usual state


class Run(NamedTuple):
    segments: dict[str, Segment]  # by signature
    ranks: int
    duration_ns: float
    hosts: dict[int, str]
    environment: dict[str, str]
    steps: float  # 0 if the result does not count them
    waits_ns: dict[str, float]  # a rank's mean: "scored" in every result, "peers" and "device" where it has a budget
    passing_ns: float  # what disturbances that passed cost the job
    waited_for: int | None
    hung: bool

    def who(self, rank: int) -> str:
        return f"rank {rank} on {self.hosts[rank]}" if self.hosts.get(rank) else f"rank {rank}"


def read_result(summary: dict[str, Any], directory: Path) -> Run:
    hosts = read_hosts(directory / "host.csv", int(summary["ranks"])) if (directory / "host.csv").exists() else {}
    environment = {name: str(summary.get(name, "")) for name in ("gvarp", "mpi")}
    environment |= {
        "command": " ".join(stored_command(summary)),
        "workload_metrics": " ".join(summary.get("workload_metrics", ())),
    }
    environment["hosts"] = hosts_text(filter(None, hosts.values()))
    ranks, duration_s = int(summary["ranks"]), amount(summary["duration_s"])
    if not (ranks > 0 and duration_s > 0):
        raise UsageError(f"{directory} is of a run without ranks or duration; trace a longer run")
    segments = read_segments(directory / CLUSTERS, amount(summary.get("cluster_rows", 0)))

    # Coverage counts the waits in scored calls, and the clusters' times do not.
    transfer_ns = sum(segment.total_ns for segment in segments.values() if segment.category == "comm") / ranks
    waits_ns = {"scored": max(amount(summary["coverage"].get("comm") or 0) * duration_s * 1e9 - transfer_ns, 0)}
    if budget := summary.get("budget"):
        waits_ns |= {"peers": amount(budget["wait_s"]) * 1e9, "device": amount(budget["device_wait_s"]) * 1e9}
    passing = [finding for finding in summary["findings"] if _passed(finding, duration_s)]
    passing_s = min(sum(amount(finding["job_lost_s"]) for finding in passing), amount(summary["job_lost_s"]))
    return Run(
        segments=segments,
        ranks=ranks,
        duration_ns=duration_s * 1e9,
        hosts=hosts,
        environment=environment,
        steps=amount(summary["steps"]["count"]) if summary.get("steps") else 0,
        waits_ns=waits_ns,
        passing_ns=passing_s * 1e9,
        waited_for=_most_waited_for(summary["waited_for"]),
        hung=bool((summary.get("ending") or {}).get("hung")),
    )


def _passed(finding: dict[str, Any], duration_s: float) -> bool:
    machine = not finding.get("own_work") and finding["cause"] not in _OWN_PAUSES
    short = amount(finding["end_s"]) - float(finding["start_s"]) < _PASSING_SHARE * duration_s
    return machine and short and finding["confidence"] != "low"


def _most_waited_for(late: list[dict[str, Any]]) -> int | None:
    """The rank that the others waited for twice as long as for all the rest together."""
    waits_s = [amount(entry["waiting_s"]) for entry in late]
    return int(late[0]["rank"]) if late and waits_s[0] > 2 * sum(waits_s[1:]) else None
