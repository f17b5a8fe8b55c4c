"""Commands without their tokens and passwords. The rules are in native/secrets.c, which the tracer shares."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from ..native import ffi, lib


def masked(command: Sequence[str]) -> list[str]:
    return list(_masked(tuple(command)))


@lru_cache(maxsize=16)  # the ranks of a job repeat each other's command
def _masked(command: tuple[str, ...]) -> tuple[str, ...]:
    words = []
    for previous, word in pairwise(word.encode(errors="replace") for word in ("", *command)):
        out = ffi.new("char[]", 2 * len(word) + 8)
        lib.gv_mask_secrets(previous, word, out)
        words.append(ffi.string(out).decode(errors="replace"))
    return tuple(words)
