"""The stacks of several processes, numbered for the whole job."""

from collections.abc import Hashable

import numpy as np

from ...trace.columns import Ints
from ...trace.definitions import Frame
from ...trace.stacks import AnyFrame, Function, SourceLine, Stacks

_MAX_DEPTH = 512  # the tracer writes no deeper ones


class Tree:
    """A stack is a frame and its caller's stack, and 0 is the empty one. Numbers go by first appearance."""

    def __init__(self) -> None:
        self.frames: dict[AnyFrame, int] = {}
        self._stacks: dict[tuple[int, int], int] = {}
        self._links: list[tuple[int, int]] = [(0, 0)]
        self.functions: set[Function] = set()
        self.lines: dict[Frame, SourceLine] = {}

    def _stack(self, caller: int, frame: AnyFrame) -> int:
        link = caller, self.frames.setdefault(frame, len(self.frames))
        if link not in self._stacks:
            self._stacks[link] = len(self._links)
            self._links.append(link)
        return self._stacks[link]

    def adopt(self, stacks: Stacks, wanted: list[int], seen_names: set[Hashable]) -> Ints:
        """The numbers here of one file's stacks; 0 for one that the file does not define."""
        for name in stacks.names(seen_names):
            if isinstance(name, Function):
                self.functions.add(name)
            else:
                self.lines[name.frame] = name
        known = {0: 0}
        for stack in wanted:
            new: list[tuple[int, AnyFrame]] = []
            while stack not in known and len(new) < _MAX_DEPTH and (found := stacks.innermost(stack)):
                new.append((stack, found[1]))
                stack = found[0]
            for inner, frame in reversed(new if stack in known else []):
                known[inner], stack = self._stack(known[stack], frame), inner
        return np.array([known.get(stack, 0) for stack in wanted], np.int64)

    def merge(self, other: "Tree") -> Ints:
        """The numbers here of all the other tree's stacks."""
        self.functions |= other.functions
        self.lines |= other.lines
        frames, numbers = list(other.frames), [0]
        for caller, frame in other._links[1:]:
            numbers.append(self._stack(numbers[caller], frames[frame]))
        return np.array(numbers, np.int64)

    def frames_of(self, stack: int) -> list[int]:
        """Their numbers in `frames`, outermost first."""
        frames: list[int] = []
        while stack and len(frames) < _MAX_DEPTH:
            stack, frame = self._links[stack]
            frames.append(frame)
        return frames[::-1]
