"""Finds the traces among the given files and directories, and tells their format from their content."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path

from ..errors import GvarpError
from ..trace.format import FILE_MAGIC
from .flight_dump import is_dump, is_pickled_dump
from .jsonstream import open_text

_HEAD_CHARS = 1 << 20
_FORMATS = (
    "gvarp imports PyTorch profiler and rocprofv3 JSON (in UTF-8), Flight Recorder dumps, and OTF2 (the .otf2 file or "
    "its directory)."
)
_OTHER_FILES = {
    FILE_MAGIC.to_bytes(8, "little"): "is a gvarp trace already. Give its directory to `variance_analysis -i`.",
    b"SQLite format 3": "is an SQLite database. With rocprofv3, record with `--output-format json`.",
    b"PK\x03\x04": "is a zip archive. Unpack it, and give the directory.",
}


class Format(Enum):
    PYTORCH = "PyTorch profiler"
    ROCPROF = "rocprofv3"
    OTF2 = "OTF2"
    FLIGHT_RECORDER = "Flight Recorder"


def find_sources(inputs: Sequence[Path]) -> tuple[Format, list[Path], list[str]]:
    """The one format, its files, and warnings about JSON files in the directories that are no profiles."""
    found: dict[Path, tuple[Format, Path]] = {}
    notes = []
    for given in inputs:
        own = []
        for path in _files(given):
            if format_ := _detect(path):
                own.append((format_, path))
            elif path == given:
                raise GvarpError(f"{path} {_what_it_is(path)}")
            elif path.name.lower().endswith((".json", ".json.gz")):
                notes.append(f"{path} is {'no profile in UTF-8' if path.stat().st_size else 'empty'}, and is left out.")
        if not own:
            raise GvarpError(f"{given} holds no trace of another tool. {_FORMATS}")
        found |= {path.resolve(): (format_, path) for format_, path in own}
    (format_, first), *others = found.values()
    for other_format, other in others:
        if other_format != format_ or format_ == Format.OTF2:
            raise GvarpError(
                f"{first} ({format_.value}) and {other} ({other_format.value}) are different recordings. "
                "Import one at a time."
            )
    return format_, [path for _, path in found.values()], notes


def _files(given: Path) -> Iterator[Path]:
    if given.is_dir():
        paths = sorted(given.rglob("*"), key=lambda path: natural_order(str(path)))
        hidden = (any(part.startswith(".") for part in path.relative_to(given).parts) for path in paths)
        yield from (path for path, is_hidden in zip(paths, hidden, strict=True) if path.is_file() and not is_hidden)
    elif given.is_file():
        yield given
    elif given.exists():
        raise GvarpError(f"{given} is no regular file. Save its content to one, and give that.")
    else:
        raise GvarpError(f"{given} does not exist. {_FORMATS}")


def natural_order(text: str) -> list[str | int]:
    """Puts rank2 before rank10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,18})", text))]


def _detect(path: Path) -> Format | None:
    with path.open("rb") as file:
        start = file.read(7)
    if start[2:] == b"OTF2\0":
        return Format.OTF2
    if is_pickled_dump(path):
        return Format.FLIGHT_RECORDER
    if not start.startswith(b"\x1f\x8b") and start.strip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"{", b""):
        return None
    with open_text(path) as (text, _):
        head = text.read(_HEAD_CHARS)
    key = re.search(r'"(traceEvents|rocprofiler-sdk-tool)"\s*:', head)
    if not key and is_dump(head):
        return Format.FLIGHT_RECORDER
    if not key or not head.lstrip().startswith("{"):
        return Format.PYTORCH if re.match(r'\s*{\s*"schemaVersion"[^{]*"deviceProperties"', head) else None
    return Format.PYTORCH if key[1] == "traceEvents" else Format.ROCPROF


def _what_it_is(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(64)
    if not head.strip():
        return "is empty. Copy it again, or let the profiler finish writing it."
    known = (text for magic, text in _OTHER_FILES.items() if head.startswith(magic))
    return next(known, f"is in no format that gvarp knows, is cut at its start, or is text but not UTF-8. {_FORMATS}")
