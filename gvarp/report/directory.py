"""The result directory. Files are made beside it and moved in together, and only gvarp's own are ever removed."""

import itertools
import json
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import GvarpError

SUMMARY = "summary.json"
_CATEGORIES = ("calc", "comm", "accl_calc", "accl_memcpy")
NAMES = {SUMMARY, "host.csv", "astg.graphml", "clusters.csv", "report.html"} | {
    category + ending for category in _CATEGORIES for ending in ("_heat.csv", ".csv", ".png")
}


def _earlier_files(directory: Path) -> set[str]:
    """What the summary of an earlier result says that gvarp wrote."""
    try:
        summary = json.loads((directory / SUMMARY).read_bytes())
        return NAMES & {*summary["files"]} if "gvarp" in summary else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


@contextmanager
def staging(directory: Path, force: bool) -> Iterator[Path]:
    """An empty directory for the new files, which is gone afterwards."""
    if directory.exists() and not directory.is_dir():
        raise GvarpError(f"{directory} is a file. Give -o a directory.")
    present = sorted(name for name in NAMES if (directory / name).exists())
    if present and not force:
        raise GvarpError(
            f"{directory} already holds {present[0]}. Replace that result with -f, or give -o a new directory."
        )
    created = not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".gvarp-", dir=directory))
    except OSError as error:
        raise GvarpError(f"Cannot write to {directory}: {error.strerror}. Give -o a writable directory.") from error
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if created:
            with suppress(OSError):
                directory.rmdir()  # only if it stayed empty


def publish(stage: Path, directory: Path) -> list[Path]:
    """Moves the staged files in, the summary last. Returns where files of others that were in the way went."""
    new, earlier = {path.name for path in stage.iterdir()}, _earlier_files(directory)
    moved = []
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        for name in sorted(new, key=lambda name: name == SUMMARY):
            target = directory / name
            if target.exists() and (name not in earlier or target.is_dir()):
                spare = (directory / f"{name}.{number}.kept" for number in itertools.count(1))
                moved.append(target.rename(next(path for path in spare if not path.exists())))
            (stage / name).replace(target)
        for name in earlier - new:
            if (directory / name).is_file():
                (directory / name).unlink()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return moved
