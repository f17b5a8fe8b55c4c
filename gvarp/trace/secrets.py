"""Commands and file names without what may be secret. The rules are in native/secrets.c, which the tracer shares."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..native import ffi, lib

_FIRST_FORMAT_WITHOUT_VALUES = 3


def masked(command: Sequence[str]) -> list[str]:
    """Without what looks like a token or a password."""
    return list(_rewritten(tuple(command), keep_values=True))


def without_values(command: Sequence[str]) -> list[str]:
    """The program, its script or module, and the names of its options."""
    return list(_rewritten(tuple(command), keep_values=False))


def stored_command(summary: Mapping[str, Any]) -> list[str]:
    """A result's command. Older results hold its values though nobody asked for them."""
    command = [str(word) for word in summary.get("command", ())]
    return command if float(summary["format"]) >= _FIRST_FORMAT_WITHOUT_VALUES else without_values(command)


@lru_cache(maxsize=16)  # the ranks of a job repeat each other's command
def _rewritten(command: tuple[str, ...], keep_values: bool) -> tuple[str, ...]:
    words, rewritten = [ffi.new("char[]", word.encode(errors="replace")) for word in command], []
    pointers = ffi.new("const char *[]", words)
    for index, word in enumerate(words):
        out = ffi.new("char[]", 2 * len(word) + 8)
        if keep_values:
            lib.gv_mask_secrets(words[index - 1] if index else b"", word, out)
        else:
            lib.gv_drop_value(pointers, len(words), index, out)
        rewritten.append(ffi.string(out).decode(errors="replace"))
    return tuple(rewritten)


@lru_cache(maxsize=1 << 10)
def masked_file_name(name: str) -> str:
    # The beginning of a long name is cut off, and the cut may lie inside a value.
    if name.startswith("...") and "/" in name:
        name = "..." + name[name.index("/") :]
    text = name.encode(errors="replace")
    buffer = ffi.new("char[]", text + bytes(2 * len(text) + 4))
    lib.gv_mask_file_name(buffer, len(buffer))
    return str(ffi.string(buffer).decode(errors="replace"))
