"""What each sample stands for: its function, its cause, and whether its thread works, waits or runs the loop."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...trace.columns import Columns, Ints
from ...trace.format import Kind, Whose
from ..base.tables import Floats, combine, group, length, sums
from ..read.job import Nodes
from .origins import Origin
from .places import places_of
from .reading import Reading, find_entries, is_idle_worker, is_loading, is_shutdown, of_worker, read
from .runtime import cause_of_call
from .tree import Tree

COLUMNS = ("rank", "time_ns", "span_ns", "stack", "tid", "whose", "blocked", "node")
Flags = NDArray[np.bool_]

_WAITING_KINDS = (Kind.COMM, Kind.POLL, Kind.WAIT, Kind.SETUP, Kind.IO)
# A main thread that runs or makes traced calls for less than this share of its time has left the loop to another.
_IDLE_SHARE = 0.02


class Labels:
    """The arrays go by row, and rows by rank and time. Names are looked up only once a question needs them."""

    def __init__(self, rows: Columns, tree: Tree, nodes: Nodes, with_lines: bool = True) -> None:
        self.rows = rows or {name: np.empty(0, np.int64) for name in COLUMNS}
        self._tree, self._nodes, self._with_lines = tree, nodes, with_lines
        self.seconds: Floats = self.rows["span_ns"] / 1e9
        self.running: Flags = self.rows["blocked"] == 0
        self.of_worker: Flags = self.rows["whose"] == Whose.WORKER
        self._keys, self.stack = np.unique(2 * self.rows["stack"] + self.of_worker, return_inverse=True)

    @cached_property
    def readings(self) -> list[Reading]:
        """By `stack`."""
        places, stacks = places_of(self._tree, self._with_lines), []
        for key in self._keys.tolist():
            stack = tuple(place for frame in self._tree.frames_of(key // 2) for place in places[frame])
            stacks.append(of_worker(stack) if key % 2 else stack)
        times_ns = sums(self.stack, self.rows["span_ns"] * (self.rows["whose"] == Whose.MAIN), len(stacks))
        entries = find_entries(zip(stacks, times_ns.tolist(), strict=True))
        return [read(stack, entries) for stack in stacks]

    @cached_property
    def paths(self) -> tuple[Ints, Ints]:
        """By `stack`, a number for its functions whatever their lines: for all, and down to the leading one."""
        numbers: dict[tuple[tuple[str, str], ...], int] = {}
        key_of = cache(lambda place: place.key)
        keys = ((tuple(map(key_of, reading.shown)), reading.depth) for reading in self.readings)
        pairs = [[numbers.setdefault(part, len(numbers)) for part in (whole, whole[:depth])] for whole, depth in keys]
        whole, cut = np.array(pairs, np.int64).reshape(-1, 2).T
        return whole, cut

    def _by_row(self, by_stack: Iterable[Any], kind: type = bool) -> NDArray[Any]:
        return np.array(list(by_stack), kind)[self.stack]

    @cached_property
    def function(self) -> Ints:
        """A script's top level has no functions, so its lines stand for them."""
        numbers: dict[tuple[str, str, int], int] = {}
        leads = (reading.lead for reading in self.readings)
        keys = ((*at.key, at.line * (at.function == "<module>")) for at in leads)
        return self._by_row((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)

    @cached_property
    def functions(self) -> int:
        return int(self.function.max(initial=-1)) + 1

    @cached_property
    def causes(self) -> tuple[Ints, list[str]]:
        """Each row's cause in the table of runtime frames or -1, and their names."""
        of_stacks = [reading.cause for reading in self.readings]
        of_nodes = [cause_of_call(node.name) if node.kind < Kind.KERNEL else "" for node in self._nodes.all]
        names = sorted({*of_stacks, *of_nodes} - {""})
        by_stack = self._by_row((names.index(cause) if cause else -1 for cause in of_stacks), np.int64)
        by_node = np.array([names.index(cause) if cause else -1 for cause in of_nodes])[self.rows["node"]]
        # A GPU's driver calls the C library's allocator too.
        weak = (by_stack < 0) | self._by_row(cause == "allocator" for cause in of_stacks)
        return np.where(weak & (by_node >= 0), by_node, by_stack), names

    @cached_property
    def waiting(self) -> Flags:
        """A running thread's native frames are taken a moment after its call, so where there are any, they decide."""
        in_call = self._nodes.are(*_WAITING_KINDS)[self.rows["node"]] & (self.causes[0] < 0)
        elsewhere = self.running & self._by_row(not r.shown[-1].is_python and not r.in_runtime for r in self.readings)
        return self._by_row(reading.waits for reading in self.readings) | (in_call & ~elsewhere)

    @cached_property
    def idle(self) -> Flags:
        """A worker that has been woken and waits for a core counts as running, though it is still where it slept."""
        return self.of_worker & self._by_row(is_idle_worker(reading.shown) for reading in self.readings)

    @cached_property
    def loading(self) -> Flags:
        return self.running & self._by_row(map(is_loading, self.readings))

    @cached_property
    def computing(self) -> Flags:
        return self.running & ~self.idle & ~self._by_row(is_shutdown(reading.shown) for reading in self.readings)

    @cached_property
    def in_program(self) -> Flags:
        return self._by_row(reading.lead.origin in (Origin.OWN, Origin.FRAMEWORK) for reading in self.readings)

    @cached_property
    def thread(self) -> Ints:
        return group(combine(self.rows["rank"], self.rows["tid"]))[0] if length(self.rows) else self.stack

    @cached_property
    def leading(self) -> Flags:
        """Of the thread that runs each rank's loop: the main one, unless that only waits for another."""
        rows = self.rows
        leading: Flags = rows["whose"] == Whose.MAIN
        active_s = self.seconds * ((self.running | (rows["node"] > 0)) & ~self.of_worker)
        all_s, main_s = (sums(rows["rank"], leading * seconds, 1) for seconds in (self.seconds, active_s))
        for rank in np.flatnonzero(main_s <= _IDLE_SHARE * all_s).tolist():
            own = slice(*rows["rank"].searchsorted([rank, rank + 1]))
            by_thread = sums(self.thread[own], active_s[own], 1)
            if by_thread.max() > _IDLE_SHARE * all_s[rank]:
                leading[own] = self.thread[own] == by_thread.argmax()
        return leading
