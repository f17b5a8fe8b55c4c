"""One process's profile, as the JSON readers leave it: unsorted events in a scratch database, which sorts and joins
them on disk."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..trace.definitions import Device
from ..trace.format import MAX_NAME_BYTES, Kind
from .nccl import Transfer, is_comm_kernel

_BATCH_ROWS = 1 << 13
_MAX_TIME_NS = 1 << 61
_MAX_DURATION_NS = 7 * 86_400 * 10**9
_MAX_COUNT = 1 << 55
NO_SHAPE = (0, 0, 0)

_SCHEMA = """
    CREATE TABLE host (start_ns, end_ns, thread, span, name, correlation, transfer);
    CREATE TABLE device (start_ns, duration_ns, kind, name, device, stream, correlation, bytes,
                         grid0, grid1, grid2, block0, block1, block2, transfer);
"""

# What a record of the wrong shape raises.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError)


class Span(IntEnum):
    """What a stretch of a host thread is. Of two with equal times, the lower holds the higher."""

    NOTE = 1  # only says what the launches inside it communicate
    REGION = 2
    OPERATOR = 3  # a region where the profile has no GPU work, unless it is inside another operator
    COMM = 4
    CALL = 5


class Profile:
    def __init__(self, source: Path, scratch: Path) -> None:
        self.source, self._scratch = source, scratch
        self.host = ""
        self.pid = 0
        self.command: list[str] = []
        self.rank, self.size = -1, 0
        self.unix_offset_ns = 0
        self.interpreted = False
        self.devices: dict[int, Device] = {}
        self.groups: dict[str, list[int]] = {}  # the members of each process group
        self.names: dict[str, int] = {}
        self.counts: Counter[Kind | Span] = Counter()
        self.malformed = 0
        self.thinned = False  # most events were taken out of it
        self.first_ns = _MAX_TIME_NS
        self.warnings: list[str] = []
        self._threads: dict[object, int] = {}
        self._pending: dict[str, list[Sequence[Any]]] = defaultdict(list)
        self.db: sqlite3.Connection
        with self.opened() as db:
            db.executescript(_SCHEMA)

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        """Only one profile is open at a time, however many ranks there are."""
        with closing(sqlite3.connect(self._scratch)) as self.db:
            self.db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536;")
            yield self.db
            self.commit()

    def insert(self, table: str, row: Sequence[Any]) -> None:
        rows = self._pending[table]
        rows.append(row)
        if len(rows) >= _BATCH_ROWS:
            self.commit()

    def commit(self) -> None:
        for table, rows in self._pending.items():
            self.db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
        self._pending.clear()
        self.db.commit()

    def discard(self) -> None:
        self._scratch.unlink()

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
        self._check(start_ns, end_ns)
        number = self._threads.setdefault(thread, len(self._threads))
        row = start_ns, end_ns, number, int(span), self._name(name), count(correlation), transfer and transfer.pack()
        self.insert("host", row)
        self.counts[span] += 1

    def add_device(
        self,
        kind: Kind,
        name: str,
        start_ns: int,
        end_ns: int,
        device: int | None,
        stream: int,
        correlation: int | None,
        size: int | None = 0,
        grid: Sequence[int] = NO_SHAPE,
        block: Sequence[int] = NO_SHAPE,
        transfer: Transfer | None = None,
    ) -> None:
        self._check(start_ns, end_ns)
        if kind == Kind.KERNEL and is_comm_kernel(name):
            kind = Kind.COMM_KERNEL
        numbers = [count(number) for number in (device, stream, correlation, size, *grid, *block)]
        if len(numbers) != 10:
            raise ValueError("a grid or a block has three sizes")
        row = start_ns, end_ns - start_ns, int(kind), self._name(name), *numbers, transfer and transfer.pack()
        self.insert("device", row)
        self.counts[kind] += 1

    def _check(self, start_ns: int, end_ns: int) -> None:
        # CUPTI and roctracer give time 0 to records that they could not complete.
        if not (0 < start_ns < _MAX_TIME_NS and 0 <= end_ns - start_ns < _MAX_DURATION_NS):
            raise ValueError("an impossible time")
        self.first_ns = min(self.first_ns, start_ns)

    def _name(self, name: str) -> int:
        return self.names.setdefault(name[:MAX_NAME_BYTES], len(self.names))


def count(number: Any) -> int:
    """A number that the format can hold; 0 for the unknown, which profilers write as -1, its unsigned twin or null."""
    return int(number) if number is not None and 0 <= number < _MAX_COUNT else 0


@lru_cache(maxsize=1 << 10)
def call_kind(name: str) -> Kind | None:
    """What a CUDA, HIP or c10d call is to the analysis; None for queries and the like, which stay in their gaps."""
    if name.startswith(("nccl", "c10d::")) or any(word in name for word in ("Launch", "Memcpy", "Memset")):
        return None if name.startswith("ncclGet") else Kind.LAUNCH
    if "Synchronize" in name:
        return Kind.WAIT
    return Kind.SETUP if any(word in name for word in ("alloc", "Alloc", "Free")) else None
