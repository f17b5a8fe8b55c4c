"""Which files of a trace directory make one run, and which rank each of them is."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..errors import GvarpError
from .attempts import TORCHRUN_LABEL, attempts_of
from .definitions import Properties
from .files import Process, Unreadable, read_process
from .format import SUFFIX

# Hosts whose clocks disagree by more than this need a run id to be seen as one run.
_CLOCK_SKEW_NS = 60 * 10**9
# A killed process may have lived this long after its last chunk.
_UNWRITTEN_NS = 1_500_000_000
# A daemon starts just after its parent has ended its trace.
_DAEMON_NS = 10**9
_CHILDREN = "+children"
_TRUST = {"mpi": 2, "nccl": 1, "gloo": 1}


class Member(NamedTuple):
    """What choosing a run needs to know of one file."""

    path: str
    properties: Properties
    rows: int
    end_ns: int
    ended: bool
    file_bytes: int | None = None
    in_call: bool = False
    last_call_ns: int | None = None

    @property
    def recorded(self) -> bool:
        """False of the trace that jsirun leaves until the program makes its first call."""
        return self.rows > 0 or self.in_call

    @property
    def start_unix_ns(self) -> int:
        return self.properties.start_ns + self.properties.unix_offset_ns

    @property
    def end_unix_ns(self) -> int:
        return self.end_ns + self.properties.unix_offset_ns + (0 if self.ended else _UNWRITTEN_NS)


@dataclass
class Run:
    id: str
    start_unix_ns: int
    end_unix_ns: int
    members: dict[int, Member] = field(default_factory=dict)  # by rank
    others: list[Member] = field(default_factory=list)  # processes that are no rank
    clocks: set[str] = field(default_factory=set)
    size: int = 0
    labels: dict[str, str] = field(default_factory=dict)  # by host, the run that its processes name

    def _is_other_attempt(self, member: Member) -> bool:
        """torchrun's hosts may count its restarts differently. Those that run at the same time are still one run."""
        mine = member.properties
        if mine.host in self.labels:
            return mine.run != self.labels[mine.host]
        return mine.run != self.id and member.start_unix_ns > self.end_unix_ns

    def admits(self, member: Member) -> bool:
        mine = member.properties
        if self._is_other_attempt(member):
            return False
        holder = self.members.get(mine.rank)
        if holder:
            theirs = holder.properties
            is_helper = "environment" in (mine.rank_source, theirs.rank_source) and mine.host == theirs.host
            return is_helper and member.start_unix_ns < holder.end_unix_ns
        if mine.size and self.size and mine.size != self.size and (not mine.run or self._sized_by_mpi(mine)):
            return False
        if _has_unique_run(mine) and mine.rank >= 0:
            return True
        return member.start_unix_ns <= self.end_unix_ns + (0 if mine.clock in self.clocks else _CLOCK_SKEW_NS)

    def _sized_by_mpi(self, mine: Properties) -> bool:
        theirs = next((member.properties for member in self.members.values()), mine)
        return mine.rank_source == theirs.rank_source == "mpi"

    def started(self, empty: Member) -> bool:
        """Whether this run's launch also started a process that recorded nothing."""
        mine, holder = empty.properties, self.members.get(empty.properties.rank)
        if (mine.size and self.size and mine.size != self.size) or self._is_other_attempt(empty):
            return False
        if _has_unique_run(mine) and mine.rank >= 0 and not holder:
            return True
        skew_ns = 0 if mine.clock in self.clocks else _CLOCK_SKEW_NS
        return self.start_unix_ns - _CLOCK_SKEW_NS <= empty.start_unix_ns <= self.end_unix_ns + skew_ns

    @property
    def recorded(self) -> bool:
        return any(member.recorded for member in self.members.values())

    def add(self, member: Member) -> None:
        self.end_unix_ns = max(self.end_unix_ns, member.end_unix_ns)
        self.clocks.add(member.properties.clock)
        rank = member.properties.rank
        if rank < 0:
            self.others.append(member)
            return
        self.labels.setdefault(member.properties.host, member.properties.run)
        if rank in self.members:
            lesser, member = sorted((member, self.members[rank]), key=_claim)
            self.others.append(lesser)
        self.members[rank] = member
        self.size = max(self.size, member.properties.size)

    def children(self) -> "Run | None":
        """The processes that recorded but are no ranks, as a run of their own. They are numbered as they started."""
        found = sorted((other for other in self.others if other.rows), key=lambda other: other.start_unix_ns)
        if not found:
            return None
        start_ns, end_ns = found[0].start_unix_ns, max(child.end_unix_ns for child in found)
        clocks = {child.properties.clock for child in found}
        return Run(self.id + _CHILDREN, start_ns, end_ns, dict(enumerate(found)), [], clocks, len(found))

    def number_unranked(self) -> None:
        """Where no launcher or library told any rank, the processes that recorded are the ranks."""
        if not self.recorded:
            recorded = [member for member in self.others if member.recorded] or (
                [] if self.members else self.others[:1]
            )
            if recorded:
                self.members, self.others, self.size = dict(enumerate(recorded)), [], len(recorded)


