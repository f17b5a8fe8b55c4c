"""Waits for a job, follows it through its attempts to its end, and decides what to tell."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

from ..analysis.base.team import Team
from ..analysis.read.job import open_job
from ..errors import GvarpError
from .alarms import Alarms
from .episodes import QUIET_S, Episodes
from .follower import PATIENCE_NS, Follower
from .look import HANG_AFTER_S, Event, Json, Look, Standing, event
from .pacing import Allowance, Lag, Pulse
from .restarts import Comeback, has_restarted
from .runs import Lookout, Vigil, came_to_nothing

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
# After an error the trace is read anew, at first soon and then ever more seldom.
FIRST_RETRY_S, _LAST_RETRY_S = 1.0, 60.0
_NO_OUTCOME: Json = {"verdict": "", "job_lost_s": 0, "findings": [], "ending": None, "warnings": []}


class Watcher:
    """Call `step` a few times a second, and at once while `busy`, until the job is over."""

    def __init__(
        self,
        directory: Path,
        run: str | None = None,
        on_terminal: bool = False,
        grace_s: float = GRACE_S,
        hang_after_s: float = HANG_AFTER_S,
    ) -> None:
        self._on_terminal, self._hang_after_s, self._one_run = on_terminal, hang_after_s, run is not None
        self.busy = False
        self._directory, self._lookout = directory, Lookout(directory, run)
        self._grace_until_s = time.monotonic() + (0 if run else grace_s)
        self._follower: Follower | None = None
        self._troubles: dict[str, str] = {}  # why the watcher is blind, by what failed
        self._retry_s, self._retry_after_s = 0.0, FIRST_RETRY_S
        self._restarts = 0
        self._begin_run()

    def _begin_run(self) -> None:
        self.standing, self._episodes, self._vigil = Standing(restarts=self._restarts), Episodes(), Vigil()
        self._alarms = Alarms(self.standing, self._episodes, self._hang_after_s)
        self._seen_alive = False
        self._again_s = math.inf  # when to look whether a slowdown is over
        self._outcome: Json | None = None  # of an attempt that is over, while another may follow
        self._comeback: Comeback | None = None

    @property
    def open_findings(self) -> list[Json]:
        return [episode.finding for episode in self._episodes.open]

    def close(self) -> None:
        if self._follower:
            self._follower.close()
        self._follower = None

    def leave(self) -> Iterator[Event]:
        """The watcher was told to end, and so waits for no further attempt."""
        if self._outcome and not self.standing.over:
            yield self._ended(self._outcome)

    def step(self) -> Iterator[Event]:
        """No error in the trace, or in reading it, ends the watch."""
        self.busy = False
        if time.monotonic() < self._retry_s:
            return
        try:
            yield from self._step()
        except Exception as error:
            self.close()
            self._troubles["reading"], self._retry_s = _reason(error), time.monotonic() + self._retry_after_s
            self._retry_after_s = min(2 * self._retry_after_s, _LAST_RETRY_S)
            yield from self._tell_if_blind()
            if self._vigil.was_over and (self._seen_alive or time.monotonic() >= self._grace_until_s):
                yield self._ended(self._outcome or {"verdict": f"The job is over. {_reason(error)}"})
        else:
            if not self.busy and self._troubles.pop("reading", ""):
                self._retry_after_s = FIRST_RETRY_S
            yield from self._tell_if_blind()

    def _step(self) -> Iterator[Event]:
        if self._outcome:
            yield from self._await_restart(self._outcome)
            return
        if self._follower and not self._refresh(self._follower):
            self.close()
        if not self._follower:
            yield from self._open()
        if not (follower := self._follower):
            return
        if restarted := has_restarted(follower.job):
            follower.job.mark_as_restarted()
        over = self._vigil.is_over(follower.job) or restarted
        self._seen_alive |= not over
        self._troubles["recording"] = self._vigil.blindness(follower.job, over)
        self._pulse.feel(follower.job.processes)
        job, paused = self.standing, follower.still_s() >= _PAUSED_S
        looking = not over and not paused and self._is_look_due(follower)
        reading = over or looking or follower.behind_s >= self._read_every_s or (paused and follower.has_unread_events)
        if reading:
            follower.read()
        job.run, job.hosts, job.start_unix_s = follower.job.run.id, follower.job.hosts, follower.start_unix_s
        job.now_s, job.behind_s = follower.now_s, follower.behind_s if reading else 0
        self._troubles["lagging"] = self._lag.blindness(job.behind_s)
        if job.behind_s:
            self.busy = True
        elif over and self._gives_way(follower):
            self.close()
            self._begin_run()
        elif not over:
            yield from self._alarms.check(follower)
            yield from self._look(follower) if looking else ()
        elif self._seen_alive or self._restarts or time.monotonic() >= self._grace_until_s:
            yield from self._tell_if_blind()
            yield from self._end_attempt(follower)

    def _tell_if_blind(self) -> Iterator[Event]:
        before, self.standing.blind = self.standing.blind, next(filter(None, self._troubles.values()), "")
        if self.standing.blind and not before and not self.standing.over:
            yield event("blind", reason=self.standing.blind)

    def _gives_way(self, follower: Follower) -> bool:
        """Whether a run that was over before the watcher came has a newer one after it."""
        if self._seen_alive or self._restarts:
            return False
        return (newest := self._lookout.newest()) is not None and newest.id != follower.job.run.id

    def _refresh(self, follower: Follower) -> bool:
        try:
            return follower.refresh()
        except (OSError, GvarpError):  # a shared file system may fail for a moment, and a trace may be removed
            return False

    def _open(self) -> Iterator[Event]:
        run = self._lookout.newest(rather=self.standing.run if self._seen_alive or self._restarts else None)
        if not run:
            if self.standing.run and not any(self._directory.glob("*")) and self._directory.parent.is_dir():
                yield self._ended({"verdict": "The trace was removed."})
            elif self.standing.run:
                raise GvarpError(f"The files of run {self.standing.run} cannot be read any more.")
            return
        if not run.recorded and not (came_to_nothing(run) and time.monotonic() >= self._grace_until_s):
            return
        try:
            job = open_job(self._directory, run.id, Team())
            self._vigil.is_over(job)  # so that the watch can end even if the events cannot be read
            self._follower = Follower(job)
        except (OSError, GvarpError) as error:
            if not run.recorded:
                yield self._ended({"verdict": str(error)})
            elif (
                newest := self._lookout.newest(rather=run.id)
            ) == run or not newest:  # else its files changed meanwhile
                raise
            return
        if self.standing.start_unix_s and abs(self._follower.start_unix_s - self.standing.start_unix_s) > _LAGGING_S:
            self._begin_run()  # it is another run
        self._seen_alive |= self._lookout.is_new(run)
        size, processes = self._follower.job.size, self._follower.job.processes.values()
        # With --keep-last, what is not read soon is gone.
        self._read_every_s = 0.0 if any(process.properties.keep_last_bytes for process in processes) else _READ_EVERY_S
        self._pulse, self._lag = Pulse(size), Lag()
        self._allowance, self._whole_allowance = Allowance(size, self._on_terminal), Allowance(size, False)
        self._looked_s = self._whole_s = 0.0  # how far the run had got at the last look of each kind

    def _is_look_due(self, follower: Follower) -> bool:
        written_s = follower.reached_s + follower.behind_s
        if self.standing.stall or written_s <= self._looked_s or PATIENCE_NS / 1e9 < follower.lag_s < _LAGGING_S:
            return False
        if self._pulse.quickened and self._episodes.open:
            self._again_s = min(self._again_s, written_s + QUIET_S)
        self._pulse.quickened = False
        young = _YOUNG_FACTOR * self._looked_s <= written_s
        return self._allowance.allows(urgent=self._pulse.slowed or written_s >= self._again_s or young)

    def _look(self, follower: Follower) -> Iterator[Event]:
        reached_s = self._looked_s = follower.reached_s
        with self._allowance.spent():
            look = self._try_look(follower, whole=False)
        self.standing.look = look or self.standing.look
        events = list(self._announce(look)) if look else []
        self._pulse.looked(found=any(told.name == "slowdown" for told in events))
        # A slowdown that seems to have ended is called over once it has stayed away.
        ended = [
            e for e in self._episodes.open if e.end_s + _SEEN_OVER_S < reached_s < e.end_s + e.quiet_s + _SEEN_OVER_S
        ]
        later_s = self._again_s if self._again_s > reached_s else math.inf
        self._again_s = min([later_s, *(e.end_s + e.quiet_s + _SEEN_OVER_S for e in ended)])
        yield from events
        # This look may take seconds, so it comes after the quick alarms, and not out of their allowance.
        due = reached_s - self._whole_s >= max(_WHOLE_EVERY_S, _WHOLE_EVERY_SHARE * reached_s)
        if due and follower.has_window and self._whole_allowance.allows(urgent=False):
            self._whole_s = reached_s
            with self._whole_allowance.spent():
                look = self._try_look(follower, whole=True)
            yield from self._announce(look) if look else ()

    def _try_look(self, follower: Follower, whole: bool) -> Look | None:
        """After an error, hangs and failures are still seen, and the next look may work."""
        try:
            look = follower.look(whole, with_speeds=self._on_terminal and not whole)
        except Exception as error:
            self._troubles["looking"] = _reason(error)
            return None
        self._troubles["looking"] = ""
        return look

    def _announce(self, look: Look) -> Iterator[Event]:
        for name, finding in self._episodes.update(look):
            yield event(name, finding=finding)

    def _end_attempt(self, follower: Follower) -> Iterator[Event]:
        try:
            look, summary = follower.last_look()
            self.standing.look, self._troubles["looking"] = look, ""
        except Exception as error:
            ending = follower.ending()
            look, self._troubles["looking"] = Look(0, 0, []), _reason(error)
            summary = {"verdict": f"The job is over. {_reason(error)}", "ending": ending and follower.describe(ending)}
            yield from self._tell_if_blind()
        alarms = list(self._alarms.conclude(follower, summary["ending"]))
        yield from (told for told in alarms if told.name == "resumed")
        yield from self._announce(look)
        yield from (told for told in alarms if told.name != "resumed")
        self._outcome = {key: summary[key] for key in _NO_OUTCOME if key in summary}
        if not self._one_run and summary["ending"] and (self._seen_alive or self._restarts):
            self._comeback = Comeback(follower.job)
        yield from self._await_restart(self._outcome)

    def _await_restart(self, outcome: Json) -> Iterator[Event]:
        # The launcher is asked first: once it is gone, the files of all its attempts are there.
        possible = self._comeback is not None and self._comeback.is_possible()
        if not self._one_run and (run := self._lookout.after(self.standing.run)):
            self._restarts += 1
            yield event("restarted", run=run.id, attempt=self._restarts + 1)
            self.close()
            self._begin_run()
            self.standing.run = run.id
        elif not possible:
            yield self._ended(outcome)

    def _ended(self, details: Json) -> Event:
        self.standing.over, details = True, _NO_OUTCOME | details
        if self._restarts:
            times = "once" if self._restarts == 1 else f"{self._restarts} times"
            said = f"The job was restarted {times}; variance_analysis tells what that cost. Its last attempt:"
            details["verdict"] = f"{said} {details['verdict']}"
        return event("ended", **details, restarts=self._restarts)


def _reason(error: Exception) -> str:
    if isinstance(error, GvarpError):
        return str(error)
    if isinstance(error, OSError):
        return f"The trace cannot be read: {error}."
    return f"gvarp failed on this trace ({type(error).__name__}: {error}). Please report that."
