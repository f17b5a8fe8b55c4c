"""An unfinished job's diagnosis in words."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

from ...trace.python_frames import describe_frame, own_frame
from ..base.words import number_list, rank_list
from ..read.names import Names
from .chains import Shape
from .collectives import Stuck
from .deadlocks import deadlock_advice
from .diagnosis import Diagnosis
from .failure_words import Told, describe_mismatch, mismatch_advice, tell_failure
from .first_failure import Blow, FirstFailure
from .places import STUCK_NS, Doing, Position, State

_SAID_COLLECTIVES, _SAID_PLACES, _SAID_IN_HEADLINE = 3, 6, 3
_WHERE = {
    State.IN_CALL: "in {call}",
    State.POLLING: "polling with {call}",
    State.COMPUTING: "outside any traced call, after {call},",
    State.ENDED: "exited after {call}",
    State.NO_CALL: "before the first traced call",
    State.UNKNOWN: "unknown, as the recording had stopped",
}
_STANDARD_LIBRARY = re.compile(r"^<frozen |/lib(64)?/python3[^/]*/(?!(site|dist)-packages/)")
_DOING = {Doing.ASLEEP: "asleep", Doing.COMPUTING: "computing", Doing.IN_FILES: "reading or writing files"}


def seconds(time_ns: int) -> str:
    return f"{time_ns / 1e9:,.1f} s"


def _with(ranks: Collection[int], singular: str, plural: str) -> str:
    return f"{rank_list(ranks)} {singular if len(ranks) == 1 else plural}"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


class Sentences:
    def __init__(self, diagnosis: Diagnosis, names: Names, start_ns: int) -> None:
        self._found, self._names, self._start_ns = diagnosis, names, start_ns

    def headline(self) -> str:
        found, failure = self._found, self.first_failure
        if failure and found.failure_leads:
            return failure["sentence"] + (f" Then the job hung: it {self._no_progress()}." if found.hung else "")
        if not found.hung:
            return self._without_hang()
        return " ".join(filter(None, (self._hang(), self._mismatch(), self._end_of_hang())))

    @cached_property
    def first_failure(self) -> dict[str, Any] | None:
        """As summary.json has it."""
        found, job = self._found, self._found.job
        if not (first := found.failure):
            return None
        told, ranks = tell_failure(first, job, self._names), first.ranks
        sentence = " ".join(filter(None, (self._who_failed(first, told.how), told.more)))
        if found.mismatch:
            how, ranks = f"different {found.mismatch.what} in one collective", found.mismatch.odd_ranks
            told = Told("mismatch", how, mismatch_advice(found.mismatch, job), stack=told.stack)
            sentence = f"{self._mismatch()} {self._end_of_hang()}".rstrip()
        elif not found.failure_leads:
            told, ranks = Told("deadlock" if found.deadlock else "hang", "a hang", self._hang_advice()), found.culprits
            sentence = f"{self._hang()} {self._end_of_hang()}"
        hosts = self.hosts(ranks)
        return {
            "rank": ranks[0] if len(ranks) == 1 else None,
            "ranks": ranks,
            "host": hosts[0] if len(hosts) == 1 else None,
            "gpu": first.fall.gpu.uuid if first.fall.gpu and told.kind.startswith("gpu") else None,
            "kind": told.kind,
            "how": told.how,
            "hardware": told.hardware,
            "certain": first.certain,
            "alike": first.alike,
            "unix_s": round(first.fall.time_ns / 1e9, 3),
            "stack": list(told.stack),
            "sentence": sentence,
            "advice": told.advice,
        }

    def _who_failed(self, first: FirstFailure, how: str) -> str:
        ranks, hosts, size = first.ranks, self.hosts(first.ranks), self._found.job.size
        if not ranks:
            return f"The job was ended by {how}, at {seconds(max(first.fall.time_ns - self._start_ns, 0))}."
        if first.blow == Blow.HOST:
            return f"Host {hosts[0] if hosts else 'unknown'} went silent first, with {rank_list(ranks)}."
        who = f"{'one of ' if len(ranks) > 1 else ''}{rank_list(ranks)}{f' on {hosts[0]}' if len(hosts) == 1 else ''}"
        text = _sentence(
            f"{who} {'' if first.certain else 'probably '}failed{' first' if size > 1 else ''}, with {how}"
        )
        others = "All other ranks" if first.alike + 1 == size else f"{first.alike:,} of the other ranks"
        return f"{text} {others} failed in the same way." if first.alike else text

    def _end_of_hang(self) -> str:
        first = self._found.failure
        if not first or not first.fall.failure:
            return ""
        how = tell_failure(first, self._found.job, self._names).how
        return _sentence(
            f"{rank_list(first.ranks)} then gave up, with {how}" if first.ranks else f"it was ended by {how}"
        )

    def _mismatch(self) -> str:
        found = self._found
        return describe_mismatch(found.mismatch, found.job, self._names) if found.mismatch else ""

    def _hang(self) -> str:
        found = self._found
        if found.deadlock:
            return f"The job hangs in a deadlock: {self._circle()}.{self._standstill()}"
        first = found.collectives[0] if found.collectives else None
        where = " ".join(_sentence(self._whereabouts(group)) for group in self._groups(found.culprits))
        if first and first.absent:
            call, waiting = self._collective_name(first), _with(first.inside, "waits", "wait")
            text = f"{rank_list(first.absent)} never entered the {call}, in which {waiting}"
        elif found.culprits:
            text = f"it waits for {rank_list(found.culprits)}"
        else:
            stuck = [rank for rank, position in found.positions.items() if position.stuck]
            text = "; ".join(self._whereabouts(group) for group in self._groups(stuck))
            blind = [rank for shape, ranks in found.ends if shape == Shape.BLIND for rank in ranks]
            where = f"The trace does not show what {_with(blind, 'does', 'do')}." if blind else ""
        if lost := [rank for rank in found.culprits if rank not in found.positions]:
            where = f"{where} {_sentence(rank_list(lost) + ' left no dump')}".lstrip()
        return f"The job hangs: {text}. {where}".rstrip() + self._standstill()

    def advice(self) -> str:
        if self.first_failure:
            return str(self.first_failure["advice"])
        return self._hang_advice() if self._found.hung else ""

    def _hang_advice(self) -> str:
        found = self._found
        if found.mismatch:
            return mismatch_advice(found.mismatch, found.job)
        if found.deadlock:
            circle = [found.positions[rank] for rank in self._circle_ranks()]
            return deadlock_advice(circle, found.largest_sent, found.job)
        if not found.culprits:
            if any(end.shape == Shape.BLIND for end in found.ends):
                return "Check that the ranks whose traces stop are alive, and that the trace's disk has room."
            return (
                "No rank is missing. Check that the ranks pass matching sizes and tags, and then the network and the "
                "GPUs: `gvarp probe` tests both."
            )
        position = next((found.positions[rank] for rank in found.culprits if rank in found.positions), None)
        who = f"{rank_list(found.culprits)}{self._on(found.culprits)}"
        if position is None or found.is_silent(position):
            return f"Check whether {who} crashed, ran out of memory or got stopped: see the job's log and `dmesg`."
        if position.state == State.ENDED:
            return f"Find out from the job's log why {who} exited before the others."
        if position.state == State.NO_CALL and not position.dumped:
            return f"Check the job's log for what keeps {who} from starting."
        if position.waiting:
            return f"Check the GPU and the network of {who}: `dmesg`, `nvidia-smi -q` or `rocm-smi`, and `gvarp probe`."
        if position.dumped:
            return f"Look at what {who} did next: an exception, a stuck data loader, or a branch past the collective."
        code = self._own_code(position)
        if position.doing == Doing.COMPUTING:
            return f"Look for an endless loop on {who}{f' in {code}' if code else ''}, unless this phase is just long."
        if code:
            return f"Look at {code}, where {who} stopped. It may wait for a lock, a queue, a socket or a file."
        return f"Find out where {who} stopped: `gdb -p PID -batch -ex bt` shows it while the job lives."

    def lines(self) -> list[str]:
        found, lines = self._found, []
        if found.hung:
            lines += [] if found.dumped else [f"The job hangs: it {self._no_progress()}."]
            lines += map(self.collective, found.collectives[:_SAID_COLLECTIVES])
            if len(found.collectives) > _SAID_COLLECTIVES:
                lines.append("Ranks are stuck in further collectives; see `ending` in summary.json.")
        places, tail = found.places(), []
        if len(places) > _SAID_PLACES:
            rest = places[_SAID_PLACES - 1 : -1]
            places = [*places[: _SAID_PLACES - 1], places[-1]]
            others = rank_list([position.rank for group in rest for position in group])
            tail = [f"{others}: last seen at {len(rest):,} further places; see `ending` in summary.json."]
        return [*lines, *map(self.place, places), *tail]

    def collective(self, stuck: Stuck) -> str:
        call, who = self._collective_name(stuck), _with(stuck.inside, "is stuck", "are stuck")
        if stuck.absent:
            text = f"{rank_list(stuck.absent)}{self._on(stuck.absent)} never entered the {call} in which {who}."
        elif stuck.behind:
            text = f"{who} in {call}, which {_with(stuck.behind, 'has', 'have')} issued but not reached."
        else:
            text = f"{who} in {call}{'' if stuck.unknown else ', which every member has entered'}."
        if stuck.mismatched:
            by_name: dict[str, list[int]] = defaultdict(list)
            for node, ranks in stuck.waiting.items():
                by_name[self._names.name(node)] += ranks
            calls = "; ".join(f"{name} on {rank_list(ranks)}" for name, ranks in list(by_name.items())[:4])
            text += f" They called different collectives: {calls}."
        if stuck.unknown:
            text += f" Whether {rank_list(stuck.unknown)} entered, the trace does not show."
        return text

    def place(self, group: list[Position]) -> str:
        first, ranks = group[0], [position.rank for position in group]
        text = _WHERE[first.state].format(call=self._call(first.node))
        if (first.waiting or first.state == State.COMPUTING) and not first.dumped:
            stays_ns = [position.alive_ns - position.since_ns for position in group]
            low, high = seconds(min(stays_ns)), seconds(max(stays_ns))
            text += f" for {high}" if low == high else f" for {low} to {high}"
        text = "with no unfinished operation" if first.dumped and not first.node else text.rstrip(",")
        if first.state == State.COMPUTING and (doing := self._doing(first)):
            text += f", {doing}"
        if peers := {peer for position in group for peer in position.peers}:
            text += f", waiting for {rank_list(peers)}"
        early_ns = self._found.alive_ns - max(position.alive_ns for position in group)
        if early_ns >= STUCK_NS and first.state not in (State.NO_CALL, State.UNKNOWN) and not first.dumped:
            text += f", {seconds(early_ns)} before the trace's end"
        count = f" ({len(group):,} in all)" if "," in number_list(ranks) and len(group) > 8 else ""
        seen = "" if first.state in (State.ENDED, State.UNKNOWN) else "last seen "
        return f"{rank_list(ranks)}{count}: {seen}{text}."

    def site(self, node: int) -> str:
        return self._names.site(node)

    def stack(self, position: Position) -> list[str]:
        if position.stack or not position.waiting:
            return [describe_frame(frame) for frame in position.stack]
        return [frame for frame in self._names.stack(position.node).split(" < ") if frame]

    def hosts(self, ranks: Collection[int]) -> list[str]:
        hosts = dict.fromkeys(self._found.job.hosts[rank] for rank in ranks)
        return [host for host in hosts if host not in ("", "unknown")]

    def _call(self, node: int) -> str:
        return self._names.call(node)

    def _on(self, ranks: Collection[int]) -> str:
        hosts = self.hosts(ranks)
        return f" (on {' and '.join(hosts) if len(hosts) <= 2 else f'{len(hosts):,} hosts'})" if hosts else ""

    def _collective_name(self, stuck: Stuck) -> str:
        call, comm = self._call(next(iter(stuck.waiting))), stuck.comm
        if comm and comm.name:
            return f"{call} of group {comm.name}"
        return f"{call} on a communicator of {comm.size:,}" if comm and comm.size != self._found.job.size else call

    def _groups(self, ranks: Collection[int]) -> list[list[Position]]:
        """These ranks by their places, as many as fit in a headline."""
        wanted = set(ranks)
        groups = ([position for position in group if position.rank in wanted] for group in self._found.places())
        return [group for group in groups if group][:_SAID_IN_HEADLINE]

    def _own_code(self, position: Position) -> str:
        stack = [frame for frame in position.stack if not _STANDARD_LIBRARY.search(frame.file)] or position.stack
        return describe_frame(own_frame(stack)) if stack else ""

    def _doing(self, position: Position) -> str:
        code = self._own_code(position)
        return " ".join(filter(None, (_DOING[position.doing] if position.doing else "", code and f"in {code}")))

    def _whereabouts(self, group: list[Position]) -> str:
        first, ranks = group[0], [position.rank for position in group]
        call = self._call(first.node)
        if self._found.is_silent(first):
            return f"{rank_list(ranks)} fell silent at {seconds(max(first.alive_ns - self._start_ns, 0))}"
        if first.state == State.ENDED:
            return f"{rank_list(ranks)} exited after {call}"
        if first.dumped and not first.node:
            return f"{_with(ranks, 'has', 'have')} no unfinished operation"
        if first.state in (State.NO_CALL, State.UNKNOWN):
            return f"{rank_list(ranks)} recorded no {'call' if first.state == State.NO_CALL else 'further call'}"
        if first.waiting:
            return f"{_with(ranks, 'is', 'are')} stuck in {call}"
        if doing := self._doing(first):
            return f"{_with(ranks, 'is', 'are')} {doing}{'' if first.stack else f' after {call}'}"
        return f"{rank_list(ranks)} made no call after {call}"

    def _circle_ranks(self) -> list[int]:
        return min(self._found.ends, key=lambda end: (end.shape != Shape.DEADLOCK, end.shape != Shape.TOGETHER)).ranks

    def _circle(self) -> str:
        """Each place of the circle, with all ranks that are there."""
        circle = set(self._circle_ranks())
        by_node: dict[int, list[Position]] = defaultdict(list)
        for _, position in sorted(self._found.positions.items()):
            if position.waiting:
                by_node[position.entries[0].node if position.entries else position.node].append(position)
        parts = []
        for node, group in by_node.items():
            if any(position.rank in circle for position in group):
                peers = {peer for position in group for peer in position.peers}
                waits = _with([position.rank for position in group], "waits", "wait")
                whom = "one another" if peers == {position.rank for position in group} else rank_list(peers)
                parts.append(f"{waits} in {self._call(node)}{f' for {whom}' if peers else ''}")
        more = f", and others in {len(parts) - _SAID_IN_HEADLINE} more calls" if len(parts) > _SAID_IN_HEADLINE else ""
        return ", while ".join(parts[:_SAID_IN_HEADLINE]) + more

    def _no_progress(self) -> str:
        found = self._found
        since, still = seconds(max(found.progress_ns - self._start_ns, 0)), seconds(found.alive_ns - found.progress_ns)
        if found.running:
            return f"has made no progress for {still}, since {since}"
        return f"made no progress from {since} until the trace ends, {still} later"

    def _standstill(self) -> str:
        return "" if self._found.dumped else f" The job {self._no_progress()}."

    def _without_hang(self) -> str:
        found, now = self._found, seconds(self._found.alive_ns - self._start_ns)
        if found.dumped:
            return "The dumps show no hang: every operation in them has finished."
        text = f"The job is still running, {now} after its start." if found.running else ""
        text = text or f"The trace ends before the job did, at {now}."
        if found.still_ns >= STUCK_NS and (groups := self._groups(found.waited_for)):
            text += f" It has waited {seconds(found.still_ns)}, which need be no hang: {self._whereabouts(groups[0])}."
        return text
