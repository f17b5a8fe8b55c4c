"""Turns a profile's nested host events into the format's calls, which never overlap within a thread."""

import numpy as np

from ..trace.columns import Columns, Ints
from ..trace.format import Kind
from .output import Output
from .profile import Profile, Span, call_kind
from .rows import BATCH_ROWS, Index, Rows, map_distinct, select

_CALLS = ("enter_ns", "exit_ns", "thread", "node", "correlation", "bytes", "transfer")
_LAUNCHES = ("correlation", "node", "enter_ns", "exit_ns", "transfer")
_FOREVER_NS = 1 << 62


class Flattener:
    """Fills the tables `calls` and `launches`. What a call calls in turn belongs to it."""

    def __init__(self, profile: Profile, output: Output) -> None:
        self.profile, self.output, self.names = profile, output, list(profile.names)
        self.calls = Rows(profile.scratch.with_suffix(".calls"), _CALLS)
        self.launches = Rows(profile.scratch.with_suffix(".launches"), _LAUNCHES)

    def run(self) -> None:
        threads = self._in_order()
        launched = Index(self.profile.device_rows)
        for number, rows in threads:
            thread = _Thread(self, number)
            for first in range(0, len(rows), BATCH_ROWS):
                events = self.profile.host_rows.take(rows[first : first + BATCH_ROWS])
                device = self.profile.device_rows.take(launched.find(events["correlation"]))
                thread.add(events, device, is_last=first + BATCH_ROWS >= len(rows))

    def _in_order(self) -> list[tuple[int, Ints]]:
        """Each thread's rows by their start, the outer before the inner."""
        host = self.profile.host_rows
        (span,) = host.columns("span")
        rows = np.flatnonzero(span != Span.OPERATOR) if len(self.profile.device_rows) else np.arange(len(span))
        span = span[rows].astype(np.int8)
        thread, start_ns, end_ns = (host.columns(name)[0][rows] for name in ("thread", "start_ns", "end_ns"))
        order = np.lexsort((span, np.negative(end_ns, out=end_ns), start_ns, thread))
        sizes = np.bincount(thread)
        return list(enumerate(np.split(rows[order], sizes.cumsum()[:-1])))


def _running_maximum(first: int, values: Ints) -> Ints:
    """Before each of the values, and after the last."""
    return np.maximum.accumulate(np.concatenate(([first], values)))


