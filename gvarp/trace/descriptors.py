"""Keeps the trace's files open from tile to tile. On a parallel file system, every open asks the metadata server."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The kept descriptors lie above this number. So they never crowd out others, and a low limit simply keeps none.
_FIRST_KEPT = 1024


class Descriptors:
    """They are closed when this object goes."""

    def __init__(self) -> None:
        self._kept: dict[str | Path, int] = {}
        weakref.finalize(self, _close_all, self._kept)

    @contextmanager
    def opened(self, path: str | Path, keep: bool) -> Iterator[int]:
        if path in self._kept:
            yield self._kept[path]
            return
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if keep:
                with suppress(OSError):
                    self._kept[path] = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_KEPT)
            yield descriptor
        finally:
            os.close(descriptor)

    def read_into(self, room: memoryview, path: str | Path, offset: int, keep: bool) -> None:
        """Zeros stand for what is gone: a running job may have removed a part of --keep-last, or somebody the file."""
        if (descriptor := self._kept.get(path)) is not None:
            room = _fill(room, descriptor, offset)
        else:
            with suppress(FileNotFoundError), self.opened(path, keep) as descriptor:
                room = _fill(room, descriptor, offset)
        room[:] = bytes(len(room))


def _fill(room: memoryview, descriptor: int, offset: int) -> memoryview:
    """Returns what lies beyond the file's end."""
    while room and (count := os.preadv(descriptor, [room], offset)):
        room, offset = room[count:], offset + count
    return room


def _close_all(kept: dict[str | Path, int]) -> None:
    for descriptor in kept.values():
        os.close(descriptor)
