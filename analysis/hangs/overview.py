"""What is known of a run apart from its speed: its calls, what its trace lacks, and how it ends."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...trace.format import Kind
from ..base.bins import Axis
from ..base.tables import Floats
from ..base.words import rank_list
from ..read.gaps import describe_gaps
from ..read.names import Names
from ..segments.graph import Census, Totals
from ..segments.kept import KeptSpans
from ..segments.sweep import Sweep, Tile
from .ending import Ending, find_ending
from .positions import Tracker

_SHOWN_HANG_NS = 60_000_000_000  # or as long as the job had run, if that is more


@dataclass
class Outline:
    """The overview of all workers, as it stands at one moment."""

    totals: Totals
    ending: Ending | None
    warnings: list[str]
    end_ns: int  # of the time axis. A hang is on it, but hours of one must not crowd out the work before.
    thinned: dict[str, Any] | None = None  # as in the summary

    @property
    def hang_ns(self) -> int | None:
        return self.ending.progress_ns if self.ending and self.ending.hung else None

    def stuck_ns(self, ranks: int) -> Floats:
        """By rank, the time on the axis that it waited in vain, in a hang or a failure."""
        waits_ns, ending = np.zeros(ranks), self.ending
        if ending and (ending.hung or ending.failure) and not ending.dumped:
            for rank, position in ending.positions.items():
                since_ns = position.call_ns or position.stuck * position.since_ns
                if since_ns and ending.job.nodes.kind[position.node] != Kind.IO:
                    waits_ns[rank] = max(min(position.alive_ns, self.end_ns) - since_ns, 0)
        return waits_ns

    def ending_as_json(self, names: Names | None, axis: Axis) -> dict[str, Any] | None:
        if not self.ending or not names:
            return None
        return self.ending.as_json(names, axis.start_ns) | {"headline": self.ending.headline(names, axis)}


class Overview:
    """Make it before the first tile, and `add` every one."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self._census = sweep, Census(sweep.job.nodes)
        self._tracker, self.kept = None, KeptSpans(sweep)
        if sweep.lifetimes.unfinished.any() and sweep.to_ns >= sweep.lifetimes.last_event_ns:
            self._tracker = Tracker(sweep.job, sweep.clocks.unix_offset_ns)
            sweep.on_read = self._tracker.observe

    def add(self, tile: Tile) -> None:
        self._census.add(tile.block, tile.transfers)
        if tile.window:
            self.kept.add(tile.window.block)
        if self._tracker:
            self._tracker.recent.add(tile)

    def totals(self) -> Totals:
        return self._census.totals(self.sweep.open_requests, self.sweep.team)

    def ending(self) -> Ending | None:
        """Of an unfinished job, once the tiles have reached the end of what it has written."""
        sweep = self.sweep
        if not self._tracker:
            return None
        uncounted = set(sweep.job.processes) if sweep.span.from_s else sweep.reader.with_holes
        return find_ending(self._tracker, uncounted, sweep)

    def progress_ns(self, ranks: Collection[int] = ()) -> int:
        """When the last of these ranks of a running job, or of all, finished something other than a poll."""
        if not self._tracker or not (progress_ns := self._tracker.progress_ns(ranks)):
            return self.sweep.from_ns
        own_ranks, times_ns = np.array([*progress_ns]), np.array([*progress_ns.values()])
        return int((times_ns + self.sweep.corrections.at(own_ranks, times_ns)).max())

    def loop_ns(self) -> int | None:
        """When the first rank of a running job got into its main loop, if one has."""
        return self._tracker.loop_ns() if self._tracker else self.sweep.from_ns

    def warnings(self) -> list[str]:
        sweep, job, team, reader = self.sweep, self.sweep.job, self.sweep.team, self.sweep.reader
        unaligned = sweep.corrections.unaligned
        whole = not any(team.share(bool(reader.with_holes))) and len(job.run.members) == job.size
        by_name = sorted(set().union(*team.share(reader.comm_kernels.by_name)))
        job.fully_matched = whole and not unaligned and not by_name and not sweep.unmatched
        warnings = job.notes + describe_gaps(job, team, reader.damage, self._census.lost_calls)
        if sweep.lifetimes.cut_start.any():
            dropped_s = (sweep.start_ns - job.run.start_unix_ns) / 1e9
            warnings.append(
                f"--keep-last has dropped the run's first {dropped_s:,.1f} s. Times count from there, "
                "and the counts of calls cover only what follows."
            )
        if by_name and job.size > 1:
            warnings.append(f"{rank_list(by_name)}: {reader.comm_kernels.fallback()}")
        if lacking := sorted(set().union(*team.share(reader.lacking_kernels))):
            warnings.append(
                f"{rank_list(lacking)}: some windows lack kernels that were launched in them, so their GPU operations "
                "are left out. With jsirun --full, the GPU's tracing never rests."
            )
        if unaligned:
            warnings.append(
                f"{rank_list(unaligned)}: no message, barrier or all-to-all collective ties the host's clock "
                "to the others, so waiting may show as slow communication."
            )
        if sweep.unmatched:
            warnings.append(
                f"{rank_list(sweep.unmatched)}: the analysis begins in the middle of the run, and the times do not "
                "tell which of some transfers belong together. Those are not scored, and their waits are not charged."
            )
        return warnings

    def outline(self) -> Outline:
        outline = Outline(self.totals(), self.ending(), self.warnings(), self.sweep.end_ns)
        outline.thinned = self.kept.as_json(self.sweep.from_ns)
        if outline.hang_ns is not None:
            hang_ns = max(outline.hang_ns, self.sweep.from_ns)
            outline.end_ns = min(outline.end_ns, hang_ns + max(hang_ns - self.sweep.from_ns, _SHOWN_HANG_NS))
        return outline
