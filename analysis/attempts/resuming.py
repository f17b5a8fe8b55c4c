"""From which step of a failed attempt the job went on. Its steps after that were done again."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ...trace.files import StepNumber
from .attempt import Attempt
from .files import is_checkpoint

_FEWEST_STEPS = 3  # between two readings of a variable
_SAME_PACE = 0.1


class Resumed(NamedTuple):
    kept: int  # of the failed attempt's steps
    evidence: str


class _Numbering(NamedTuple):
    first: float  # the variable's value in the attempt's first step
    per_step: float


def resumed(failed: Attempt, later: Sequence[Attempt]) -> Resumed | None:
    """None where the trace cannot tell."""
    following = next((attempt for attempt in later if attempt.has_steps), None)
    if not failed.has_steps:
        return Resumed(0, "It had made no step.")
    if not following:
        return None
    counted = _by_number(failed, following)
    if counted and counted.kept:
        return counted
    # A variable that begins again may only count the steps since the start, while a trainer keeps the true number.
    return _by_checkpoint(failed, following) or (None if _saves(failed) else counted)


def _saves(attempt: Attempt) -> bool:
    return any(is_checkpoint(name) and len(family.saves) for name, family in attempt.files.items())


def _numbering(attempt: Attempt, readings: StepNumber) -> _Numbering | None:
    first, last = (attempt.steps_until(time_ns / 1e9) for time_ns in (readings.first_ns, readings.last_ns))
    if last - first < _FEWEST_STEPS or readings.last <= readings.first:
        return None
    rise = readings.last - readings.first
    per_step = 1 if abs(rise - (last - first)) <= 1 + _SAME_PACE * rise else rise / (last - first)
    # One of the readings may lie outside the steps that were found.
    steps, value = (first, readings.first) if first > 0 else (last, readings.last)
    return _Numbering(value - per_step * steps, per_step)


def _by_number(failed: Attempt, following: Attempt) -> Resumed | None:
    found = []
    for earlier in failed.step_numbers:
        for readings in following.step_numbers:
            if readings.name != earlier.name:
                continue
            before, after = _numbering(failed, earlier), _numbering(following, readings)
            if before and after and abs(after.per_step - before.per_step) <= _SAME_PACE * before.per_step:
                kept = round((after.first - before.first) / before.per_step)
                kept = 0 if kept <= 1 else min(kept, failed.step_count)  # a reading lies anywhere within its step
                begins = "begins again" if not kept else f"goes on from about {max(after.first, 0):,.0f}"
                found.append(Resumed(kept, f"The program's variable `{readings.name}` {begins}."))
    return max(found, default=None)


def _by_checkpoint(failed: Attempt, following: Attempt) -> Resumed | None:
    """The largest kind of file that the one wrote in its loop, and the other read before it had made a step."""
    found = []
    for name, read in following.files.items():
        if not read.first_read or read.first_read[0] / 1e9 > following.time_of(1):
            continue
        file, written = read.first_read[1], failed.files.get(name)
        told = f"The next attempt read {os.path.basename(file)}"
        if written and len(written.saves):
            # What is written all the time is a log.
            writing_s = float((written.saves[:, 1] - written.saves[:, 0]).sum()) / 1e9
            seldom = 2 * len(written.saves) < failed.step_count and 2 * writing_s < failed.end_s - failed.start_s
            kept = round(failed.steps_until(written.written_ns.get(file, written.saves[-1, 1]) / 1e9))
            if kept and (is_checkpoint(name) or seldom):
                said = f"{told}, which this one had written after {kept:,} steps."
                found.append((True, is_checkpoint(name), read.read_bytes, Resumed(kept, said)))
        elif (
            is_checkpoint(name)
            and written
            and written.first_read
            and written.first_read[1] == file
            and not _saves(failed)
        ):
            found.append((False, True, read.read_bytes, Resumed(0, f"{told}, from which this one had started too.")))
    return max(found)[-1] if found else None
