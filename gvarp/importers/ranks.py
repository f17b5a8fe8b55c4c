"""Gives each profile its rank, and checks that they are of one job."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import GvarpError
from ..trace.format import MAX_RANKS
from .profile import Profile

_RANK_IN_NAME = re.compile(r"rank[-_ ]?(\d{1,7})", re.I)
_MAX_APART_NS = 3600 * 10**9  # more than any two hosts' clocks differ
# The variables for rank and size, the innermost launcher's first. Only a step of Slurm's has that size.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", ""),
    ("PALS_RANKID", ""),
)


def launched_as(environment: Mapping[str, Any]) -> tuple[int, int] | None:
    """Rank and size; a size of 0 is unknown."""
    numbers = {name: int(text) for name, text in environment.items() if re.fullmatch("[0-9]{1,7}", str(text))}
    return next(((numbers[rank], numbers.get(size, 0)) for rank, size in _LAUNCHERS if rank in numbers), None)


def stated_rank(options: Mapping[str, Any]) -> tuple[int, int] | None:
    """From rocprofv3's own options, into which it has copied the launcher's variables."""
    rank, size = int(options.get("mpi_rank", -1)), int(options.get("mpi_size", 0))
    return (rank, size) if 0 <= rank < size else None


def number(profiles: Sequence[Profile], order: str) -> None:
    """`order` says in words how the profiles are sorted."""
    unranked = [profile for profile in profiles if profile.rank < 0]
    if unranked and len(unranked) < len(profiles):
        ranked = next(profile for profile in profiles if profile.rank >= 0)
        raise GvarpError(
            f"{ranked.source} is of a distributed job, and {unranked[0].source} states no rank. Import them separately."
        )
    launched = [profile.launched_as for profile in unranked if profile.launched_as]
    named = [(int(found[1]), 0) for profile in unranked if (found := _RANK_IN_NAME.search(profile.source.name))]
    # Processes that share a rank have inherited it, from a launcher that started another launcher.
    stated = next((ranks for ranks in (launched, named) if len({rank for rank, _ in ranks}) == len(unranked)), None)
    for place, profile in enumerate(unranked):
        profile.rank, size = stated[place] if stated else (place, 0)
        profile.size = profile.size or size
        if not stated and len(unranked) > 1:
            profile.warnings.append(f"the profiles state no ranks, so they are numbered by {order}.")
    _require_one_job(profiles)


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
