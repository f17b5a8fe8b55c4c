"""Keeps a core busy and leaves memory alone."""

from collections.abc import Callable

from gvarp.loads import Setting

ADDITIONS_PER_STEP = 50_000  # about a millisecond


def prepare(setting: Setting) -> Callable[[], object]:
    return lambda: sum(range(ADDITIONS_PER_STEP))
