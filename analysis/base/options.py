"""What the user can choose about an analysis."""

import math
from dataclasses import dataclass

from ...errors import UsageError
from ...trace.format import MAX_COUNTERS

DEFAULT_METRIC = "PAPI_TOT_INS"
_MAX_RESOLUTION_MS = 10**9


@dataclass(frozen=True)
class Span:
    """A part of a run, in seconds since its start."""

    from_s: float = 0
    to_s: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.from_s < self.to_s:
            raise UsageError("--from and --to take seconds since the run's start, with 0 <= FROM < TO.")


@dataclass(frozen=True)
class Options:
    run: str | None = None
    resolution_ms: int | None = None  # by default, as the run's length allows
    reference_metric: str = DEFAULT_METRIC
    added_metrics: tuple[str, ...] = ()
    async_comm: bool = True
    span: Span = Span()
    record_args: bool = False  # show the values on an older trace's command line
    step: str | None = None  # text in the name of a function, call site or region of the main loop

    def __post_init__(self) -> None:
        given = self.resolution_ms
        if given is not None and not (isinstance(given, int) and 1 <= given <= _MAX_RESOLUTION_MS):
            raise UsageError(f"The resolution is a whole number of ms from 1 to {_MAX_RESOLUTION_MS:,}, such as 100.")

    def metrics(self, recorded: list[str], asked_for_counters: bool) -> tuple[list[str], list[str]]:
        """The workload counters to use, the reference first, and warnings about those that the trace lacks."""
        by_name = {name.upper(): name for name in recorded}
        names = [part.strip() for text in (self.reference_metric, *self.added_metrics) for part in text.split(",")]
        wanted = list(dict.fromkeys(name.upper() for name in names if name))
        found = [by_name[name] for name in wanted if name in by_name][:MAX_COUNTERS]
        missing = [name for name in wanted if name not in by_name]
        if not missing or (wanted == [DEFAULT_METRIC] and not asked_for_counters):
            return found, []
        has = f"it has {', '.join(recorded)}" if recorded else "it has no counters; see `gvarp doctor`"
        effect = f"measured by {', '.join(found)}" if found else "told apart by call sites alone"
        return found, [f"The trace lacks {', '.join(missing)} ({has}), so host workloads are {effect}."]
