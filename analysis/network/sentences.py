"""What is said about a slow link, and what to do about it."""

import numpy as np

from ..base.words import byte_size, duration
from .clues import Clues, Suspect
from .connections import ALL_LOSSES, LOSSES
from .signs import Sign
from .sizes import Delays
from .timing import Timing

_NAMED_HOSTS, _TOLD_SIGNS = 4, 3
_WAYS = {"out": "from", "in": "to", "both": "to and from"}
_ADVICE = {
    "link_rate": "Have the cable and both ports of {hosts} checked: the link runs below its rate.",
    "neighbour": "Find what else uses the network on {hosts} (`ss -tip` lists it), or ask for whole nodes.",
    "loss": "Have the cable and the switch port of {hosts} checked, since the link loses packets.",
    "saturated": "The link of {hosts} was full. Check its speed (`ethtool`), any rate limit, and its switch port.",
    "delay": "Have the switch port of {hosts} checked for a queue, and its route for a detour.",
    "": "Have the link and the switch port of {hosts} checked.",
}
# These follow the finding's own sentence.
REASONS = {
    "link_rate": ": it ran below its rate",
    "neighbour": ": other traffic shared it",
    "loss": ": it lost packets",
    "saturated": ": it was full",
    "delay": ": every packet came late",
    "": "",
}
PROBE = "gvarp probe --tasks allreduce --groups across_node"


def _host_list(hosts: list[str], last_word: str = "and") -> str:
    if len(hosts) > _NAMED_HOSTS:
        return f"{', '.join(hosts[: _NAMED_HOSTS - 1])} {last_word} {len(hosts) - _NAMED_HOSTS + 1} more hosts"
    return f"{', '.join(hosts[:-1])} {last_word} {hosts[-1]}" if len(hosts) > 1 else hosts[0]


def _means(clues: Clues, weights: np.ndarray) -> tuple[float, float]:
    return float(np.average(clues.slow, weights=weights)), float(np.average(clues.usual, weights=weights))


def describe(
    names: list[str],
    hosts: list[str],
    direction: str,
    suspect: Suspect | None,
    timing: Timing,
    clues: list[Clues],
    signs: list[Sign],
    delays: Delays | None,
) -> list[str]:
    """`names` are all hosts of the job, and `clues` those that speak for the suspect."""
    against = "usually" if timing.has_usual else "elsewhere"
    where = (
        f"{_WAYS[direction]} {_host_list(hosts)}" if direction in _WAYS else f"that involve {_host_list(hosts, 'or')}"
    )
    touched = timing.clues.touched(suspect) if suspect else timing.is_remote
    slowed = timing.count * ((timing.excess_ns if timing.excess_ns.any() else timing.gain_ns) > 0)
    sentences: list[str] = []
    for what, weights in (
        (f"Transfers {where if suspect else 'between hosts'}", slowed * touched * timing.has_links),
        ("Collectives of all hosts", slowed * ~timing.has_links),
    ):
        if weights.any() and not sentences:
            slow_ns, usual_ns = _means(timing.clues, weights)
            sentences.append(f"{what} took {duration(slow_ns / 1e9)}, against {duration(usual_ns / 1e9)} {against}.")
    others = timing.count * timing.has_links * ~touched
    if timing.has_usual and others.any():
        slow_ns, usual_ns = _means(timing.clues, others)
        sentences.append(
            f"The others between hosts took {duration(slow_ns / 1e9)}, against {duration(usual_ns / 1e9)}."
        )
    if delays:
        long = f"Messages of about {byte_size(delays.long_bytes)} were {duration(delays.long_ns / 1e9)} late"
        short = "were spared, as on a full link" if delays.grow_with_size else duration(delays.short_ns / 1e9)
        sentences.append(f"{long}, and short ones {short}.")
    for each in clues:
        weights = each.weight * (each.level > 0) * (each.touched(suspect) if suspect else 1)
        if each is not timing.clues and weights.any():
            slow, usual = _means(each, weights)
            if each.name == ALL_LOSSES:
                sentences.append(f"Over the whole run, it lost {slow:.2%} there, against {usual:.2%} elsewhere.")
            elif each.name == LOSSES:
                sentences.append(f"TCP lost {slow:.2%} of the packets on those links, against {usual:.2%} {against}.")
            else:
                sentences.append(
                    f"TCP's round trip there was {duration(slow / 1e9)}, against {duration(usual / 1e9)} {against}."
                )
    sentences += [f"Host {names[sign.host]} {sign.clause}." for sign in signs[:_TOLD_SIGNS]]
    if direction == "between":
        sentences.append("The job's traffic does not tell which of these hosts has the slow link.")
    return sentences


def advise(hosts: list[str], direction: str, kind: str, job_hosts: int) -> str:
    if direction == "between" and len(hosts) <= _NAMED_HOSTS:
        return (
            f"Run `{PROBE}` on each of {_host_list(hosts)} together with a host that is known to be sound. "
            "The one that stays slow has the fault; if none does, it lies on the way between them."
        )
    if direction == "between":
        shared = (
            "Ask whether the switches that they share were congested. If they were not, run"
            if len(hosts) == job_hosts
            else "Run"
        )
        return f"{shared} `{PROBE}` on each half of these hosts, and go on with the half that is slow."
    if len(hosts) > 1 and kind in ("", "delay", "saturated"):
        return f"Have the switch or uplink checked that {_host_list(hosts)} share, and until then leave them out."
    until = "" if kind == "neighbour" else f" Until then, leave {'them' if len(hosts) > 1 else 'it'} out of the job."
    return _ADVICE[kind].format(hosts=_host_list(hosts)) + until
