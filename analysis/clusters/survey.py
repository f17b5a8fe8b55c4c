"""The two passes over the events. The first learns what no rank knows alone; the second yields segment tables."""

from collections.abc import Callable, Container, Iterator

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.definitions import MAX_TIME_NS
from ...trace.format import ChunkKind
from ..base.bins import Axis, most_bins
from ..base.scratch import Scratch
from ..base.tables import length
from ..base.team import Team
from ..base.words import rank_list
from ..hangs.ending import find_ending
from ..hangs.positions import Tracker, is_unfinished
from ..read.blocks import Block, BlockReader
from ..read.clocks import Clocks, Corrections, correct
from ..read.gaps import describe_gaps, require_events
from ..read.job import Job
from ..segments.arrivals import Arrivals
from ..segments.category import Category, Segments
from ..segments.graph import Census
from ..segments.host import cut
from ..segments.transfers import Linker
from ..segments.waits import add_waits, find_peers
from ..segments.wakeups import add_late_starts

Progress = Callable[[int], object]  # told how many rows were just read
_SHOWN_HANG_NS = 60_000_000_000  # or as long as the job had run, if that is more


def recorded_span(job: Job, clocks: Clocks, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """The ranks that have events, and the first and last Unix time of each. An unfinished one lasts as long as it is
    known to have lived."""
    own = []
    for rank, process in job.processes.items():
        times_ns = [time_ns for chunk in process.chunks if chunk.rows for time_ns in (chunk.begin_ns, chunk.end_ns)]
        times_ns += [call.enter_ns for call in process.status.pending]
        if times_ns:
            own.append(
                (rank, min(times_ns), max(*times_ns, process.end_ns) if is_unfinished(process) else max(times_ns))
            )
    spans = np.array(sorted(span for share in team.share(own) for span in share))
    return spans[:, 0], spans[:, 1:] + clocks.unix_offset_ns[spans[:, :1]]


def _known_until(job: Job, clocks: Clocks, corrections: Corrections, team: Team) -> Ints | None:
    own = {}
    for rank, process in job.processes.items():
        if process.status.state != "ended":
            ends_ns = [chunk.end_ns for chunk in process.chunks if chunk.kind == ChunkKind.HOST]
            ends_ns += [process.status.time_ns] if process.status.state == "running" else []
            own[rank] = max([process.properties.start_ns, *ends_ns]) + int(clocks.unix_offset_ns[rank])
    cut_ns = {rank: time_ns for share in team.share(own) for rank, time_ns in share.items()}
    if not cut_ns:
        return None
    until_ns, ranks, times_ns = np.full(job.size, MAX_TIME_NS), np.array([*cut_ns]), np.array([*cut_ns.values()])
    until_ns[ranks] = times_ns + corrections.at(ranks, times_ns)
    return until_ns


def check_limits(job: Job, team: Team, resolution_ms: int) -> None:
    """Refuses too many bins before any event is read. However the clocks are aligned, no rank's calls get shorter."""
    require_events(job, team)
    chunks = ([chunk for chunk in process.chunks if chunk.rows] for process in job.processes.values())
    own_ns = [max(chunk.end_ns for chunk in own) - min(chunk.begin_ns for chunk in own) for own in chunks if own]
    if Axis(0, max(team.share(max(own_ns, default=0))), resolution_ms).bins > most_bins(job.size):
        spans_ns = recorded_span(job, Clocks(job), team)[1]
        Axis(int(spans_ns.min()), int(spans_ns.max()), resolution_ms).check_size(job.size)


class Survey:
    def __init__(self, job: Job, team: Team, scratch: Scratch, progress: Progress = bool) -> None:
        require_events(job, team)
        self.job, self._progress = job, progress
        clocks, census = Clocks(job), Census(job.nodes)
        self._reader = BlockReader(job, clocks.unix_offset_ns)
        self._arrivals = Arrivals(job, scratch)
        unfinished = any(team.share(any(map(is_unfinished, job.processes.values()))))
        tracker = Tracker(job, clocks.unix_offset_ns) if unfinished else None

        def on_open(requests: Columns) -> None:
            census.add_bytes(requests)
            if tracker:
                tracker.add_open(requests)

        for _, block, transfers in self._linked(on_open):
            if tracker:
                tracker.observe(block)
            census.add(block, transfers)
            clocks.observe(block, transfers)
            self._arrivals.post(block, transfers)
        self.totals = census.totals(team)

        ranks, spans_ns = recorded_span(job, clocks, team)
        self.corrections = clocks.align(team, int(spans_ns.min()), int(spans_ns.max()))
        spans_ns = spans_ns + self.corrections.at(ranks[:, None], spans_ns)
        self.start_ns, self.end_ns = int(spans_ns.min()), int(spans_ns.max())
        self.run_time_ns = sum(np.diff(spans_ns).ravel().tolist())  # of all ranks together
        self._arrivals.deliver(team, self.corrections)
        job.known_until_ns = _known_until(job, clocks, self.corrections, team)
        self.ending = find_ending(tracker, self._reader.with_holes, self.corrections, job, team) if tracker else None

        whole = all(team.share(self._reader.complete)) and len(job.run.members) == job.size
        by_name = sorted(set().union(*team.share(self._reader.comm_kernels.by_name)))
        job.fully_matched = whole and not self.corrections.unaligned and not by_name
        self.warnings = job.notes + describe_gaps(job, team, self._reader.damage, census.lost_calls)
        if by_name and job.size > 1:
            self.warnings.append(f"{rank_list(by_name)}: {self._reader.comm_kernels.fallback()}")
        if self.corrections.unaligned:
            self.warnings.append(
                f"{rank_list(self.corrections.unaligned)}: no barrier or all-to-all collective ties the host's clock "
                "to the others, so waiting may show as slow communication."
            )

    def axis(self, resolution_ms: int) -> Axis:
        """A hang is on it, but hours of one must not crowd out the work before, nor get the trace refused."""
        end_ns = self.end_ns
        if self.ending and self.ending.hung:
            hang_ns = self.ending.progress_ns
            shown_ns = hang_ns + max(hang_ns - self.start_ns, _SHOWN_HANG_NS)
            allowed_ns = self.start_ns + most_bins(self.job.size) * resolution_ms * 1_000_000
            end_ns = min(end_ns, max(hang_ns, min(shown_ns, allowed_ns)))
        axis = Axis(self.start_ns, end_ns, resolution_ms)
        axis.check_size(self.job.size)
        return axis

    def _linked(
        self, on_open: Callable[[Columns], object] = bool, groups: Container[int] | None = None
    ) -> Iterator[tuple[int, Block, Columns]]:
        for group in self.job.own_groups:
            if groups is not None and group not in groups:
                continue
            linker = Linker(self.job.size)
            for pieces in self.job.blocks(group):
                block = self._reader.read(group, pieces)
                if length(block.calls) or length(block.device):
                    yield group, block, linker.link(block)
                self._progress(sum(chunk.rows for _, _, chunks in pieces for chunk in chunks))
            on_open(linker.open)

    def segments(self, groups: Container[int] | None = None) -> Iterator[tuple[int, Block, Columns, Segments]]:
        for group, block, transfers in self._linked(groups=groups):
            correct(block, transfers, self.corrections)
            segments = cut(block, self.job)
            peers = find_peers(block, transfers, self._arrivals, group)
            add_waits(segments[Category.COMM], block, transfers, peers, self.job)
            add_late_starts(segments[Category.CALC], block, transfers, peers, self.job)
            if self.ending and self.ending.hung:  # polling for what never comes is not work at full speed
                calc = segments[Category.CALC]
                calc["idle"] = calc["idle"] | (calc["start_ns"] >= self.ending.progress_ns)
            yield group, block, transfers, segments
