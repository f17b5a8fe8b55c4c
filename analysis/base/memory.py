"""How the C library's allocator treats the arrays that are freed."""

import ctypes

import numpy as np

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_KEPT_BYTES, _LARGEST_BYTES = 256 << 20, 32 << 20


def keep_freed_memory() -> None:
    """glibc hands each block's arrays back to the kernel, and faulting them in again took a third of the time."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_MMAP_THRESHOLD, _LARGEST_BYTES)
        # NumPy asks for huge pages under large arrays. That holds for the small ones that later take their place.
        untouched = [np.empty(_LARGEST_BYTES // 2, np.uint8) for _ in range(2 * _KEPT_BYTES // _LARGEST_BYTES - 2)]
        del untouched


def return_freed_memory() -> None:
    """For the end of a stage, when the next one needs arrays of other sizes, or runs on another worker."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
