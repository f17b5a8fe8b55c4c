"""The one pass through a run, in tiles of time. It can stop at the end of a growing trace, and go on later.

A tile holds the events of all ranks that end in one stretch of time. Each worker first reads its ranks' part and posts
when their transfers began. Once the workers have traded those records, every call's wait is known.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

import numpy as np

from ...errors import GvarpError
from ...trace.chunks import KIND, ROWS
from ...trace.columns import Columns, Ints
from ...trace.format import ChunkKind
from ..base.options import Span
from ..base.scratch import Scratch
from ..base.tables import concat, length, take
from ..base.team import Team
from ..read.blocks import Block, BlockReader
from ..read.clocks import Clocks, Corrections, correct
from ..read.feed import CHECKED, Feed
from ..read.gaps import require_events
from ..read.job import Job
from ..read.lifetimes import Lifetimes
from .arrivals import Arrivals
from .category import Category, Segments
from .holes import Holes
from .host import cut
from .off_core import absences, add_waited
from .opening import Opening
from .tiling import FOREVER, Tiling, ahead_of
from .transfers import Linker
from .waits import add_waits
from .wakeups import add_late_starts
from .windows import Windows
from .workloads import Contexts

# A worker keeps this many calls in memory while the records are traded. A tile of a wide job would take gigabytes, so
# there it first picks out only the transfers between groups, and reads each group whole once its peers are known.
KEPT_ROWS = 1 << 20
_WITHOUT_TRANSFERS = (ChunkKind.EVIDENCE.value, ChunkKind.SUMS.value)
_EARLY_REQUESTS = 1 << 14  # the newest open ones, for which a peer may be done waiting


@dataclass
class Tile:
    """One group's part of a tile, with times on the job's axis."""

    group: int
    until_ns: int  # its events end by about then
    block: Block
    transfers: Columns
    peers: Columns  # by transfer
    segments: Segments
    absences: Columns  # of threads from their cores
    window: "Tile | None" = None  # the single events of thinned ranks, which the block's sums count too

    def with_window(self) -> list["Tile"]:
        """For those who want every single event."""
        return [self, self.window] if self.window else [self]


class Sweep:
    def __init__(self, job: Job, team: Team, scratch: Scratch, span: Span | None = None) -> None:
        require_events(job, team)
        self.job, self.team, self.span = job, team, span or Span()
        self.clocks = Clocks(job)
        self.reader = BlockReader(job, self.clocks.unix_offset_ns)
        self.lifetimes = Lifetimes(job, self.clocks, team)
        opening = Opening(job, self.reader, self.clocks, self.lifetimes, team)
        opening.find(self.span)
        self.start_ns, self.from_ns, self.unmatched = opening.start_ns, opening.from_ns, opening.unmatched
        self.to_ns = min(self.start_ns + round(min(self.span.to_s * 1e9, FOREVER)), FOREVER)
        self.reached_ns = self.from_ns
        self.on_read: Callable[[Block], object] = bool  # sees each block before its times are corrected
        self.on_tile_end: Callable[[Team, int], object] = lambda team, until_ns: None  # called on all workers together

        self._feeds, self._linkers = opening.feeds(from_the_start=not opening.in_the_middle), opening.linkers
        # What --keep-last has kept of one rank may begin before what it has kept of another.
        kept_more = opening.in_the_middle and not self.span.from_s
        self._earlier = opening.feeds(from_the_start=True) if kept_more else None
        self._tiling, self._arrivals, self._contexts = Tiling(job, team), Arrivals(job, scratch), Contexts(job)
        self._holes, self._scratch = Holes(job), scratch

    @property
    def corrections(self) -> Corrections:
        """The latest tile's."""
        return self.clocks.corrections

    @property
    def end_ns(self) -> int:
        """Of the span, or of what has been written."""
        return max(min(self.lifetimes.end_ns, self.to_ns), self.from_ns)

    @property
    def last_event_ns(self) -> int:
        """Within the span."""
        return min(self.lifetimes.last_event_ns, self.to_ns)

    @property
    def open_requests(self) -> Columns:
        """Of the ranks that are not thinned."""
        requests = concat([linker.open_requests() for linker in self._linkers.values()])
        thinned = self.lifetimes.ranks[self.lifetimes.thinned]
        return take(requests, ~np.isin(requests["rank"], thinned)) if length(requests) else requests

    def require_span(self) -> None:
        if self.span.from_s and self.from_ns >= self.lifetimes.end_ns:
            lasted_s = (self.lifetimes.end_ns - self.start_ns) / 1e9
            raise GvarpError(
                f"--from {self.span.from_s:g} is past the run's end, at {lasted_s:.3f} s. Give an earlier one."
            )

    def refresh(self) -> bool:
        """Reads what a running job has written since. After False, its ranks have changed: open the job again."""
        if not self.job.refresh():
            return False
        self.lifetimes = Lifetimes(self.job, self.clocks, self.team)
        self.reader.look_again()
        for feed in self._feeds.values():
            feed.look_again()
        return True

    def written_ns(self, patience_ns: int = FOREVER) -> int:
        """How far a running job can be followed. Ranks that lag by more than `patience_ns` are not waited for."""
        return self.lifetimes.written_ns(patience_ns)

    def tiles(
        self, until_ns: int = FOREVER, whole: bool = False, groups: Container[int] | None = None
    ) -> Iterator[Tile]:
        """Goes on to `until_ns`, where it cuts a tile short; by default, to the end.

        With `whole`, it stops before that tile. The result is then exactly that of reading the finished trace at once.
        Other groups than the given ones only tell when their transfers began.
        """
        limit_ns = min(until_ns, self.to_ns)
        if self._earlier is not None:
            self._read_earlier(self._earlier)
            self._earlier = None
        while self.reached_ns < limit_ns:
            cut_ns = self._tiling.next_cut(self._feeds.values(), self.from_ns, self.reached_ns, limit_ns)
            if whole and cut_ns + ahead_of(cut_ns - self.reached_ns) >= until_ns:
                return
            if cut_ns >= self.lifetimes.last_event_ns:
                cut_ns = limit_ns
            yield from self._tile(min(cut_ns, limit_ns), groups)

    def _read_earlier(self, feeds: dict[int, Feed]) -> None:
        """Only for `on_read`, which counts each rank's collectives to find those of a hang."""
        tiling, reached_ns = Tiling(self.job, self.team), self.lifetimes.first_event_ns
        while reached_ns < self.from_ns:
            cut_ns = tiling.next_cut(feeds.values(), reached_ns, reached_ns, self.from_ns)
            reached_ns = min(cut_ns, self.from_ns)
            for group, feed in feeds.items():
                if len(pieces := feed.take(self.clocks.on_own_clocks(reached_ns), 0)):
                    self.on_read(self.reader.read(group, pieces)[0])
                    feed.finish_tile()

    def _tile(self, cut_ns: int, groups: Container[int] | None) -> Iterator[Tile]:
        last_ns = max(min(cut_ns, self.lifetimes.last_event_ns), self.reached_ns)
        ahead_ns, cuts_ns = ahead_of(last_ns - self.reached_ns), self.clocks.on_own_clocks(cut_ns)
        kept: dict[int, tuple[Block, Columns]] = {}
        again: dict[int, Ints] = {}
        rows, windows = 0, Windows(self.job, self.clocks, self._scratch)
        taken = {group: feed.take(cuts_ns, ahead_ns) for group, feed in self._feeds.items()}
        most_rows = KEPT_ROWS * (sum(int(pieces[:, ROWS].sum()) for pieces in taken.values()) <= 2 * KEPT_ROWS)
        for group, pieces in taken.items():
            if len(pieces) and groups is not None and group not in groups:
                self._post(group, pieces, ahead_ns, windows)
            elif len(pieces) and rows < most_rows:
                kept[group] = self._post(group, pieces, ahead_ns, windows)
                rows += kept[group][0].rows
            elif len(pieces):
                again[group] = pieces
                self._post(group, pieces, ahead_ns, windows, outward=True)

        self.clocks.align(self.team, self.reached_ns, last_ns)
        self.job.known_until_ns = self.lifetimes.known_until_ns()
        self._holes.share(self.team, self.corrections, self.lifetimes.thinned_by_rank_ns())
        self._arrivals.deliver(self.team, self.corrections, self._all_go_on(cut_ns))
        if self.lifetimes.thinned.any():
            windows.deliver(self.team)
        until_ns = min(cut_ns, self.lifetimes.last_event_ns)
        for group in list(kept):
            yield self._segment(group, until_ns, *kept.pop(group), windows)
        for group in list(again):
            yield self._segment(group, until_ns, *self._read_whole(group, again.pop(group), ahead_ns), windows)
        self._arrivals.finish_tile()
        windows.release()
        self.on_tile_end(self.team, until_ns)
        for feed in self._feeds.values():
            feed.finish_tile()
        self.reached_ns = cut_ns

    def _post(
        self, group: int, pieces: Ints, ahead_ns: int, windows: Windows, outward: bool = False
    ) -> tuple[Block, Columns]:
        """With `outward`, this reads only what other groups need, and `_read_whole` must follow."""
        linker = self._linkers[group].copy() if outward else self._linkers[group]
        rows = np.flatnonzero(~(np.isin(pieces[:, KIND], _WITHOUT_TRANSFERS) & outward))
        block, ahead = self.reader.read(group, wanted := pieces[rows], ahead_ns, length(linker.open), outward)
        pieces[rows, CHECKED] = wanted[:, CHECKED]
        if not outward:
            self.on_read(block)
        self._holes.observe(block)
        self._holes.observe(ahead)
        transfers, but_for = linker.link(block), group if outward else -1
        self.clocks.observe(block, transfers)
        self._arrivals.post(block, transfers, but_for=but_for)
        if block.window:
            windows.post(block.window)
        for early in _early_transfers(linker, ahead):
            self._arrivals.post(ahead, early, early=True, but_for=but_for)
        return block, transfers

    def _read_whole(self, group: int, pieces: Ints, ahead_ns: int) -> tuple[Block, Columns]:
        """A group's messages to itself are often most of all, so they are linked and recorded only now."""
        linker = self._linkers[group]
        block, ahead = self.reader.read(group, pieces, ahead_ns, length(linker.open))
        self.on_read(block)
        transfers = linker.link(block)
        self._arrivals.post_within(group, block, transfers)
        for early in _early_transfers(linker, ahead):
            self._arrivals.post_within(group, ahead, early)
        return block, transfers

    def _all_go_on(self, cut_ns: int) -> bool:
        """Whether every rank's transfers are known and counted beyond the cut."""
        job = self.job
        if cut_ns >= FOREVER or len(job.run.members) < job.size:
            return False
        known = job.known_until_ns is None or job.known_until_ns.min() >= cut_ns
        return known and not any(self.team.share(bool(self.reader.with_holes)))

    def _segment(self, group: int, until_ns: int, block: Block, transfers: Columns, windows: Windows) -> Tile:
        correct(block, transfers, self.corrections)
        segments, peers = cut(block, self.job), self._arrivals.find(group, transfers)
        beside_holes = self._holes.calls_beside(block.calls, transfers)
        add_waits(segments[Category.COMM], block, transfers, peers, self.job, beside_holes)
        add_late_starts(segments[Category.CALC], block, transfers, peers, self.job)
        self._contexts.add(segments[Category.CALC], block)
        add_waited(segments[Category.COMM], transfers, peers, self.job)
        window = None
        if block.window and self.lifetimes.thinned.any():  # a damaged trace may have lost the word that it is thinned
            window = Tile(group, until_ns, *windows.segment(group, block.window))
        return Tile(group, until_ns, block, transfers, peers, segments, absences(block, segments, self.job), window)


def _early_transfers(linker: Linker, ahead: Block) -> Iterator[Columns]:
    """Those that end in a later tile. A call that ends in this one may have waited for them."""
    if length(ahead.calls):
        linker = linker.copy()
        yield linker.link(ahead)
    yield take(linker.open, slice(-_EARLY_REQUESTS, None))
