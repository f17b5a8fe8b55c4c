"""Which rank was slow, when, why, and what it cost. Only what this module exports is public."""

import os
from typing import TYPE_CHECKING

from .errors import GvarpError
from .regions import region
from .version import VERSION as __version__

if TYPE_CHECKING:
    from .api import Trace

__all__ = ["GvarpError", "__version__", "open_trace", "region"]


def open_trace(path: str | os.PathLike[str], *, run: str | None = None) -> "Trace":
    """Opens a trace directory at the given run, else at its newest."""
    from .api import Trace  # a traced program that only marks regions must not pay for NumPy

    return Trace(path, run)
