"""Which runs are attempts of one job, which torchrun restarted or Slurm requeued."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .definitions import Properties

if TYPE_CHECKING:
    from .runs import Run

TORCHRUN_LABEL = re.compile(r"torchrun-(?P<job>.*)\.(?P<restarts>\d{1,9})@(?P<where>.*):\d*")
_SLURM_LABEL = re.compile(r"slurm-(?P<job>\d+)\.\d+(-(?P<requeues>\d{1,9}))?")


class Start(NamedTuple):
    """What the launchers told a process about the start of the job that it belongs to."""

    batch_job: str = ""
    requeues: int = 0
    elastic_job: str = ""
    restarts: int = 0

    def follows(self, earlier: Start) -> bool:
        if self.batch_job != earlier.batch_job:
            return False
        if self.requeues != earlier.requeues:
            return self.requeues > earlier.requeues
        return self.elastic_job == earlier.elastic_job and self.restarts > earlier.restarts


def start_of(properties: Properties) -> Start:
    if properties.batch_job or properties.elastic_job:
        return Start(properties.batch_job, properties.requeues, properties.elastic_job, properties.restarts)
    # Formats 1 and 2 have the same only in the run's name.
    if found := TORCHRUN_LABEL.fullmatch(properties.run):
        return Start(elastic_job=found["job"], restarts=int(found["restarts"]))
    if found := _SLURM_LABEL.fullmatch(properties.run):
        return Start(found["job"], int(found["requeues"] or 0))
    return Start()


def _starts(run: Run) -> dict[str, Start]:
    """By host, since each of torchrun's agents counts only the restarts that its own workers caused."""
    return {member.properties.host: start_of(member.properties) for member in run.members.values()}


def program_of(run: Run) -> list[str]:
    return run.members[min(run.members)].properties.command


def follows(run: Run, earlier: Run) -> bool:
    """Whether `run` is the same job, started again."""
    now, before = _starts(run), _starts(earlier)
    least = min(before.values())
    return run.start_unix_ns > earlier.start_unix_ns and any(
        start.follows(before.get(host, least)) for host, start in now.items()
    )


def attempts_of(run: Run, runs: Sequence[Run]) -> list[Run]:
    """The attempts that led up to this run, which is the last of them. `runs` are oldest first."""
    chain, batch_job = [run], min(_starts(run).values()).batch_job
    for earlier in reversed(runs):
        if not earlier.recorded or earlier.start_unix_ns >= chain[0].start_unix_ns:
            continue
        # A batch script may run other programs too, and other jobs may share the directory.
        if program_of(earlier) != program_of(run) or min(_starts(earlier).values()).batch_job != batch_job:
            continue
        if follows(chain[0], earlier):
            chain.insert(0, earlier)
        elif earlier.end_unix_ns <= chain[0].start_unix_ns:
            break
    return chain
