"""The result directory. Files are made beside it and moved in together, and only gvarp's own are ever removed."""

import errno
import fcntl
import itertools
import json
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import GvarpError

SUMMARY = "summary.json"
_STAGE_PREFIX = ".gvarp-staging-"
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_CATEGORIES = ("calc", "comm", "accl_calc", "accl_memcpy")
NAMES = {
    *(SUMMARY, "host.csv", "astg.graphml", "clusters.csv", "budget.csv", "report.html"),
    *("steps.csv", "steps.png", "stacks.folded"),
    *(category + ending for category in _CATEGORIES for ending in ("_heat.csv", ".csv", ".png")),
}


def _earlier_files(directory: Path) -> set[str]:
    """What the summary of an earlier result says that gvarp wrote."""
    try:
        summary = json.loads((directory / SUMMARY).read_bytes())
        return NAMES & {*summary["files"]} if "gvarp" in summary else set()
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return set()


class _Signalled(BaseException):
    """A signal that would have ended the process at once."""


@contextmanager
def _handling(numbers: Iterable[int], interrupt: bool) -> Iterator[None]:
    """Signals take their usual effect only after the block, which they end early if `interrupt` is set.

    Blocking them would not do: another thread would take them, and Python would still run its handler here.
    """
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        if interrupt and len(received) == 1:
            raise _Signalled

    in_main_thread = threading.current_thread() is threading.main_thread()
    wanted = [n for n in numbers if in_main_thread and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, note) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _lock(stage: Path) -> int | None:
    """The descriptor that holds the lock; None if another analysis has it, or the file system has no locks."""
    try:
        descriptor = os.open(stage, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _remove_abandoned_stages(directory: Path) -> None:
    """SIGKILL leaves a stage behind, but not its lock."""
    for stage in directory.glob(f"{_STAGE_PREFIX}*"):
        if (lock := _lock(stage)) is not None:
            shutil.rmtree(stage, ignore_errors=True)
            os.close(lock)


@contextmanager
def staging(directory: Path, force: bool) -> Iterator[Path]:
    """An empty directory for the new files, which is gone afterwards."""
    if directory.exists() and not directory.is_dir():
        raise GvarpError(f"{directory} is a file. Give -o a directory.")
    present = sorted(name for name in NAMES if os.path.lexists(directory / name))
    if present and not force:
        raise GvarpError(
            f"{directory} already holds {present[0]}. Replace that result with -f, or give -o a new directory."
        )
    created = [path for path in (directory, *directory.parents) if not path.exists()]
    stage, lock = directory / f"{_STAGE_PREFIX}{uuid.uuid4().hex}", None
    with _handling((signal.SIGTERM, signal.SIGHUP), interrupt=True):
        try:
            try:
                _remove_abandoned_stages(directory)
                stage.mkdir(parents=True)
            except OSError as error:
                message = f"Cannot write to {directory}: {error.strerror}. Give -o a writable directory."
                raise GvarpError(message) from error
            lock = _lock(stage)
            yield stage
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise GvarpError(
                f"Cannot write the result to {directory}: {error.strerror}. Make room, or give -o another directory."
            ) from error
        finally:
            with _handling(_ENDING_SIGNALS, interrupt=False):
                for _ in range(3):  # other workers may still be adding files
                    shutil.rmtree(stage, ignore_errors=True)
                if lock is not None:
                    os.close(lock)
                for path in created:
                    with suppress(OSError):
                        path.rmdir()  # only if it stayed empty


def check_target(directory: Path, force: bool) -> None:
    """Fails now if `staging` would fail after the analysis."""
    with staging(directory, force):
        pass


def publish(stage: Path, directory: Path) -> list[Path]:
    """Moves the staged files in, the summary last. Returns where files of others that were in the way went."""
    new, earlier = {path.name for path in stage.iterdir()}, _earlier_files(directory)
    moved = []
    with _handling(_ENDING_SIGNALS, interrupt=False):
        for name in sorted(new, key=lambda name: name == SUMMARY):
            target = directory / name
            if os.path.lexists(target) and (name not in earlier or target.is_dir()):
                spare = (directory / f"{name}.{number}.kept" for number in itertools.count(1))
                moved.append(target.rename(next(path for path in spare if not os.path.lexists(path))))
            (stage / name).replace(target)
        for name in earlier - new:
            if (directory / name).is_file():
                (directory / name).unlink()
    return moved
