"""When each rank's trace begins and ends, as far as its file has been written."""

import numpy as np

from ...trace.columns import Ints
from ...trace.definitions import MAX_TIME_NS
from ...trace.files import Process
from ..base.team import Team
from .clocks import Clocks
from .job import Job

_COLUMNS = ("first", "last", "alive", "known", "written", "complete", "thinned")
# A GPU's records reach the tracer up to a few seconds after their operations.
_DEVICE_LAG_NS = 2_000_000_000


def is_unfinished(process: Process) -> bool:
    return process.status.state in ("running", "dumped") or bool(process.status.pending) or process.has_failed


def _times_ns(process: Process) -> tuple[int, ...]:
    extent, status = process.extent, process.status
    begun_ns = [call.enter_ns for call in status.pending] + [call.enter_ns for call in status.unfinished]
    times_ns = ([extent.first_ns, extent.last_ns] if extent.rows else []) + begun_ns or [process.end_ns]
    running = status.state == "running"
    known_ns = max(process.properties.start_ns, *extent.thread_ends_ns.values(), status.time_ns if running else 0)
    written_ns = process.end_ns - _DEVICE_LAG_NS * bool(process.properties.options.get("accl"))
    alive_ns = max(*times_ns, process.end_ns) if is_unfinished(process) else max(times_ns)
    complete_ns = min(max(times_ns), written_ns, *begun_ns)
    return min(times_ns), max(times_ns), alive_ns, known_ns, written_ns, complete_ns, process.properties.thinned_ns


class Lifetimes:
    """Of all ranks that have a file. The times follow the clocks' latest corrections."""

    def __init__(self, job: Job, clocks: Clocks, team: Team) -> None:
        own = []
        for rank, process in job.processes.items():
            status = process.status
            recorded = bool(process.extent.rows or status.pending or status.unfinished)
            flags = recorded, status.state == "ended", status.state == "running", is_unfinished(process)
            own.append((rank, *flags, process.cut_start, *_times_ns(process)))
        table = np.concatenate(team.share(np.array(own, np.int64).reshape(-1, 6 + len(_COLUMNS))))
        self._clocks, self._size, self.ranks = clocks, job.size, table[:, 0]
        self.recorded, self._ended, self._running, self.unfinished, self.cut_start = table[:, 1:6].T.astype(bool)
        self.recorded |= not self.recorded.any()
        self.thinned = table[:, -1] > 0
        self._times_ns = dict(zip(_COLUMNS, table[:, 6:].T + clocks.unix_offset_ns[self.ranks], strict=True))

    def _aligned(self, name: str, rows: np.ndarray) -> Ints:
        times_ns = self._times_ns[name][rows]
        return times_ns + self._clocks.corrections.at(self.ranks[rows], times_ns)

    @property
    def start_ns(self) -> int:
        """The first event; or, where --keep-last has dropped beginnings, the first moment that all ranks still have."""
        cut = self.cut_start & self.recorded
        return int(self._aligned("first", cut).max()) if cut.any() else self.first_event_ns

    @property
    def first_event_ns(self) -> int:
        return int(self._aligned("first", self.recorded).min())

    @property
    def last_event_ns(self) -> int:
        return int(self._aligned("last", self.recorded).max())

    @property
    def end_ns(self) -> int:
        """An unfinished rank lasts as long as it is known to have lived."""
        return int(self._aligned("alive", self.recorded).max())

    @property
    def thinned_ns(self) -> int:
        """When the first rank went over to sums and windows, or MAX_TIME_NS."""
        return int(self.thinned_by_rank_ns().min())

    def thinned_by_rank_ns(self) -> Ints:
        from_ns = np.full(self._size, MAX_TIME_NS)
        from_ns[self.ranks[self.thinned]] = self._aligned("thinned", self.thinned)
        return from_ns

    def run_time_ns(self, from_ns: int, to_ns: int) -> int:
        """Of all ranks together."""
        first_ns, last_ns = (self._aligned(name, self.recorded).clip(from_ns, to_ns) for name in ("first", "alive"))
        return sum((last_ns - first_ns).tolist())

    def known_until_ns(self) -> Ints | None:
        """By rank, where some traces end before their process did."""
        return None if self._ended.all() else self._until_ns("known")

    def complete_until_ns(self) -> Ints:
        """By rank, a time before which every call that it began is in its trace."""
        return self._until_ns("complete")

    def _until_ns(self, name: str) -> Ints:
        until_ns = np.full(self._size, MAX_TIME_NS)
        until_ns[self.ranks[~self._ended]] = self._aligned(name, ~self._ended)
        return until_ns

    def written_ns(self, patience_ns: int) -> int:
        """How far all running ranks have written, apart from those that lag by more than `patience_ns`."""
        if not self._running.any():
            return self.end_ns
        written_ns = self._aligned("written", self._running)
        return int(max(written_ns.min(), written_ns.max() - patience_ns))
