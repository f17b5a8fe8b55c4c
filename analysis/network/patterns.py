"""Sorts the calls that complete transfers by their pattern: the links that they depend on, and the size.

A link is a sending host and a receiving one. A call takes as long as its slowest link, so its time does not tell which
that was. Calls with different sets of links together do.
"""

import numpy as np

from ...native import call, lib
from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Role
from ..base.tables import any_row, combine, group, integer_sums, length, take
from ..read.job import Job
from ..read.round_trips import SCRAMBLE
from ..segments.category import Category
from ..segments.sweep import Tile

LOCAL = 0  # the pattern of calls that stay within their host
MEMBER = -1  # in place of a link's receiver: its sender is a member of a collective
SIZES = 64  # a kind is a collective function, or 0 for messages, times this; plus the logarithm of the size
LINK = ("pattern", "kind", "comm", "sender", "receiver", "awaited")  # the columns of a link

_MOST_CALLS = 1 << 14  # of one tile and group. Of more, a sample stands for the rest.
_MOST_LINKS = 64  # of one call. One that has more says nothing about any of them.
_EAGER_BYTES = 8192  # a shorter message is sent without waiting for the receiver
# A loop of polls goes through all its requests within this time. A failure before that means the message was not there.
_SWEEP_NS = 200_000


def scrambled(values: Ints) -> Ints:
    """Hashes whose sum tells one set from another."""
    values = values * SCRAMBLE
    return (values ^ (values >> 29)) * SCRAMBLE


def find_patterns(tile: Tile, job: Job) -> tuple[Columns, Columns]:
    """The calls, and the links of their patterns.

    A call has its pattern, host, end_ns, off_ns, is_collective, the `count` that it stands for, `time_ns` (its
    transfers took at least that long) and `slack_ns` (and at most that much longer). A link is `awaited` if the call
    cannot have ended before the data had crossed it. On a sound network, patterns of one `kind` take about equally
    long.
    """
    comm = tile.segments[Category.COMM]
    rows, stride = np.empty(length(comm), np.int64), np.empty(1, np.int64)
    rows = rows[: call(lib.gv_sample_transferring_calls, comm, _MOST_CALLS, SCRAMBLE, stride, rows)]
    calls = take(comm, rows, ("call", "rank", "node", "ready_ns", "end_ns", "off_ns"))
    links, count = _links_of(tile, calls["call"], job), len(rows)

    size = np.log2(integer_sums(links["row"], links["bytes"], count) + 256).astype(np.int64)
    is_collective = np.bincount(links["row"], links["receiver"] == MEMBER, count) > 0
    kind = (job.nodes.key[calls["node"]] * is_collective) // SIZES * SIZES + size
    started_ns = np.zeros(count, np.int64)
    np.maximum.at(started_ns, links["row"], links["started_ns"])

    codes, distinct = group(combine(links["row"], links["key"]))
    links = take(links, any_row(codes, len(distinct)))
    remote = np.bincount(links["row"], minlength=count)
    keys = integer_sums(links["row"], scrambled(links["key"]), count) * (remote <= _MOST_LINKS)
    pattern = np.where(remote > 0, (keys + scrambled(kind)) | 1, LOCAL)

    started_ns = np.where(remote > 0, started_ns, calls["ready_ns"])
    time_ns = np.maximum(calls["end_ns"] - calls["ready_ns"], 0)
    if Kind.POLL in job.nodes.kinds:
        receives = np.bincount(links["row"], links["awaited"], count) > 0
        time_ns = np.maximum(time_ns, (_last_missed_ns(tile, calls["call"], job) - started_ns) * receives)
    slack_ns = np.maximum(calls["end_ns"] - started_ns - time_ns, 0)

    links |= {"pattern": pattern[links["row"]], "kind": kind[links["row"]]}
    links["comm"] = links["key"] * (links["receiver"] == MEMBER)
    links = take(links, remote[links["row"]] <= _MOST_LINKS, LINK)
    table = {"pattern": pattern, "end_ns": calls["end_ns"], "count": np.repeat(stride, count)}
    table |= {"host": job.host_index[calls["rank"]], "is_collective": is_collective}
    return table | {"time_ns": time_ns, "slack_ns": slack_ns, "off_ns": calls["off_ns"]}, links


def _links_of(tile: Tile, calls: Ints, job: Job) -> Columns:
    """A row for each transfer between hosts that one of these rising calls completed. `row` says which call."""
    transfers, host_of = tile.transfers, job.host_index
    of_call, rows = np.zeros(length(tile.block.calls), bool), np.empty(length(transfers), np.int64)
    of_call[calls] = True
    rows = rows[: call(lib.gv_list_remote_transfers, transfers, of_call, host_of, job.size, rows)]
    own = take(transfers, rows, ("call", "role", "rank", "peer", "comm", "comm_shape", "bytes", "post_ns"))
    here, there = host_of[own["rank"]], host_of.take(own["peer"], mode="clip")
    sends, receives, meets = (own["role"] == role for role in (Role.SEND, Role.RECEIVE, Role.COLLECTIVE))
    row, crosses = calls.searchsorted(own["call"]), (own["peer"] >= 0) & (here != there)
    waits_for_data = np.bincount(row, receives & crosses, len(calls)) > 0
    may_block = (own["bytes"] >= _EAGER_BYTES) | ~waits_for_data[row]
    wanted = np.where(meets, own["comm_shape"] % 2 == 1, crosses & (receives | (sends & may_block)))
    sender, receiver = np.where(receives, there, here), np.where(meets, MEMBER, np.where(receives, here, there))
    links = {"row": row, "sender": sender, "receiver": receiver, "awaited": ~sends, "bytes": own["bytes"]}
    links["key"] = np.where(meets, own["comm"], combine(sender + 1, receiver + 1, sends))
    links["started_ns"] = np.maximum(own["post_ns"], tile.peers["post_ns"][rows])
    return take(links, wanted)


def _last_missed_ns(tile: Tile, rows: Ints, job: Job) -> Ints:
    """For a call that tests a request, the last moment at which its thread is known to have polled in vain; else 0."""
    calls = tile.block.calls
    is_poll = job.nodes.kind[calls["node"]] == Kind.POLL
    is_test = job.nodes.may_poll[calls["node"][rows]]
    missed_ns, threads = np.zeros(len(rows), np.int64), combine(calls["rank"], calls["thread"])
    for thread in np.unique(threads[rows[is_test]]):
        polls, tests = (
            np.flatnonzero(is_poll & (threads == thread)),
            np.flatnonzero(is_test & (threads[rows] == thread)),
        )
        if len(polls):
            before_ns = calls["enter_ns"][rows[tests]] - _SWEEP_NS
            last = calls["enter_ns"][polls].searchsorted(before_ns) - 1
            missed_ns[tests] = np.minimum(calls["exit_ns"][polls[last]], before_ns) * (last >= 0)
    return missed_ns
