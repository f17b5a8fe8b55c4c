"""What the commands that read stored results share: which formats open, and how a damaged file is reported."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import GvarpError, UsageError

RESULT_FORMATS = (1, 2, 3)


def is_summary(content: Any) -> bool:
    """Other tools write a summary.json too."""
    return isinstance(content, dict) and "gvarp" in content and "kind" not in content


def check_format(path: Path, content: dict[str, Any], known: Collection[int]) -> None:
    if str(content["format"]).removesuffix(".0") not in map(str, known):
        formats = " and ".join(map(str, known))
        raise UsageError(f"{path} has format {content['format']!r:.20}, and this gvarp reads {formats}; upgrade gvarp")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever is wrong with the files into one UsageError."""
    try:
        yield
    except GvarpError as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}; check the path") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
        raise UsageError(f"{path} is damaged ({cause}); write or copy it again") from None


def amount(value: Any) -> float:
    """A time, count or speed from a file, which must be a number of 0 or more."""
    if not 0 <= (number := float(value)) < 1e18:
        raise ValueError(f"{value!r:.20} is not a number of 0 or more")
    return number
