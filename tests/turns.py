"""Tests run two at a time. One that is marked `alone` measures a real program, and has the machine to itself."""

import contextlib
import fcntl
from pathlib import Path

import pytest


@contextlib.contextmanager
def locked(config: pytest.Config, name: str, mode: int = fcntl.LOCK_EX):
    """A lock among the workers of this run; without workers, nothing."""
    if not hasattr(config, "workerinput"):
        yield
        return
    with open(Path(config.option.basetemp).parent / f"{name}.lock", "a+") as file:
        fcntl.flock(file, mode)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a forked child lives on


@contextlib.contextmanager
def turn_of(test: pytest.Item):
    mode = fcntl.LOCK_EX if test.get_closest_marker("alone") else fcntl.LOCK_SH
    with contextlib.ExitStack() as held:
        # Without the queue, other tests would keep overtaking one that waits to be alone.
        with locked(test.config, "queue"):
            held.enter_context(locked(test.config, "machine", mode))
        yield
