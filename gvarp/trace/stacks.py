"""The sampled stacks that one file defines, and the names that the tracer found for their addresses."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .columns import Damaged
from .definitions import Definitions, Frame, PythonFrame, checked, parse_line

AnyFrame = Frame | PythonFrame

_STACK = re.compile(rb'\{"type":"stack","id":(\d{1,18}),')
_MALFORMED = (Damaged, KeyError, TypeError, ValueError)


class Function(NamedTuple):
    start: Frame
    size_bytes: int
    name: str  # mangled


class SourceLine(NamedTuple):
    frame: Frame
    file: str
    line: int


class Stacks:
    """A stack is a frame and its caller's stack, and 0 is the empty one. Only those that are asked for are parsed.

    A definition that is missing or damaged costs the samples that use it, and nothing else.
    """

    def __init__(self, definitions: Definitions) -> None:
        self._modules = definitions.modules
        self._codes: dict[int, tuple[str, str]] = {}
        self._names: list[Function | SourceLine] = []
        lines = {}
        for line in definitions.stack_lines:
            if found := _STACK.match(line):
                lines[int(found[1])] = line
                continue
            with suppress(*_MALFORMED):
                self._add(parse_line(line))
        self._first_ids = sorted(lines)
        self._lines = [lines[first] for first in self._first_ids]

    def _add(self, record: dict[str, Any]) -> None:
        if record["type"] == "code":
            self._codes[checked(record["id"], int)] = checked(record["function"], str), checked(record["file"], str)
            return
        frame = Frame(*self._modules[checked(record["module"], int)], checked(record["address"], int))
        if record["type"] == "function":
            self._names.append(Function(frame, checked(record["bytes"], int), checked(record["name"], str)))
        else:
            self._names.append(SourceLine(frame, checked(record["file"], str), checked(record["line"], int)))

    def names(self) -> Iterator[Function | SourceLine]:
        return iter(self._names)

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
                    return caller, PythonFrame(*self._codes[-owner], at)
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
