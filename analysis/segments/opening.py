"""What the pass must know before its first tile: how far the clocks are apart, and how to count the transfers."""

from collections.abc import Iterator

import numpy as np

from ...trace.chunks import KIND, ROWS
from ...trace.columns import Columns, Ints
from ...trace.format import ChunkKind
from ..base.keyed import Keyed
from ..base.options import Span
from ..base.tables import concat, length, take
from ..base.team import Team
from ..read.blocks import Block, BlockReader
from ..read.clocks import Clocks
from ..read.feed import RANK, Feed, pieces_of
from ..read.job import Job
from ..read.lifetimes import Lifetimes
from .recount import Certainty, recount
from .tiling import FOREVER, Tiling, ahead_of
from .transfers import UNCOUNTED, UNMATCHED, Linker, channel_of

_FIRST_ROWS = 1024  # hold a program's first collectives and messages
# Since the run's start, a clock may have moved by a step of its time service, and by a crystal's worst drift.
_CLOCK_STEP_NS, _CLOCK_DRIFT = 100e6, 200e-6
_RECOUNTED = 1 << 18, 64, 4096  # transfers of each channel's end: over all ranks, at least and at most
_RECOUNT_COLUMNS = ("key", "ordinal", "role", "rank", "peer", "comm_shape", "bytes", "post_ns", "node")


