"""The analysis's pass, kept going on a growing trace, with summaries of the whole run and of its last minutes."""

import math
import re
import time
from collections import deque
from collections.abc import Collection

from ..analysis.base.options import Options
from ..analysis.base.scratch import Scratch
from ..analysis.base.team import Team
from ..analysis.clusters.names import ClusterNames
from ..analysis.hangs.ending import Ending
from ..analysis.hangs.overview import Overview
from ..analysis.output.glance import Glance, glance
from ..analysis.read.job import Job
from ..analysis.scores.summaries import Summaries
from ..analysis.segments.sweep import Sweep
from .look import Json, Look

_S = 10**9
# The whole run's slots widen as it goes on. Quick alarms come from summaries that cover one to two times this.
WINDOW_NS = 60 * _S
# Ranks write about once a second. One that lags by more is not waited for: it may be what the others wait for.
PATIENCE_NS = 2 * _S
# A young run's slots are a few ms wide. From this size on they cost more than the calls, so they begin as a window's.
_MANY_RANKS = 64
_LEAST_TILE_NS = _S // 2  # a tile has a fixed cost
_LEAST_STRIDE_NS = 16 * _S  # which is why a watcher that is behind catches up in long ones
_BUSY_S = 0.5  # of reading at a time, so that a watcher that is behind still shows where it is