class _Thread:
    """Takes a thread's events in batches, and remembers what one batch leaves to the next."""

    def __init__(self, owner: Flattener, number: int) -> None:
        self._owner, self._number = owner, number
        self._free_ns = self._operator_end_ns = self._written_ns = 0
        self._last_call = {name: np.zeros(1, np.int64) for name in ("node", "enter_ns", "exit_ns")}
        self._notes = {name: np.zeros(0, np.int64) for name in ("place", "end_ns", "transfer")}
        self._regions: list[tuple[int, str]] = []  # the open ones' ends and names

    def add(self, events: Columns, device: Columns, is_last: bool) -> None:
        """`device` has the first thing that each event put on the device."""
        span, start_ns, end_ns = events["span"], events["start_ns"], events["end_ns"]
        free_ns = _running_maximum(self._free_ns, end_ns * (span >= Span.COMM))  # when the calls so far had returned
        outer = (start_ns >= free_ns[:-1]) | (end_ns > free_ns[:-1])
        operators = outer & (span == Span.OPERATOR)
        operator_end_ns = _running_maximum(self._operator_end_ns, end_ns * operators)
        self._free_ns, self._operator_end_ns = int(free_ns[-1]), int(operator_end_ns[-1])

        begins = np.flatnonzero(outer & (span == Span.REGION) | operators & (start_ns >= operator_end_ns[:-1]))
        marks, regions = self._marks(events, begins, _FOREVER_NS if is_last else int(start_ns[-1]))
        # A call that outlasts its region, if only by rounding, pushes the region's end out.
        marks["enter_ns"] = marks["exit_ns"] = np.maximum(marks["time_ns"], free_ns[marks["place"]])

        places = np.flatnonzero(outer & (span >= Span.COMM))
        inside = marks["place"].searchsorted(places, "right")
        calls = self._calls(select(events, places), select(device, places), regions, inside)
        calls["enter_ns"] = np.maximum(start_ns[places], free_ns[places])

        order = np.argsort(np.concatenate((marks["place"], places)), kind="stable")
        rows = {
            name: np.concatenate((marks.get(name, np.zeros_like(marks["place"])), calls[name]))[order] for name in calls
        }
        reached_ns = _running_maximum(self._written_ns, rows["exit_ns"])
        rows["enter_ns"], rows["exit_ns"] = np.maximum(rows["enter_ns"], reached_ns[:-1]), reached_ns[1:]
        self._written_ns = int(reached_ns[-1])
        self._owner.calls.append(rows | {"thread": np.full(len(order), self._number)})

        holders = {name: np.concatenate((last, calls[name])) for name, last in self._last_call.items()}
        self._last_call = select(holders, slice(-1, None))
        launching = np.flatnonzero((span >= Span.COMM) & (device["kind"] > 0))
        launches = select(holders, places.searchsorted(launching, "right"))
        launches |= {"correlation": events["correlation"][launching], "transfer": self._noted(events, launching)}
        self._owner.launches.append(launches)

    def _marks(self, events: Columns, begins: Ints, until_ns: int) -> tuple[Columns, list[str]]:
        """The regions' beginnings and ends, each with the place of the event before which it goes; and the region
        that is open before the first of them, and after each."""
        output, names, stack = self._owner.output, self._owner.names, self._regions
        marks, regions = [], [stack[-1][1] if stack else ""]
        after = 0

        def end_regions(until_ns: int) -> None:
            while stack and stack[-1][0] <= until_ns:
                end_ns, name = stack.pop()
                regions.append(stack[-1][1] if stack else "")
                marks.append((after, end_ns, output.node(Kind.REGION, "region_end", name, regions[-1])))

        columns = (events[name][begins].tolist() for name in ("start_ns", "end_ns", "name"))
        for place, start_ns, end_ns, name in zip(begins.tolist(), *columns, strict=True):
            end_regions(start_ns)
            region, after = output.region(names[name]), place + 1
            stack.append((end_ns, region))
            regions.append(region)
            marks.append((place, start_ns, output.node(Kind.REGION, "region_begin", region, region)))
        end_regions(until_ns)
        earliest, time_ns, node = np.array(marks, np.int64).reshape(-1, 3).T
        places = np.maximum.accumulate(np.maximum(earliest, events["start_ns"].searchsorted(time_ns)))
        return {"place": places, "time_ns": time_ns, "node": node}, regions

    def _calls(self, events: Columns, device: Columns, regions: list[str], inside: Ints) -> Columns:
        names, output = self._owner.names, self._owner.output
        distinct = list(dict.fromkeys(regions))
        numbers = {region: number for number, region in enumerate(distinct)}

        def node(is_comm: bool, name: int, kernel: int, region: int) -> int:
            kind = Kind.COMM if is_comm else call_kind(names[name])
            detail = names[kernel - 1] if kernel and "Graph" not in names[name] else ""
            return output.node(kind, names[name], detail, distinct[region])

        is_comm, kernel = events["span"] == Span.COMM, (device["name"] + 1) * (device["kind"] == Kind.KERNEL)
        region = np.array([numbers[name] for name in regions])[inside]
        return {
            "exit_ns": events["end_ns"],
            "node": map_distinct(node, is_comm, events["name"], kernel, region),
            "correlation": device["correlation"],
            "bytes": device["bytes"],
            "transfer": events["transfer"] * is_comm,
        }

    def _noted(self, events: Columns, launching: Ints) -> Ints:
        """The transfer that the outermost event around each launch states, as that one knows most."""
        places = np.flatnonzero((events["transfer"] > 0) & (events["span"] != Span.COMM))
        new = select(events, places) | {"place": places}
        notes = {name: np.concatenate((still_open, new[name])) for name, still_open in self._notes.items()}
        first = np.maximum.accumulate(notes["end_ns"]).searchsorted(events["start_ns"][launching], "right")
        around = np.append(notes["place"], BATCH_ROWS)[first] <= launching
        self._notes = select(notes, notes["end_ns"] > events["start_ns"][-1])
        self._notes["place"][:] = -1
        return np.append(notes["transfer"], 0)[first] * around
