"""Waits for a job, follows it to its end, and decides what to tell."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from ..analysis.base.team import Team
from ..analysis.hangs.ending import Ending
from ..analysis.read.job import open_job
from ..errors import GvarpError
from .episodes import QUIET_S, Episodes
from .follower import PATIENCE_NS, Follower
from .look import Event, Json, Look, Standing
from .pacing import Allowance, Pulse
from .runs import Lookout, Vigil, came_to_nothing

# An alarm waits longer than an analysis that somebody asked for: a pause of a few seconds needs nobody.
HANG_S = 6.0
# Before the main loop, ranks may wait that long in MPI_Init for one that loads its libraries from a slow disk.
_STARTING_HANG_S = 120.0
# A script starts the watcher just before the job, and the directory may still hold an earlier run.
GRACE_S = 5.0
_LAGGING_S = 60.0  # so long, waits for a rank whose file lags are not judged
# Reading has a fixed cost, so the trace is left to grow for this long while nothing happens.
_READ_EVERY_S = 4.0
_PAUSED_S = 1.5  # without progress: there is nothing new to look at, but it may become a hang
_SEEN_OVER_S = 0.3  # between a finding's end and the look's
_YOUNG_FACTOR = 3  # a young job has no usual pace yet, and gets a look whenever its age has grown by this
# Mild slowdowns and trends show only over the whole run.
_WHOLE_EVERY_S, _WHOLE_EVERY_SHARE = 60.0, 0.02


class Watcher:
    """Call `step` a few times a second, and at once while `busy`, until the job is over."""

    def __init__(
        self, directory: Path, run: str | None = None, on_terminal: bool = False, grace_s: float = GRACE_S
    ) -> None:
        self._on_terminal = on_terminal
        self.standing, self.busy = Standing(), False
        self._directory, self._lookout = directory, Lookout(directory, run)
        self._grace_until_s = time.monotonic() + (0 if run else grace_s)
        self._follower: Follower | None = None
        self._episodes, self._vigil = Episodes(), Vigil()
        self._seen_alive = False
        self._looked_s = self._whole_s = self._checked_s = 0.0  # how far the run had got at the last of each
        self._again_s = math.inf  # when to look whether a slowdown is over

    @property
    def open_findings(self) -> list[Json]:
        return [episode.finding for episode in self._episodes.open]

    def close(self) -> None:
        if self._follower:
            self._follower.close()
        self._follower = None

    def step(self) -> Iterator[Event]:
        self.busy = False
        if self._follower and not self._refresh(self._follower):
            self.close()
        if not self._follower:
            yield from self._open()
        if not (follower := self._follower):
            return
        over = self._vigil.is_over(follower.job)
        self._seen_alive |= not over
        self._pulse.feel(follower.job.processes)
        job, paused = self.standing, follower.still_s() >= _PAUSED_S
        looking = not over and not paused and self._is_look_due(follower)
        reading = over or looking or follower.behind_s >= self._read_every_s or (paused and follower.has_unread_events)
        if reading:
            follower.read()
        job.run, job.hosts, job.start_unix_s = follower.job.run.id, follower.job.hosts, follower.start_unix_s
        job.now_s, job.behind_s = follower.now_s, follower.behind_s if reading else 0
        if job.behind_s:
            self.busy = True
        elif over and not self._seen_alive and (newest := self._lookout.newest()) and newest.id != job.run:
            self.close()
            self.standing, self._vigil = Standing(), Vigil()
        elif not over:
            yield from self._check_hang(follower)
            yield from self._look(follower) if looking else ()
        elif self._seen_alive or time.monotonic() >= self._grace_until_s:
            yield from self._end(follower)

    def _refresh(self, follower: Follower) -> bool:
        try:
            return follower.refresh()
        except (OSError, GvarpError):  # a shared file system may fail for a moment, and a trace may be removed
            return False

    def _open(self) -> Iterator[Event]:
        run = self._lookout.newest()
        if not run:
            if self.standing.run and not any(self._directory.glob("*")) and self._directory.parent.is_dir():
                yield self._ended({"verdict": "The trace was removed."})
            return
        if not run.recorded and not (came_to_nothing(run) and time.monotonic() >= self._grace_until_s):
            return
        try:
            self._follower = Follower(open_job(self._directory, run.id, Team()))
        except (OSError, GvarpError) as error:
            if not run.recorded:
                yield self._ended({"verdict": str(error)})
            elif (newest := self._lookout.newest()) == run or not newest:  # else its files changed meanwhile
                raise
            return
        if abs(self._follower.start_unix_s - self.standing.start_unix_s) > _LAGGING_S:
            self._episodes, self.standing = Episodes(), Standing()  # it is another run
        size, processes = self._follower.job.size, self._follower.job.processes.values()
        # With --keep-last, what is not read soon is gone.
        self._read_every_s = 0.0 if any(process.properties.keep_last_bytes for process in processes) else _READ_EVERY_S
        self._pulse, self._allowance = Pulse(size), Allowance(size, self._on_terminal)
        self._looked_s = self._whole_s = self._checked_s = 0.0

    def _check_hang(self, follower: Follower) -> Iterator[Event]:
        job = self.standing
        if job.hang:
            yield from self._check_resumed(follower, job.hang)
        elif job.now_s > self._checked_s and (still_s := follower.still_s()) >= HANG_S:
            self._checked_s = job.now_s + still_s / 50  # a long phase needs no diagnosis every second
            if (ending := follower.ending()) and _is_alarming(ending):
                job.hang = follower.describe(ending)
                yield _event("hang", ending=job.hang)

    def _check_resumed(self, follower: Follower, hang: Json) -> Iterator[Event]:
        # Ranks that time out return from their calls too, so it is the culprits that must have moved.
        if follower.progress_s(hang["culprits"]) > hang["last_seen_s"] - PATIENCE_NS / 1e9:
            resumed_s = follower.progress_s(())
            self._episodes.note_hang(hang["last_progress_s"], resumed_s)
            self.standing.hang = None
            yield _event("resumed", still_s=round(resumed_s - hang["last_progress_s"], 1))

    def _is_look_due(self, follower: Follower) -> bool:
        written_s = follower.reached_s + follower.behind_s
        if self.standing.hang or written_s <= self._looked_s or PATIENCE_NS / 1e9 < follower.lag_s < _LAGGING_S:
            return False
        if self._pulse.quickened and self._episodes.open:
            self._again_s = min(self._again_s, written_s + QUIET_S)
        self._pulse.quickened = False
        young = _YOUNG_FACTOR * self._looked_s <= written_s
        return self._allowance.allows(urgent=self._pulse.slowed or written_s >= self._again_s or young)

    def _look(self, follower: Follower) -> Iterator[Event]:
        reached_s = follower.reached_s
        due = reached_s - self._whole_s >= max(_WHOLE_EVERY_S, _WHOLE_EVERY_SHARE * reached_s)
        with self._allowance.spent():
            looks = [follower.look(whole=True)] if due and follower.has_window else []
            looks.insert(0, follower.look())
        self.standing.look, self._looked_s = looks[0], reached_s
        self._whole_s = reached_s if due else self._whole_s
        events = [event for look in looks for event in self._announce(look)]
        self._pulse.looked(found=any(event.name == "slowdown" for event in events))
        # A slowdown that seems to have ended is called over once it has stayed away.
        ended = [
            e for e in self._episodes.open if e.end_s + _SEEN_OVER_S < reached_s < e.end_s + e.quiet_s + _SEEN_OVER_S
        ]
        later_s = self._again_s if self._again_s > reached_s else math.inf
        self._again_s = min([later_s, *(e.end_s + e.quiet_s + _SEEN_OVER_S for e in ended)])
        yield from events

    def _announce(self, look: Look) -> Iterator[Event]:
        for name, finding in self._episodes.update(look):
            yield _event(name, finding=finding)

    def _end(self, follower: Follower) -> Iterator[Event]:
        job, (look, summary) = self.standing, follower.last_look()
        if job.hang:
            yield from self._check_resumed(follower, job.hang)
        yield from self._announce(look)
        if not job.hang and summary["ending"] and summary["ending"]["hung"]:
            job.hang = summary["ending"]
            yield _event("hang", ending=job.hang)
        job.look = look
        yield self._ended({key: summary[key] for key in ("verdict", "job_lost_s", "findings", "ending", "warnings")})

    def _ended(self, details: Json) -> Event:
        self.standing.over = True
        return _event("ended", **{"job_lost_s": 0, "findings": [], "ending": None, "warnings": []} | details)


def _event(name: str, **details: object) -> Event:
    return Event(name, time.time(), details)


def _is_alarming(ending: Ending) -> bool:
    starting = not ending.in_loop and any(stuck.comm is None for stuck in ending.collectives)
    return ending.hung and ending.still_ns / 1e9 >= (_STARTING_HANG_S if starting else HANG_S)
