"""Reads what a comparison needs of a result directory."""

from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError
from ..probe.words import hosts_text
from ..report.heat_csv import read_hosts
from ..report.stored import amount
from ..trace.secrets import stored_command
from .clusters import Segment, pooled, read_segments
from .code import Samples, read_samples
from .loop import Loop, read_loop

CLUSTERS = "clusters.csv"
# These are the program's own, so another run would have them again.
_OWN_CAUSES = (
    "gc",
    "gil",
    "data_loader",
    "compilation",
    "autotuning",
    "gpu_allocator",
    "gpu_sync",
    "mpi_matching",
    "mpi_progress",
)
# These were seen to come from outside. Any other loss has passed only if the run recovered from it.
_INTRUSIONS = ("cpu_contention", "gpu_contention")
_RECOVERED_SHARE = 0.02  # of the run
_PASSING_SHARE = 0.5  # of the run; a longer disturbance is the run's usual state


class Run(NamedTuple):
    segments: dict[str, Segment]  # by signature
    ranks: int
    duration_ns: float
    hosts: dict[int, str]
    environment: dict[str, str]
    loop: Loop | None
    step_terms_s: dict[str, float]  # the critical path of the mean step; empty in formats 1 and 2
    samples: Samples | None
    findings: list[dict[str, Any]]  # of medium or high confidence, the costliest first
    waits_ns: dict[str, float]  # a rank's mean: "scored" and "transfer", and with a budget "peers" and "device"
    passing_ns: float  # what disturbances that passed cost the job
    waited_for: int | None
    hung: bool
    thinned: bool

    def as_if_thinned(self) -> "Run":
        """Sums do not tell a transfer from waiting."""
        waits_ns = self.waits_ns | {"scored": self.waits_ns["scored"] + self.waits_ns["transfer"]}
        waits_ns |= {"peers": waits_ns["peers"] + waits_ns["transfer"]} if "peers" in waits_ns else {}
        return self._replace(segments=pooled(self.segments), waits_ns=waits_ns)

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
    waits_ns["transfer"] = transfer_ns
    if budget := summary.get("budget"):
        waits_ns |= {"peers": amount(budget["wait_s"]) * 1e9, "device": amount(budget["device_wait_s"]) * 1e9}
        waits_ns["transfer"] = amount(budget["transfer_s"]) * 1e9
    loop, findings = read_loop(summary, directory), [f for f in summary["findings"] if f["confidence"] != "low"]
    passing = [finding for finding in findings if _passed(finding, duration_s, loop.end_s if loop else duration_s)]
    passing_s = min(sum(amount(finding["job_lost_s"]) for finding in passing), amount(summary["job_lost_s"]))
    return Run(
        segments=segments,
        ranks=ranks,
        duration_ns=duration_s * 1e9,
        hosts=hosts,
        environment=environment,
        loop=loop,
        step_terms_s=_mean_step_terms_s(summary, loop) if loop else {},
        samples=read_samples(summary, directory),
        findings=sorted(findings, key=lambda finding: -amount(finding["job_lost_s"])),
        waits_ns=waits_ns,
        passing_ns=passing_s * 1e9,
        waited_for=_most_waited_for(summary["waited_for"]),
        hung=bool((summary.get("ending") or {}).get("hung")),
        thinned=bool(summary.get("thinned")),
    )


def _passed(finding: dict[str, Any], duration_s: float, end_s: float) -> bool:
    machine = not finding.get("own_work") and finding["cause"] not in _OWN_CAUSES
    short = amount(finding["end_s"]) - float(finding["start_s"]) < _PASSING_SHARE * duration_s
    recovered = amount(finding["end_s"]) < end_s - _RECOVERED_SHARE * duration_s
    return machine and short and (recovered or finding["cause"] in _INTRUSIONS)


def _mean_step_terms_s(summary: dict[str, Any], loop: Loop) -> dict[str, float]:
    """The usual step's terms, and what the findings added to each. They add up to the mean step."""
    terms_s = {
        str(term): amount(time_s) for term, time_s in (summary.get("path") or {}).get("step_terms_s", {}).items()
    }
    if not terms_s:
        return {}
    rest_s = loop.times_s.sum() / loop.counts.sum() - sum(terms_s.values())
    for finding in summary["findings"]:
        if steps := finding.get("step_terms_s"):
            grown_s = {
                term: amount(time_s) - amount(steps["usual"].get(term, 0)) for term, time_s in steps["slow"].items()
            }
            grown_s = {term: time_s for term, time_s in grown_s.items() if time_s > 0}
            cost_s = min(amount(finding["job_lost_s"]) / loop.counts.sum(), max(rest_s, 0))
            for term, time_s in grown_s.items():
                terms_s[term] = terms_s.get(term, 0) + cost_s * time_s / sum(grown_s.values())
            rest_s -= cost_s * bool(grown_s)
    # What no finding explains, such as the noise of the steps, goes to all terms alike.
    scale = 1 + rest_s / (sum(terms_s.values()) or 1)
    return {term: float(time_s * scale) for term, time_s in terms_s.items()}


def _most_waited_for(late: list[dict[str, Any]]) -> int | None:
    """The rank that the others waited for twice as long as for all the rest together."""
    waits_s = [amount(entry["waiting_s"]) for entry in late]
    return int(late[0]["rank"]) if late and waits_s[0] > 2 * sum(waits_s[1:]) else None
