"""Walks a JSON document of any size, a value at a time.

The standard decoder reads each value. Profilers write raw control characters, stray bytes and `inf`, for which the
strict streaming parsers refuse the whole file.
"""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from ..errors import GvarpError

READ_CHARS = 1 << 20
MAX_VALUE_CHARS = 16 << 20  # of one event or definition

# Decimal, as a double rounds an epoch time in microseconds to about 250 ns.
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_TOKEN = re.compile(r"[^ \t\r\n]")
_C_NON_FINITE = re.compile(r"-?(inf|nan)\b")
_NUMBER_GOES_ON = re.compile(r"[-+.eE]*\Z")

Progress = Callable[[int], object]  # told how many bytes of a file were just read


class JsonStream:
    """After each step of `keys` or `places`, the caller consumes exactly one value."""

    def __init__(self, file: TextIO, path: Path, on_read: Callable[[], object]) -> None:
        self._file, self._path, self._on_read = file, path, on_read
        self._text, self._at, self._lines = "", 0, 1

    def keys(self) -> Iterator[str]:
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self._invalid("expected a key")
            key = self.value()
            self._expect(":")
            yield key

    def places(self) -> Iterator[int]:
        return self._members("[", "]")

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self.places())

    def skip(self) -> None:
        if (token := self.peek()) == "{":
            for _ in self.keys():
                self.skip()
        elif token == "[":
            for _ in self.items():
                pass
        else:
            self.value()

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if found := _C_NON_FINITE.match(self._text, error.pos):
                    self._text = self._text[: error.pos] + "NaN" + self._text[found.end() :]
                    continue
                # Anywhere else, more text cannot help. Ten characters cover `-Infinity` and a \u escape.
                if error.pos < len(self._text) - 10 and not error.msg.startswith("Unterminated"):
                    raise self._invalid(error.msg.lower(), error.pos) from error
                if not self._read_more():
                    raise _cut(self._path) from error
            except (ValueError, ArithmeticError) as error:
                raise self._invalid("a number is too long") from error
            else:
                if type(value) is dict or not _NUMBER_GOES_ON.match(self._text, end) or not self._read_more():
                    self._at = end
                    return value

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while not (found := _TOKEN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found.group()

    def finish(self) -> None:
        if self.peek():
            raise self._invalid("more follows the end of the document")

    def _members(self, opening: str, closing: str) -> Iterator[int]:
        self._expect(opening)
        place = 0
        while self.peek() != closing:
            yield place
            place += 1
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, token: str) -> None:
        if self.peek() != token:
            raise self._invalid(f"expected '{token}'")
        self._at += 1

    def _read_more(self) -> bool:
        if len(self._text) - self._at > MAX_VALUE_CHARS:
            raise self._invalid(f"one value is longer than {MAX_VALUE_CHARS >> 20} MiB, gvarp's limit")
        if not (more := self._file.read(READ_CHARS)):
            return False
        self._lines += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :] + more, 0
        self._on_read()
        return True

    def _invalid(self, problem: str, at: int | None = None) -> GvarpError:
        if at is None and self._at >= len(self._text):
            return _cut(self._path)
        line = self._lines + self._text.count("\n", 0, self._at if at is None else at)
        return GvarpError(f"{self._path}, line {line}, is not a valid profile: {problem}. Copy or record it again.")


def _cut(path: Path) -> GvarpError:
    return GvarpError(f"{path} is cut short. Copy it again, or let the profiler finish writing it.")


@contextmanager
def open_text(path: Path) -> Iterator[tuple[TextIO, Callable[[], int]]]:
    """The file's text, unpacked if it is gzipped, and a function that tells how many of its bytes have been read."""
    try:
        with path.open("rb") as raw:
            data: Any = raw
            while data.peek(2).startswith(b"\x1f\x8b"):  # twice, where a download packed it again
                data = gzip.GzipFile(fileobj=data)
            yield io.TextIOWrapper(data, "utf-8-sig", errors="replace"), raw.tell
    except EOFError as error:
        raise _cut(path) from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise GvarpError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    except RecursionError as error:
        raise GvarpError(
            f"{path} nests deeper than any profile does. Give the file that the profiler wrote."
        ) from error


@contextmanager
def open_json(path: Path, progress: Progress = bool) -> Iterator[JsonStream]:
    with open_text(path) as (text, position):
        told = 0

        def on_read() -> None:
            nonlocal told
            progress(position() - told)
            told = position()

        stream = JsonStream(text, path, on_read)
        yield stream
        stream.finish()
