"""Which run of a trace directory to follow, and whether that is over."""

import time
from contextlib import suppress
from pathlib import Path

from ..analysis.base.words import rank_list
from ..analysis.read.job import Job
from ..analysis.read.liveness import SILENT_NS, Life, exists_here, is_local, life_of
from ..errors import GvarpError
from ..trace.attempts import attempts_of
from ..trace.files import Process
from ..trace.format import SUFFIX
from ..trace.runs import Member, Run, find_runs, read_members

# A file is readable a moment after it appears. One that is not by then never will be.
_UNREADABLE_S = 10.0
# How long files must stand still once their processes seem gone: on this host, and where only their dates say so.
_SETTLED_S, _STALE_S = 2.0, 30.0
_UNWRITTEN_S = 60.0  # longer than a shared file system holds writes back
_STOPS = {"size": "at jsirun's --max-size", "disk": "to leave room on the trace's disk"}


class Lookout:
    """Waits for a run. The directory need not exist yet."""

    def __init__(self, directory: Path, wanted: str | None) -> None:
        if directory.exists() and not directory.is_dir():
            raise GvarpError(f"The trace {directory} is not a directory. Give the one that jsirun's -o names.")
        self._directory, self._wanted = directory, wanted
        self._earlier = {str(path) for path in directory.glob(f"*{SUFFIX}")}  # than the watcher
        self._members: dict[Path, tuple[int, list[Member]]] = {}  # with the file's size

    def newest(self, rather: str | None = None) -> Run | None:
        """The wanted run, or else the newest launch, whether or not it has recorded anything.

        A watcher that has to open its run again takes that one `rather`, as long as it is there.
        """
        runs = [run for run in self._runs() if self._wanted in (None, run.id)]
        if not runs:
            return None
        # A watcher that has had no core for a while must not miss the attempts of that time.
        first_new = next((run for run in attempts_of(runs[-1], runs) if self.is_new(run)), runs[-1])
        return next((run for run in runs if run.id == rather), first_new)

    def is_new(self, run: Run) -> bool:
        """Whether it began after the watcher."""
        return self._earlier.isdisjoint(member.path for member in run.members.values())

    def after(self, run_id: str) -> Run | None:
        """The next attempt of that run's job, once it has made a call."""
        runs = self._runs()
        earlier = next((run for run in runs if run.id == run_id), None)
        return next((run for run in runs if run.recorded and earlier in attempts_of(run, runs)[-2:-1]), None)

    def _runs(self) -> list[Run]:
        before, self._members, changed_s, problems = self._members, {}, 0.0, []
        for path in self._directory.glob(f"*{SUFFIX}"):
            with suppress(OSError):
                status = path.stat()
                changed_s = max(changed_s, status.st_mtime)
                size, members = before.get(path, (-1, []))
                if size != status.st_size or not members or members[0].properties.keep_last_bytes:
                    members, found = read_members([str(path)])
                    problems += found
                self._members[path] = status.st_size, members
        runs = find_runs(member for _, members in self._members.values() for member in members)
        if problems and not runs and time.time() - changed_s > _UNREADABLE_S:
            raise GvarpError(f"No file of the trace can be read: {problems[0]}. Give the directory of a traced job.")
        return runs


def came_to_nothing(run: Run) -> bool:
    """Whether a launch that has recorded nothing is known to have ended."""
    processes = [Process(member.properties) for member in (*run.members.values(), *run.others)]
    return all(is_local(process) and not exists_here(process) for process in processes)


class Vigil:
    """Tells when a job is over, although a rank may be killed without a last word, and its file may lag."""

    def __init__(self) -> None:
        self._bytes: dict[Path, int] = {}
        self._changed_s = 0.0
        self._abandoned: set[Path] = set()  # files whose process seemed gone
        self._copied = False  # one of those grew, so nothing here tells whether its writer lives
        self.was_over = False  # at the last look

    def blindness(self, job: Job, over: bool) -> str:
        """Why the trace does not show what the job does, if it does not."""
        if capped := [rank for rank, process in job.processes.items() if process.status.state == "capped"]:
            why = _STOPS.get(job.processes[capped[0]].status.why, "as the trace could not be written")
            return f"Recording stopped on {rank_list(capped)}, {why}. A hang or a slowdown may now go unnoticed."
        if not over and time.time() - self._changed_s > _UNWRITTEN_S:
            return f"The trace has not grown for {_UNWRITTEN_S:.0f} s: the job is stopped or gone, or its disk stalls."
        return ""

    def is_over(self, job: Job) -> bool:
        self.was_over = self._is_over(job)
        return self.was_over

    def _is_over(self, job: Job) -> bool:
        sizes = {process.path: process.file_bytes for process in job.processes.values()}
        if grown := {path for path, size in sizes.items() if size != self._bytes.get(path)}:
            self._copied |= not grown.isdisjoint(self._abandoned)
            self._changed_s = time.time() if self._bytes else min(max(map(_modified_s, sizes)), time.time())
            self._bytes = sizes
        failed = any(process.has_failed for process in job.processes.values())
        patience_s = 0.0 if len(job.processes) == job.size else _STALE_S  # for ranks that have yet to begin
        for rank, process in job.processes.items():
            if not job.run.members[rank].recorded:  # jsirun's empty trace reads as ended
                if is_local(process) and exists_here(process):
                    return False
                patience_s = max(patience_s, _SETTLED_S if is_local(process) else _STALE_S)
            elif process.status.state not in ("ended", "dumped") and not process.has_died:
                # Once a rank has failed, another one's silence is no lag of the file system for long.
                life = life_of(process)
                if life == Life.RUNNING or (life == Life.UNKNOWN and not failed):
                    return False
                self._abandoned.add(process.path)
                own_s = SILENT_NS / 1e9 if self._copied else _SETTLED_S if is_local(process) else _STALE_S
                patience_s = max(patience_s, own_s)
        return time.time() - self._changed_s >= patience_s


def _modified_s(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