def _has_unique_run(properties: Properties) -> bool:
    """The id of a torchrun job is the user's text and a port, which a later job may have too."""
    return bool(properties.run) and not (properties.run.startswith("torchrun-") and "@" in properties.run)


def _label(member: Member) -> str:
    """The run that it names, without torchrun's count of restarts."""
    found = TORCHRUN_LABEL.fullmatch(member.properties.run)
    return (
        found.string[: found.start("restarts")] + found.string[found.end("restarts") :]
        if found
        else member.properties.run
    )


def _claim(member: Member) -> tuple[bool, int, int]:
    return member.recorded, _TRUST.get(member.properties.rank_source, 0), member.rows


def list_files(directory: Path) -> list[str]:
    if not directory.is_dir():
        problem = "is not a directory" if directory.exists() else "does not exist"
        raise GvarpError(f"The trace {directory} {problem}. Give the directory that jsirun's -o named.")
    paths = sorted(entry.path for entry in os.scandir(directory) if entry.name.endswith(SUFFIX) and entry.is_file())
    if not paths:
        raise GvarpError(f"{directory} holds no {SUFFIX} files. Trace a run with `jsirun -o {directory} -- PROGRAM`.")
    return paths


def member_of(path: str, process: Process) -> Member:
    ended, in_call = process.status.state == "ended", bool(process.status.pending)
    rows, last_ns = process.extent.rows, process.extent.last_ns
    return Member(path, process.properties, rows, process.end_ns, ended, process.file_bytes, in_call, last_ns)


def read_members(paths: Iterable[str], read: dict[str, Process] | None = None) -> tuple[list[Member], list[str]]:
    """The readable files, and what is wrong with the others. Their processes go into `read`, by path."""
    members, problems = [], []
    for path in paths:
        try:
            process = read_process(path)
        except Unreadable as error:
            problems.append(str(error))
            continue
        except FileNotFoundError:
            continue  # a starting job has just replaced jsirun's empty trace
        except OSError as error:
            problems.append(f"{path} cannot be read ({error.strerror})")
            continue
        if read is not None:
            read[path] = process
        members.append(member_of(path, process))
    return members, problems


def _without_relatives(members: list[Member]) -> tuple[list[Member], dict[str, list[Member]]]:
    """The processes that may be ranks, and by their paths the workers that they started. Launchers are dropped.

    A worker only inherited its rank from a process that records; a launcher records nothing, but its children do.
    """
    by_pid: dict[tuple[str, int], list[Member]] = defaultdict(list)
    for member in members:
        by_pid[member.properties.host, member.properties.pid].append(member)
    workers: dict[str, list[Member]] = defaultdict(list)
    no_ranks: set[str] = set()
    for member in members:
        mine = member.properties
        for elder in (elder for pid in mine.ancestors for elder in by_pid.get((mine.host, pid), [])):
            theirs = elder.properties
            if not elder.start_unix_ns <= member.start_unix_ns <= elder.end_unix_ns + _DAEMON_NS:
                continue  # another process that had this id
            same_rank = mine.rank == theirs.rank or theirs.rank_source != "environment"
            inherited = mine.rank_source == "environment" and same_rank and mine.run == theirs.run
            if member.recorded and not elder.recorded:
                no_ranks.add(elder.path)
            elif elder.recorded and inherited and no_ranks.isdisjoint((elder.path, member.path)):
                workers[elder.path].append(member)
                no_ranks.add(member.path)
    return [member for member in members if member.path not in no_ranks], workers


