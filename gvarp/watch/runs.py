"""Which run of a trace directory to follow, and whether that is over."""

import time
from contextlib import suppress
from pathlib import Path

from ..analysis.read.job import Job
from ..analysis.read.liveness import SILENT_NS, Life, exists_here, is_local, life_of
from ..errors import GvarpError
from ..trace.files import Process
from ..trace.format import SUFFIX
from ..trace.runs import Member, Run, find_runs, read_members

# A file is readable a moment after it appears. One that is not by then never will be.
_UNREADABLE_S = 10.0
# How long files must stand still once their processes seem gone: on this host, and where only their dates say so.
_SETTLED_S, _STALE_S = 2.0, 30.0


class Lookout:
    """Waits for a run. The directory need not exist yet."""

    def __init__(self, directory: Path, wanted: str | None) -> None:
        self._directory, self._wanted = directory, wanted
        self._members: dict[Path, tuple[int, list[Member]]] = {}  # with the file's size

    def newest(self) -> Run | None:
        """The wanted run, or else the newest launch, whether or not it has recorded anything."""
        if self._directory.exists() and not self._directory.is_dir():
            raise GvarpError(f"The trace {self._directory} is not a directory. Give the one that jsirun's -o names.")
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
        return next((run for run in reversed(runs) if self._wanted in (None, run.id)), None)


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

    def is_over(self, job: Job) -> bool:
        sizes = {process.path: process.file_bytes for process in job.processes.values()}
        if grown := {path for path, size in sizes.items() if size != self._bytes.get(path)}:
            self._copied |= not grown.isdisjoint(self._abandoned)
            self._changed_s = time.time() if self._bytes else min(max(map(_modified_s, sizes)), time.time())
            self._bytes = sizes
        patience_s = 0.0 if len(job.processes) == job.size else _STALE_S  # for ranks that have yet to begin
        for rank, process in job.processes.items():
            if not job.run.members[rank].recorded:  # jsirun's empty trace reads as ended
                if is_local(process) and exists_here(process):
                    return False
                patience_s = max(patience_s, _SETTLED_S if is_local(process) else _STALE_S)
            elif process.status.state not in ("ended", "dumped"):
                if life_of(process) != Life.GONE:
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
