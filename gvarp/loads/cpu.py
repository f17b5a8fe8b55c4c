"""Keeps a core busy and leaves memory alone."""

from collections.abc import Callable

ADDITIONS_PER_STEP = 50_000  # about a millisecond


def prepare(workers: int) -> Callable[[], object]:
    return lambda: sum(range(ADDITIONS_PER_STEP))
