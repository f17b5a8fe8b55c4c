"""Reads one rank's dump of PyTorch's Flight Recorder, as pickle or JSON."""

import json
import pickle
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from ..errors import GvarpError
from ..trace.definitions import MAX_TIME_NS, PythonFrame
from ..trace.format import MAX_RANKS
from .jsonstream import open_text

T = TypeVar("T")

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
MAX_DUMP_BYTES = 256 << 20  # a dump of 20,000 operations with their stacks has about 10 MB
_MAX_FRAMES = 64
_HEAD_BYTES = 1 << 20


class BadDump(GvarpError):
    """This dump is of no use, though the other ranks' may be."""


class Record(NamedTuple):
    """One collective, send or receive."""

    group: str
    name: str  # such as 'nccl:all_reduce' or 'nccl:send 0->1'
    collectives: int  # how many its group had issued, up to and with this record
    is_message: bool
    created_ns: int
    completed: bool
    retired: bool  # PyTorch has let go of it, also where it failed
    stack: tuple[PythonFrame, ...]


class Counters(NamedTuple):
    """A group's last issued and last completed operation. Messages and collectives are numbered apart."""

    issued: int
    completed: int


@dataclass
class Dump:
    records: list[Record] = field(default_factory=list)  # oldest first
    whole: bool = False  # it has every operation since the process began
    members: dict[str, list[int]] = field(default_factory=dict)  # these three by group, where the dump tells
    titles: dict[str, str] = field(default_factory=dict)
    counters: dict[str, Counters] = field(default_factory=dict)
    largest_rank: int = -1


class _PlainData(pickle.Unpickler):
    """A pickle runs code only through the names that it imports, and a dump needs none."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise BadDump(f"names Python code ({module[:40]}.{name[:40]}), which no dump does and gvarp never runs")


def is_pickled_dump(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_PICKLE_START.match(file.read(2)) and re.search(b"pg_config|_seq_id", file.read(_HEAD_BYTES)))


def is_dump(head: str) -> bool:
    """Of JSON, by its beginning. A PyTorch profile has a `pg_config` too."""
    return bool(re.search(r'"(collective_seq_id|pg_status)"\s*:|"entries"\s*:\s*\[\s*],\s*"(nccl|pg)_', head))


def read_dump(path: Path) -> Dump:
    try:
        return _parse(_load(path))
    except BadDump as error:
        raise BadDump(f"{path} {error}") from error


def _load(path: Path) -> object:
    too_large = GvarpError(
        f"{path} is larger than {MAX_DUMP_BYTES >> 20} MiB, gvarp's limit for a dump. Lower TORCH_FR_BUFFER_SIZE."
    )
    if path.stat().st_size > MAX_DUMP_BYTES:
        raise too_large
    try:
        with path.open("rb") as file:
            if _PICKLE_START.match(file.peek(2)):
                return _PlainData(file).load()
        with open_text(path) as (text, _):
            if len(content := text.read(MAX_DUMP_BYTES + 1)) > MAX_DUMP_BYTES:
                raise too_large
            return json.loads(content, strict=False)
    except (GvarpError, OSError):
        raise
    except Exception as error:  # the unpickler may raise anything
        raise BadDump("is cut or damaged") from error


def _get(record: object, key: str, kind: type[T], default: T | None = None) -> T:
    value: Any = record.get(key, default) if isinstance(record, dict) else None
    if kind is list and type(value) is tuple:
        value = list(value)
    if kind is int and isinstance(value, str) and re.fullmatch("-?[0-9]{1,18}", value):
        value = int(value)  # JSON dumps quote some numbers
    if type(value) is not kind or (isinstance(value, int) and abs(value) >= MAX_TIME_NS):
        raise BadDump(f"has no usable `{key}`, so it is damaged or from a PyTorch before 2.4")
    return value


def _parse(content: object) -> Dump:
    dump, entries = Dump(), _get(content, "entries", list, [])
    for name, config in _get(content, "pg_config", dict, {}).items():
        listed = config.get("ranks") if isinstance(config, dict) else None
        if not isinstance(listed, list):
            listed = [int(number) for number in re.findall("[0-9]{1,9}", _get(config, "ranks", str))]
        ranks = [rank for rank in listed if type(rank) is int and rank >= 0]
        if max(ranks, default=0) >= MAX_RANKS or len(ranks) > MAX_RANKS:
            raise GvarpError(f"A dump is of a job with more than {MAX_RANKS:,} ranks, gvarp's limit.")
        dump.largest_rank = max([dump.largest_rank, *ranks])
        if name and isinstance(name, str):  # Gloo files every group under an empty name
            dump.members[name], dump.titles[name] = ranks, _get(config, "desc", str, "")
    groups: dict[int, str] = {}  # by the id that they have in this process
    stacks: dict[tuple[PythonFrame, ...], tuple[PythonFrame, ...]] = {}
    for entry in entries:
        group, title = (*_get(entry, "process_group", list), None, None)[:2]
        if not isinstance(group, str) or not isinstance(title, str):
            raise BadDump("has no usable `process_group`, so it is damaged")
        groups[_get(entry, "pg_id", int, -1)], dump.titles[group] = group, title
        stack = tuple(
            PythonFrame(_get(frame, "name", str), _get(frame, "filename", str), _get(frame, "line", int))
            for frame in _get(entry, "frames", list, [])[:_MAX_FRAMES]
        )
        record = Record(
            group,
            _get(entry, "profiling_name", str),
            max(_get(entry, "collective_seq_id", int), 0),
            _get(entry, "is_p2p", bool, False),
            max(_get(entry, "time_created_ns", int), 0),
            _get(entry, "state", str) == "completed",
            _get(entry, "retired", bool, False),
            stacks.setdefault(stack, stack),
        )
        dump.records.append(record)
    dump.whole = bool(entries) and _get(entries[-1], "record_id", int, -1) == len(entries) - 1
    dump.counters = _counters(_get(content, "pg_status", dict, {}), groups, list(dump.members))
    return dump


def _counters(statuses: dict[object, object], groups: dict[int, str], configured: list[str]) -> dict[str, Counters]:
    """The statuses go by ids that only records tie to groups. Both ids and numbered names count up as groups are made,
    so where there are as many of each, their order ties the rest."""
    by_id = {
        int(key): Counters(
            _get(status, "last_enqueued_collective", int), _get(status, "last_completed_collective", int)
        )
        for key, status in statuses.items()
        if isinstance(key, str) and re.fullmatch("[0-9]{1,18}", key)
    }
    if len(configured) == len(by_id) and all(re.fullmatch("[0-9]{1,18}", name) for name in configured):
        in_order = dict(zip(sorted(by_id), sorted(configured, key=int), strict=True))
        groups = in_order if groups.items() <= in_order.items() else groups
    return {groups[number]: counters for number, counters in by_id.items() if number in groups}
