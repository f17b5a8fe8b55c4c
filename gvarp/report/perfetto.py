"""Writes Perfetto's own trace format: slices on a tree of tracks, with times in whole ns.

The few protobuf messages are encoded here, which spares every user the protobuf runtime. Field numbers are those of
Perfetto's perfetto_trace.proto, and the tests read the result with the classes generated from it.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import BinaryIO

# TracePacket, TrackEvent, TrackDescriptor, DebugAnnotation and InternedData.
_PACKET, _TIMESTAMP, _SEQUENCE, _TRACK_EVENT, _INTERNED, _SEQUENCE_FLAGS, _TRACK_DESCRIPTOR = 1, 8, 10, 11, 12, 13, 60
_ANNOTATIONS, _TYPE, _NAME_ID, _TRACK = 4, 9, 10, 11
_UUID, _TRACK_NAME, _PARENT, _CHILD_ORDERING, _SIBLING_ORDER = 1, 2, 5, 11, 12
_INT_VALUE, _ANNOTATION_NAME, _STRING_ID = 4, 10, 17
_EVENT_NAMES, _STRING_VALUES, _ID, _TEXT = 2, 29, 1, 2
_SLICE_BEGIN, _SLICE_END = 1, 2
_STATE_CLEARED, _NEEDS_STATE = 1, 2
_EXPLICIT_ORDER = 3

Arguments = Mapping[str, int | str]


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


_small_varint = lru_cache(maxsize=1 << 12)(_varint)


def _number(field: int, value: int) -> bytes:
    return _small_varint(field << 3) + _varint(value)


def _nested(field: int, content: bytes) -> bytes:
    return _small_varint(field << 3 | 2) + _small_varint(len(content)) + content


def _text(field: int, text: str) -> bytes:
    return _nested(field, text.encode(errors="replace"))


@lru_cache(maxsize=1 << 12)
def _annotation(name: str, field: int, value: int) -> bytes:
    return _nested(_ANNOTATIONS, _text(_ANNOTATION_NAME, name) + _number(field, value))


@lru_cache(maxsize=1 << 12)
def _event(type_: int, track: int, name_id: int = 0) -> bytes:
    return _number(_TYPE, type_) + _number(_TRACK, track) + (_number(_NAME_ID, name_id) if name_id else b"")


class PerfettoWriter:
    """Slices of one track must nest. They may be written in any order, but those with equal times in the true one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._ids: dict[tuple[int, str], int] = {}
        self._new_texts = b""
        self._tracks = 0
        self.slices = 0
        self._trailer = _number(_SEQUENCE, 1) + _number(_SEQUENCE_FLAGS, _NEEDS_STATE)
        file.write(_nested(_PACKET, _number(_SEQUENCE, 1) + _number(_SEQUENCE_FLAGS, _STATE_CLEARED)))

    def track(self, name: str, parent: int = 0, order: int = 0) -> int:
        self._tracks += 1
        fields = _number(_UUID, self._tracks) + _text(_TRACK_NAME, name) + (_number(_PARENT, parent) if parent else b"")
        ordering = _number(_CHILD_ORDERING, _EXPLICIT_ORDER) + _number(_SIBLING_ORDER, order)
        self._packet(_nested(_TRACK_DESCRIPTOR, fields + ordering))
        return self._tracks

    def begin(self, track: int, time_ns: int, name: str, arguments: Arguments | None = None) -> None:
        event = _event(_SLICE_BEGIN, track, self._intern(_EVENT_NAMES, name))
        for key, value in (arguments or {}).items():
            if isinstance(value, str):
                event += _annotation(key, _STRING_ID, self._intern(_STRING_VALUES, value))
            else:
                event += _annotation(key, _INT_VALUE, value)
        interned, self._new_texts = self._new_texts and _nested(_INTERNED, self._new_texts), b""
        self._packet(_number(_TIMESTAMP, time_ns) + interned + _nested(_TRACK_EVENT, event))
        self.slices += 1

    def end(self, track: int, time_ns: int) -> None:
        self._packet(_number(_TIMESTAMP, time_ns) + _nested(_TRACK_EVENT, _event(_SLICE_END, track)))

    def _intern(self, table: int, text: str) -> int:
        """Kernel names run to thousands of characters, so each text is written once."""
        if (table, text) not in self._ids:
            self._ids[table, text] = len(self._ids) + 1
            self._new_texts += _nested(table, _number(_ID, len(self._ids)) + _text(_TEXT, text))
        return self._ids[table, text]

    def _packet(self, content: bytes) -> None:
        self._file.write(_nested(_PACKET, content + self._trailer))
