"""The sampled stacks that one file defines, and the names that the tracer found for their addresses."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .chunks import Chunk, read_payload
from .columns import Damaged
from .definitions import Frame, PythonFrame, checked, parse_line
from .files import Process

AnyFrame = Frame | PythonFrame

_STACK, _CODE = (re.compile(rb'(\{"type":"%s","id":(\d{1,18}),.*)' % kind) for kind in (b"stack", b"code"))
_NAME = re.compile(rb'(\{"type":"(?:function|line)","module":(\d{1,18}),(.*))')
_MALFORMED = (Damaged, KeyError, TypeError, ValueError)


class Function(NamedTuple):
    start: Frame
    size_bytes: int
    name: str  # mangled


class SourceLine(NamedTuple):
    frame: Frame
    file: str
    line: int


def _read_again(process: Process) -> bytes:
    """These definitions may take megabytes for each rank, so opening a file only notes where they are."""
    payloads, places = [], iter(process.stack_chunks)
    with suppress(OSError), open(process.path, "rb", buffering=0) as file:
        for offset, size, crc in zip(places, places, places, strict=True):
            with suppress(Damaged):
                payloads.append(read_payload(file.fileno(), Chunk(offset, 0, 0, size, crc, 0, 0, 0, 0, 0, 0)))
    return b"\n".join(payloads)


class Stacks:
    """A stack is a frame and its caller's stack, and 0 is the empty one. Only those that are asked for are parsed.

    A definition that is missing or damaged costs the samples that use it, and nothing else.
    """

    def __init__(self, process: Process) -> None:
        self._modules, self._text = process.modules, _read_again(process)
        lines = {int(first): line for line, first in _STACK.findall(self._text)}
        self._first_ids = sorted(lines)
        self._lines = [lines[first] for first in self._first_ids]
        self._codes = {int(code): line for line, code in _CODE.findall(self._text)}

    def names(self, seen: set[Hashable]) -> Iterator[Function | SourceLine]:
        """Those that are not in `seen`, which gains them. The ranks of a job mostly repeat each other."""
        for line, module, rest in _NAME.findall(self._text):
            if (key := (self._modules.get(int(module)), rest)) in seen:
                continue
            seen.add(key)
            with suppress(*_MALFORMED):
                record = parse_line(line)
                frame = Frame(*self._modules[int(module)], checked(record["address"], int))
                if record["type"] == "function":
                    yield Function(frame, checked(record["bytes"], int), checked(record["name"], str))
                else:
                    yield SourceLine(frame, checked(record["file"], str), checked(record["line"], int))

    def innermost(self, stack: int) -> tuple[int, AnyFrame] | None:
        """The caller's stack, which has a lower id, and the frame. None for a stack that is not defined."""
        index = bisect_right(self._first_ids, stack) - 1
        if index < 0:
            return None
        with suppress(*_MALFORMED, IndexError):
            record, place = parse_line(self._lines[index]), stack - self._first_ids[index]
            caller = stack - 1 if place else checked(record["caller"], int)
            owner, at = (checked(number, int) for number in record["frames"][place])
            if 0 <= caller < stack and at >= 0:
                if owner < 0:
                    code = parse_line(self._codes[-owner])
                    return caller, PythonFrame(checked(code["function"], str), checked(code["file"], str), at)
                return caller, Frame(*self._modules[owner], at) if owner else Frame("", "", 0)
        return None

    def frames(self, stack: int) -> list[AnyFrame]:
        """Outermost first. Empty unless the whole stack is defined."""
        frames = []
        while stack:
            if not (found := self.innermost(stack)):
                return []
            stack, frame = found
            frames.append(frame)
        return frames[::-1]
