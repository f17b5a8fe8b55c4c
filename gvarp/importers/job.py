"""An import from end to end: the inputs become one new run of a trace directory, or nothing at all."""

import re
import secrets
import shutil
import signal
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ..errors import GvarpError
from ..trace.format import MAX_RANKS, SUFFIX
from .convert import convert
from .flight_recorder import import_flight_recorder
from .profile import Profile, Span
from .pytorch import read_pytorch
from .rocprof import read_rocprof
from .sources import Format, find_sources, natural_order

_RANK_IN_NAME = re.compile(r"rank[-_ ]?(\d{1,7})", re.I)
_MAX_APART_NS = 3600 * 10**9  # more than any two hosts' clocks differ


class Imported(NamedTuple):
    format: Format
    run: str
    files: list[Path]
    joined_others: bool  # the directory held a trace before
    notes: list[str]


def import_trace(inputs: Sequence[Path], directory: Path) -> Imported:
    format_, paths, notes = find_sources(inputs)
    run = f"import-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    with _staging(directory) as stage:
        if format_ == Format.OTF2:
            from .otf2 import import_otf2

            import_otf2(paths[0], stage, run)
        elif format_ == Format.FLIGHT_RECORDER:
            import_flight_recorder(paths, stage, run, notes)
        else:
            try:
                convert(_read_profiles(format_, paths, stage, notes), stage, run)
            except sqlite3.OperationalError as error:
                raise GvarpError(
                    f"The events cannot be sorted: {error}. {directory} and TMPDIR each need room for about a third "
                    "of the unpacked input."
                ) from error
        joined_others = any(directory.glob(f"*{SUFFIX}"))
        return Imported(format_, run, _publish(stage, directory), joined_others, notes)


def _read_profiles(format_: Format, paths: Sequence[Path], stage: Path, notes: list[str]) -> list[Profile]:
    profiles: list[Profile] = []

    def new_profile(path: Path) -> Profile:
        profiles.append(Profile(path, stage / f"{len(profiles)}.scratch"))
        return profiles[-1]

    read = read_pytorch if format_ == Format.PYTORCH else read_rocprof
    total = sum(path.stat().st_size for path in paths)
    with tqdm(desc="Reading", total=total, unit="B", unit_scale=True, leave=False, disable=None) as bar:
        for path in paths:
            read(path, new_profile, bar.update)
    useful = [profile for profile in profiles if profile.counts.keys() - {Span.NOTE}]
    if not useful and (broken := next((profile for profile in profiles if profile.malformed), None)):
        raise GvarpError(
            f"The events of {broken.source} lack names or times, or have text in place of numbers. "
            "Give the file as the profiler wrote it."
        )
    if not useful:
        raise GvarpError(
            f"{paths[0]} holds no kernels, copies, runtime calls, operators or annotations that gvarp can read. "
            "Give a file of PyTorch's export_chrome_trace, or of `rocprofv3 --kernel-trace --output-format json`."
        )
    notes += [f"{profile.source} has no events, and is left out." for profile in profiles if profile not in useful]
    if format_ == Format.ROCPROF:
        useful.sort(key=lambda profile: (natural_order(profile.host), profile.pid))
        _share_a_start(useful)
    _number(useful, "host name and process id" if format_ == Format.ROCPROF else "file name")
    _require_one_job(useful)
    return sorted(useful, key=lambda profile: profile.rank)


def _share_a_start(profiles: Sequence[Profile]) -> None:
    """rocprofv3 counts from each host's boot."""
    first_ns: dict[str, int] = {}
    for profile in profiles:
        first_ns[profile.host] = min(profile.first_ns, first_ns.get(profile.host, profile.first_ns))
    for profile in profiles:
        profile.unix_offset_ns = first_ns[profiles[0].host] - first_ns[profile.host]
        if len(first_ns) > 1:
            profile.warnings.append("the profiles have no date, so all hosts are taken to have begun together.")


def _number(profiles: Sequence[Profile], order: str) -> None:
    unranked = [profile for profile in profiles if profile.rank < 0]
    if unranked and len(unranked) < len(profiles):
        ranked = next(profile for profile in profiles if profile.rank >= 0)
        raise GvarpError(
            f"{ranked.source} is of a distributed job, and {unranked[0].source} states no rank. Import them separately."
        )
    named = [found for profile in unranked if (found := _RANK_IN_NAME.search(profile.source.name))]
    by_name = len({int(found[1]) for found in named}) == len(unranked)
    for place, profile in enumerate(unranked):
        profile.rank = int(named[place][1]) if by_name else place
        if not by_name and len(unranked) > 1:
            profile.warnings.append(f"the profiles state no ranks, so they are numbered by {order}.")


def _require_one_job(profiles: Sequence[Profile]) -> None:
    by_rank: dict[int, Profile] = {}
    first = profiles[0]
    for profile in profiles:
        apart_ns = abs(profile.first_ns + profile.unix_offset_ns - first.first_ns - first.unix_offset_ns)
        if (other := by_rank.setdefault(profile.rank, profile)) is not profile:
            problem = f"are both of rank {profile.rank}"
        elif profile.size != (other := first).size:
            problem = f"are of jobs with {first.size} and {profile.size} ranks"
        elif apart_ns > _MAX_APART_NS:
            problem = f"were recorded {apart_ns / 3.6e12:,.1f} hours apart"
        else:
            continue
        raise GvarpError(
            f"{other.source} and {profile.source} {problem}. Give one file per rank, all of the same job and the same "
            "profiling cycle."
        )
    size = max(first.size, max(by_rank) + 1)
    if size > MAX_RANKS:
        raise GvarpError(f"{first.source} is of a job with more than {MAX_RANKS:,} ranks, gvarp's limit.")
    for profile in profiles:
        profile.size = size


@contextmanager
def _staging(directory: Path) -> Iterator[Path]:
    if directory.exists() and not directory.is_dir():
        raise GvarpError(f"{directory} is a file. Give -o a directory.")
    created = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix=".gvarp-", dir=directory))
    except OSError as error:
        raise GvarpError(f"Cannot write to {directory}: {error.strerror}. Give -o a writable directory.") from error
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        with suppress(OSError):
            for path in created:
                path.rmdir()  # only if it stayed empty


def _publish(stage: Path, directory: Path) -> list[Path]:
    """The files' names hold the run's id, so they replace nothing."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        return [path.rename(directory / path.name) for path in sorted(stage.glob(f"*{SUFFIX}"))]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
