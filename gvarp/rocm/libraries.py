"""Where ROCm's libraries are."""

import contextlib
import ctypes
import os

# The name without a version comes only with the development packages.
SUFFIXES = ("", ".7", ".6", ".5", ".4")


def load_rocm_library(name: str) -> ctypes.CDLL | None:
    """lib<name>.so from the loader's path, else from $ROCM_PATH or /opt/rocm."""
    for directory in ("", os.path.join(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib")):
        for suffix in SUFFIXES:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(os.path.join(directory, f"lib{name}.so{suffix}"))
    return None