class Opening:
    """`start_ns` is the run's start, and `from_ns` the span's. `linkers` are by group."""

    def __init__(self, job: Job, reader: BlockReader, clocks: Clocks, lifetimes: Lifetimes, team: Team) -> None:
        self._job, self._reader, self._clocks, self._lifetimes, self._team = job, reader, clocks, lifetimes, team
        self.linkers = {group: Linker(job.size) for group in job.own_groups}
        self.unmatched: list[int] = []  # the ranks with channels whose count could not be found
        self.start_ns = self.from_ns = lifetimes.start_ns
        self.in_the_middle = False

    def find(self, span: Span) -> None:
        clocks, lifetimes = self._clocks, self._lifetimes
        is_cut, skipped_ns = lifetimes.cut_start.any(), round(min(span.from_s * 1e9, FOREVER / 2))
        if clocks.count > 1 and is_cut:
            self._align_by_rhythm(np.inf)
        elif clocks.count > 1:
            self._align_by_first_transfers(clocks.speaks)
            if clocks.corrections.unaligned:  # any rank's messages may be the ones that tie its host to another
                self._align_by_first_transfers(np.ones(self._job.size, bool))
        self.start_ns = lifetimes.start_ns
        self.from_ns, self.in_the_middle = self.start_ns + skipped_ns, bool(is_cut or skipped_ns)
        if clocks.count > 1 and skipped_ns:
            self._align_by_rhythm(_CLOCK_STEP_NS + _CLOCK_DRIFT * skipped_ns)
        if self.in_the_middle:
            self._recount()

    def feeds(self, from_the_start: bool = False) -> dict[int, Feed]:
        """By group. Each reads from `from_ns` on, as the clocks now stand."""
        job, from_ns = self._job, self._clocks.on_own_clocks(self.from_ns)
        done_ns = np.full(job.size, -FOREVER) if from_the_start else from_ns
        return {group: Feed(job, job.groups[group], self.from_ns - from_ns, done_ns) for group in job.own_groups}

    def _align_by_first_transfers(self, ranks: np.ndarray) -> None:
        job, clocks = self._job, self._clocks
        for group in job.own_groups:
            parts = []
            for rank in (rank for rank in job.groups[group] if ranks[rank] and rank in job.processes):
                chunks = job.processes[rank].index.page(job.processes[rank].path, 0)
                chunks = chunks[chunks[:, KIND] != ChunkKind.EVIDENCE.value]
                parts.append(pieces_of(chunks[: np.cumsum(chunks[:, ROWS]).searchsorted(_FIRST_ROWS) + 1], rank))
            if sum(map(len, parts)):
                block = self._reader.read(group, np.concatenate(parts))[0]
                clocks.observe(block, Linker(job.size).link(block))
        clocks.align(self._team, self.start_ns, self._lifetimes.last_event_ns)

    def _first_tile(self, ranks: np.ndarray) -> tuple[int, Iterator[tuple[Block, Block]]]:
        """Its end, and the blocks of these ranks."""
        feeds = self.feeds()
        cut_ns = Tiling(self._job, self._team).next_cut(feeds.values(), self.from_ns, self.from_ns, FOREVER)
        cuts_ns, ahead_ns = self._clocks.on_own_clocks(cut_ns), ahead_of(cut_ns - self.from_ns)

        def blocks() -> Iterator[tuple[Block, Block]]:
            for group, feed in feeds.items():
                pieces = feed.take(cuts_ns, ahead_ns)
                pieces = pieces[ranks[pieces[:, RANK]] & (pieces[:, KIND] != ChunkKind.EVIDENCE.value)]
                if len(pieces):
                    yield self._reader.read(group, pieces, ahead_ns)

        return cut_ns, blocks()

    def _align_by_rhythm(self, error_ns: float) -> None:
        cut_ns, blocks = self._first_tile(self._clocks.speaks)
        for block, _ in blocks:
            self._clocks.observe(block, Linker(self._job.size).link(block), counted=False)
        self._clocks.align(self._team, self.from_ns, min(cut_ns, self._lifetimes.last_event_ns), error_ns)

    def _recount(self) -> None:
        job, team, clocks = self._job, self._team, self._clocks
        most = min(max(_RECOUNTED[0] // job.size, _RECOUNTED[1]), _RECOUNTED[2])
        cut_ns, blocks = self._first_tile(np.ones(job.size, bool))
        own = concat([table for parts in blocks for table in self._transfers(*parts, most)])
        worker = (channel_of(own) >> 2) % team.size if length(own) else np.empty(0, np.int64)
        transfers = concat(team.exchange([take(own, worker == index) for index in range(team.size)]))
        certainty = Certainty(clocks.clock_of, clocks.doubts_ns[clocks.clock_of], self._complete_ns(cut_ns))
        own = recount(transfers, certainty, most, job.size - len(job.run.members)) if length(transfers) else {}
        ends = concat(team.share(own))
        if not length(ends):
            return
        self.unmatched = np.unique(ends["rank"][ends["notable"] & (ends["count"] == UNCOUNTED)]).tolist()
        for group in job.own_groups:
            own = take(ends, job.group_of[ends["rank"]] == group)
            self.linkers[group] = Linker(job.size, Keyed(1, own["end"], own["count"][:, None]), cut_ns)

    def _transfers(self, block: Block, ahead: Block, most: int) -> Iterator[Columns]:
        """All that were posted by the tile's end."""
        linker, corrections = Linker(self._job.size), self._clocks.corrections
        for transfers, calls in (
            (linker.link(block), block.calls),
            (linker.link(ahead), ahead.calls),
            (linker.open, {}),
        ):
            transfers = take(transfers, (transfers["key"] != UNMATCHED) & (transfers["ordinal"] < most))
            table, done = take(transfers, slice(None), _RECOUNT_COLUMNS), transfers["completed"]
            table["done_ns"] = np.full(length(table), FOREVER)
            if done.any():
                exit_ns = calls["exit_ns"][transfers["call"][done]]
                table["done_ns"][done] = exit_ns + corrections.at(table["rank"][done], exit_ns)
            corrections.apply(table["rank"], table["post_ns"])
            yield table | {"meets": self._job.nodes.meets[table["node"]]}

    def _complete_ns(self, cut_ns: int) -> Ints:
        complete_ns = np.minimum(self._lifetimes.complete_until_ns(), cut_ns)
        for holes in self._team.share(self._reader.trusted_until_ns):
            ranks, times_ns = np.array(list(holes.items()), np.int64).reshape(-1, 2).T
            times_ns = times_ns + self._clocks.corrections.at(ranks, times_ns)
            complete_ns[ranks] = np.minimum(complete_ns[ranks], times_ns)
        return complete_ns
