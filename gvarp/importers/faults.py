"""Tells a file that is damaged from one that an importer fails to understand."""

import struct
from pathlib import Path

from ..errors import GvarpError
from ..version import VERSION

# What a record of an unexpected shape raises. So does a mistake in an importer, and nothing tells the two apart.
MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError, struct.error)


def not_understood(path: Path, profiler: str, error: Exception) -> GvarpError:
    """For every failure that does not prove the file to be cut or corrupt."""
    return GvarpError(
        f"{path} holds something that gvarp {VERSION} does not understand ({type(error).__name__}: {error!s:.200}). "
        f"If {profiler} wrote it so, the fault is gvarp's: upgrade gvarp, or report this message with the version of "
        f"{profiler}."
    )
