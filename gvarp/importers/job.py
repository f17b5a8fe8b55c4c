"""An import from end to end: the inputs become one new run of a trace directory, or nothing at all."""

import errno
import secrets
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ..errors import GvarpError
from ..text import natural_order
from ..trace.format import SUFFIX
from .convert import convert
from .database import open_database
from .faults import MALFORMED, not_understood
from .flight_recorder import import_flight_recorder
from .jsonstream import Progress
from .nsys import read_nsys
from .packing import unpacked
from .profile import Profile, Span
from .pytorch import read_pytorch
from .ranks import number
from .rocpd import read_rocpd
from .rocprof import read_rocprof
from .sources import Format, find_sources

NewProfile = Callable[[Path], Profile]


class Imported(NamedTuple):
    format: Format
    run: str
    files: list[Path]
    joined_others: bool  # the directory held a trace before
    notes: list[str]


def import_trace(inputs: Sequence[Path], directory: Path) -> Imported:
    run = f"import-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    with _staging(directory) as stage:
        format_, paths, notes = find_sources(inputs, stage)
        if format_ == Format.OTF2:
            from .otf2 import import_otf2

            import_otf2(paths[0], stage, run)
        elif format_ == Format.FLIGHT_RECORDER:
            import_flight_recorder(paths, stage, run, notes)
        else:
            convert(_read_profiles(format_, paths, stage, notes), stage, run)
        joined_others = any(directory.glob(f"*{SUFFIX}"))
        return Imported(format_, run, _publish(stage, directory), joined_others, notes)


def _read_profiles(format_: Format, paths: Sequence[Path], stage: Path, notes: list[str]) -> list[Profile]:
    profiles: list[Profile] = []

    def new_profile(path: Path) -> Profile:
        profiles.append(Profile(path, stage / f"{len(profiles)}.scratch"))
        return profiles[-1]

    total = sum(path.stat().st_size for path in paths)
    with tqdm(desc="Reading", total=total, unit="B", unit_scale=True, leave=False, disable=None) as bar:
        for path in paths:
            _read(format_, path, stage, new_profile, bar.update)
    useful = [profile for profile in profiles if len(profile.device_rows) or profile.spans.keys() - {Span.NOTE}]
    if not useful and (broken := next((profile for profile in profiles if profile.malformed), None)):
        raise GvarpError(
            f"The events of {broken.source} lack names or times, or have text in place of numbers. "
            "Give the file as the profiler wrote it."
        )
    if not useful:
        raise GvarpError(
            f"{paths[0]} holds no kernels, copies, runtime calls, operators or annotations that gvarp can read. "
            "Record with PyTorch's export_chrome_trace, `nsys profile -t cuda,nvtx` or `rocprofv3 --runtime-trace`."
        )
    notes += [f"{profile.source} has no events, and is left out." for profile in profiles if profile not in useful]
    by_process = format_ != Format.PYTORCH and all(profile.host for profile in useful)
    if by_process:
        useful.sort(key=lambda profile: (natural_order(profile.host), profile.pid))
    if format_ in (Format.ROCPROF, Format.ROCPD):
        _share_a_start(useful)
    number(useful, "host name and process id" if by_process else "file name")
    return sorted(useful, key=lambda profile: profile.rank)


def _read(format_: Format, path: Path, stage: Path, new_profile: NewProfile, progress: Progress) -> None:
    if format_ in (Format.PYTORCH, Format.ROCPROF):
        (read_pytorch if format_ == Format.PYTORCH else read_rocprof)(path, new_profile, progress)
        return
    with unpacked(path, stage) as plain, open_database(plain, path) as db:
        try:
            (read_nsys if format_ == Format.NSYS else read_rocpd)(db, path, new_profile)
        except MALFORMED as error:
            raise not_understood(path, "the profiler", error) from error
    progress(path.stat().st_size)


def _share_a_start(profiles: Sequence[Profile]) -> None:
    """rocprofv3 counts from each host's boot. A profile that names no host may be of any."""
    first_ns: dict[object, int] = {}
    for profile in profiles:
        clock = profile.host or profile
        first_ns[clock] = min(profile.first_ns, first_ns.get(clock, profile.first_ns))
    for profile in profiles:
        profile.unix_offset_ns = next(iter(first_ns.values())) - first_ns[profile.host or profile]
        if len(first_ns) > 1:
            profile.warnings.append("the profiles have no date, so all hosts are taken to have begun together.")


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
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise GvarpError(f"{directory} is full. An import needs room there for up to the unpacked input.") from error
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
