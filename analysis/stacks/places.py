"""From a frame to the functions, files and lines that it stands for."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from typing import Any, NamedTuple

from ...trace.definitions import Frame, Location, PythonFrame
from ...trace.short_names import short_name
from ...trace.stacks import Function
from ...trace.symbols import demangle, resolve_inlined
from .origins import Origin, is_system_header, origin_of_module, origin_of_script
from .tree import Tree

GENERATED = "[generated code]"

_OF_FORTRAN = re.compile(r"MAIN__$|__\w+_MOD_|\w+_mp_\w+_$|_Q[MQ]")
_GLIBC_ALIAS = re.compile(r"^__libc_(?!start)|^c(?=free$)|(?<=[a-z\d])f(64|32x)$")


class Place(NamedTuple):
    function: str  # as its author wrote it; without a symbol, the name of its library
    file: str  # the whole path where that is known; or empty
    line: int
    origin: Origin
    full_name: str = ""  # with templates and arguments, or in Python with its class; empty without a symbol
    module: str = ""
    is_python: bool = False

    @property
    def is_named(self) -> bool:
        """False for code without a symbol, and for a comprehension or a script's top level."""
        return not self.function.startswith("<") if self.is_python else bool(self.full_name)

    @property
    def key(self) -> tuple[str, str]:
        """What tells functions apart. The methods of Python's classes often share a name, such as `forward`."""
        return self.full_name if self.is_python else self.function, os.path.basename(self.file)

    def as_json(self) -> dict[str, Any]:
        return {"function": self.function, "file": os.path.basename(self.file) or None, "line": self.line or None}


def places_of(tree: Tree, with_lines: bool = True) -> list[tuple[Place, ...]]:
    """By frame: its function, and then those that were inlined into it."""
    native = [frame for frame in tree.frames if isinstance(frame, Frame)]
    recorded = _recorded(tree, native)
    # Only the program's own lines are worth reading its binaries for, unless the trace lacks a name.
    wanted = [frame for frame in native if _needs_binary(origin_of_module(frame.path), frame in recorded)]
    located: dict[Frame, tuple[Location, ...]]
    located = {frame: (at._replace(function=demangle(at.function)),) for frame, at in recorded.items()}
    located |= resolve_inlined(wanted if with_lines else [], recorded)
    fortran = {frame.path for frame, places in located.items() if _OF_FORTRAN.match(places[0].function)}
    return [
        (_python_place(frame),)
        if isinstance(frame, PythonFrame)
        else tuple(_place(frame, at, frame.path in fortran) for at in located.get(frame, (Location(),)))
        for frame in tree.frames
    ]


def _needs_binary(origin: Origin, has_name: bool) -> bool:
    return origin == Origin.OWN or (origin == Origin.EXTENSION and not has_name)


def _python_place(frame: PythonFrame) -> Place:
    function = frame.function.rpartition(".")[2] or frame.function
    return Place(function, frame.file, frame.line, origin_of_script(frame.file), frame.function, is_python=True)


def _place(frame: Frame, at: Location, has_fortran: bool) -> Place:
    if not frame.path:
        return Place(GENERATED, "", 0, Origin.SYSTEM)
    origin = Origin.SYSTEM if is_system_header(at.file) else origin_of_module(frame.path)
    function = short_name(at.function, at.file) or os.path.basename(frame.path)
    if has_fortran and at.function and not at.file:
        function = function.rstrip("_") or function
    if origin == Origin.SYSTEM:
        function = _GLIBC_ALIAS.sub("", function)
    if origin == Origin.OWN and function.startswith(("std::", "__gnu_cxx::")):
        origin = Origin.SYSTEM
    return Place(function, at.file, at.line, origin, at.function, frame.path)


def _recorded(tree: Tree, frames: list[Frame]) -> dict[Frame, Location]:
    """What any rank's tracer found. Hosts may have one binary at different paths."""
    functions: defaultdict[str, list[Function]] = defaultdict(list)
    for function in sorted(tree.functions, key=lambda function: (function.start.offset, function)):
        functions[function.start.build_id or function.start.path].append(function)
    lines = {(frame.build_id or frame.path, frame.offset): line for frame, line in sorted(tree.lines.items())}
    recorded = {}
    for frame in frames:
        binary = frame.build_id or frame.path
        index = bisect_right(functions[binary], frame.offset - 1, key=lambda function: function.start.offset) - 1
        if index >= 0 and frame.offset - functions[binary][index].start.offset <= functions[binary][index].size_bytes:
            line = lines.get((binary, frame.offset))
            recorded[frame] = Location(functions[binary][index].name, *(line[1:] if line else ("", 0)))
    return recorded
