"""All that is kept of the tiles for scoring. Its size depends on the ranks, and not on the run's length."""

from ..base.bins import MS, Axis, bin_width_ns, most_bins, most_slots, slot_width_ns
from ..base.options import Options
from ..base.scratch import Scratch
from ..base.team import Team
from ..clusters.cells import Cells, CellSums
from ..network.traffic import Traffic
from ..read.job import Job
from ..segments.category import Category
from ..segments.summed import scored_in_windows, summed_work
from ..segments.sweep import Sweep, Tile
from ..segments.workloads import with_workloads
from ..stacks.samples import StackSamples
from .book_calls import book_absences, book_calls, book_messages, book_overtaken, book_samples
from .book_device import book_device
from .book_machine import book_activities, book_intruders, book_process, book_threads
from .book_thinned import book_sums
from .book_windows import book_window
from .ledger import Ledger
from .passes import StepClock
from .walk import Walk

# The next tile's alignment may still move an event by this much, and by this share of the time so far.
_SLACK_NS, _SLACK_SHARE = 100 * MS, 1000


class Summaries:
    """Of the time from `from_ns` on. Any number of them can be fed with the same tiles.

    Slots and bins widen as the tiles go on. `expected_ns`, a time that they are known to reach, only saves work.
    """

    def __init__(self, job: Job, options: Options, scratch: Scratch, from_ns: int, expected_ns: int = 0) -> None:
        self.job, self.options, self.from_ns = job, options, from_ns
        self.metrics, self.metric_warnings = options.metrics(job.counters, job.asked_for_counters)
        self.cell_sums = CellSums(job.nodes, scratch)
        self.traffic = Traffic(job, from_ns)
        self.stacks = StackSamples(job, from_ns)
        self._reached_ns = 0  # since `from_ns`
        slots = Axis(from_ns, from_ns + most_slots(job.size) * self._slot_ns, self._slot_ns)
        self.ledger, self.clock, self.walk = Ledger(slots, job.own_ranks), StepClock(job, from_ns), Walk(job, slots)
        self.reach(expected_ns - _SLACK_NS - (expected_ns - from_ns) // _SLACK_SHARE)
        width_ns = self._bin_ns
        # One grid serves both if the bins are slots that were merged in pairs, or the other way round.
        wider_ns, finer_ns = max(width_ns, self._slot_ns), min(width_ns, self._slot_ns)
        self._one_grid = wider_ns % finer_ns == 0 and (wider_ns // finer_ns).bit_count() == 1

    @property
    def _slot_ns(self) -> int:
        return slot_width_ns(self._reached_ns, self.job.size)

    @property
    def _bin_ns(self) -> int:
        given_ms = self.options.resolution_ms
        return given_ms * MS if given_ms else bin_width_ns(self._reached_ns, self.job.size)

    def reach(self, time_ns: int) -> None:
        self._reached_ns = max(self._reached_ns, time_ns - self.from_ns)
        self.ledger.widen(self._slot_ns)
        self.walk.ledger.widen(self._slot_ns)

    def add(self, tile: Tile) -> None:
        self.reach(tile.until_ns)
        self._book(tile)
        self.clock.add(tile.block)
        self.traffic.add(tile)
        self.stacks.add(tile)
        widths_ns = [min(self._slot_ns, self._bin_ns)] if self._one_grid else [self._slot_ns, self._bin_ns]
        length_ns, most = self._reached_ns + _SLACK_NS, most_bins(self.job.size)
        grids = [Axis(self.from_ns, self.from_ns + min(length_ns, 2 * most * width), width) for width in widths_ns]
        work = with_workloads(tile.segments, tile.block, self.job, self.metrics, self.options.async_comm)
        works = [work, summed_work(tile.block, self.job, self.metrics)]
        if tile.window:
            scored = scored_in_windows(tile.window.segments, self.job)
            works.append(with_workloads(scored, tile.window.block, self.job, self.metrics, self.options.async_comm))
        for category, table in (pair for work in works for pair in work.items()):
            self.cell_sums.add(tile.group, category, table, grids)

    def end_tile(self, team: Team, until_ns: int) -> None:
        """All workers call this together, once they have added their groups' parts of a tile."""
        self.reach(until_ns)
        self.walk.end_tile(team, until_ns)

    def _book(self, tile: Tile) -> None:
        ledger, block, segments, job = self.ledger, tile.block, tile.segments, self.job
        book_calls(ledger, block, segments, job)
        book_messages(ledger, block, tile.transfers, segments[Category.COMM])
        book_overtaken(ledger, block, tile.transfers, tile.peers)
        book_absences(ledger, block, tile.absences, job)
        book_samples(ledger, block, segments[Category.CALC])
        book_sums(ledger, block, job)
        if tile.window:
            book_window(ledger, tile.window, job)
        self.walk.add(tile, book_device(ledger, tile, job))
        book_threads(ledger, block.thread_samples)
        book_process(ledger, block.process_samples)
        book_intruders(ledger, block.intruders, job)
        book_activities(ledger, block.activities, job)

    def check_size(self, end_ns: int) -> None:
        """Refuses a resolution that would need too many bins to get there."""
        if self.options.resolution_ms:
            Axis(self.from_ns, end_ns, self._bin_ns).check_size(self.job.size)

    def close_at(self, sweep: Sweep, end_ns: int) -> int:
        """Widens the grids alike on all workers, and returns where they end: at `end_ns`, if the tiles got there."""
        self.reach(min(sweep.reached_ns, sweep.lifetimes.last_event_ns))
        if self.options.resolution_ms:  # only a hang reaches further
            end_ns = min(end_ns, self.from_ns + most_bins(self.job.size) * self._bin_ns)
        return max(min(end_ns, sweep.reached_ns), self.from_ns)

    def on_slots(self, end_ns: int, idle_from_ns: int | None = None) -> Cells:
        self.reach(end_ns)
        return Cells(self.cell_sums, 0, Axis(self.from_ns, end_ns, self._slot_ns), idle_from_ns)

    def on_bins(self, end_ns: int, idle_from_ns: int | None = None) -> Cells:
        self.reach(end_ns)
        return Cells(self.cell_sums, int(not self._one_grid), Axis(self.from_ns, end_ns, self._bin_ns), idle_from_ns)
