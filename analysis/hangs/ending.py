"""How an unfinished job stands: whether it hangs, where its ranks are, and who keeps the others waiting."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...trace.definitions import Comm
from ..base.bins import Axis
from ..base.team import Team
from ..base.words import number_list, rank_list
from ..read.clocks import Corrections
from ..read.job import Job
from ..read.names import Names
from .positions import STUCK_NS, Position, State, Tracker

# A job hangs once it has stood still this many times as long as it ever did before.
_LONGER_THAN_USUAL = 2
_MAX_COLLECTIVES = 64
_SAID_COLLECTIVES, _SAID_PLACES = 3, 6
_WHERE = {
    State.IN_CALL: "in {call}",
    State.POLLING: "polling with {call}",
    State.COMPUTING: "outside any traced call, after {call},",
    State.ENDED: "exited after {call}",
    State.NO_CALL: "before the first traced call",
    State.UNKNOWN: "unknown, as the recording had stopped",
}


class Stuck(NamedTuple):
    """One collective that ranks have waited in for a while."""

    members: int
    waiting: dict[int, list[int]]  # ranks, by the node that they called
    absent: list[int]
    unknown: list[int]  # members whose traces cannot tell


@dataclass
class Ending:
    job: Job
    positions: dict[int, Position]  # on the common time axis
    collectives: list[Stuck]  # the likeliest cause first

    def __post_init__(self) -> None:
        seen = [p for p in self.positions.values() if p.state != State.NO_CALL]
        self.alive_ns, self.progress_ns = max(p.alive_ns for p in seen), max(p.progress_ns for p in seen)
        still_ns = max(STUCK_NS, _LONGER_THAN_USUAL * max(p.usual_ns for p in seen))
        self.hung = self.alive_ns - self.progress_ns >= still_ns and any(p.stuck for p in seen)

    def places(self) -> list[list[Position]]:
        """Ranks that are at the same place, the rarest place first: that is where to look."""
        groups = defaultdict(list)
        for position in self.positions.values():
            groups[position.state, position.node].append(position)
        return sorted(groups.values(), key=lambda group: (len(group), group[0].waiting, group[0].rank))

    def headline(self, names: Names, axis: Axis) -> str:
        start_ns, end_ns = axis.start_ns, axis.end_ns
        if not self.hung:
            return f"The trace ends before the job did, at {_seconds(self.alive_ns - start_ns)}."
        text = self._say_hang(axis)
        if self.collectives and self.collectives[0].absent:
            first = self.collectives[0]
            text += f" {rank_list(first.absent).capitalize()} never entered {names.call(next(iter(first.waiting)))}."
        if end_ns < self.alive_ns - STUCK_NS:
            text += f" The heatmaps stop at {_seconds(end_ns - start_ns)}."
        return text

    def warnings(self, names: Names, axis: Axis) -> list[str]:
        lines = [self._say_hang(axis)] if self.hung else []
        lines += [self._say_stuck(stuck, names) for stuck in self.collectives[:_SAID_COLLECTIVES]]
        if len(self.collectives) > _SAID_COLLECTIVES:
            lines.append("Ranks are stuck in further collectives; see `ending` in summary.json.")
        places = self.places()
        if len(places) > _SAID_PLACES:
            rest = places[_SAID_PLACES - 1 : -1]
            places = [*places[: _SAID_PLACES - 1], places[-1]]
            others = rank_list([position.rank for group in rest for position in group])
            tail = [f"{others}: last seen at {len(rest):,} further places; see `ending` in summary.json."]
        else:
            tail = []
        return [*lines, *(self._say_place(group, names) for group in places), *tail]

    def _say_hang(self, axis: Axis) -> str:
        return (
            f"The job hangs: it made no progress from {_seconds(max(self.progress_ns - axis.start_ns, 0))} "
            f"until the trace ends, {_seconds(self.alive_ns - self.progress_ns)} later."
        )

    def _say_stuck(self, stuck: Stuck, names: Names) -> str:
        by_name: dict[str, list[int]] = defaultdict(list)
        for node, ranks in stuck.waiting.items():
            by_name[names.name(node)] += ranks
        waiting = [rank for ranks in stuck.waiting.values() for rank in ranks]
        call = names.call(next(iter(stuck.waiting)))
        where = f" on a communicator of {stuck.members:,}" if stuck.members != self.job.size else ""
        who = f"{rank_list(waiting)} {'is' if len(waiting) == 1 else 'are'} stuck"
        if stuck.absent:
            hosts = list(dict.fromkeys(self.job.hosts[rank] for rank in stuck.absent))
            on = " and ".join(hosts) if len(hosts) <= 2 else f"{len(hosts):,} hosts"
            text = f"{rank_list(stuck.absent)} (on {on}) never entered the {call}{where} in which {who}."
        else:
            text = f"{who} in {call}{where}{'' if stuck.unknown else ', which every member has entered'}."
        if len(by_name) > 1:
            calls = "; ".join(f"{name} on {rank_list(ranks)}" for name, ranks in list(by_name.items())[:4])
            text += f" They called different collectives: {calls}."
        if stuck.unknown:
            text += f" Whether {rank_list(stuck.unknown)} entered, the trace does not show."
        return text

    def _say_place(self, group: list[Position], names: Names) -> str:
        first = group[0]
        text = _WHERE[first.state].format(call=names.call(first.node))
        if first.waiting or first.state == State.COMPUTING:
            stays_ns = [position.alive_ns - position.since_ns for position in group]
            low, high = _seconds(min(stays_ns)), _seconds(max(stays_ns))
            text += f" for {high}" if low == high else f" for {low} to {high}"
        if peers := {peer for position in group for peer in position.peers}:
            text += f", waiting for {rank_list(peers)}"
        early_ns = self.alive_ns - max(position.alive_ns for position in group)
        if early_ns >= STUCK_NS and first.state not in (State.NO_CALL, State.UNKNOWN):
            text += f", {_seconds(early_ns)} before the trace's end"
        count = f" ({len(group):,} in all)" if "," in number_list(p.rank for p in group) and len(group) > 8 else ""
        seen = "" if first.state in (State.ENDED, State.UNKNOWN) else "last seen "
        return f"{rank_list([position.rank for position in group])}{count}: {seen}{text}."

    def as_json(self, names: Names, start_ns: int) -> dict[str, Any]:
        def at(time_ns: int) -> float:
            return round((time_ns - start_ns) / 1e9, 3)

        def call(node: int) -> dict[str, str | None]:
            return {"call": names.name(node) if node else None, "site": names.site(node) or None}

        return {
            "hung": self.hung,
            "last_progress_s": at(self.progress_ns),
            "last_seen_s": at(self.alive_ns),
            "places": [
                {
                    "ranks": [position.rank for position in group],
                    "state": group[0].state.value,
                    **call(group[0].node),
                    "since_s": at(min(position.since_ns for position in group)),
                    "last_seen_s": at(max(position.alive_ns for position in group)),
                    "peers": sorted({peer for position in group for peer in position.peers}),
                }
                for group in self.places()
            ],
            "collectives": [
                {
                    "members": stuck.members,
                    "waiting": [{"ranks": ranks, **call(node)} for node, ranks in stuck.waiting.items()],
                    "never_entered": stuck.absent,
                    "unknown": stuck.unknown,
                }
                for stuck in self.collectives
            ],
        }


def _seconds(time_ns: int) -> str:
    return f"{time_ns / 1e9:,.1f} s"


def find_ending(
    tracker: Tracker, with_holes: set[int], corrections: Corrections, job: Job, team: Team
) -> Ending | None:
    """None if every rank turns out to have finished."""
    shares = team.share(tracker.positions(with_holes))
    positions = {p.rank: _aligned(p, corrections) for share in shares for p in share}
    if all(p.state in (State.ENDED, State.NO_CALL, State.UNKNOWN) for p in positions.values()):
        return None
    waiting = _waiting_by_collective(positions)
    keys = list({comm.key for comm, _ in waiting if comm})
    entered = Counter({pair: count for share in team.share(tracker.counts(keys)) for pair, count in share.items()})
    for position in positions.values():
        for comm, ordinal, _ in position.entries:
            if comm and ordinal is not None:
                entered[position.rank, comm.key] = max(entered[position.rank, comm.key], ordinal + 1)
    stuck = [_judge(comm, ordinal, calls, positions, entered, job) for (comm, ordinal), calls in waiting.items()]
    # A rank that is itself stuck only passes a delay on, and a collective that lacks nobody comes last.
    stuck.sort(key=lambda s: (np.mean([positions[rank].stuck for rank in s.absent] or 2), -s.members))
    return Ending(job, positions, stuck[:_MAX_COLLECTIVES])


def _aligned(position: Position, corrections: Corrections) -> Position:
    shift_ns = int(np.sum(corrections.at(np.array([position.rank]), np.array([position.progress_ns]))))
    times = {name: getattr(position, name) + shift_ns for name in ("since_ns", "alive_ns", "progress_ns")}
    return position._replace(**times) if shift_ns else position


_Callers = dict[int, list[int]]


def _waiting_by_collective(positions: dict[int, Position]) -> dict[tuple[Comm | None, int | None], _Callers]:
    """The collectives that some rank is stuck in, with all ranks that are in them."""
    entries = [(position, entry) for position in positions.values() for entry in position.entries]
    # A rank whose count is lost is taken to be where those are that made the same call.
    ordinals = {(entry.comm, entry.node): entry.ordinal for _, entry in entries if entry.ordinal is not None}
    found: dict[tuple[Comm | None, int | None], _Callers] = defaultdict(lambda: defaultdict(list))
    lasting = set()
    for position, (comm, ordinal, node) in entries:
        key = comm, ordinals.get((comm, node)) if ordinal is None else ordinal
        found[key][node].append(position.rank)
        if position.stuck:
            lasting.add(key)
    return {
        key: dict(sorted(calls.items(), key=lambda call: -len(call[1])))
        for key, calls in found.items()
        if key in lasting
    }


def _judge(
    comm: Comm | None,
    ordinal: int | None,
    waiting: _Callers,
    positions: dict[int, Position],
    entered: Counter[tuple[int, int]],
    job: Job,
) -> Stuck:
    inside = {rank for ranks in waiting.values() for rank in ranks}
    since_ns = min(positions[rank].since_ns for rank in inside)
    listed = range(job.size) if comm is None or (not comm.members and comm.size == job.size) else comm.ranks()
    absent, unknown = [], []
    for rank in sorted({rank for rank in listed if 0 <= rank < job.size} - inside):
        position = positions.get(rank)
        if position is None:
            unknown.append(rank)
        elif comm is None:
            absent += [] if position.initialized else [rank]
        elif ordinal is None or entered[rank, comm.key] <= ordinal:
            seen_since = position.state == State.ENDED or position.alive_ns > since_ns
            watched = position.countable and position.state not in (State.UNKNOWN, State.NO_CALL)
            (absent if ordinal is not None and watched and seen_since else unknown).append(rank)
    return Stuck(comm.size if comm else job.size, waiting, absent, unknown)
