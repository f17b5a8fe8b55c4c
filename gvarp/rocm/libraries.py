"""Where ROCm's libraries are. tracer/hip/libraries.c searches in the same order."""

import contextlib
import ctypes
import os

# The name without a version comes only with the development packages.
SUFFIXES = ("", ".7", ".6", ".5", ".4")


def load_rocm_library(name: str) -> ctypes.CDLL | None:
    """lib<name>.so from beside the HIP runtime if that is loaded, else the loader's path, $ROCM_PATH or /opt/rocm."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        own_release = {os.path.dirname(line[line.index("/") :]) for line in maps if "/libamdhip64." in line}
    for directory in (*own_release, "", os.path.join(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib")):
        for suffix in SUFFIXES:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(os.path.join(directory, f"lib{name}.so{suffix}"))
    return None
