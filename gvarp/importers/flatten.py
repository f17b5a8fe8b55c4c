"""Turns a profile's nested host events into the format's calls, which never overlap within a thread."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..trace.format import Kind
from .nccl import Transfer, operation_in, unpack
from .output import Output
from .profile import Profile, Span, call_kind

_SCHEMA = """
    CREATE INDEX device_by_correlation ON device (correlation);
    CREATE TABLE calls (enter_ns, exit_ns, thread, node, correlation, bytes, transfer);
    CREATE TABLE launches (correlation INTEGER PRIMARY KEY, node, enter_ns, exit_ns, transfer);
"""
# With each call, the first thing that it put on the device.
_EVENTS = """
    SELECT h.thread, h.span, h.name, h.start_ns, h.end_ns, h.correlation, h.transfer, d.kind, d.name, d.bytes
    FROM host h LEFT JOIN device d
        ON d.rowid = (SELECT min(rowid) FROM device WHERE correlation = h.correlation AND h.correlation > 0)
    WHERE h.span != ? ORDER BY h.thread, h.start_ns, h.end_ns DESC, h.span, h.rowid
"""


class _Open(NamedTuple):
    end_ns: int
    name: str


@dataclass
class _Thread:
    number: int
    free_ns: int = 0  # when its last call returned
    last_call: tuple[int, int, int] = (0, 0, 0)  # node, entry, return
    operator_end_ns: int = 0
    regions: list[_Open] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)  # until when which transfer is being launched


def flatten(profile: Profile, output: Output) -> None:
    """Fills the tables `calls` and `launches`. What a call calls in turn belongs to it."""
    profile.db.executescript(_SCHEMA)
    flattener = _Flattener(profile, output)
    on_gpu = any(isinstance(kind, Kind) for kind in profile.counts)
    for number, *event in profile.db.execute(_EVENTS, (Span.OPERATOR if on_gpu else 0,)):
        if number != flattener.thread.number:
            flattener.end_regions()
            flattener.thread = _Thread(number)
        flattener.add(*event)
    flattener.end_regions()
    profile.commit()


def transfer_of(own: str | None, around_launch: str | None, kernel: str) -> Transfer:
    """The best that is known of a communication kernel. Its name comes last: one kernel serves many operations."""
    text = own or around_launch
    return unpack(text) if text else Transfer(operation_in(kernel))


class _Flattener:
    def __init__(self, profile: Profile, output: Output) -> None:
        self._profile, self._output, self._names = profile, output, list(profile.names)
        self.thread = _Thread(-1)

    def add(
        self,
        span: int,
        name: int,
        start_ns: int,
        end_ns: int,
        correlation: int,
        transfer: str | None,
        launched_kind: int | None,
        launched_name: int,
        size: int | None,
    ) -> None:
        thread = self.thread
        self.end_regions(start_ns)
        if thread.notes:
            thread.notes = [note for note in thread.notes if note[0] > start_ns]
        if transfer and span != Span.COMM:
            thread.notes.append((end_ns, transfer))
        nested = start_ns < thread.free_ns and end_ns <= thread.free_ns
        if span >= Span.COMM:
            text = self._names[name]
            if not nested:
                kind = Kind.COMM if span == Span.COMM else call_kind(text)
                is_kernel = launched_kind in (Kind.KERNEL, Kind.COMM_KERNEL) and "Graph" not in text
                node = self._output.node(kind, text, self._names[launched_name] if is_kernel else "", self._region())
                # A call that outlasts its region, if only by rounding, pushes the region's end out.
                enter_ns = max(start_ns, thread.free_ns)
                thread.last_call = node, enter_ns, end_ns
                own = transfer if span == Span.COMM else None
                self._emit(enter_ns, end_ns, node, correlation if launched_kind else 0, size or 0, own)
            if launched_kind:
                # record_param_comms holds the annotation, and knows more.
                stated = thread.notes[0][1] if thread.notes else None
                self._profile.insert("launches", (correlation, *thread.last_call, stated))
        elif span != Span.NOTE and not nested and (span == Span.REGION or start_ns >= thread.operator_end_ns):
            if span == Span.OPERATOR:
                thread.operator_end_ns = end_ns
            region = self._output.region(self._names[name])
            thread.regions.append(_Open(end_ns, region))
            self._mark(start_ns, "region_begin", region)

    def end_regions(self, until_ns: int = 1 << 62) -> None:
        regions = self.thread.regions
        while regions and regions[-1].end_ns <= until_ns:
            end_ns, name = regions.pop()
            self._mark(end_ns, "region_end", name)

    def _region(self) -> str:
        return self.thread.regions[-1].name if self.thread.regions else ""

    def _mark(self, time_ns: int, what: str, region: str) -> None:
        time_ns = max(time_ns, self.thread.free_ns)
        self._emit(time_ns, time_ns, self._output.node(Kind.REGION, what, region, self._region()))

    def _emit(
        self, enter_ns: int, exit_ns: int, node: int, correlation: int = 0, size: int = 0, transfer: str | None = None
    ) -> None:
        self.thread.free_ns = exit_ns
        self._profile.insert("calls", (enter_ns, exit_ns, self.thread.number, node, correlation, size, transfer))