def find_runs(members: Iterable[Member]) -> list[Run]:
    """Oldest first."""
    by_label: dict[str, list[Run]] = defaultdict(list)
    ordered, workers = _without_relatives(sorted(members, key=lambda m: (m.start_unix_ns, m.path)))
    for member in ordered:
        if member.recorded:
            spawner = _spawner(member, by_label) if member.properties.started_by else None
            if spawner:
                spawner.others.append(member)
            else:
                _join(by_label[_label(member)], member)
    # Empty traces only fill vacancies, so that they neither split a run nor take a rank from it.
    without_calls: dict[str, list[Run]] = defaultdict(list)
    for member in ordered:
        if not member.recorded:
            runs = [run for run in by_label[_label(member)] if run.started(member)]
            if runs:
                min(runs, key=lambda run: abs(run.start_unix_ns - member.start_unix_ns)).add(member)
            else:
                _join(without_calls[_label(member)], member)
    found = [run for runs in (*by_label.values(), *without_calls.values()) for run in runs]
    found.sort(key=lambda run: run.start_unix_ns)
    taken: Counter[str] = Counter()
    for run in found:
        own = [*run.members.values(), *run.others]
        run.number_unranked()
        run.others += [worker for member in own for worker in workers.get(member.path, [])]
        started = datetime.fromtimestamp(0, timezone.utc) + timedelta(seconds=run.start_unix_ns // 10**9)
        label = run.id or f"{started:%Y%m%d-%H%M%S}"
        taken[label] += 1
        run.id = label if taken[label] == 1 else f"{label}#{taken[label]}"
    return found


def _spawner(member: Member, by_label: dict[str, list[Run]]) -> Run | None:
    """The run that began last of those that were alive when a spawned process started."""
    alive = [
        run
        for runs in by_label.values()
        for run in runs
        if member.start_unix_ns <= run.end_unix_ns + (0 if member.properties.clock in run.clocks else _CLOCK_SKEW_NS)
        and not any(holder.properties.started_by for holder in islice(run.members.values(), 1))
    ]
    return max(alive, key=lambda run: run.start_unix_ns, default=None)


def _join(runs: list[Run], member: Member) -> None:
    restartable = TORCHRUN_LABEL.fullmatch(member.properties.run)
    run = next((run for run in (runs[::-1] if restartable else runs) if run.admits(member)), None)
    if run is None:
        run = Run(member.properties.run, member.start_unix_ns, member.end_unix_ns)
        runs.append(run)
    run.add(member)


def choose_run(runs: Sequence[Run], wanted: str | None) -> tuple[Run, list[str]]:
    """The wanted run, else the newest that recorded anything, and what to tell the user about the choice."""
    if wanted is not None:
        with_children = [*runs, *filter(None, (run.children() for run in runs if run.id + _CHILDREN == wanted))]
        chosen = next((run for run in with_children if run.id == wanted), None)
        if chosen is None:
            raise GvarpError(f"The trace has no run {wanted!r}. Choose one of: {_ids(runs)}.")
        return chosen, _notes_on_children(chosen)
    real = [run for run in runs if run.recorded] or list(runs[-1:])
    chosen, notes = real[-1], []
    if chosen is not runs[-1]:
        program = next(iter(runs[-1].members[min(runs[-1].members)].properties.command), "its program")
        notes.append(
            f"This is the earlier run {chosen.id}. The newest launch, {runs[-1].id}, recorded nothing: "
            f"{program} has made no call that gvarp could see."
        )
    attempts = {attempt.id for attempt in attempts_of(chosen, runs)}
    if unrelated := [run for run in real if run.id not in attempts]:
        others = f"--run takes another: {_ids(unrelated)}."
        notes.append(f"The trace holds {len(real)} runs; this is the newest, {chosen.id}. {others}")
    children = chosen.children()
    if children and _leaves_work_to(chosen, children):
        (parent,) = chosen.members.values()
        return children, [
            *notes,
            f"Process {parent.properties.pid} left the work to {_count(children)} that it started, analysed here as "
            f"ranks. Its own {parent.rows:,} calls are left out; --run {chosen.id} analyses them.",
        ]
    return chosen, notes + _notes_on_children(chosen)


def _leaves_work_to(run: Run, children: Run) -> bool:
    """Whether the run is one process that makes no more calls once it has started a pool, or become a daemon."""
    parent, *others = run.members.values()
    if (
        others
        or run.size > 1
        or parent.in_call
        or parent.rows >= sum(child.rows for child in children.members.values())
    ):
        return False
    last_call_ns = (parent.last_call_ns or parent.end_ns) + parent.properties.unix_offset_ns
    return last_call_ns <= children.start_unix_ns


def _notes_on_children(run: Run) -> list[str]:
    children = run.children()
    if not children:
        return []
    rows = sum(child.rows for child in children.members.values())
    return [
        f"Besides its ranks, the run has {_count(children)}, such as forked or spawned children, with {rows:,} calls. "
        f"Those are left out; --run {children.id} analyses them."
    ]


def _count(run: Run) -> str:
    return "1 traced process" if run.size == 1 else f"{run.size:,} traced processes"


def _ids(runs: Sequence[Run]) -> str:
    return ", ".join(run.id for run in runs[::-1][:20]) + (", ..." if len(runs) > 20 else "")
