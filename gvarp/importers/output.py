"""Collects one rank's rows, which come one at a time and in time order, for the trace writer."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from ..trace.columns import Columns
from ..trace.definitions import Properties
from ..trace.format import COLUMNS, SUFFIX, Kind, Table
from ..trace.writer import TraceWriter

FLUSH_ROWS = 1 << 14
MAX_REGION_NAMES = 4096  # each is a node of the graph, so names that never repeat must not pile up
OTHER_REGIONS = "(other regions)"

_STEP_NUMBER = re.compile(
    r"#\d+\b|(?:(?<=step)|(?<=iter)|(?<=iteration)|(?<=batch)|(?<=epoch))[ _:=-]*\d+\b|(?<=, )(?:op_id|seq) = \d+", re.I
)


@lru_cache(maxsize=MAX_REGION_NAMES)
def region_name(text: str) -> str:
    """Without step numbers, which would make every step a workload of its own. `layer 3` keeps its number."""
    return _STEP_NUMBER.sub("", text).rstrip(", ") or text


def member_runs(ranks: Sequence[int]) -> list[tuple[int, int, int]]:
    """Ranks as the format's runs of first, count and stride."""
    runs: list[tuple[int, int, int]] = []
    for rank in ranks:
        first, count, stride = runs[-1] if runs else (0, 0, 0)
        if count == 1 or (count and rank == first + count * stride):
            runs[-1] = first, count + 1, (rank - first) // count
        else:
            runs.append((rank, 1, 1))
    return runs


@dataclass(slots=True)
class Operation:
    """A row of the operations table. It may be changed until it is written."""

    role: int
    comm: int = 0
    peer: int = -1
    tag: int = 0
    bytes: int = 0
    request_back: int = 0
    request_thread: int = 0


@dataclass
class _Rows:
    calls: list[tuple[int, int, int]] = field(default_factory=list)
    operations: list[tuple[int, Operation]] = field(default_factory=list)
    counters: list[tuple[int, ...]] = field(default_factory=list)


class Output:
    def __init__(self, directory: Path, properties: Properties, interpreted: bool = False) -> None:
        self.writer = TraceWriter(directory, properties)
        # Containers give many ranks the same host name and pid.
        self.writer.path = self.writer.path.rename(directory / f"{properties.run}.{properties.rank}{SUFFIX}")
        self.node = cache(self._node)
        self.rank = properties.rank
        self.rows = self.flushes = 0
        self._interpreted = interpreted
        self._threads: dict[int, _Rows] = defaultdict(_Rows)
        self._device: list[Sequence[int]] = []
        self._regions: set[str] = set()

    def region(self, name: str) -> str:
        """The name under which a region is recorded."""
        if name not in self._regions and len(self._regions) >= MAX_REGION_NAMES:
            if OTHER_REGIONS not in self._regions:
                self.writer.warn(f"there are over {MAX_REGION_NAMES} region names; the rest are {OTHER_REGIONS}.")
            name = OTHER_REGIONS
        self._regions.add(name)
        return name

    def _node(self, kind: Kind, name: str, detail: str = "", region: str = "") -> int:
        interpreted = self._interpreted and kind < Kind.KERNEL
        keys: dict[str, str | bool] = {"detail": detail, "region": region, "interpreted": interpreted}
        return self.writer.node(kind, name, (), **{key: value for key, value in keys.items() if value})

    def call(
        self,
        thread: int,
        enter_ns: int,
        exit_ns: int,
        node: int,
        operations: Sequence[Operation] = (),
        counted: Sequence[int] = (),
    ) -> None:
        """`counted` is what the counters counted in the gap before the call."""
        rows = self._threads[thread]
        rows.operations += [(len(rows.calls), operation) for operation in operations]
        if counted:
            rows.counters.append((len(rows.calls), *counted))
        rows.calls.append((enter_ns, exit_ns, node))
        self.rows += 1

    def device(self, row: Sequence[int]) -> None:
        """`row` has the device table's columns, in order."""
        self._device.append(row)
        self.rows += 1

    def flush(self) -> None:
        """Writes all threads and the device together, as the analysis reads a large rank by stretches of its file."""
        names = [column.name for column in fields(Operation)]
        for thread, rows in self._threads.items():
            operations = [(call, *(getattr(operation, name) for name in names)) for call, operation in rows.operations]
            self.writer.write_calls(
                _columns(rows.calls, ("enter_ns", "exit_ns", "node")),
                _columns(operations, ("call", *names)),
                counters=_columns(rows.counters, COLUMNS[Table.COUNTERS]),
                thread=thread,
            )
        if self._device:
            self.writer.write_device(_columns(self._device, COLUMNS[Table.DEVICE]))
        self._threads.clear()
        self._device.clear()
        self.rows, self.flushes = 0, self.flushes + 1

    def close(self) -> None:
        self.flush()
        self.writer.close()


def _columns(rows: Sequence[Sequence[int]], names: Sequence[str]) -> Columns:
    return dict(zip(names, np.ascontiguousarray(np.array(rows, np.int64).T), strict=False))
