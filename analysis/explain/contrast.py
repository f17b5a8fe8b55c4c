"""A slow stretch of the run beside what is usual. Every cause is read from what differs between the two."""

import copy
from functools import cached_property

import numpy as np

from ...trace.columns import Columns, Ints
from ..base.spans import NEVER, Spans, edges_of, shares_of_bins, total_ns
from ..base.tables import Floats, Grid, take
from ..detect.episodes import Episode
from ..detect.parameters import ALIKE
from ..detect.thinned import blur_factors, window_scale
from ..scores.book_calls import REFERENCE_SCALE
from ..segments.category import Category
from ..stacks.growth import Growth
from .run import Run
from .words import pronouns

_SAMPLE_NS = 100_000_000  # a timed sample is booked at its middle, so up to half of this from the time that it tells of


class Contrast:
    """`slow` and `usual` are weights by slot, and the usual ones stand for as many steps as the slow ones.

    With `peers`, the usual side is those ranks at the same time. Sums are over `ranks`.
    """

    def __init__(self, run: Run, episode: Episode) -> None:
        self.run, self.episode, self.ranks = run, episode, run.recorded
        self.peers: Ints | None = None
        widths_ns = np.diff(edges_of(run.slots))
        self.slow, usual = (shares_of_bins(spans, run.slots) for spans in (episode.slow, episode.usual))
        if total_ns(episode.slow) < ALIKE * len(episode.slow) * run.slots.width_ns:
            self.slow = np.ceil(self.slow)  # a slot's sums do not tell where in it a short stall fell
        usual = np.floor(usual) if (usual == 1).any() else usual
        self.time_ns = float(self.slow @ widths_ns)
        steps = run.steps_by_slot
        self.usual = usual * (self.slow @ steps) / max(float(usual @ steps), 1e-9)

    def on(self, ranks: Ints, peers: Ints | None = None) -> "Contrast":
        other = copy.copy(self)
        other.ranks, other.peers = ranks, peers
        for name in ("clusters", "growth"):
            vars(other).pop(name, None)
        return other

    @property
    def it(self) -> dict[str, str]:
        return pronouns(len(self.ranks))

    def by_rank(self, grid: Grid) -> Floats:
        """What each rank of the job had more of than usual."""
        return np.einsum("rs,s->r", grid, self.slow - self.usual)

    def inside(self, grid: Grid) -> float:
        return float(grid[self.ranks].sum(axis=0, dtype=float) @ self.slow)

    def usually(self, grid: Grid) -> float:
        if self.peers is None:
            return float(grid[self.ranks].sum(axis=0, dtype=float) @ self.usual)
        return float(grid[self.peers].mean(axis=0, dtype=float) @ self.slow) * len(self.ranks)

    def grown(self, grid: Grid) -> float:
        return self.inside(grid) - self.usually(grid)

    def ratio(self, grid: Grid) -> float:
        """nan if there is none of it as a rule."""
        return self.inside(grid) / (self.usually(grid) or np.nan)

    def rates(self, grid: Grid, per: Grid) -> tuple[float, float]:
        """In the slow time and usually; nan where unknown."""
        return self.inside(grid) / (self.inside(per) or np.nan), self.usually(grid) / (self.usually(per) or np.nan)

    def slowness(self, probe: str) -> float:
        """How many times as long as usual one of the tracer's fixed probes took; nan where it did not run."""
        slow, usual = self.rates(self.run.book[probe], self.run.book[f"{probe}_weight"])
        return float(np.exp((slow - usual) / REFERENCE_SCALE))

    def rows(self, name: str, ranks: Ints | None = None) -> Columns:
        """Of one of the ledger's tables, in the slow time, and of these ranks unless others are given."""
        table = self.run.book.tables.get(name)
        if not table:
            return {}
        reach = _SAMPLE_NS // 2 // self.run.slots.width_ns
        near = np.convolve(self.slow, np.ones(2 * reach + 1))[reach : reach + len(self.slow)] > 0
        return take(table, near[table["slot"]] & np.isin(table["rank"], self.ranks if ranks is None else ranks))

    @cached_property
    def clusters(self) -> tuple[Columns, Columns]:
        """The slow and the usual sums of each cluster, per rank."""
        usual = (self.ranks, self.usual) if self.peers is None else (self.peers, self.slow)
        slow, usual_sums = self._clusters(self.ranks, self.slow), self._clusters(*usual)
        usual_ns = float(self.usual @ np.diff(edges_of(self.run.slots)))
        if "thinned" in self.run.book and self.peers is None and 0 < usual_ns < self.time_ns:
            factors = blur_factors(
                slow["time_ns"] * usual_ns / self.time_ns, usual_ns, self.time_ns, len(self.episode.slow)
            )
            slow = {name: values / np.where(self.run.sums.clusters.summed, factors, 1) for name, values in slow.items()}
        return slow, usual_sums

    def _clusters(self, ranks: Ints, weights: Floats) -> Columns:
        """In a thinned span, a GPU's single operations are known only in windows, which stand for all of it."""
        sums, book = self.run.sums.ask(ranks, weights), self.run.book
        if "operations_seen" not in book:
            return sums
        clusters = self.run.sums.clusters
        sampled = clusters.table["category"] == Category.ACCL_MEMCPY
        sampled |= (clusters.table["category"] == Category.ACCL_CALC) & ~clusters.summed & ("rested" in book)
        scale = np.where(sampled, window_scale(book, "operations_seen", ranks, weights), 1)
        return {name: values * scale for name, values in sums.items()}

    @cached_property
    def growth(self) -> Growth:
        """What the sampled stacks show."""
        slow, usual, loop = self.episode.slow, self.episode.usual, self.run.loop
        steps, usual_steps = (loop.within(spans, weighed=True) if loop else len(spans) for spans in (slow, usual))
        return self.run.profile.grown(self.ranks.tolist(), slow, steps or 1, usual, usual_steps)


def over(run: Run, spans: Spans) -> Contrast:
    """That time by itself, with nothing usual to compare it with."""
    return Contrast(run, Episode(spans, NEVER, 0, 0))
