"""The windows of a thinned trace: short stretches of single events, which the sums count too.

A window says which transfer of its channel each one is, so it is matched with the other ranks' windows alone, and
nothing goes on from one tile to the next. A transfer whose peer has no such window stays unmatched.
"""

from ...trace.columns import Columns
from ...trace.format import Role
from ..base.scratch import Scratch
from ..base.team import Team
from ..read.blocks import Block
from ..read.clocks import Clocks, correct
from ..read.job import Job
from .arrivals import Arrivals
from .category import Category, Segments
from .host import cut
from .off_core import absences, add_waited
from .transfers import UNMATCHED, Linker
from .waits import add_waits
from .workloads import Contexts


class Windows:
    """Those of one tile: `post` each block's window, then `deliver`, then `segment` each."""

    def __init__(self, job: Job, clocks: Clocks, scratch: Scratch) -> None:
        self._job, self._clocks, self._arrivals = job, clocks, Arrivals(job, scratch)
        self._delivered = False

    def _link(self, window: Block) -> tuple[Columns, Linker]:
        """The window stays as it is."""
        linker, begun = Linker(self._job.size), window.begun
        window.room = window.begun = {name: column.copy() for name, column in begun.items()}
        transfers = linker.link(window)
        window.room = window.begun = begun
        return transfers, linker

    def post(self, window: Block) -> None:
        transfers, linker = self._link(window)
        self._clocks.observe(window, transfers)
        self._arrivals.post(window, transfers)
        self._arrivals.post(window, linker.open, early=True)

    def deliver(self, team: Team) -> None:
        self._delivered = True
        self._arrivals.deliver(team, self._clocks.corrections, more_will_come=True)

    def segment(self, group: int, window: Block) -> tuple[Block, Columns, Columns, Segments, Columns]:
        """The last fields of a Tile."""
        job, (transfers, linker) = self._job, self._link(window)
        correct(window, transfers, self._clocks.corrections)
        segments, peers = cut(window, job), self._arrivals.find(group, transfers)
        transfers["key"][(peers["rank"] < 0) & (transfers["role"] != Role.OTHER.value)] = UNMATCHED
        # A call that ends a request from before the window may have waited for anybody.
        add_waits(segments[Category.COMM], window, transfers, peers, job, linker.orphans)
        Contexts(job).add(segments[Category.CALC], window)
        add_waited(segments[Category.COMM], transfers, peers, job)
        return window, transfers, peers, segments, absences(window, segments, job)

    def release(self) -> None:
        if self._delivered:
            self._arrivals.finish_tile()
