"""Finds the results under the given paths, and reads each job once."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import UsageError
from ..report.directory import SUMMARY
from ..report.json_file import read_json
from ..report.stored import RESULT_FORMATS, check_format, is_summary, reading
from .jobs import Job, read_job

_RESULT_FILES = {"host.csv", "clusters.csv"}


def find_jobs(paths: Sequence[Path]) -> tuple[list[Job], list[str]]:
    """The jobs in the order of their start, and a message for each result that was skipped."""
    if missing := [path for path in paths if not path.exists()]:
        raise UsageError(f"{missing[0]} does not exist; give result directories, or directories that hold them")
    jobs, skipped = [], list[str]()
    for directory, ours in _directories(paths, skipped):
        try:
            with reading(directory):
                content = read_json(directory / SUMMARY)
                if ours or is_summary(content):
                    check_format(directory, content, RESULT_FORMATS)
                    jobs.append(read_job(content, directory))
        except UsageError as error:
            skipped.append(str(error))
    return sorted(_each_once(jobs), key=lambda job: (job.start_unix_s, job.path)), skipped


def _directories(paths: Sequence[Path], skipped: list[str]) -> Iterator[tuple[Path, bool]]:
    """Those that may be results, and whether their other files show that they are."""

    def unreadable(error: OSError) -> None:
        skipped.append(f"cannot read {error.filename}: {error.strerror}")

    seen = set()
    for path in paths:
        if not path.is_dir() and path.name != SUMMARY:
            skipped.append(f"{path} is no result directory")
            continue
        for directory, below, files in os.walk(path if path.is_dir() else path.parent, True, unreadable, True):
            if (real := os.path.realpath(directory)) in seen:
                below.clear()
                continue
            seen.add(real)
            below[:] = sorted(name for name in below if path.is_dir() and not name.startswith("."))
            if (ours := _RESULT_FILES.issubset(files)) or SUMMARY in files:
                yield Path(directory), ours


def _each_once(jobs: list[Job]) -> list[Job]:
    """A run that was analysed again, or in part, counts once: by its newest format, and then its longest span."""
    kept: dict[object, list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (-job.format, -job.duration_s)):
        same = kept[job.identity]
        if not any(job.start_unix_s <= other.end_unix_s and other.start_unix_s <= job.end_unix_s for other in same):
            same.append(job)
    return [job for same in kept.values() for job in same]
