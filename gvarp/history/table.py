"""What `gvarp history` prints."""

import ipaddress
import re

from ..probe.words import table_lines
from .jobs import Job
from .records import History, date_of, facts
from .suspects import Record

_MOST_OTHERS = 10  # rows besides the suspects
_MOST_NAMED = 8
_LAST_JOBS = 20
_NODE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def history_lines(history: History) -> list[str]:
    suspects = [record.name for record in history.hosts if record.suspect]
    dates = [date for job in history.jobs if (date := date_of(job))]
    seen = f"{_counted(len(history.jobs), 'job')} on {_counted(len(history.hosts), 'host')}"
    seen += f", {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}" if dates else ""
    if suspects:
        more = f" and {len(suspects) - _MOST_NAMED} more" if len(suspects) > _MOST_NAMED else ""
        lines = [f"{_counted(len(suspects), 'suspect host')}: {', '.join(suspects[:_MOST_NAMED])}{more} ({seen})."]
    else:
        lines = [f"No host is slow more often than chance explains ({seen})."]
    if lone := sum(not any(v.speed or v.reference_speed for v in record.visits) for record in history.hosts):
        lines.append(f"For {_counted(lone, 'host')}, no speed against peers is known, so only findings count.")
    for heading, records in (("host", history.hosts), ("GPU", history.gpus)):
        if rows := [record for record in shown(records) if heading == "host" or record.slow]:
            header = [
                heading,
                "verdict",
                "jobs",
                "slow",
                "lost",
                "speed",
                "reference",
                "since (UTC)",
                "last jobs",
                "causes",
            ]
            lines += ["", *table_lines([header, *(_row(record, heading) for record in rows)], left=(0, 1, 7, 8, 9))]
            if len(rows) < len(records):
                lines.append(f"--json has the other {_counted(len(records) - len(rows), heading)}.")
    lines += _failure_lines(history)
    if suspects:
        lines += ["", "Next: confirm with `gvarp probe` there. `gvarp history --exclude` lists them for sbatch."]
    return lines


def _failure_lines(history: History) -> list[str]:
    rows = []
    for heading, records in (("host", history.hosts), ("GPU", history.gpus)):
        for record in sorted(records, key=lambda record: -record.failures.total())[:_MOST_OTHERS]:
            if failures := record.failures:
                kinds = ", ".join(f"{kind} ({count})" for kind, count in failures.most_common())
                rows.append([label(record, heading), f"{len(record.visits):,}", f"{failures.total():,}", kinds])
    return ["", *table_lines([["host or GPU", "jobs", "failed first", "how"], *rows], left=(0, 3))] if rows else []


def shown(records: list[Record]) -> list[Record]:
    return records[: sum(record.suspect for record in records) + _MOST_OTHERS]


def label(record: Record, heading: str) -> str:
    return record.name if heading == "host" else f"{record.visits[-1].host} {record.name}"


def _row(record: Record, heading: str) -> list[str]:
    fact, slow = facts(record), set(map(id, record.slow))
    return [
        label(record, heading),
        record.state.upper() if record.suspect else record.state or "-",
        f"{fact['jobs']:,}",
        f"{fact['slow_jobs']:,}",
        _duration(fact["lost_s"]),
        *(f"{fact[name]:.0%}" if fact[name] else "-" for name in ("speed", "reference_speed")),
        _day(record.since.job) if record.since else "-",
        "".join("x" if id(visit) in slow else "." for visit in record.visits[-_LAST_JOBS:]),
        ", ".join(f"{cause} ({count})" for cause, count in fact["causes"].items()),
    ]


def _day(job: Job) -> str:
    return f"{date:%Y-%m-%d %H:%M}" if (date := date_of(job)) else "-"


def _duration(time_s: float) -> str:
    value, unit = (time_s / 3600, "h") if time_s >= 7200 else (time_s / 60, "min") if time_s >= 120 else (time_s, "s")
    return f"{value:,.{1 if 0 < value < 10 else 0}f} {unit}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def node_name(host: str) -> str | None:
    """Slurm's name for a host, which has no domain. None if Slurm or a shell would read more into it than a name."""
    if not _NODE_NAME.fullmatch(host):
        return None
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return host.partition(".")[0]
