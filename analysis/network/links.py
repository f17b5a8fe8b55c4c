"""Names the hosts whose links were slow in some spans of time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...trace.columns import Columns
from ..base.spans import NEVER, Spans
from ..base.tables import length, sums
from .clues import BOTH, DIRECTIONS, IN, OUT, Clues, Suspect
from .collectives import late_members
from .connections import ALL_LOSSES, LOSSES, ROUND_TRIPS, connection_clues, direction_of_losses, sum_connections
from .search import TIE, Choice, choose
from .sentences import advise, describe
from .signs import Sign, find_signs, sum_ports
from .sizes import delays_by_size
from .timing import Timing, time_patterns

_MOST_FAULTS = 4
_LEAST_SHARE = 0.15
_LEAST_GAIN = 0.15  # of the transfers' usual time. They wander by less on a sound network.
_MOST_OFF_CORE = 0.2  # of a loss that no counter confirms
_MATRIX_HOSTS = 32
_ALWAYS: Spans = np.array([[0, 1 << 62]])
# A host is named with high confidence if it explains this much of the clues, and so much more than any other.
_SURE_FIT, _SURE_LEAD = 0.6, 2.5 * TIE
_KINDS = ("link_rate", "neighbour", "loss", "saturated")  # each may bring about the later ones


@dataclass(frozen=True)
class LinkFault:
    hosts: list[str]
    ranks: list[int]
    direction: str  # out, in or both; or between, if it is not known which of the hosts it is
    confidence: str
    share: float  # of the growth of all transfer time; without usual spans, of all transfer time
    kind: str  # link_rate, neighbour, loss, saturated or delay; empty where no counter tells
    evidence: list[str]
    advice: str
    matrix: dict[str, Any]  # hosts, and the slowdown by sender and receiver; None where it is not known


@dataclass
class Links:
    """What `Traffic` has collected. The last four are sums by slot of time."""

    hosts: list[str]  # by rank
    links: Columns
    port_names: dict[int, str]
    calls: Columns
    collectives: Columns
    connections: Columns
    ports: Columns

    def __post_init__(self) -> None:
        names, self._host_index = np.unique(self.hosts, return_inverse=True)
        self._names: list[str] = names.tolist()
        self._blamed: dict[tuple[bytes, bytes], list[LinkFault]] = {}

    def blame(self, slow: Spans, usual: Spans) -> list[LinkFault]:
        """The largest first. Without usual spans, hosts are held against their peers.

        The list is empty if transfers between hosts were not slow, whatever the counters say.
        """
        if (key := (slow.tobytes(), usual.tobytes())) not in self._blamed:
            self._blamed[key] = self._blame(slow, usual) if length(self.calls) and len(slow) else []
        return self._blamed[key]

    def _blame(self, slow: Spans, usual: Spans) -> list[LinkFault]:
        timing = time_patterns(self.calls, self.links, slow, usual, len(self.hosts))
        connections = sum_connections(self.connections, slow, usual)
        signs = find_signs(sum_ports(self.ports, self.port_names, slow, usual), connections, timing.has_usual)
        clues = [timing.clues, *connection_clues(*connections, timing.has_usual)]
        if timing.has_usual and any(each.name == LOSSES for each in clues):
            # A stall may come of one pair's few losses. The other losses of the run tell which of the two it is.
            always = sum_connections(self.connections, _ALWAYS, NEVER)
            clues += [replace(each, name=ALL_LOSSES) for each in connection_clues(*always, False)[1:]]
        if timing.has_usual and not signs and not any(each.say for each in clues):
            signs = late_members(self.collectives, slow, usual)
        found = _search(timing, clues, signs, len(self._names))
        found = [(_with_direction_of_losses(choice, clues, connections[0]), share) for choice, share in found]
        faults = [
            self._fault(choice, share, timing, clues, signs)
            for choice, share in _joined(_through_one_host(found), signs)
        ]
        return sorted(faults, key=lambda fault: -fault.share)

    def _fault(self, choice: Choice, share: float, timing: Timing, clues: list[Clues], signs: list[Sign]) -> LinkFault:
        suspect, everyone = choice.suspect, [host for host, name in enumerate(self._names) if name]
        # Of two equal halves, either may be the one behind the uplink.
        is_half = suspect and len(suspect.hosts) > 1 and 2 * len(suspect.hosts) == len(everyone)
        hosts = sorted({*suspect.hosts, *choice.rivals}) if suspect and not is_half else everyone
        direction = DIRECTIONS[suspect.direction] if suspect and not choice.rivals and not is_half else "between"
        if direction == "between":
            confidence = "medium" if len(hosts) == 2 or choice.fit >= _SURE_FIT else "low"
        else:
            has_proof = _is_measured(suspect, clues, signs) or (timing.has_usual and timing.clues.say > 0)
            confidence = "high" if has_proof and choice.fit >= _SURE_FIT and choice.lead >= _SURE_LEAD else "medium"
        own_signs = [sign for sign in signs if sign.host in hosts] if suspect else []
        agreeing = [each for each in clues if each.say and each.score(suspect) >= _SURE_FIT / 2]
        kind, names = _kind(own_signs, agreeing), [self._names[host] for host in hosts]
        delays = delays_by_size(timing, suspect) if suspect and kind in ("", "delay") else None
        if delays:
            kind = "saturated" if delays.grow_with_size else "delay"
        evidence = describe(self._names, names, direction, suspect, timing, agreeing, own_signs, delays)
        ranks = np.flatnonzero(np.isin(self._host_index, hosts)).tolist()
        advice = advise(names, direction, kind, len(everyone))
        matrix = self._matrix(suspect, hosts, timing, clues)
        return LinkFault(names, ranks, direction, confidence, float(share), kind, evidence, advice, matrix)

    def _matrix(self, suspect: Suspect | None, named: list[int], timing: Timing, clues: list[Clues]) -> dict[str, Any]:
        """From the messages, or else from the round trips. A call that the fault delayed shows only on its links."""
        of_messages = (timing.is_message & timing.has_links & (timing.count > 0)).any() or len(clues) == 1
        source = timing.clues if of_messages else clues[1]
        clue, sender, receiver = (source.links[name] for name in ("clue", "sender", "receiver"))
        weight = (timing.count * timing.is_message if of_messages else source.weight)[clue]
        weight = weight * ((source.links["awaited"] > 0) | (source.level[clue] > 0))
        if suspect:
            weight = weight * (suspect.has(sender, receiver) | ~(source.touched(suspect) & (source.level > 0))[clue])
        is_named = np.isin(np.arange(len(self._names)), named)
        partners = np.append(receiver[is_named[sender]], sender[is_named[receiver]])
        order = dict.fromkeys([*named[: _MATRIX_HOSTS // 2], *np.unique(partners).tolist(), *range(len(self._names))])
        shown = sorted([host for host in order if self._names[host]][:_MATRIX_HOSTS])
        place = np.full(len(self._names), len(shown))
        place[shown] = np.arange(len(shown))
        cell, side = place[sender] * (len(shown) + 1) + place[receiver], len(shown) + 1
        slow, usual = (
            sums(cell, weight * value[clue], side**2).reshape(side, side) for value in (source.slow, source.usual)
        )
        rows = [
            [round(s / u, 2) if u else None for s, u in zip(*row, strict=True)]
            for row in zip(slow[:-1, :-1].tolist(), usual[:-1, :-1].tolist(), strict=True)
        ]
        return {"hosts": [self._names[host] for host in shown], "slowdown": rows}


def _search(timing: Timing, clues: list[Clues], signs: list[Sign], hosts: int) -> list[tuple[Choice, float]]:
    """One fault after another, each from the clues that the earlier ones left, and with its share of the loss."""
    found: list[tuple[Choice, float]] = []
    left, left_signs, is_left = clues, signs, np.ones(len(timing.count), bool)
    while len(found) < _MOST_FAULTS:
        choice = choose(left, left_signs, hosts) or Choice(None, (), 0, 0)
        explained = ~timing.has_links | (timing.clues.touched(choice.suspect) if choice.suspect else True)
        is_counted = choice.suspect and (
            _shows(left, LOSSES, choice.suspect) or (timing.has_usual and _has_sign(choice.suspect, left_signs))
        )
        # A mild loss, or a stall of one call in a hundred, is within the noise unless the counters show its cause.
        own = explained & is_left
        is_mild = is_counted and timing.gain_ns @ own > _LEAST_GAIN * (timing.count * timing.clues.usual) @ own
        lost_ns = (timing.gain_ns if is_mild else timing.excess_ns) @ own
        if not timing.has_usual:
            lost_ns = _lasting_loss_ns(lost_ns, choice, timing, clues, signs)
        # The first fault of a slow stretch needs no more proof. Any other might be a feature of the program.
        is_doubtful = choice.fit < _SURE_FIT and (bool(found) or not timing.has_usual)
        if lost_ns <= _LEAST_SHARE * timing.whole_ns or is_doubtful:
            break
        found.append((choice, min(lost_ns / timing.whole_ns, 1)))
        if not choice.suspect:
            break
        is_left, left = is_left & ~explained, [each.without(choice.suspect) for each in left]
        left_signs = [sign for sign in left_signs if sign.host not in (*choice.suspect.hosts, *choice.rivals)]
    return found


def _shows(clues: list[Clues], name: str, suspect: Suspect) -> Clues | None:
    """The clues of this name, if the suspect explains them."""
    return next((each for each in clues if each.name == name and each.score(suspect) >= _SURE_FIT), None)


def _has_sign(suspect: Suspect, signs: list[Sign]) -> bool:
    return any(sign.kind and sign.host in suspect.hosts for sign in signs)


def _with_direction_of_losses(choice: Choice, clues: list[Clues], connections: pd.DataFrame) -> Choice:
    """The few calls that a lost packet stalled show a direction only by chance."""
    if not (suspect := choice.suspect) or not _shows(clues, LOSSES, suspect):
        return choice
    return replace(choice, suspect=suspect._replace(direction=direction_of_losses(connections, suspect.hosts)))


def _is_measured(suspect: Suspect | None, clues: list[Clues], signs: list[Sign]) -> bool:
    """Whether a counter speaks against it, and not only the times of the calls."""
    has_sign = suspect and _has_sign(suspect, signs)
    return bool(has_sign) or any(each.say and each.score(suspect) >= _SURE_FIT for each in clues[1:])


def _lasting_loss_ns(excess_ns: float, choice: Choice, timing: Timing, clues: list[Clues], signs: list[Sign]) -> float:
    """What a link cost that has only its peers to be held against. `excess_ns` is what their times suggest."""
    if not (suspect := choice.suspect):
        return 0
    if not _is_measured(suspect, clues, signs):
        # A sound cluster too is slower from switch to switch, and a rank without a core takes its messages late.
        off_ns = timing.off_ns @ (timing.clues.touched(suspect) & (timing.clues.level > 0))
        return excess_ns if len(suspect.hosts) == 1 and off_ns < _MOST_OFF_CORE * excess_ns else 0
    # Collectives of all hosts have no peers, so only the counters can tell how much slower they were.
    count = timing.count * (timing.is_remote & ~timing.has_links)
    crossing_ns = (count + timing.count * timing.clues.touched(suspect)) @ timing.clues.slow
    lost_ns = [
        min(crossing_ns * (1 - 1 / sign.slowdown), sign.during * timing.present_ns)
        for sign in signs
        if sign.host in suspect.hosts
    ]
    if trips := _shows(clues, ROUND_TRIPS, suspect):  # each has to cross the link once, at the least
        late_ns = np.average(trips.slow - trips.usual, weights=trips.weight * trips.touched(suspect)) / 2
        lost_ns.append(excess_ns + count @ np.minimum(timing.clues.slow, late_ns))
    return float(max([excess_ns, *lost_ns]))


def _through_one_host(found: list[tuple[Choice, float]]) -> list[tuple[Choice, float]]:
    """Slow links that all end at one host are that host's."""
    links = [choice.suspect for choice, _ in found if choice.suspect and choice.suspect.ends]
    common = set.intersection(*({*link.hosts, *link.ends} for link in links)) if len(links) > 1 else set()
    if len(common) != 1:
        return found
    (host,) = common
    ways = {link.direction if host in link.hosts else {OUT: IN, IN: OUT}.get(link.direction, BOTH) for link in links}
    suspect = Suspect((host,), ways.pop() if len(ways) == 1 else BOTH)
    return [(Choice(suspect, (), 0, each.fit) if each.suspect in links else each, share) for each, share in found]


def _joined(found: list[tuple[Choice, float]], signs: list[Sign]) -> list[tuple[Choice, float]]:
    """Links that are slow in the same way at the same time most likely share a cause, such as their switch."""
    joined: dict[object, tuple[Choice, float]] = {}
    for choice, share in found:
        suspect = choice.suspect
        kind = _kind([sign for sign in signs if suspect and sign.host in suspect.hosts], [])
        key = (suspect.direction, kind) if suspect and not choice.rivals else choice
        if key in joined and suspect and (first := joined[key][0]).suspect:
            together = Suspect(tuple(sorted({*first.suspect.hosts, *suspect.hosts})), suspect.direction)
            choice, share = (
                replace(choice, suspect=together, lead=min(first.lead, choice.lead)),
                min(share + joined[key][1], 1),
            )
        joined[key] = choice, share
    return list(joined.values())


def _kind(signs: list[Sign], clues: list[Clues]) -> str:
    names = {each.name for each in clues}
    kinds = {sign.kind for sign in signs} | ({"loss"} if LOSSES in names else set())
    return next((kind for kind in _KINDS if kind in kinds), "delay" if ROUND_TRIPS in names else "")
