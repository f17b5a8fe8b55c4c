"""Reads the text files that people save or type, and sorts names as people do."""

import re
from pathlib import Path

from .errors import GvarpError


def read_text(path: Path, form: str = "CSV") -> str:
    """A UTF-8 file, with or without a byte-order mark. `form` names what it should be."""
    data = path.read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, form, error.object.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise _not_utf8(path, form, text.count("\n", 0, text.index("\0")) + 1)
    return text


def _not_utf8(path: Path, form: str, line: int) -> GvarpError:
    return GvarpError(
        f"{path}, line {line}, is not UTF-8 text: it has another encoding, such as UTF-16 or Windows-1252, "
        f"or is a workbook or other binary file. Save it as {form} in UTF-8."
    )


def natural_order(text: str) -> list[str | int]:
    """Puts rank2 before rank10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,18})", text))]
