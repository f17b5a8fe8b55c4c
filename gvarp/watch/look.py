"""What the watcher knows at one moment, and what it tells."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Json = dict[str, Any]
HANG_AFTER_S = 300.0  # uploads, evaluations and compilations stop a healthy job for minutes


@dataclass(frozen=True)
class Look:
    """The detector's result for a stretch of the run. All times are seconds since the run's start."""

    from_s: float
    to_s: float
    findings: list[Json]  # as in summary.json
    slot_s: float = 0  # how exact their edges are
    loop_s: float = 0  # when the job's first phase ended; infinite while that lasts
    final: bool = False  # it is of the whole run, which is over
    budget: Json = field(default_factory=dict)
    step_s: float | None = None
    heat: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # of computation, ranks by bins


@dataclass
class Standing:
    """How the job stands. Without a `run`, it has not begun."""

    run: str = ""
    hosts: list[str] = field(default_factory=list)  # by rank
    start_unix_s: float = 0
    now_s: float = 0  # its last sign of life, since its start
    behind_s: float = 0  # how much of its trace is still to be read
    over: bool = False
    stall: Json | None = None  # an `ending`, while the job stands still
    hung: bool = False  # that standstill is a hang
    failure: Json | None = None  # this attempt's first
    restarts: int = 0
    blind: str = ""  # why the watcher cannot see what the job does
    look: Look | None = None  # at the last minutes


@dataclass(frozen=True)
class Event:
    name: str  # docs/watch.md lists them
    unix_s: float
    details: Json

    def as_line(self) -> str:
        return json.dumps({"event": self.name, "unix_s": round(self.unix_s, 3), **self.details})


def event(name: str, **details: object) -> Event:
    return Event(name, time.time(), details)
