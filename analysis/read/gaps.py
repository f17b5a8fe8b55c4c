"""What the trace lacks, in words for the user."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ...errors import GvarpError
from ...trace.files import CUT
from ..base.team import Team
from ..base.words import rank_list
from .job import Job
from .liveness import Life, life_of

_STOPS = {
    "size": "recording stopped at the size cap, and the program went on. Raise jsirun's --max-size.",
    "disk": "recording stopped to leave room on the trace's file system, and the program went on. "
    "Trace to one with more free space, or use jsirun's --keep-last.",
    "failure": "recording stopped, as the tracer could no longer write its file, and the program went on. "
    "The job's standard error says why.",
}
_UNFINISHED = {
    Life.RUNNING: "still running; the trace is analysed as far as it goes.",
    Life.UNKNOWN: "the trace ends early: the process has stopped, or its file lags behind or could not be written.",
    Life.GONE: "the trace ends early: the process was killed, or could no longer write its file.",
}


def require_events(job: Job, team: Team) -> None:
    if job.run.recorded:
        return
    said = sorted(
        {text for texts in team.share([w for p in job.processes.values() for w in p.warnings]) for text in texts}
    )
    processes = job.processes.values()
    if any(team.share(any(process.status.state == "capped" for process in processes))):
        raise GvarpError(
            "The trace holds no call yet, and recording has stopped. Give jsirun a larger --max-size, or more room."
        )
    if any(team.share(any(process.damage or process.status.state != "ended" for process in processes))):
        raise GvarpError(
            "The trace holds no call yet: it is cut at its start, or the job has not got to its first call. "
            "Try again in a moment, copy the trace again, or trace a longer run."
        )
    raise GvarpError(
        " ".join(
            [
                "Nothing was intercepted: the program made no MPI, GPU or region call that gvarp could see.",
                "It may have ended before its first call, have MPI linked statically, or open MPI by handle.",
                "Link MPI dynamically, trace GPU work with `jsirun --accl`, or mark steps with gvarp.region().",
                *said[:3],
            ]
        )
    )


def describe_gaps(job: Job, team: Team, damage: Mapping[int, str], lost_calls: Mapping[int, int]) -> list[str]:
    """Each problem once, with the ranks that have it."""
    own = []
    for rank, process in job.processes.items():
        problems = list(process.warnings)
        if process.status.state == "capped":
            problems.append(_STOPS.get(process.status.why, _STOPS["failure"]))
        elif process.status.state not in ("ended", "dumped") and not process.has_failed:
            problems.append(_UNFINISHED[life_of(process)])
        elif not process.nodes and not process.damage and process.status.state == "ended":
            problems.append("nothing was intercepted: the process has made no call that gvarp could see.")
        # A process that is writing, or was killed at it, leaves half a chunk.
        harms = [harm for harm in process.damage if harm != CUT or process.status.state != "running"]
        if harm := damage.get(rank) or next(iter(harms), ""):
            problems.append(f"the file is cut or damaged ({harm}); the rest of it is analysed.")
        if lost_calls.get(rank):
            problems.append("calls were lost, as the trace's disk was too slow. Trace to a faster one.")
        if process.status.lost_device_records:
            problems.append("GPU records were lost.")
        own += [(rank, problem) for problem in problems]
    ranks_with: dict[str, list[int]] = defaultdict(list)
    for rank, problem in sorted(pair for share in team.share(own) for pair in share):
        ranks_with[problem].append(rank)
    if missing := np.setdiff1d(np.arange(job.size), np.fromiter(job.run.members, np.int64)).tolist():
        ranks_with["no trace file; the cells are nan, and waiting for them may show as slow communication."] = missing
    warnings = [f"{rank_list(ranks)}: {problem}" for problem, ranks in ranks_with.items()]
    lost = [sum(lost_calls.values()), sum(process.status.lost_device_records for process in job.processes.values())]
    for what, count in zip(("calls", "GPU records"), map(sum, zip(*team.share(lost), strict=True)), strict=True):
        warnings += [f"In all, {count:,} {what} were lost."] if count else []
    return warnings
