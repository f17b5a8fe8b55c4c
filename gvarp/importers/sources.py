"""Finds the traces among the given files and directories, and tells their format from their content."""

import re
import shlex
from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path

from ..errors import GvarpError
from ..text import natural_order
from ..trace.format import FILE_MAGIC
from .database import MAGIC as SQLITE_MAGIC
from .database import open_database
from .flight_dump import is_dump, is_pickled_dump
from .jsonstream import open_text
from .nsys import is_nsys
from .packing import open_bytes, unpacked
from .rocpd import is_rocpd

_HEAD_CHARS = 1 << 20
_FORMATS = (
    "gvarp imports PyTorch profiler and rocprofv3 JSON (in UTF-8), Flight Recorder dumps, the SQLite files of Nsight "
    "Systems and rocprofv3, and OTF2 (the .otf2 file or its directory)."
)
_NSYS_REPORT = b"NVIDIA Tegra Profiler Report"
_OTHER_FILES = {
    FILE_MAGIC.to_bytes(8, "little"): "is a gvarp trace already. Give its directory to `variance_analysis -i`.",
    SQLITE_MAGIC: f"is an SQLite database of no profiler that gvarp knows. {_FORMATS}",
    b"PK\x03\x04": "is a zip archive. Unpack it, and give the directory.",
}


class Format(Enum):
    PYTORCH = "PyTorch profiler"
    ROCPROF = "rocprofv3"
    ROCPD = "rocpd"
    NSYS = "Nsight Systems"
    OTF2 = "OTF2"
    FLIGHT_RECORDER = "Flight Recorder"


def find_sources(inputs: Sequence[Path], scratch: Path) -> tuple[Format, list[Path], list[str]]:
    """The one format, its files, and warnings about JSON files in the directories that are no profiles."""
    found: dict[Path, tuple[Format, Path]] = {}
    notes = []
    for given in inputs:
        own, reports = [], []
        for path in _files(given):
            if format_ := _detect(path, scratch):
                own.append((format_, path))
            elif path == given:
                raise GvarpError(f"{path} {_what_it_is(path)}")
            elif _is_nsys_report(path):
                reports.append(path)
            elif path.name.lower().endswith((".json", ".json.gz")):
                notes.append(f"{path} is {'no profile in UTF-8' if path.stat().st_size else 'empty'}, and is left out.")
        exported = {path.name.partition(".sqlite")[0] for _, path in own}
        if reports and not own:
            raise GvarpError(f"{reports[0]} {_what_it_is(reports[0])}")
        notes += [f"{path} is left out: it {_what_it_is(path)}" for path in reports if path.stem not in exported]
        if not own:
            raise GvarpError(f"{given} holds no trace of another tool. {_FORMATS}")
        found |= {path.resolve(): (format_, path) for format_, path in own}
    # rocprofv3 can write both of its formats at once.
    databases = {path.with_suffix("") for format_, path in found.values() if format_ == Format.ROCPD}
    found = {
        key: one for key, one in found.items() if one[0] != Format.ROCPROF or one[1].with_suffix("") not in databases
    }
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


def _start(path: Path) -> bytes:
    with open_bytes(path) as (data, _):
        return data.read(64)


def _is_nsys_report(path: Path) -> bool:
    return path.suffix in (".nsys-rep", ".qdrep") or _start(path).startswith(_NSYS_REPORT)


def _detect(path: Path, scratch: Path) -> Format | None:
    start = _start(path)
    if start[2:7] == b"OTF2\0":
        return Format.OTF2
    if is_pickled_dump(path):
        return Format.FLIGHT_RECORDER
    if start.startswith(SQLITE_MAGIC):
        with unpacked(path, scratch) as plain, open_database(plain, path) as db:
            return Format.ROCPD if is_rocpd(db) else Format.NSYS if is_nsys(db) else None
    if start.strip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"{", b""):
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
    head = _start(path)
    if head and _is_nsys_report(path):
        export = shlex.join(["nsys", "export", "--type", "sqlite", "-o", str(path.with_suffix(".sqlite")), str(path)])
        return f"is a report that only Nsight Systems reads. Run `{export}`, and give the .sqlite file."
    if not head.strip():
        return "is empty. Copy it again, or let the profiler finish writing it."
    known = (text for magic, text in _OTHER_FILES.items() if head.startswith(magic))
    return next(known, f"is in no format that gvarp knows, is cut at its start, or is text but not UTF-8. {_FORMATS}")
