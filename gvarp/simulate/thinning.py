"""Writes a simulated rank's calls as a thinned process does: as sums, and as windows before round times of day."""

import numpy as np

from ..trace.columns import Columns, Ints
from ..trace.definitions import Properties
from ..trace.format import TAG_BITS, Kind, Role, Total
from ..trace.writer import TraceWriter

_SLICES_PER_WINDOW, _WINDOW_CALLS = 320, 200
_LONGEST_ROW_SLICES = 100  # an edge that takes little time gets a row this seldom
_TIMES_BY_KIND = {"comm_ns": Kind.COMM, "io_ns": Kind.IO, "setup_ns": Kind.SETUP}


def _firsts(*keys: Ints) -> Ints:
    """The rows at which one of the keys changes."""
    return np.flatnonzero(np.any([np.diff(key, prepend=key[:1] - 1) != 0 for key in keys], axis=0))


def _lasts(firsts: Ints, rows: int) -> Ints:
    return np.append(firsts[1:], rows) - 1


class Thinner:
    """Takes one thread's calls in pieces, as `TraceWriter.write_calls` does. Each request must end within its piece."""

    def __init__(self, writer: TraceWriter, properties: Properties, slice_ns: int) -> None:
        self._writer, self._slice_ns, self._unix_offset_ns = writer, slice_ns, properties.unix_offset_ns
        self._exit_ns = self._node = self._operations = self._calls = 0
        self._counts: dict[int, int] = {}  # by channel
        writer.update_process(thinned_ns=properties.start_ns)

    def write(self, calls: Columns, kinds: Ints, operations: Columns, samples: Columns | None) -> None:
        """`kinds` are the calls' own."""
        before_ns = np.append(self._exit_ns or calls["enter_ns"][0], calls["exit_ns"][:-1])
        calls = calls | {"gap_ns": calls["enter_ns"] - before_ns, "previous": np.append(self._node, calls["node"][:-1])}
        calls |= {"duration_ns": calls["exit_ns"] - calls["enter_ns"], "off_ns": 0 * before_ns}
        calls["call"] = self._calls + 1 + np.arange(len(before_ns))
        operations = operations | {"ordinal": self._ordinals(operations)}
        slices = self._slices(calls, kinds, samples)
        sent = (operations["role"] <= Role.POST_OTHER) & (operations["role"] % 4 != Role.RECEIVE)
        row = slices["time_ns"].searchsorted(calls["exit_ns"][operations["call"]])
        slices["sent_bytes"] = np.bincount(row, operations["bytes"] * sent, len(slices["time_ns"]))
        self._writer.write_sums(slices, self._passes(calls), self._totals(calls, operations))
        self._write_windows(calls, operations)
        self._exit_ns, self._node = int(calls["exit_ns"][-1]), int(calls["node"][-1])
        self._calls += len(before_ns)
        self._operations += len(operations["call"])

    def _ordinals(self, operations: Columns) -> Ints:
        role, begins = (operations["role"] - 1) % 4 + 1, operations["role"] <= Role.POST_OTHER
        route = (operations["peer"] << TAG_BITS | operations["tag"] % (1 << TAG_BITS)) * (role != Role.COLLECTIVE)
        channels, ordinals = (
            np.where(begins & (role != Role.OTHER), route << 2 | role, 0),
            np.zeros(len(role), np.int64),
        )
        for channel in np.unique(channels[channels != 0]).tolist():
            rows, before = np.flatnonzero(channels == channel), self._counts.get(channel, 0)
            ordinals[rows], self._counts[channel] = before + 1 + np.arange(len(rows)), before + len(rows)
        return ordinals

    def _slices(self, calls: Columns, kinds: Ints, samples: Columns | None) -> Columns:
        """Also sets the calls' `off_ns`."""
        # Gaps and calls take turns in these, as in a sample's `boundary`.
        end_ns = np.column_stack([calls["enter_ns"], calls["exit_ns"]]).ravel()
        part_ns = np.column_stack([calls["gap_ns"], calls["duration_ns"]]).ravel()
        kind, is_long = np.column_stack([0 * kinds, kinds]).ravel(), part_ns >= self._slice_ns
        firsts = _firsts(end_ns // self._slice_ns, np.cumsum(is_long | np.roll(is_long, 1)))
        by_part = {name: part_ns * (kind == own) for name, own in _TIMES_BY_KIND.items()} | {"span_ns": part_ns}
        slices = {name: np.add.reduceat(values, firsts) for name, values in by_part.items()}
        slices |= {"time_ns": end_ns[_lasts(firsts, len(end_ns))], "cpu": np.full(len(firsts), -1)}
        slices["pause_ns"] = np.maximum.reduceat(part_ns, firsts)
        if samples and len(samples["boundary"]):
            samples = dict(zip(samples, np.broadcast_arrays(*samples.values()), strict=True))
            row, in_gap = firsts.searchsorted(samples["boundary"], "right") - 1, samples["boundary"] % 2 == 0
            queue_ns = np.maximum(samples["queue_ns"], 0)
            asleep_ns = np.maximum(samples["span_ns"] - samples["cpu_ns"] - queue_ns, 0) * (samples["sleeps"] > 0)
            amounts = {"queue_ns": queue_ns * in_gap, "queue_in_calls_ns": queue_ns * ~in_gap}
            amounts |= {"asleep_ns": asleep_ns * in_gap, "asleep_in_calls_ns": asleep_ns * ~in_gap}
            amounts |= {name: samples.get(name, 0 * row) for name in ("minor_faults", "major_faults")}
            slices |= {name: np.bincount(row, values, len(firsts)).astype(np.int64) for name, values in amounts.items()}
            timed = samples["reference_ps"] > 0
            logarithms = np.bincount(row[timed], np.log(samples["reference_ps"][timed]), len(firsts))
            readings = np.bincount(row[timed], minlength=len(firsts))
            slices["reference_ps"] = np.rint(np.exp(logarithms / np.maximum(readings, 1)) * (readings > 0))
            slices["cpu"][row] = samples["cpu"]
            calls["off_ns"][samples["boundary"][in_gap] // 2] = (queue_ns + asleep_ns)[in_gap]
        return {name: values[slices["span_ns"] > 0] for name, values in slices.items()}

    def _passes(self, calls: Columns) -> Columns:
        """Of the edges that are passed equally often, the one that takes the most time is a beat."""
        edges, edge, counts = np.unique(calls["previous"] << 32 | calls["node"], False, True, True)
        time_ns = np.bincount(edge, calls["gap_ns"] + calls["duration_ns"])
        order = np.lexsort((-time_ns, counts))
        is_beat = np.zeros(len(edges), bool)
        is_beat[order[_firsts(counts[order])]] = True
        is_beat &= counts > 1
        slices = np.clip(time_ns.sum() / np.maximum(2 * time_ns, 1), 1, _LONGEST_ROW_SLICES)
        interval_ns = (self._slice_ns * np.where(is_beat, 0.5, slices)).astype(np.int64)
        order = np.argsort(edge, kind="stable")
        calls, edge = {name: values[order] for name, values in calls.items()}, edge[order]
        firsts = _firsts(edge, calls["exit_ns"] // interval_ns[edge])
        lasts = _lasts(firsts, len(edge))
        calls["off_ns"] = np.minimum(calls["off_ns"], calls["gap_ns"])
        passes = {name: np.add.reduceat(calls[name], firsts) for name in ("gap_ns", "duration_ns", "off_ns")}
        passes |= {name: calls[name][lasts] for name in ("previous", "node", "call")} | {"count": lasts + 1 - firsts}
        passes["calls"] = passes["call"] - calls["call"][firsts]
        passes |= {"time_ns": calls["exit_ns"][lasts], "last_ns": calls["duration_ns"][lasts]}
        passes["span_ns"] = passes["time_ns"] - (calls["enter_ns"] - calls["gap_ns"])[firsts]
        return passes | {"beat": is_beat[edge[firsts]]}

    def _totals(self, calls: Columns, operations: Columns) -> Columns:
        ends = np.flatnonzero((operations["role"] <= Role.OTHER) | (operations["role"] == Role.COMPLETE))
        posts = ends - operations["request_back"][ends] * (operations["role"][ends] == Role.COMPLETE)
        source, node = (calls["node"][operations["call"][rows]] for rows in (ends, posts))
        edges, edge, counts = np.unique(source * (ends != posts) << 32 | node, False, True, True)
        size = np.bincount(edge, operations["bytes"][posts]).astype(np.int64)
        totals = {"source": edges >> 32, "node": edges & 0xFFFFFFFF, "count": counts, "bytes": size}
        totals |= {"kind": 0 * size + Total.TRANSFERS, "comm": 0 * size}
        collectives = {"kind": Total.COLLECTIVES, "comm": 1, "count": self._counts.get(Role.COLLECTIVE, 0)}
        totals = {name: np.append(values, collectives.get(name, 0)) for name, values in totals.items()}
        return totals | {"time_ns": calls["exit_ns"][-1:], "span_ns": np.zeros(1, np.int64)}

    def _write_windows(self, calls: Columns, operations: Columns) -> None:
        ends = _firsts((calls["exit_ns"] + self._unix_offset_ns) // (_SLICES_PER_WINDOW * self._slice_ns))[1:].tolist()
        if not self._exit_ns:
            ends.insert(
                0, min([_WINDOW_CALLS, len(calls["node"]), *ends])
            )  # with the first collectives, for the clocks
        for before, end in zip([0, *ends], ends, strict=False):
            if (first := max(end - _WINDOW_CALLS, before)) == end:
                continue
            low, high = operations["call"].searchsorted([first, end]).tolist()
            own = {name: values[low:high] for name, values in operations.items()}
            window = {name: calls[name][first:end] for name in ("enter_ns", "exit_ns", "node")}
            self._writer.write_calls(window, own | {"call": own["call"] - first}, window_at=self._operations + low)
