"""The two passes over the events. The first learns what no rank knows alone; the second yields segment tables."""

from collections.abc import Callable, Iterator

import numpy as np

from ..trace.columns import Columns
from .arrivals import Arrivals
from .astg import Census
from .blocks import Block, BlockReader
from .clocks import Clocks, correct
from .gaps import describe_gaps, require_events
from .job import Job
from .names import rank_list
from .segments import Category, Segments, cut
from .spool import Spool
from .tables import length
from .team import Team
from .transfers import Linker
from .waits import add_waits

Progress = Callable[[int], object]  # told how many rows were just read


def recorded_span(job: Job, clocks: Clocks, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """The ranks that have events, and the first and last Unix time of each."""
    own = [
        (rank, min(chunk.begin_ns for chunk in chunks), max(chunk.end_ns for chunk in chunks))
        for rank, process in job.processes.items()
        if (chunks := [chunk for chunk in process.chunks if chunk.rows])
    ]
    spans = np.array(sorted(span for share in team.share(own) for span in share))
    return spans[:, 0], spans[:, 1:] + clocks.unix_offset_ns[spans[:, :1]]


class Survey:
    def __init__(self, job: Job, team: Team, spool: Spool, progress: Progress = bool) -> None:
        require_events(job, team)
        self.job, self._progress = job, progress
        clocks, census = Clocks(job), Census(job.nodes)
        self._reader = BlockReader(job, clocks.unix_offset_ns)
        self._arrivals = Arrivals(job, spool)
        for _, block, transfers in self._linked(census.add_bytes):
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

    def _linked(self, on_open: Callable[[Columns], object] = bool) -> Iterator[tuple[int, Block, Columns]]:
        for group in self.job.own_groups:
            linker = Linker(self.job.size)
            for pieces in self.job.blocks(group):
                block = self._reader.read(group, pieces)
                if length(block.calls) or length(block.device):
                    yield group, block, linker.link(block)
                self._progress(sum(chunk.rows for _, _, chunks in pieces for chunk in chunks))
            on_open(linker.open)

    def segments(self) -> Iterator[tuple[int, Block, Columns, Segments]]:
        for group, block, transfers in self._linked():
            correct(block, transfers, self.corrections)
            segments = cut(block, self.job)
            add_waits(segments[Category.COMM], block, transfers, self._arrivals, group, self.job)
            yield group, block, transfers, segments
