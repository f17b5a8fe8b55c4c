"""Tells when one attempt of a job stalls, hangs, goes on or fails."""

import time
from collections.abc import Iterator

from ..analysis.hangs.ending import Ending
from ..analysis.read.liveness import Life, life_of
from .episodes import Episodes
from .follower import PATIENCE_NS, Follower
from .look import Event, Json, Standing, event

# An alarm waits longer than an analysis that somebody asked for: a pause of a few seconds needs nobody.
STALL_S = 6.0
# Before the main loop, ranks may wait that long in MPI_Init for one that loads its libraries from a slow disk.
_STARTING_STALL_S = 120.0
# The last words of the rank that failed first may reach the trace after those of the ranks that it took down.
SETTLING_S = 3.0


class Alarms:
    """Scripts end a job on `hang`, so that needs a proof, or a standstill as long as the user has allowed."""

    def __init__(self, standing: Standing, episodes: Episodes, hang_after_s: float) -> None:
        self._job, self._episodes, self._hang_after_s = standing, episodes, hang_after_s
        self._checked_s = 0.0  # the time of the run at which a standstill is next diagnosed
        self._failure_due_s: float | None = None  # the same for a failure, on the watcher's clock

    def check(self, follower: Follower) -> Iterator[Event]:
        """While the job runs, and all that it has written is read."""
        job = self._job
        ending = follower.ending() if not job.failure and self._is_failure_due(follower) else None
        if ending and ending.failure_leads:
            yield from self._tell_failure(follower.describe(ending))
        if job.stall:
            yield from self._check_resumed(follower, job.stall)
        still_s = follower.still_s()
        if job.hung or job.now_s <= self._checked_s or still_s < min(STALL_S, self._hang_after_s):
            return
        self._checked_s = job.now_s + still_s / 50  # a long phase needs no diagnosis every second
        if (ending := follower.ending()) and self._is_alarming(ending):
            hangs = ending.cannot_go_on or ending.still_ns / 1e9 >= self._hang_after_s
            if hangs or not job.stall:
                job.stall, job.hung = follower.describe(ending, stalled=not hangs), hangs
                yield event("hang" if hangs else "stalled", ending=job.stall)

    def conclude(self, follower: Follower, ending: Json | None) -> Iterator[Event]:
        """Once the attempt is over."""
        job = self._job
        if job.stall:
            yield from self._check_resumed(follower, job.stall)
        if not ending:
            return
        if ending["hung"] and not job.hung:
            hangs = ending["deadlock"] or ending["last_seen_s"] - ending["last_progress_s"] >= self._hang_after_s
            # A script must not end the attempt that has taken this one's place.
            hangs &= not any(process.replaced for process in follower.job.processes.values())
            if hangs or not (job.stall or ending["first_failure"]):
                job.stall, job.hung = ending, hangs
                yield event("hang" if hangs else "stalled", ending=ending)
        # That a job which hung has been ended is no further news.
        if not job.failure and not job.hung:
            yield from self._tell_failure(ending)

    def _tell_failure(self, ending: Json) -> Iterator[Event]:
        if failure := ending["first_failure"]:
            self._job.failure = failure
            yield event("failed", first_failure=failure)

    def _is_failure_due(self, follower: Follower) -> bool:
        processes, now_s = follower.job.processes.values(), time.monotonic()
        if self._failure_due_s is None:
            gone = follower.lag_s > PATIENCE_NS / 1e9 and any(
                process.status.state == "running" and life_of(process) == Life.GONE for process in processes
            )
            if gone or any(process.has_failed for process in processes):
                self._failure_due_s = now_s + SETTLING_S
        if self._failure_due_s is None or now_s < self._failure_due_s:
            return False
        self._failure_due_s = None
        return True

    def _check_resumed(self, follower: Follower, stall: Json) -> Iterator[Event]:
        # Ranks that time out return from their calls too, so it is the culprits that must have moved.
        if follower.progress_s(stall["culprits"]) > stall["last_seen_s"] - PATIENCE_NS / 1e9:
            resumed_s = follower.progress_s(())
            self._episodes.note_hang(stall["last_progress_s"], resumed_s)
            self._job.stall, self._job.hung = None, False
            yield event("resumed", still_s=round(resumed_s - stall["last_progress_s"], 1))

    def _is_alarming(self, ending: Ending) -> bool:
        starting = not ending.in_loop and any(stuck.comm is None for stuck in ending.collectives)
        least_s = min(_STARTING_STALL_S if starting else STALL_S, self._hang_after_s)
        return ending.hung and ending.still_ns / 1e9 >= least_s
