"""The parts in which `jsirun --keep-last` writes a process's events. Its .gvt file then holds only the definitions.

To readers, the parts continue that file: each begins at an offset of its own, far beyond any real file's end.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .format import PARTS_SUFFIX

FIRST_OFFSET = 1 << 62
_PART_BYTES = 1 << 32  # the tracer's parts are smaller
_MAX_DIGITS = 9


class Part(NamedTuple):
    number: int  # from 1, in the order of writing
    descriptor: int
    size: int

    @property
    def offset(self) -> int:
        return FIRST_OFFSET + self.number * _PART_BYTES


def _folder(path: str | Path) -> str:
    return (os.path.realpath(path) if os.path.islink(path) else str(path)) + PARTS_SUFFIX


@contextmanager
def open_parts(path: Path) -> Iterator[list[Part]]:
    """Oldest first. They stay readable meanwhile, even if the tracer removes them."""
    folder, names, parts = _folder(path), [], []
    with suppress(FileNotFoundError, NotADirectoryError):
        names = [name for name in os.listdir(folder) if name.isdecimal() and len(name) <= _MAX_DIGITS]
    with ExitStack() as stack:
        # The tracer removes the oldest and appends to the newest. In this order, what we find has no hole.
        for name in sorted(names, key=int, reverse=True):
            with suppress(FileNotFoundError):
                descriptor = stack.enter_context(open(os.path.join(folder, name), "rb", buffering=0)).fileno()
                parts.append(Part(int(name), descriptor, min(os.fstat(descriptor).st_size, _PART_BYTES - 1)))
        yield parts[::-1]


def locate(path: str | Path, offset: int) -> tuple[str | Path, int]:
    """The file that holds an offset of the process's file `path`, and the offset at which that one begins."""
    if offset < FIRST_OFFSET:
        return path, 0
    return os.path.join(_folder(path), str((offset - FIRST_OFFSET) // _PART_BYTES)), offset - offset % _PART_BYTES


def end_offset(path: Path) -> int:
    """It grows whenever the process writes."""
    with open_parts(path) as parts:
        return parts[-1].offset + parts[-1].size if parts else os.stat(path).st_size
