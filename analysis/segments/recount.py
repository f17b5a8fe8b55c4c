"""Finds which transfers belong together where a pass begins in the middle of a run, and nobody has counted them.

Each end of a channel numbers its transfers from 0, so the two ends differ by some shift. Times bound it: nothing is
received before it is sent, and nobody leaves a barrier before everybody has entered. For collectives, that leaves one
shift. For messages, the largest is right, provided that the channel is empty at some moment. Where the times or the
sizes leave a doubt, the channel stays unmatched.
"""

from typing import NamedTuple

import numpy as np

from ...native import lib
from ...trace.columns import Columns, Ints
from ...trace.format import Role
from ..base.tables import Array, Floats, any_row, combine, concat, group, lookup, sums, take
from .transfers import UNCOUNTED, channel_of, end_of

_NO_BOUND = 1 << 40
_NOTABLE = 3  # fewer transfers on a channel are just those that the window's edges cut apart


class Certainty(NamedTuple):
    """By rank, how well the times are known."""

    clock_of: Ints
    doubt_ns: Floats  # of its clock against the job's
    complete_ns: Ints  # until when all of its posts are among the transfers


def recount(transfers: Columns, certainty: Certainty, most: int, absent: int) -> Columns:
    """Per end of a channel: its key `end`, `rank`, the `count` to begin at or UNCOUNTED, and whether it is `notable`.

    `transfers` has the first `most` of each end, with all ends of their channels. Each has key, ordinal, role, rank,
    peer, comm_shape, bytes, post_ns, done_ns and `meets` (no member leaves it early). `absent` ranks have no file.
    """
    channel = channel_of(transfers)
    end, keys = group(end_of(channel, transfers["rank"]))
    ends = take(transfers | {"channel": channel}, any_row(end, len(keys)), ("channel", "role", "rank", "peer"))
    ends |= {"end": keys, "notable": np.bincount(end) >= _NOTABLE, "count": np.full(len(keys), UNCOUNTED)}
    complete_ns = certainty.complete_ns[ends["rank"]]
    last = np.flatnonzero(transfers["ordinal"] == most - 1)
    complete_ns[end[last]] = np.minimum(complete_ns[end[last]], transfers["post_ns"][last])
    matcher = _Matcher(transfers, end, ends["rank"], complete_ns, certainty)

    is_message = ends["role"] != Role.COLLECTIVE.value
    others = take(ends, is_message) | {"rank": ends["peer"][is_message]}
    others["end"] = end_of(others["channel"] ^ 1, others["rank"])
    partner = np.full(len(keys), -1)
    partner[is_message] = lookup(keys, others["end"])
    receivers = np.flatnonzero((ends["role"] == Role.RECEIVE.value) & (partner >= 0))
    shift = matcher.message_shifts(partner[receivers], receivers)
    ends["count"][receivers], ends["count"][partner[receivers]] = shift, np.where(shift == UNCOUNTED, UNCOUNTED, 0)

    members = np.flatnonzero(~is_message)
    members = members[np.argsort(-ends["rank"][members], kind="stable")]
    comm, comms = group(ends["channel"][members])
    shift = matcher.collective_shifts(members[any_row(comm, len(comms))][comm], members)
    expected = transfers["comm_shape"][any_row(end, len(keys))][members] // 2
    whole = sums(comm, shift != UNCOUNTED, len(comms))[comm] >= np.maximum(
        np.minimum(expected, len(certainty.clock_of)) - absent, np.bincount(comm)[comm]
    )
    ends["count"][members] = np.where(whole, shift, UNCOUNTED)
    unseen = take(others, partner[is_message] < 0)
    return take(concat([ends, unseen]), slice(None), ("end", "rank", "count", "notable"))


class _Matcher:
    """Takes pairs of ends. A shift turns an ordinal of the second end into that of the first."""

    def __init__(self, transfers: Columns, end: Ints, ranks: Array, complete_ns: Ints, certainty: Certainty) -> None:
        order = np.lexsort((transfers["ordinal"], end))
        self._transfers, self._sizes = take(transfers, order), np.bincount(end)
        self._firsts = np.cumsum(self._sizes) - self._sizes
        self._complete_ns = complete_ns
        self._clock, self._doubt_ns = certainty.clock_of[ranks], certainty.doubt_ns[ranks]

    def _rows(self, ends: Ints) -> tuple[Ints, Ints]:
        """The transfers of these ends, one after another: each one's pair, and its row."""
        pair = np.repeat(np.arange(len(ends)), self._sizes[ends])
        before = np.cumsum(self._sizes[ends]) - self._sizes[ends]
        return pair, np.arange(len(pair)) + (self._firsts[ends] - before)[pair]

    def _largest_shifts(self, posters: Ints, waiters: Ints) -> Ints:
        """With which no waiter is done before its transfer was posted."""
        apart = self._clock[posters] != self._clock[waiters]
        error_ns = np.where(apart, self._doubt_ns[posters] + self._doubt_ns[waiters], 0) + lib.GV_CLOCK_ERROR_NS
        (post_pair, posts), (pair, rows) = self._rows(posters), self._rows(waiters)
        done_ns = self._transfers["done_ns"][rows] + np.minimum(error_ns, _NO_BOUND).astype(np.int64)[pair]
        bounds = (self._transfers["role"][rows] == Role.RECEIVE.value) | self._transfers["meets"][rows]
        bounds &= (done_ns < self._complete_ns[posters][pair]) & (error_ns < _NO_BOUND)[pair]
        pair, rows, done_ns = pair[bounds], rows[bounds], done_ns[bounds]
        order = np.lexsort((np.append(self._transfers["post_ns"][posts], done_ns), np.append(post_pair, pair)))
        posted = np.empty(len(order), np.int64)
        posted[order] = np.cumsum(order < len(posts))
        posted = posted[len(posts) :] - np.searchsorted(post_pair, pair)
        shifts = np.full(len(posters), _NO_BOUND)
        np.minimum.at(shifts, pair, posted - 1 - self._transfers["ordinal"][rows])
        return shifts

    def collective_shifts(self, references: Ints, members: Ints) -> Ints:
        largest, least = self._largest_shifts(references, members), -self._largest_shifts(members, references)
        return np.where(references == members, 0, np.where(largest == least, largest, UNCOUNTED))

    def message_shifts(self, senders: Ints, receivers: Ints) -> Ints:
        shifts, transfers = self._largest_shifts(senders, receivers), self._transfers
        (send_pair, sends), (pair, receives) = self._rows(senders), self._rows(receivers)
        wanted = combine(pair, transfers["ordinal"][receives] + shifts[pair])[: len(pair)]
        found = lookup(combine(send_pair, transfers["ordinal"][sends])[: len(sends)], wanted)
        met = (found >= 0) & (transfers["done_ns"][receives] < self._complete_ns[senders][pair])
        pair, sends, receives = pair[met], sends[found[met]], receives[met]
        other_size = sums(pair, transfers["bytes"][sends] != transfers["bytes"][receives], len(shifts)) > 0
        # A shift that only the clocks' error allows has most messages arrive before they were sent.
        in_time = sums(
            pair, np.where(transfers["done_ns"][receives] >= transfers["post_ns"][sends], 1, -1), len(shifts)
        )
        return np.where((in_time > 0) & ~other_size, shifts, UNCOUNTED)
