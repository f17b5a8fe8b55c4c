"""A history: a record per host and per GPU, the worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from statistics import median
from typing import Any

from ..version import VERSION
from .jobs import Job, Visit, settle_links
from .peers import relate_to_peers
from .suspects import Record, judge, loss_s

KIND, FORMAT = "gvarp history", 1
STEADY_CAUSE = "slow_throughout"  # where its speed shows it, and no finding names a cause


@dataclass
class History:
    jobs: list[Job]
    hosts: list[Record]
    gpus: list[Record]
    skipped: list[str]


def make_history(jobs: list[Job], skipped: list[str]) -> History:
    relate_to_peers(jobs)
    settle_links(jobs)
    gpus = _records(job.gpus for job in jobs)
    for visit in (visit for gpu in gpus for visit in gpu.slow):
        if host_visit := visit.job.hosts.get(visit.host):
            host_visit.causes |= visit.causes or {"gpu_slow"}
            host_visit.lost_s = max(host_visit.lost_s, loss_s(visit))
    hosts = _records(job.hosts for job in jobs)
    # A scheduler can only leave out the whole host.
    by_name = {record.name: record for record in hosts}
    for gpu in gpus:
        if gpu.suspect and (host := by_name.get(gpu.visits[-1].host)) and not host.suspect:
            host.state, host.since = gpu.state, gpu.since
    for records in (hosts, gpus):
        records.sort(
            key=lambda record: (
                not record.suspect,
                -record.lost_s,
                -len(record.slow),
                -record.failures.total(),
                record.name,
            )
        )
    return History(jobs, hosts, gpus, skipped)


def _records(visits_by_job: Iterable[dict[str, Visit]]) -> list[Record]:
    visits = defaultdict(list)
    for named in visits_by_job:
        for name, visit in named.items():
            visits[visit.host, name].append(visit)  # a GPU that was moved starts afresh
    records = [Record(name, its) for (_, name), its in visits.items()]
    judge(records)
    return records


def date_of(job: Job) -> datetime | None:
    """None for an imported trace whose clock counts from boot or from its own start."""
    return datetime.fromtimestamp(job.start_unix_s, timezone.utc) if 1e9 < job.start_unix_s < 1e10 else None


def facts(record: Record) -> dict[str, Any]:
    """A suspect's speeds are those since it became slow."""
    since_s = record.since.job.start_unix_s if record.since else None
    recent = [visit for visit in record.visits if not record.suspect or visit.job.start_unix_s >= (since_s or 0)]
    causes = Counter(cause for visit in record.slow for cause in sorted(visit.causes) or [STEADY_CAUSE])
    return {
        "jobs": len(record.visits),
        "slow_jobs": len(record.slow),
        "lost_s": round(record.lost_s, 3),
        "suspect": record.suspect,
        "state": record.state or None,
        "since_unix_s": since_s,
        "speed": _median([visit.speed for visit in recent if visit.proven]) or _median([v.speed for v in recent]),
        "reference_speed": _median([visit.reference_speed for visit in recent]),
        "causes": dict(causes.most_common()),
        "first_failures": dict(record.failures.most_common()),
        "slow_results": [visit.job.path for visit in record.slow],
    }


def _median(speeds: list[float | None]) -> float | None:
    known = [speed for speed in speeds if speed]
    return round(median(known), 3) if known else None


def as_json(history: History) -> dict[str, Any]:
    return {
        "kind": KIND,
        "format": FORMAT,
        "gvarp": VERSION,
        "jobs": len(history.jobs),
        "hosts": [{"host": record.name} | facts(record) for record in history.hosts],
        "gpus": [
            {"uuid": record.name, "host": record.visits[-1].host, "name": record.visits[-1].model} | facts(record)
            for record in history.gpus
        ],
        "skipped": history.skipped,
    }
