"""Turns the findings of one look after another into episodes, each announced once, and once more when it is over.

The detector starts afresh at every look, so the window of one slowdown changes, and so may its ranks and its cause.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from ..analysis.detect.parameters import ALIKE
from .look import Json, Look

# Nobody wants to be called for less. A core that is shared with a busy process loses this in a second.
LEAST_LOST_S = 0.5
_SEVERE = 0.7  # of the usual speed
# A slowdown is over after this long without it: while the job runs, and at its end, when it cannot come back.
QUIET_S, _LAST_QUIET_S = 3.0, 0.5
# One that has come back this often, each time within so long, is awaited for twice its longest pause.
_RETURNS, _RETURN_S = 2, 600.0
# Before its main loop, a program loads libraries and reads its input, and all this is part of that.
_OF_A_START = ("blocked", "io", "memory", "gc", "gil", "data_loader")
_REMEMBERED = 1000  # episodes that are over; a look at the whole run finds them again


def _rate(finding: Json) -> float:
    return float(finding["lost_s"] / max(finding["end_s"] - finding["start_s"], 1e-9))


@dataclass
class Episode:
    finding: Json  # the latest
    ranks: set[int]
    start_s: float
    end_s: float
    returns: int = 0
    pause_s: float = 0

    @property
    def quiet_s(self) -> float:
        return max(QUIET_S, 2 * self.pause_s if self.returns >= _RETURNS else 0)

    def is_seen_in(self, finding: Json, look: Look) -> bool:
        """Under another cause, it is only if that began with it, and its own cause is no longer found."""
        if not self._touches(finding, look):
            return False
        if finding["cause"] == self.finding["cause"]:
            return True
        same_start = abs(finding["start_s"] - max(self.start_s, look.from_s)) <= QUIET_S + look.slot_s
        return same_start and not any(
            f["cause"] == self.finding["cause"] and self._touches(f, look) for f in look.findings
        )

    def _touches(self, finding: Json, look: Look) -> bool:
        steady, other = sorted((finding, self.finding), key=lambda each: each["pattern"] != "throughout")
        if steady["pattern"] == "throughout" != other["pattern"] and _rate(other) > ALIKE * _rate(steady):
            return False  # a mild loss that lasts must not hide a severe one, nor keep it from ending
        in_time = finding["start_s"] <= self.end_s + self.quiet_s + look.slot_s and finding["end_s"] >= self.start_s
        return in_time and not self.ranks.isdisjoint(finding["ranks"])

    def accounts_for(self, finding: Json, look: Look) -> bool:
        """Of an episode that is over: whether the finding has nothing to add to it."""
        later = finding["end_s"] > self.end_s + QUIET_S + look.slot_s and finding["pattern"] != "throughout"
        return self.is_seen_in(finding, look) and not later


class Episodes:
    def __init__(self) -> None:
        self.open: list[Episode] = []
        self._over: deque[Episode] = deque(maxlen=_REMEMBERED)
        self._forgotten_s = 0.0  # what ended by then may have been announced
        self._hangs: deque[tuple[float, float]] = deque(maxlen=_REMEMBERED)

    def note_hang(self, from_s: float, to_s: float) -> None:
        """Its standstill has been announced, and is no slowdown too. Nor does it show that one is over."""
        for episode in self.open:
            episode.end_s = max(episode.end_s, to_s)
        self._hangs.append((from_s, to_s))

    def update(self, look: Look) -> Iterator[tuple[str, Json]]:
        """The events of this look: `slowdown` or `recovered`, each with its finding."""
        findings = [finding for finding in look.findings if self._counts(finding, look)]
        for finding in sorted(findings, key=lambda finding: finding["start_s"]):
            if self._is_new(finding, look):
                self.open.append(self._begin(finding))
                yield "slowdown", finding
        for episode in self.open[:]:
            seen = [finding for finding in findings if episode.is_seen_in(finding, look)]
            if seen:
                self._follow(episode, seen, look)
            # A look that begins inside a slowdown may take it for the usual speed.
            telling = seen or look.from_s == 0 or look.from_s < episode.start_s - QUIET_S
            if (
                telling
                and look.to_s - episode.end_s >= (_LAST_QUIET_S if look.final else episode.quiet_s) + look.slot_s
            ):
                self._close(episode)
                yield "recovered", episode.finding

    def _counts(self, finding: Json, look: Look) -> bool:
        """It is neither the program's work or start, our own start, nor a known hang. An unknown one must be severe."""
        if finding["confidence"] == "low" or finding["own_work"] or finding.get("by_watcher"):
            return False
        if finding["cause"] == "unknown" and finding["performance"] > _SEVERE:
            return False
        if finding["cause"] == "blocked" and finding["pattern"] == "throughout" and look.from_s == 0:
            return False  # a program that has always slept does so by design
        start_s, end_s = finding["start_s"], finding["end_s"]
        if finding["cause"] in _OF_A_START and start_s + end_s <= 2 * look.loop_s:
            return False
        hung_s = sum(max(min(end_s, to_s) - max(start_s, from_s), 0) for from_s, to_s in self._hangs)
        return 2 * hung_s <= end_s - start_s

    def _is_new(self, finding: Json, look: Look) -> bool:
        if max(finding["lost_s"], finding["job_lost_s"]) < LEAST_LOST_S:
            return False
        if finding["end_s"] <= self._forgotten_s or any(episode.is_seen_in(finding, look) for episode in self.open):
            return False
        return not any(episode.accounts_for(finding, look) for episode in self._over)

    def _begin(self, finding: Json) -> Episode:
        episode = Episode(finding, set(finding["ranks"]), finding["start_s"], finding["end_s"])
        for earlier in reversed(self._over):
            if earlier.finding["cause"] == finding["cause"] and not earlier.ranks.isdisjoint(episode.ranks):
                # A finding of recurring stalls reaches back over the earlier episode, and ends with the newest stall.
                pause_s = (episode.start_s if episode.start_s > earlier.end_s else episode.end_s) - earlier.end_s
                if 0 < pause_s < _RETURN_S:
                    episode.returns, episode.pause_s = earlier.returns + 1, max(pause_s, earlier.pause_s)
                break
        return episode

    def _follow(self, episode: Episode, seen: list[Json], look: Look) -> None:
        largest, end_s = max(seen, key=lambda finding: finding["lost_s"]), max(finding["end_s"] for finding in seen)
        # The finding that is kept tells the whole episode, as long as some look still does.
        if look.from_s <= episode.start_s:
            episode.finding = largest
        episode.ranks.update(largest["ranks"])
        episode.start_s = min(episode.start_s, largest["start_s"])
        episode.end_s = max(episode.end_s, end_s)

    def _close(self, episode: Episode) -> None:
        self.open.remove(episode)
        if len(self._over) == _REMEMBERED:
            self._forgotten_s = max(self._forgotten_s, self._over[0].end_s)
        self._over.append(episode)
