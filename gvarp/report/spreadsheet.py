"""CSV that is safe to open in a spreadsheet, and that can be read again after one has saved it."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

from gvarp.errors import GvarpError
from gvarp.text import read_text

# Apostrophes count too, so that `plain_text` can tell the guard from the text's own.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# A spreadsheet may add ".00". Three digits after the mark could be thousands, so they are not guessed at.
_WHOLE = re.compile(r"'?\+?([0-9]{1,18})(?:[.,](?:0{1,2}|0{4,}))?")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+?0*[0-9]")
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "#nv", "#num!", "null", "none"}
# The comma comes last and so loses ties: beside another delimiter it is the decimal mark.
_DELIMITERS = ";\t|,"
_SAMPLE_LINES = 20


def text_cell(text: str) -> str:
    """`text` on one line, behind an apostrophe if a spreadsheet would run it as a formula."""
    text = _CONTROL.sub(" ", text)
    return f"'{text}" if _FORMULA.match(text) else text


def plain_text(cell: str) -> str:
    """Take off the apostrophe that `text_cell` put on."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def whole_number(cell: str) -> int | None:
    if _SCIENTIFIC.fullmatch(cell.strip()) and (value := real_number(cell)).is_integer():
        return int(value)
    match = _WHOLE.fullmatch(cell.strip())
    return int(match[1]) if match else None


def real_number(cell: str) -> float:
    """A number with either decimal mark, or a percentage; nan for an empty cell. Raises ValueError."""
    text = "".join(cell.split()).lower().removeprefix("'")
    if text in _NO_VALUE:
        return math.nan
    if "," in text and "." in text:
        text = text.replace(min(",", ".", key=text.rindex), "")
    text = text.replace(",", ".")
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def cut_short(path: Path, sign: str) -> GvarpError:
    return GvarpError(f"{path} is damaged, or was cut short: {sign}; copy it again, or analyse the trace again")


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Line number and cells of each row of a table whose rows begin with a whole number.

    Leaves out padding, empty rows, comments, and the titles and headers above the table.
    """
    lines = io.StringIO(read_text(path), newline=None)
    sample = list(itertools.islice((line for line in lines if re.match(r"\W*\d", line)), _SAMPLE_LINES))
    delimiter = max(_DELIMITERS, key=lambda mark: sum(_begins_with_number(line, mark) for line in sample))
    lines.seek(0)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    indent = None
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if not cells:
                continue
            column, first = next((column, cell.strip()) for column, cell in enumerate(cells) if cell.strip())
            if (first.startswith("#") and column == 0) or first.lower() == "rank":
                continue
            if indent is None:
                if not re.fullmatch(r"['+\-]?\d[\d\s.,']*([eE][+\-]?\d+)?", first):
                    continue
                indent = column
            yield reader.line_num, cells[min(indent, column) :]
    except csv.Error as error:
        raise GvarpError(f"{path}, line {reader.line_num}: {error}; save it as comma-separated CSV") from None


def _begins_with_number(line: str, delimiter: str) -> bool:
    first, found, _ = line.lstrip(delimiter).partition(delimiter)
    return bool(found) and whole_number(first.strip().strip('"')) is not None