class Follower:
    def __init__(self, job: Job) -> None:
        self.job, self._options = job, Options()
        self._scratch = Scratch()
        self._sweep = Sweep(job, Team(), self._scratch)
        self._overview = Overview(self._sweep)
        from_ns, lifetimes = self._sweep.from_ns, self._sweep.lifetimes
        wide = job.size >= _MANY_RANKS and bool(lifetimes.unfinished.any())
        expected_ns = max(lifetimes.last_event_ns, from_ns + 2 * WINDOW_NS * wide)
        self._whole = Summaries(job, self._options, self._scratch, from_ns, expected_ns)
        self._windows: deque[Summaries] = deque()  # the oldest first
        self._stride_ns = _LEAST_STRIDE_NS
        self._named: dict[bool, tuple[int, ClusterNames]] = {}  # quick and exact ones, with their number of nodes

    def close(self) -> None:
        self._scratch.close()

    @property
    def start_unix_s(self) -> float:
        return self._sweep.start_ns / 1e9

    @property
    def now_s(self) -> float:
        return self._seconds(self._sweep.lifetimes.end_ns)

    @property
    def reached_s(self) -> float:
        return min(self._seconds(self._sweep.reached_ns), self.now_s)

    @property
    def behind_s(self) -> float:
        """How much of what can be read is not."""
        behind_ns = self._sweep.written_ns(PATIENCE_NS) - self._sweep.reached_ns
        return behind_ns / 1e9 if behind_ns >= _LEAST_TILE_NS else 0

    @property
    def has_unread_events(self) -> bool:
        return self._sweep.lifetimes.last_event_ns > self._sweep.reached_ns

    @property
    def lag_s(self) -> float:
        """How far the file of the slowest running rank is behind that of the quickest."""
        return (self._sweep.written_ns(0) - self._sweep.written_ns()) / 1e9

    @property
    def has_window(self) -> bool:
        """Whether the last minutes are less than the whole run."""
        return self._recent is not self._whole

    def refresh(self) -> bool:
        """After False, the job's ranks have changed, and it must be opened again."""
        return self._sweep.refresh()

    def read(self) -> None:
        """Goes on for a moment towards the end of what has been written."""
        sweep, began_s = self._sweep, time.process_time()
        written_ns = sweep.written_ns(PATIENCE_NS)
        while self.behind_s and time.process_time() - began_s < _BUSY_S:
            if written_ns - sweep.reached_ns > 2 * WINDOW_NS:
                self._drop_windows(keep=0)
                goal_ns = written_ns - 2 * WINDOW_NS
            else:
                goal_ns = min(written_ns, self._slide() + WINDOW_NS)
            stride_began_s, reached_ns = time.process_time(), sweep.reached_ns
            self._add_tiles(min(goal_ns, reached_ns + self._stride_ns))
            if time.process_time() - stride_began_s > _BUSY_S:
                self._stride_ns = max(self._stride_ns // 2, _LEAST_STRIDE_NS)
            elif sweep.reached_ns - reached_ns == self._stride_ns:
                self._stride_ns *= 2

    def look(self, whole: bool = False, with_speeds: bool = False) -> Look:
        """At the last minutes, or at the whole run."""
        summaries = self._whole if whole else self._recent
        seen = glance(self._sweep, summaries, self._names(quick=True), with_speeds=with_speeds)
        return self._as_look(seen, final=False)

    def last_look(self) -> tuple[Look, Json]:
        """Reads the rest of a job that is over. The summary has what an analysis would find."""
        self._drop_windows(keep=0)
        self._add_tiles(None)
        outline = self._overview.outline()
        seen = glance(self._sweep, self._whole, self._names(), outline, with_speeds=True)
        return self._as_look(seen, final=True), seen.summary | {"warnings": outline.warnings}

    def still_s(self) -> float:
        """For how long no rank has made progress. What has been written but not read may hold some."""
        sweep, progress_ns = self._sweep, self._overview.progress_ns()
        seen_ns = sweep.reached_ns if self.has_unread_events else sweep.lifetimes.end_ns
        return (seen_ns - progress_ns) / 1e9

    def progress_s(self, ranks: Collection[int]) -> float:
        """When the last of these ranks, or of all if none is given, last made progress."""
        return self._seconds(self._overview.progress_ns(ranks))

    def ending(self) -> Ending | None:
        return self._overview.ending()

    def describe(self, ending: Ending, stalled: bool = False) -> Json:
        """A job that is only `stalled` is not said to hang."""
        described = ending.as_json(self._names(), self._sweep.start_ns)
        headline = re.sub("^The job hangs( in a deadlock)?", "The job stands still", described["headline"])
        return described | {"headline": headline} if stalled else described

    def _as_look(self, seen: Glance, final: bool) -> Look:
        # What is too brief to matter for a long run is still worth an alarm while it happens.
        findings = seen.summary["findings"] + seen.summary["minor_findings"]
        budget, steps = seen.summary["budget"], seen.summary["steps"]
        loop_ns = self._overview.loop_ns()
        loop_s = math.inf if loop_ns is None else self._seconds(loop_ns)
        step_s = steps and steps["median_s"]
        return Look(seen.from_s, seen.to_s, findings, seen.slot_s, loop_s, final, budget, step_s, seen.speeds)

    def _names(self, quick: bool = False) -> ClusterNames:
        """Finding the lines of call sites takes long, and a job soon stops adding any."""
        nodes = self.job.nodes
        if quick not in self._named or self._named[quick][0] != len(nodes):
            self._named[quick] = len(nodes), ClusterNames(nodes, self._whole.metrics, quick)
        return self._named[quick][1]

    def _seconds(self, time_ns: int) -> float:
        return (time_ns - self._sweep.start_ns) / 1e9

    @property
    def _recent(self) -> Summaries:
        young = self._sweep.reached_ns - self._whole.from_ns <= 2 * WINDOW_NS
        return self._whole if young or not self._windows else self._windows[0]

    def _slide(self) -> int:
        """Begins a window where one is due, and returns when the newest began."""
        reached_ns = self._sweep.reached_ns
        newest_ns = self._windows[-1].from_ns if self._windows else self._whole.from_ns
        if reached_ns - newest_ns < WINDOW_NS:
            return newest_ns
        self._drop_windows(keep=1)
        self._windows.append(Summaries(self.job, self._options, self._scratch, reached_ns, reached_ns + 2 * WINDOW_NS))
        return reached_ns

    def _drop_windows(self, keep: int) -> None:
        while len(self._windows) > keep:
            self._windows.popleft().cell_sums.release()

    def _end_tile(self, team: Team, until_ns: int) -> None:
        for summaries in (self._whole, *self._windows):
            summaries.end_tile(team, until_ns)

    def _add_tiles(self, until_ns: int | None) -> None:
        sweep = self._sweep
        sweep.on_tile_end = self._end_tile
        for tile in sweep.tiles() if until_ns is None else sweep.tiles(until_ns):
            self._overview.add(tile)
            for summaries in (self._whole, *self._windows):
                summaries.add(tile)
            del tile  # before the next one is read
