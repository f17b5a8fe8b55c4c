"""What the pass must know before its first tile: how far the clocks are apart, and how to count the transfers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...trace.chunks import KIND, ROWS
from ...trace.columns import Columns
from ...trace.definitions import MAX_TIME_NS
from ...trace.format import ChunkKind
from ..base.options import Span
from ..base.team import Team
from ..read.blocks import Block, BlockReader
from ..read.clocks import Clocks
from ..read.feed import pieces_of
from ..read.job import Job
from ..read.lifetimes import Lifetimes
from .transfers import Linker

_FIRST_ROWS = 1024  # hold a program's first collectives


@dataclass
class Opening:
    start_ns: int
    from_ns: int
    in_the_middle: bool
    linkers: dict[int, Linker]  # by group
    uncounted: bool = False


def open_run(job: Job, reader: BlockReader, clocks: Clocks, lifetimes: Lifetimes, span: Span, team: Team) -> Opening:
    if clocks.count > 1 and not lifetimes.cut_start.any():
        for block, transfers in _first_blocks(job, reader, clocks):
            clocks.observe(block, transfers)
        clocks.align(team, lifetimes.start_ns, lifetimes.last_event_ns)
    start_ns = lifetimes.start_ns
    from_ns = min(start_ns + round(min(span.from_s * 1e9, MAX_TIME_NS)), MAX_TIME_NS)
    middle = bool(span.from_s or lifetimes.cut_start.any())
    return Opening(start_ns, from_ns, middle, {group: Linker(job.size) for group in job.own_groups})


def _first_blocks(job: Job, reader: BlockReader, clocks: Clocks) -> Iterator[tuple[Block, Columns]]:
    """Of one rank on each clock."""
    for group in job.own_groups:
        parts = []
        for rank in filter(clocks.speaks.__getitem__, job.groups[group]):
            chunks = job.processes[rank].index.page(job.processes[rank].path, 0)
            chunks = chunks[chunks[:, KIND] != ChunkKind.EVIDENCE.value]
            parts.append(pieces_of(chunks[: np.cumsum(chunks[:, ROWS]).searchsorted(_FIRST_ROWS) + 1], rank))
        if sum(map(len, parts)):
            block = reader.read(group, np.concatenate(parts))[0]
            yield block, Linker(job.size).link(block)
