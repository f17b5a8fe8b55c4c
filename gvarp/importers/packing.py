"""Reads files that may be packed with gzip or xz."""

import gzip
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import GvarpError

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}


def cut_short(path: Path) -> GvarpError:
    return GvarpError(f"{path} is cut short. Copy it again, or let the profiler finish writing it.")


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[Any, Callable[[], int]]]:
    """The file's unpacked bytes, and a function that tells how many of its own bytes have been read."""
    try:
        with path.open("rb") as raw:
            data: Any = raw
            while unpack := _UNPACKERS.get(data.peek(2)[:2]):  # twice, where a download packed it again
                data = unpack(data)
            yield data, raw.tell
    except EOFError as error:
        raise cut_short(path) from error
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        packer = "xz" if isinstance(error, lzma.LZMAError) else "gzip"
        raise GvarpError(f"{path} is a damaged {packer} file ({error}). Copy it again.") from error


@contextmanager
def unpacked(path: Path, scratch: Path) -> Iterator[Path]:
    """The file itself, or an unpacked copy."""
    with path.open("rb") as raw:
        is_packed = raw.read(2) in _UNPACKERS
    if not is_packed:
        yield path
        return
    with tempfile.NamedTemporaryFile(dir=scratch) as copy:
        with open_bytes(path) as (data, _):
            shutil.copyfileobj(data, copy)
        copy.flush()
        yield Path(copy.name)
