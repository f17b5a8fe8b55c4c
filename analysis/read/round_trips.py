"""How far two clocks are apart, from the messages between their hosts. It serves jobs that have few collectives.

No message arrives before it was sent. So the quickest message in one direction gives a lower bound on the difference of
two clocks, and the quickest in the other an upper bound.
"""

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Role
from ..base.tables import changes, combine, concat, group, length, lookup, take
from ..base.team import Team
from .blocks import Block

# Messages of one rank to another in a tile: over all ranks, at least and at most.
_SAMPLES = 1 << 15, 24, 512
_USUAL_CHANNELS = 16  # a rank's peers, in both directions. It keeps the samples of a rank that has more in bounds.
_STRETCHES, _MESSAGES_PER_STRETCH = 32, 12
_QUICK_NS = 10_000  # a receive that ends sooner did not wait for its message
_ONE_WAY_DOUBT_NS = 1e6
SCRAMBLE = np.int64(-0x61C8864680B583EB)  # spreads consecutive keys evenly


def sample_messages(block: Block, transfers: Columns, clock_of: Ints, zero_ns: int) -> Columns:
    """Ends of messages between clocks. A send has the time of its post, and a receive that of its call's return."""
    rows = np.flatnonzero(clock_of.take(transfers["rank"]) != clock_of.take(transfers["peer"], mode="clip"))
    rows = rows[(transfers["role"][rows] <= Role.RECEIVE.value) & (transfers["key"][rows] != 0)]
    # Both ends draw the same lot for a message, and have about as many messages to draw from.
    most, key = min(max(_SAMPLES[0] // len(clock_of), _SAMPLES[1]), _SAMPLES[2]), transfers["key"][rows] | 1
    lots = (key * SCRAMBLE).view(np.uint64) / 2.0**64
    drawn = lots < most * _USUAL_CHANNELS * len(block.ranks) / max(len(lots), 1)
    own = take(transfers, rows[drawn], ("key", "role", "rank", "peer", "call", "post_ns", "completed"))
    own |= {"is_send": own["role"] == Role.SEND.value, "lot": lots[drawn]}
    own = take(own, own["is_send"] | own["completed"])
    series = group(combine(own["rank"], own["peer"], own["is_send"]))[0]
    own = take(own, own["lot"] * np.bincount(series)[series] < most * own["lot"].max(initial=0))
    own["key"] |= 1
    enter_ns, exit_ns = (block.calls[name][own["call"]] for name in ("enter_ns", "exit_ns"))
    ends = {"key": own["key"], "is_send": own["is_send"], "clock": clock_of[own["rank"]], "peer": clock_of[own["peer"]]}
    return ends | {
        "time_ns": np.where(own["is_send"], own["post_ns"], exit_ns) - zero_ns,
        "took_ns": exit_ns - enter_ns,
    }


def find_differences(ends: Columns, team: Team) -> Columns:
    """For each two clocks and stretch of time: when `one` read `time_ns`, `other` was `ahead_ns` ahead of it, within
    `doubt_ns`. All workers get all rows, sorted by the clocks and the time."""
    worker = (ends["clock"] + ends["peer"]) % team.size if length(ends) else np.empty(0, np.int64)
    ends = concat(team.exchange([take(ends, worker == index) for index in range(team.size)]))
    rows = concat(team.share(_differences(_messages(ends)) if length(ends) else {}))
    return take(rows, np.lexsort([rows[name] for name in ("time_ns", "other", "one")])) if length(rows) else {}


def _messages(ends: Columns) -> Columns:
    sends, receives = take(ends, ends["is_send"]), take(ends, ~ends["is_send"])
    found = lookup(sends["key"], receives["key"])
    sends, receives = take(sends, found[found >= 0]), take(receives, found >= 0)
    outward = sends["clock"] < receives["clock"]
    return {
        "one": np.minimum(sends["clock"], receives["clock"]),
        "other": np.maximum(sends["clock"], receives["clock"]),
        "outward": outward,
        "time_ns": np.where(outward, sends["time_ns"], receives["time_ns"]),
        "flight_ns": receives["time_ns"] - sends["time_ns"],
        "took_ns": receives["took_ns"],
    }


def _differences(messages: Columns) -> Columns:
    if not length(messages):
        return {}
    order = np.lexsort([messages[name] for name in ("took_ns", "flight_ns", "time_ns", "other", "one")])
    messages = take(messages, order)
    starts = changes(messages["one"], messages["other"])
    pair, firsts = np.cumsum(starts) - 1, np.flatnonzero(starts)
    counts = np.bincount(pair)
    stretches = np.clip(counts // _MESSAGES_PER_STRETCH, 1, _STRETCHES)
    stretch = pair * _STRETCHES + (np.arange(len(pair)) - firsts[pair]) * stretches[pair] // counts[pair]
    order = np.lexsort((messages["flight_ns"], messages["outward"], stretch))
    quickest = order[changes(stretch[order], messages["outward"][order])]

    # Each stretch has its quickest message back, then its quickest one out; or only one of the two.
    begins = changes(stretch[quickest])
    back, out = take(messages, quickest[begins]), take(messages, quickest[np.roll(begins, -1)])
    both = out["outward"] & ~back["outward"]
    # A receive that waited long ended when its message came, so its bound is the tighter one.
    round_trip_ns, waited_ns = out["flight_ns"] + back["flight_ns"], out["took_ns"] + back["took_ns"]
    between_ns = out["flight_ns"] - round_trip_ns * ((back["took_ns"] + _QUICK_NS) / (waited_ns + 2 * _QUICK_NS))
    # A message that nobody waited for may have lain there for long. It only shows a clock that makes it seem early.
    alone_ns = np.where(out["took_ns"] > _QUICK_NS, out["flight_ns"], np.minimum(out["flight_ns"], 0))
    rows = take(out, slice(None), ("one", "other")) | {
        "time_ns": (out["time_ns"] + back["time_ns"]) / 2,
        "ahead_ns": np.where(both, between_ns, np.where(out["outward"], alone_ns, -alone_ns)),
        "doubt_ns": np.where(
            both, np.abs(round_trip_ns) + _QUICK_NS, _ONE_WAY_DOUBT_NS + np.abs(out["flight_ns"] - alone_ns)
        ),
    }
    pair = pair[quickest[begins]]
    return take(rows, both | (np.bincount(pair, both)[pair] == 0))
