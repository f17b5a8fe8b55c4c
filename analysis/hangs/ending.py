"""How an unfinished job stands, from the tracker's positions to the summary's `ending`."""

from typing import Any

import numpy as np

from ..base.bins import Axis
from ..read.clocks import Corrections
from ..read.names import Names
from ..segments.sweep import Sweep
from .diagnosis import Diagnosis
from .mismatch import Mismatch, find_mismatch
from .places import STUCK_NS, Position, State
from .positions import Tracker
from .sentences import Sentences, seconds
from .thinned import least_issued


class Ending(Diagnosis):
    def headline(self, names: Names, axis: Axis) -> str:
        cut = self.hung and axis.end_ns < self.alive_ns - STUCK_NS
        note = f" The heatmaps stop at {seconds(axis.duration_ns)}." if cut else ""
        return Sentences(self, names, axis.start_ns).headline() + note

    def warnings(self, names: Names, axis: Axis) -> list[str]:
        return Sentences(self, names, axis.start_ns).lines()

    def as_json(self, names: Names, start_ns: int) -> dict[str, Any]:
        said, culprits = Sentences(self, names, start_ns), set(self.culprits)

        def at(time_ns: int) -> float:
            return round((time_ns - start_ns) / 1e9, 3)

        def call(node: int) -> dict[str, str | None]:
            return {"call": names.name(node) if node else None, "site": said.site(node) or None}

        return {
            "hung": self.hung,
            "deadlock": self.deadlock,
            "running": self.running,
            "headline": said.headline(),
            "advice": said.advice(),
            "culprits": self.culprits,
            "first_failure": said.first_failure,
            "mismatch": self.mismatch
            and {
                "different": self.mismatch.what,
                "members": self.mismatch.comm.size,
                "group": self.mismatch.comm.name or None,
                "number": self.mismatch.ordinal,
                "sides": [
                    {"ranks": ranks, **call(side.node)}
                    | {key: value if (value := getattr(side, key)) >= 0 else None for key in ("bytes", "root")}
                    for side, ranks in self.mismatch.sides
                ],
            },
            "last_progress_s": at(self.progress_ns),
            "last_seen_s": at(self.alive_ns),
            "places": [
                {
                    "ranks": [position.rank for position in group],
                    "hosts": said.hosts([position.rank for position in group]),
                    "culprit": group[0].rank in culprits,
                    "state": group[0].state.value,
                    **call(group[0].node),
                    "stack": said.stack(group[0]),
                    "activity": group[0].doing.value if group[0].doing else None,
                    "since_s": at(min(position.since_ns for position in group)),
                    "last_seen_s": at(max(position.alive_ns for position in group)),
                    "peers": sorted({peer for position in group for peer in position.peers}),
                    "sentence": said.place(group),
                }
                for group in self.places()
            ],
            "collectives": [
                {
                    "members": stuck.comm.size if stuck.comm else self.job.size,
                    "group": (stuck.comm and stuck.comm.name) or None,
                    "ranks": None if len(stuck.members) == self.job.size else list(stuck.members),
                    "number": stuck.ordinal if stuck.comm else None,
                    "waiting": [{"ranks": ranks, **call(node)} for node, ranks in stuck.waiting.items()],
                    "never_entered": stuck.absent,
                    "behind": stuck.behind,
                    "unknown": stuck.unknown,
                    "sentence": said.collective(stuck),
                }
                for stuck in self.collectives
            ],
        }


def find_ending(tracker: Tracker, with_holes: set[int], sweep: Sweep) -> Ending | None:
    """None if every rank turns out to have finished."""
    job, team, requests = sweep.job, sweep.team, sweep.open_requests
    tracker.add_open(requests)
    issued = [pair for share in team.share(least_issued(job.processes)) for pair in share.items()]
    tracker.least_issued = dict(sorted(issued, reverse=True))
    shares = team.share(tracker.positions(with_holes))
    positions = {p.rank: _aligned(p, sweep.corrections) for share in shares for p in share}
    failed = any(position.fall and position.fall.failure for position in positions.values())
    if not failed and all(p.state in (State.ENDED, State.NO_CALL, State.UNKNOWN) for p in positions.values()):
        return None
    keys = {entry.comm.key for position in positions.values() for entry in position.entries if entry.comm}
    counts = {pair: count for share in team.share(tracker.counts(keys)) for pair, count in share.items()}

    def mismatch() -> Mismatch | None:
        own_counts = tracker.counts({comm.key for p in job.processes.values() for comm in p.comms.values()})
        return find_mismatch(tracker.recent, requests, positions, own_counts, job, team)

    ending = Ending(job, positions, counts, mismatch)
    for node, size in (pair for share in team.share(tracker.recent.largest_sent) for pair in share.items()):
        ending.largest_sent[node] = max(ending.largest_sent.get(node, 0), size)
    return ending


def _aligned(position: Position, corrections: Corrections) -> Position:
    if not corrections.needed:
        return position
    shift_ns = int(np.sum(corrections.at(np.array([position.rank]), np.array([position.progress_ns]))))
    return position._replace(
        since_ns=position.since_ns + shift_ns,
        alive_ns=position.alive_ns + shift_ns,
        progress_ns=position.progress_ns + shift_ns,
        call_ns=position.call_ns and position.call_ns + shift_ns,
        oom_kill_ns=position.oom_kill_ns and position.oom_kill_ns + shift_ns,
        fall=position.fall and position.fall._replace(time_ns=position.fall.time_ns + shift_ns),
    )
