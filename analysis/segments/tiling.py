"""Where the next tile ends. That depends on the trace alone, and only on what was written up to there."""

from collections.abc import Collection

import numpy as np

from ...trace.definitions import MAX_TIME_NS
from ..base.team import Team
from ..read import job as sizes
from ..read.feed import Feed
from ..read.job import Job

FOREVER = MAX_TIME_NS

_LENGTHS_NS = (1e6 * 2 ** (np.arange(165) / 4)).astype(np.int64)  # that a tile may have, from 1 ms up
_LENGTHS_AT_ONCE = 4  # the index is loaded as far as the longest of these
# Clocks are aligned once per tile. Only a run of days has longer ones.
_LONGEST_NS, _TILES_AT_LEAST = 3600 * 10**9, 32
_MOST_CHUNKS = 1 << 17  # where they hold a call or two each, they take more memory than the calls
_CROWDED_BLOCKS = 4  # one busy group ends a tile before the others have their share


def ahead_of(length_ns: int) -> int:
    """How far to look beyond a tile's end, where the clocks are not aligned yet and may have drifted by 100 ppm."""
    return 200_000 + length_ns // 10_000


class Tiling:
    def __init__(self, job: Job, team: Team) -> None:
        self._job, self._team = job, team
        self._tried = int(_LENGTHS_NS.searchsorted(10**9))  # how many lengths to try first

    def next_cut(self, feeds: Collection[Feed], from_ns: int, reached_ns: int, limit_ns: int) -> int:
        """The end of the shortest tile that has enough rows and chunks. It may lie beyond `limit_ns`."""
        longest_ns = min(max(_LONGEST_NS, (reached_ns - from_ns) // _TILES_AT_LEAST), limit_ns - reached_ns)
        most = min(int(_LENGTHS_NS.searchsorted(longest_ns)) + 1, len(_LENGTHS_NS))
        job, tried = self._job, min(self._tried, most)
        while True:
            own = np.zeros((3, tried), np.int64)
            for feed in feeds:
                counts = feed.count(reached_ns + _LENGTHS_NS[:tried])
                own[:2] += counts
                own[2] = np.maximum(own[2], counts[0])
            shares = np.array(self._team.share(own))
            (rows, chunks), in_one_group = shares[:, :2].sum(axis=0), shares[:, 2].max(axis=0)
            enough = (rows >= sizes.tile_rows(job.size)) & (chunks >= sizes.CHUNKS_PER_TILE * len(job.run.members))
            enough |= in_one_group >= _CROWDED_BLOCKS * sizes.BLOCK_ROWS
            enough |= chunks >= max(_MOST_CHUNKS, 2 * sizes.CHUNKS_PER_TILE * job.size)
            if enough.any() or tried == most:
                chosen = int(enough.argmax()) if enough.any() else most - 1
                self._tried = chosen + _LENGTHS_AT_ONCE // 2
                return reached_ns + int(_LENGTHS_NS[chosen])
            tried = min(tried + _LENGTHS_AT_ONCE, most)
