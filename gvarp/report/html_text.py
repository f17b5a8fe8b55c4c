"""How report.html writes numbers, names and sentences. Whatever comes from the trace stays text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from ..analysis.base.words import duration, number_list, rank_list
from .look import percent, place_of
from .terminal import printable

_WITH_UNIT = r"(?<![\w.])\d[\d,.]{0,20} (?:[mµn]?s|min|h|[KMGT]iB|[kMGT]?B|bytes)\b"
_WITH_NOUN = r"\b(?:[Rr]ank|step|core)s? \d{1,9}(?:-\d{1,9})?"
_QUANTITY = re.compile(f"({_WITH_UNIT}|{_WITH_NOUN})")


def visible(value: object) -> object:
    """Names may hold control characters, and bytes that are no UTF-8."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def whole(text: str) -> Markup:
    """Kept on one line by style, since a no-break space would defeat searching and copying."""
    return Markup('<span class="whole">{}</span>').format(text)


def prose(text: str) -> Markup:
    """A sentence, in which `commands` are code and numbers stay with their units."""
    text = printable(text)
    pieces: list[str] = []
    for place, part in enumerate([text] if text.count("`") % 2 else text.split("`")):
        if place % 2:
            pieces.append(Markup("<code>{}</code>").format(breakable(part)))
        else:
            pieces += [whole(words) if index % 2 else words for index, words in enumerate(_QUANTITY.split(part))]
    return Markup().join(pieces)


def seconds(time_s: float) -> Markup:
    return whole(duration(time_s))


def change(time_s: float) -> Markup:
    return whole(("+" if time_s > 0 else "−" if time_s < 0 else "") + duration(abs(time_s)))


def counted(count: int, noun: str) -> Markup:
    return whole(f"{count:,} {noun}{'s' * (count != 1)}")


def breakable(name: str) -> Markup:
    """Lets a long symbol wrap at its joints, and not in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=::)|(?=\+0x)|(?<=/)", printable(name)))


def shortened(text: str, most: int = 300) -> str:
    """A templated kernel's name can fill a screen. Names differ at the front or at the back."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} … {text[-most // 3 :]}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shortened(name, 80) for name in names[:most]) + more


def bar(share: float) -> Markup:
    return Markup('<span class="bar"><span style="width:{:.1f}%"></span></span>').format(min(max(share, 0), 1) * 100)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        prose,
        seconds,
        change,
        place_of,
        percent,
        counted,
        breakable,
        shortened,
        capitalised,
        listed,
        number_list,
        rank_list,
    )
}
