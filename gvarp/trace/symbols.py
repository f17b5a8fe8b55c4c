"""Call sites as people know them: function, file and line. No name is better than a wrong one."""

import contextlib
import ctypes
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path

from elftools.elf.elffile import ELFFile

from . import elf
from .definitions import Frame, Location
from .short_names import short_name


def resolve(frames: Iterable[Frame], recorded: Mapping[Frame, Location] | None = None) -> dict[Frame, Location]:
    """A location for every frame, from the binaries, else from what the tracer `recorded`.

    Only files with the frame's build id are believed. For a module that was linked without one, the file at its path
    is, as long as that has none either and the tracer recorded nothing.
    """
    return {frame: inlined[-1] for frame, inlined in resolve_inlined(frames, recorded).items()}


def resolve_inlined(
    frames: Iterable[Frame], recorded: Mapping[Frame, Location] | None = None
) -> dict[Frame, tuple[Location, ...]]:
    """The same, but each location comes after those of the functions into which it was inlined."""
    by_module: defaultdict[tuple[str, str], set[Frame]] = defaultdict(set)
    for frame in frames:
        by_module[frame.path, frame.build_id].add(frame)
    known = {_key(frame): at._replace(function=demangle(at.function)) for frame, at in (recorded or {}).items()}
    locations: dict[Frame, tuple[Location, ...]] = {}
    for (path, build_id), of_module in by_module.items():
        # A return address may belong to the next line or even the next function; the byte before is in the call.
        symbols, lines = _look_up(path, build_id, [frame.offset - 1 for frame in of_module if frame.offset > 0])
        for frame in of_module:
            symbol = symbols.get(frame.offset - 1, elf.Symbol("", frame.offset))
            file, line, inlined, callers = lines.get(frame.offset - 1, elf.Line("", 0))
            found = Location(demangle(inlined or symbol.name), file, line, frame.offset - symbol.address)
            then = known.get(_key(frame))
            # The binary also tells of inlined functions, and may have a separate debug file.
            use_then = then and (not build_id or (not line and (then.line or then.function)))
            outer = [Location(demangle(name), source, number) for name, source, number in reversed(callers)]
            locations[frame] = (then,) if then and use_then else (*outer, found)
    return locations


def lost_binaries(locations: Mapping[Frame, Location], recorded: Iterable[Frame]) -> list[str]:
    """The paths of the binaries that have sites without a name because they are missing, or were rebuilt."""
    looked_up = set(map(_key, recorded))
    unnamed = {frame[:2] for frame, at in locations.items() if not any(at) and _key(frame) not in looked_up}
    return sorted({path for path, build_id in unnamed if path and not _is_unchanged(path, build_id)})


def _key(frame: Frame) -> tuple[str, int]:
    """Hosts may have one binary at different paths."""
    return frame.build_id or frame.path, frame.offset


def _is_unchanged(path: str, build_id: str) -> bool:
    with contextlib.suppress(Exception):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return elf.build_id(ELFFile(file)) == build_id.lower()
    return False


def describe(frame: Frame, location: Location, full: bool = False) -> str:
    """`solve (heat.c:42)`, else `solve+0x1a2`, else `heat+0x4f21`. `full` keeps templates and arguments."""
    function = location.function if full else short_name(location.function, location.file)
    in_module = f"{os.path.basename(frame.path) or 'unknown'}+{frame.offset:#x}"
    if location.line:
        return f"{function or in_module} ({os.path.basename(location.file)}:{location.line})"
    return f"{function}+{location.function_offset:#x}" if function else in_module


@lru_cache(maxsize=1 << 14)
def demangle(name: str) -> str:
    """A C++ name as it was written. Other names come back unchanged, as do all where there is no C++ runtime."""
    # Without the prefix, a function named `f` would be read as the type `float`.
    if not name.startswith("_Z") or not name.isascii() or "\0" in name:
        return name
    return _demangler()(name)


@cache
def _demangler() -> Callable[[str], str]:
    try:
        convert, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
    except (OSError, AttributeError):
        return str
    convert.restype, convert.argtypes = ctypes.c_void_p, [ctypes.c_char_p, *[ctypes.c_void_p] * 3]
    free.restype, free.argtypes = None, [ctypes.c_void_p]

    def demangler(name: str) -> str:
        text = convert(name.encode(), None, None, None)
        if not text:
            return name
        readable = ctypes.string_at(text).decode(errors="replace")
        free(text)
        return readable

    return demangler


def _look_up(path: str, build_id: str, addresses: list[int]) -> tuple[dict[int, elf.Symbol], dict[int, elf.Line]]:
    symbols: dict[int, elf.Symbol] = {}
    lines: dict[int, elf.Line] = {}
    candidates = [Path(path).absolute(), *_by_build_id(build_id)]
    for candidate in candidates:
        # A cut or foreign file can fail the parser in any way, and all of them mean the same: it has no names for us.
        with contextlib.suppress(Exception):
            if not candidate.is_file():
                continue
            with candidate.open("rb") as file:
                binary = ELFFile(file)
                if elf.build_id(binary) != build_id.lower():
                    continue
                if build_id and candidate is candidates[0]:
                    candidates.extend(_by_debug_link(candidate, elf.debug_link(binary)))
                symbols = elf.functions(binary, addresses) | symbols
                lines = elf.lines(binary, candidate, addresses)
                if lines:
                    break
    return symbols, lines


def _by_build_id(build_id: str) -> Iterator[Path]:
    if build_id.isalnum():
        yield elf.DEBUG_ROOT / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"


def _by_debug_link(binary: Path, name: str) -> Iterator[Path]:
    if name:
        folder = binary.resolve().parent
        yield from (folder / name, folder / ".debug" / name, elf.DEBUG_ROOT / folder.relative_to("/") / name)
