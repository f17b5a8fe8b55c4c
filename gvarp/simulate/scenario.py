"""What to simulate, and the truth about what was simulated."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import GvarpError
from ..trace.format import MAX_RANKS

Floats = NDArray[np.float64]

PATTERNS = ("halo", "collective", "pipeline", "gpu")
CATEGORY_OF_CAUSE = {
    "cpu_contention": "calc",
    "cpu_slow": "calc",
    "blocked": "calc",
    "memory": "calc",
    "network": "comm",
    "io": "comm",
    "gpu_contention": "accl_calc",
    "gpu_slow": "accl_calc",
    "shared_gpu": "accl_calc",
    "transfer": "accl_memcpy",
}


@dataclass(frozen=True)
class Slowdown:
    """`ranks` (None for all) do what `cause` concerns at `speed`, from `start_s` to `end_s` after the job's start.

    With `every_s`, that holds only for the first `stall_s` of each period, and the speed may be 0.
    `shared_gpu` puts each host's listed ranks on one GPU for the whole run; their number sets the speed.
    """

    cause: str
    ranks: Sequence[int] | None = None
    start_s: float = 0.0
    end_s: float = math.inf
    speed: float = 0.5
    every_s: float = 0.0
    stall_s: float = 0.0


@dataclass(frozen=True)
class ExtraWork:
    """`ranks` (None for all) have `factor` times the work, between these fractions of the run's steps."""

    begin: float
    end: float
    factor: float
    ranks: Sequence[int] | None = None


@dataclass(frozen=True)
class Scenario:
    ranks: int = 8
    pattern: str = "halo"
    steps: int = 1000  # rounded up to a whole number of the pattern's rounds between Allreduces
    step_s: float = 0.005  # the work of one step, on the host or the GPU; communication comes on top
    seed: int = 0
    slowdowns: Sequence[Slowdown] = ()

    # The machine.
    ranks_per_host: int = 4
    hosts: Sequence[str] = ()  # their names, if not node0, node1 and so on
    latency_s: float = 5e-6
    bytes_per_s: float = 4e9
    message_bytes: int = 1 << 20
    file_bytes: int = 0  # what MPI_File_write writes in each round, if anything
    noise: float = 0.03  # the sigma of lognormal factors on every duration
    noise_samples: ArrayLike | None = None  # factors to resample in blocks for host computation, in place of those
    clock_skew_s: float = 0.0  # each host's Unix time is off by up to this; the first host's is true
    clock_drift_ppm: float = 0.0
    start_unix_s: int = 1_800_000_000

    # The tracer.
    counters: bool = False  # PAPI_TOT_INS, PAPI_TOT_CYC and PAPI_L3_TCM
    samples: bool = True  # the scheduler's view, the reference loop and intruders
    chunk_s: float = 1.0  # how often it writes; a long run is simulated far sooner with more
    slice_s: float = 0.0  # if not 0, the trace is thinned from its start, with slices this long; the tracer's have 0.1

    # What looks like variance and is not.
    extra_work: Sequence[ExtraWork] = ()
    imbalance: float = 0.0  # ranks' work is spread evenly, in random order, from 1 to 1 + this
    warmup_steps: int = 0  # the first steps run up to 3x slower, with page faults
    phases: int = 1  # equal numbers of steps, with their own call sites and amounts of work
    mode_every: int = 0  # every so many steps, the longest edge has 3.3x the work
    checkpoint_every: int = 0  # every so many steps, all ranks have `checkpoint_s` more work on that edge
    checkpoint_s: float = 0.2

    def __post_init__(self) -> None:
        _require(self.pattern in PATTERNS, f"the pattern is {self.pattern!r}; choose from {', '.join(PATTERNS)}")
        thinnable = self.pattern != "gpu" and not self.counters
        _require(not self.slice_s or thinnable, "a thinned trace is simulated without a GPU and counters")
        _require(1 <= self.ranks <= MAX_RANKS, f"ranks must be from 1 to {MAX_RANKS}")
        for name in ("steps", "step_s", "ranks_per_host", "bytes_per_s", "phases", "chunk_s"):
            _require(0 < getattr(self, name) < math.inf, f"{name} must be above 0")
        for name, value in vars(self).items():
            _require(not isinstance(value, int | float) or 0 <= value < math.inf, f"{name} must be 0 or more")
        _require(not self.hosts or len(self.hosts) * self.ranks_per_host >= self.ranks, "name a host for every rank")
        if self.noise_samples is not None:
            factors = np.asarray(self.noise_samples, float)
            usable = factors.ndim == 1 and factors.size and np.isfinite(factors).all() and factors.min() > 0
            _require(usable, "noise_samples must be a list of factors above 0")
        for extra in self.extra_work:
            self.members(extra.ranks)
            _require(0 <= extra.begin < extra.end <= 1 and extra.factor > 0, f"{extra} needs fractions and a factor")
        for slowdown in self.slowdowns:
            self._check(slowdown)

    def members(self, ranks: Sequence[int] | None) -> NDArray[np.int64]:
        members = np.arange(self.ranks) if ranks is None else np.unique(np.asarray(ranks, np.int64))
        _require(len(members) and members[0] >= 0 and members[-1] < self.ranks, f"name ranks below {self.ranks}")
        return members

    def _check(self, slowdown: Slowdown) -> None:
        cause, members = slowdown.cause, self.members(slowdown.ranks)
        _require(cause in CATEGORY_OF_CAUSE, f"the cause is {cause!r}; choose from {', '.join(CATEGORY_OF_CAUSE)}")
        _require(0 <= slowdown.start_s < slowdown.end_s, f"{cause} must start at 0 or later, and before it ends")
        _require(0 < slowdown.speed < 1 or (slowdown.every_s and slowdown.speed == 0), "a speed lies between 0 and 1")
        periodic = slowdown.every_s or slowdown.stall_s
        _require(not periodic or 0 < slowdown.stall_s < slowdown.every_s, "stall_s must be above 0 and below every_s")
        on_device = CATEGORY_OF_CAUSE[cause].startswith("accl")
        _require(not on_device or self.pattern == "gpu", f"{cause} needs pattern='gpu'")
        _require(cause != "io" or self.file_bytes, "io needs file_bytes above 0")
        if cause == "shared_gpu":
            sharing = set(Counter((members // self.ranks_per_host).tolist()).values())
            _require(len(sharing) == 1 and min(sharing) > 1, "shared_gpu needs equally many ranks per host, 2 or more")
            whole_run = slowdown.start_s == 0 and slowdown.end_s == math.inf and not periodic
            _require(whole_run, "shared_gpu lasts the whole run; give it no window")


def _require(condition: object, remedy: str) -> None:
    if not condition:
        raise GvarpError(f"Cannot simulate this scenario: {remedy}.")


@dataclass(frozen=True)
class Planted:
    """A slowdown as it took place. Its window is cut at the job's end, and is empty if the job had ended by then."""

    cause: str
    category: str
    ranks: tuple[int, ...]
    start_unix_s: float
    end_unix_s: float
    speed: float
    lost_s: float  # what it added to its ranks' own segments, averaged over them; no waiting for others
    job_lost_s: float | None  # how much sooner the job ends without it, if that was asked for


@dataclass(frozen=True)
class Truth:
    start_unix_s: float
    duration_s: float
    slowdowns: tuple[Planted, ...]  # in the scenario's order
    calls: dict[str, dict[str, int]]  # as in summary.json: count and bytes by name, summed over ranks
    kernels: int
    copies: int
    hosts: tuple[str, ...]  # by rank
