"""One start of a job: its result, and when its steps were."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...trace.files import StepNumber
from ...trace.runs import Run
from ..base.tables import Floats
from ..output.result import Result
from .files import Family


@dataclass
class Attempt:
    """Times are Unix times in seconds."""

    run: Run
    result: Result
    files: dict[str, Family]
    step_numbers: list[StepNumber]  # with Unix times

    @property
    def axis_s(self) -> float:
        """What the times of its result count from."""
        return float(self.result.summary["start_unix_s"])

    @cached_property
    def start_s(self) -> float:
        """When its processes started, before their first call. Only the clock of the first rank is the axis's."""
        members = [member for _, member in sorted(self.run.members.items())]
        started_ns = min(m.start_unix_ns for m in members if m.properties.clock == members[0].properties.clock)
        return self.axis_s if self._is_a_part else min(started_ns / 1e9, self.axis_s)

    @property
    def end_s(self) -> float:
        summary = self.result.summary
        # The heatmaps may stop before a long hang does.
        return self.axis_s + float(max(summary["duration_s"], (summary["ending"] or {}).get("last_seen_s", 0)))

    @property
    def _is_a_part(self) -> bool:
        keeps_last = any(member.properties.keep_last_bytes for member in self.run.members.values())
        return keeps_last or bool(self.result.summary["from_s"])

    @property
    def first_failure(self) -> dict[str, Any] | None:
        failure: dict[str, Any] | None = (self.result.summary["ending"] or {}).get("first_failure")
        return failure

    @property
    def has_steps(self) -> bool:
        return len(self._edges[0]) > 0

    @property
    def step_count(self) -> int:
        return int(self._edges[1][-1]) if self.has_steps else 0

    @property
    def loop_s(self) -> tuple[float, float]:
        """When its first step began and its last ended. Without steps, all its time counts as start-up."""
        return (self._edges[0][0], self._edges[0][-1]) if self.has_steps else (self.end_s, self.end_s)

    def steps_until(self, time_s: float) -> float:
        return float(np.interp(time_s, *self._edges)) if self.has_steps else 0

    def time_of(self, steps: float) -> float:
        """When it had made this many."""
        return float(np.interp(steps, self._edges[1], self._edges[0])) if self.has_steps else self.end_s

    def in_steps_s(self, from_s: float, to_s: float) -> float:
        """How much of that time lies in steps, and not between the phases."""
        if not self.has_steps:
            return 0
        starts_s, ends_s = self._edges[0][::2], self._edges[0][1::2]
        return float((ends_s.clip(from_s, to_s) - starts_s.clip(from_s, to_s)).sum())

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        """The start and the end of every row of steps, and how many steps were made by then."""
        steps = self.result.steps
        if not steps:
            return np.empty(0), np.empty(0)
        starts_s, done = self.axis_s + steps["start_s"], np.cumsum(steps["count"], dtype=float)
        times_s = np.column_stack([starts_s, starts_s + steps["count"] * steps["duration_s"]]).ravel()
        return np.maximum.accumulate(times_s), np.column_stack([done - steps["count"], done]).ravel()
