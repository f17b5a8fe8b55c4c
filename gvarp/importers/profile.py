"""One process's profile, as the readers leave it: unsorted events in scratch files."""

import struct
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..trace.columns import Columns
from ..trace.definitions import Device
from ..trace.format import MAX_NAME_BYTES, Kind
from .nccl import Transfer, operation_in
from .rows import Rows, select

_BUFFER_BYTES = 1 << 20
_MAX_TIME_NS = 1 << 61
_MAX_DURATION_NS = 7 * 86_400 * 10**9
_MAX_COUNT = 1 << 55
NO_SHAPE = (0, 0, 0)
SHAPE = ("grid0", "grid1", "grid2", "block0", "block1", "block2")
WHOLE_GRAPH = "CUDA graph "  # with its number, the name of a graph whose kernels the profile does not have

_HOST = ("start_ns", "end_ns", "span", "name", "transfer", "thread", "correlation")
_DEVICE = ("start_ns", "end_ns", "kind", "name", "transfer", "device", "stream", "correlation", "bytes", *SHAPE)
_pack_host, _pack_device = (struct.Struct(f"{len(names)}q").pack for names in (_HOST, _DEVICE))

Key = TypeVar("Key")


class Span(IntEnum):
    """What a stretch of a host thread is. Of two with equal times, the lower holds the higher."""

    NOTE = 1  # only says what the launches inside it communicate
    REGION = 2
    OPERATOR = 3  # a region where the profile has no GPU work, unless it is inside another operator
    COMM = 4
    CALL = 5


class Numbering(dict[Key, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Key) -> int:
        number = self[key] = len(self)
        return number


class Profile:
    def __init__(self, source: Path, scratch: Path) -> None:
        self.source, self.scratch = source, scratch
        self.host = ""
        self.pid = 0
        self.program = ""  # without its arguments, which may hold secrets
        self.rank, self.size = -1, 0
        self.launched_as: tuple[int, int] | None = None  # rank and size by its environment, which may be inherited
        self.unix_offset_ns = 0
        self.interpreted = False
        self.devices: dict[int, Device] = {}
        self.groups: dict[str, list[int]] = {}  # the members of each process group
        self.names: Numbering[str] = Numbering()
        self.transfers: Numbering[Transfer | None] = Numbering({None: 0})
        self.spans: Counter[int] = Counter()
        self.malformed = 0
        self.thinned = False  # most events were taken out of it
        self.first_ns = _MAX_TIME_NS
        self.warnings: list[str] = []
        self.host_rows = Rows(scratch.with_suffix(".host"), _HOST)
        self.device_rows = Rows(scratch.with_suffix(".device"), _DEVICE)
        self._threads: Numbering[object] = Numbering()
        self._host, self._device = bytearray(), bytearray()

    def add_host(
        self,
        span: Span,
        name: str,
        start_ns: int,
        end_ns: int,
        thread: object,
        correlation: int | None = 0,
        transfer: Transfer | None = None,
    ) -> None:
        self._host += _pack_host(
            start_ns,
            end_ns,
            span,
            self.names[name[:MAX_NAME_BYTES]],
            self.transfers[transfer],
            self._threads[thread],
            correlation if correlation and correlation < _MAX_COUNT else 0,
        )
        if len(self._host) > _BUFFER_BYTES:
            self.flush()

    def add_call(self, name: str, start_ns: int, end_ns: int, thread: object, correlation: int | None = 0) -> None:
        """A call of CUDA, HIP, NCCL, c10d or MPI."""
        if call_kind(name):
            self.add_host(Span.CALL, name, start_ns, end_ns, thread, correlation, _transfer_of_call(name))

    def add_device(
        self,
        kind: Kind,
        name: str,
        start_ns: int,
        end_ns: int,
        device: int | None,
        stream: int | None,
        correlation: int | None,
        size: int | None = 0,
        grid: Sequence[int] = NO_SHAPE,
        block: Sequence[int] = NO_SHAPE,
        transfer: Transfer | None = None,
    ) -> None:
        number, stated = self.names[name[:MAX_NAME_BYTES]], self.transfers[transfer]
        counts = device or 0, stream or 0, correlation or 0, size or 0, *grid, *block
        try:
            self._device += _pack_device(start_ns, end_ns, kind, number, stated, *counts)
        except struct.error:
            self._device += _pack_device(start_ns, end_ns, kind, number, stated, *map(count, counts))
        if len(self._device) > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        """Checks the events that were added, and writes them."""
        host, device = self._checked(self._host, _HOST), self._checked(self._device, _DEVICE)
        self.spans.update({span: rows for span, rows in enumerate(np.bincount(host["span"]).tolist()) if rows})
        self.host_rows.append(host)
        self.device_rows.append(device)
        self._host, self._device = bytearray(), bytearray()

    def _checked(self, packed: bytearray, names: Sequence[str]) -> Columns:
        block = np.frombuffer(packed, np.int64).reshape(-1, len(names))
        counts = block[:, 2:]
        counts[(counts < 0) | (counts >= _MAX_COUNT)] = 0
        start_ns, end_ns = block[:, 0], block[:, 1]
        # CUPTI and roctracer give time 0 to records that they could not complete.
        possible = (start_ns > 0) & (start_ns < _MAX_TIME_NS) & (start_ns <= end_ns)
        possible &= end_ns - start_ns < _MAX_DURATION_NS
        self.malformed += len(block) - int(possible.sum())
        self.first_ns = int(start_ns[possible].min(initial=self.first_ns))
        return select(dict(zip(names, block.T, strict=True)), possible)


def count(number: Any) -> int:
    """A number that the format can hold; 0 for the unknown, which profilers write as -1, its unsigned twin or null."""
    return int(number) if number is not None and 0 <= number < _MAX_COUNT else 0


@lru_cache(maxsize=1 << 10)
def call_kind(name: str) -> Kind | None:
    """What a call is to the analysis; None for queries and the like, which stay in their gaps."""
    if name.startswith("nccl"):
        if any(word in name for word in ("Init", "Split", "Destroy", "Finalize")):
            return Kind.SETUP
        return Kind.LAUNCH if operation_in(name) or "Group" in name else None
    if name.startswith("c10d::") or any(word in name for word in ("Launch", "Memcpy", "Memset")):
        return Kind.LAUNCH
    if name in ("MPI_Init", "MPI_Init_thread", "MPI_Finalize"):
        return Kind.SETUP
    if "Synchronize" in name or name.startswith("MPI_"):
        return Kind.WAIT
    return Kind.SETUP if any(word in name for word in ("alloc", "Alloc", "Free")) else None


@lru_cache(maxsize=1 << 10)
def _transfer_of_call(name: str) -> Transfer | None:
    return Transfer(operation_in(name)) if name.startswith("nccl") and operation_in(name) else None
