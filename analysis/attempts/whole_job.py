"""Analyses every attempt of a job, one after another."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ...trace.attempts import attempts_of
from ...trace.runs import find_runs
from .. import pipeline
from ..base.options import Options, Span
from ..base.team import Team
from ..output.result import Result
from ..read.job import Job, open_job
from .attempt import Attempt
from .files import Files
from .goodput import account, describe_goodput, restarts_of
from .joining import join


def analyze_job(
    trace: Path | Job,
    options: Options,
    team: Team,
    detail_dir: Path | None = None,
    progress: bool = False,
    when_read: Callable[[], object] = bool,
) -> Result | None:
    """The result on worker 0, and None on the others. With `options.run` or a span, it is of that one attempt."""
    job = trace if isinstance(trace, Job) else open_job(trace, options.run, team)
    restartable = options.run is None and len(job.files) > len(job.run.members)
    runs = attempts_of(job.run, find_runs(job.files.values()))[:-1] if restartable else []
    earlier = team.share([run.id for run in runs])[0]  # only worker 0 knows the other files
    notes = []
    if earlier and options.span != Span():
        notes.append(f"This is the last of {len(earlier) + 1} attempts, and its times count from that one's start.")
        earlier = []
    if earlier and detail_dir:
        notes.append("The detail files are those of the last attempt, and their times count from its start.")
    found = []
    for run_id in earlier:
        over = open_job(job.directory, run_id, team)
        over.mark_as_restarted()
        found.append(_analyze(over, options, team, None, progress, when_read))
    found.append(_analyze(job, options, team, detail_dir, progress, when_read))
    if not (attempts := [attempt for attempt in found if attempt]):
        return None
    restarts = restarts_of(attempts)
    result = join(attempts, restarts, options.resolution_ms) if restarts else attempts[0].result
    summary = result.summary | account(attempts, restarts)
    if restarts:
        notes += [describe_goodput(summary)] if summary["job_time_s"] else []
        notes += [f"These are {len(attempts)} attempts of one job. --run takes one alone; the first is {earlier[0]}"]
    return replace(result, summary=summary | {"notes": summary["notes"] + notes})


def _analyze(
    job: Job, options: Options, team: Team, detail_dir: Path | None, progress: bool, when_read: Callable[[], object]
) -> Attempt | None:
    files = Files(job)
    result = pipeline.analyze(job, options, team, detail_dir, progress, files.add, when_read)
    own = [
        readings._replace(first_ns=readings.first_ns + offset_ns, last_ns=readings.last_ns + offset_ns)
        for process in job.processes.values()
        for readings in process.status.step_numbers
        for offset_ns in [process.properties.unix_offset_ns]
    ]
    numbers, families = [readings for share in team.collect(own) for readings in share], files.collect(team)
    return Attempt(job.run, result, families, numbers) if result else None
