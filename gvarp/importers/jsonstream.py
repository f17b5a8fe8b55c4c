"""Walks a JSON document of any size, a part at a time.

Long arrays are decoded by msgspec, many records at once. Profilers write raw control characters, stray bytes and `inf`,
for which it refuses all of them; there the standard decoder takes over, a record at a time.
"""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, TextIO, TypeVar

import msgspec

from ..errors import GvarpError
from .packing import cut_short, open_bytes

READ_CHARS = 1 << 20
MAX_VALUE_CHARS = 16 << 20  # of one event or definition

# Decimal, as a double rounds an epoch time in microseconds to about 250 ns.
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)
_ENCODER = msgspec.json.Encoder(decimal_format="number")  # writes what is not finite as null
_TOKEN = re.compile(r"[^ \t\r\n]")
_C_NON_FINITE = re.compile(r"-?(inf|nan)\b")
_NUMBER_GOES_ON = re.compile(r"[-+.eE]*\Z")
_OPENING = re.compile(r'{\s*"[^"]{1,64}"')  # of a record, up to the end of its first key
_LEAST_BATCH_CHARS = 1 << 10
_MOST_BATCH_CHARS = 1 << 18  # its records stay in the processor's cache

Record = TypeVar("Record")
Progress = Callable[[int], object]  # told how many bytes of a file were just read


class _Skipped(msgspec.Struct, gc=False):
    pass


@cache
def _decoder(type_: Any) -> Any:
    return msgspec.json.Decoder(list[type_])


def _converted(value: object, type_: Any) -> Any:
    try:
        return _decoder(type_).decode(_ENCODER.encode([value]))[0]
    except (msgspec.DecodeError, ArithmeticError, ValueError):
        return None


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

    def records(self, type_: type[Record]) -> Iterator[list[Record | None]]:
        """An array's items, in batches. One that does not fit the type is None."""
        chars = _LEAST_BATCH_CHARS
        for _ in self.places():
            batch = self._batch(type_, chars) if chars >= _LEAST_BATCH_CHARS else None
            if batch is None:
                # After failures some records are read singly, so that a file full of them is not decoded twice.
                chars = chars // 16 if chars >= _LEAST_BATCH_CHARS else chars + 64
                yield [_converted(self.value(), type_)]
            else:
                chars = min(2 * chars, _MOST_BATCH_CHARS)
                yield batch

    def _batch(self, type_: Any, chars: int) -> list[Any] | None:
        """Guesses where a record some way ahead begins. What lies before decodes as an array only if that is right."""
        if len(self._text) - self._at < chars:
            self._read_more()
        text, first = self._text, self._at
        if not (opening := _OPENING.match(text, first)):
            return None
        later = first + chars
        while (later := text.find(opening.group(), later, first + 2 * chars + _LEAST_BATCH_CHARS)) > 0:
            comma = text.rfind(",", first, later)
            if comma > 0 and not text[comma + 1 : later].strip():
                try:
                    batch = _decoder(type_).decode(f"[{text[first:comma]}]")
                except (msgspec.DecodeError, ArithmeticError, ValueError):
                    return None
                self._at = comma
                return batch
            later += 1
        return None

    def skip(self) -> None:
        if (token := self.peek()) == "{":
            for _ in self.keys():
                self.skip()
        elif token == "[":
            for _ in self.records(_Skipped):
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
                    raise cut_short(self._path) from error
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
            return cut_short(self._path)
        line = self._lines + self._text.count("\n", 0, self._at if at is None else at)
        return GvarpError(f"{self._path}, line {line}, is not a valid profile: {problem}. Copy or record it again.")


@contextmanager
def open_text(path: Path) -> Iterator[tuple[TextIO, Callable[[], int]]]:
    """The file's unpacked text, and a function that tells how many of its bytes have been read."""
    try:
        with open_bytes(path) as (data, position):
            yield io.TextIOWrapper(data, "utf-8-sig", errors="replace", newline=""), position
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
