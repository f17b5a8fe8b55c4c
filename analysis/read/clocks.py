"""Puts all ranks on one time axis: wall-clock anchors, refined by the collectives in the trace."""

from dataclasses import dataclass

import numpy as np

from ...native import call, lib
from ...trace.columns import Columns, Ints
from ...trace.format import Role
from ..base.tables import Array, Floats, changes, concat, length, lookup, take
from ..base.team import Team
from .blocks import Block
from .job import Job

# No member leaves these before the last one has arrived, so all leave at nearly the same time.
_SYNCHRONIZING = ("barrier", "allreduce", "allgather", "alltoall", "reduce_scatter", "reducescatter", "comm_split")
_SAMPLES_PER_OCTAVE_BITS = 6  # of each communicator's collectives: all of the first 128, then ever fewer
_KNOTS = 33
# A collective that took this much longer than the best ones was disturbed, and its ends say little.
_DISTURBED = 4
# Ranks leave MPI_Init within about this time, so it shows only errors beyond it.
_INIT_SPREAD_NS = 50_000_000


@dataclass
class Corrections:
    """What to add to a rank's Unix time: per clock, a piecewise linear function of that time."""

    clock_of: Ints
    first_ns: int
    step_ns: float
    values_ns: Floats  # clocks by knots
    unaligned: list[int]  # ranks

    def __post_init__(self) -> None:
        self.needed = bool(self.values_ns.any())
        self.least_ns = self.values_ns.min(axis=1).astype(np.int64)[self.clock_of] - 1
        self.most_ns = self.values_ns.max(axis=1).astype(np.int64)[self.clock_of] + 1

    def at(self, ranks: Array, times_ns: Ints) -> Ints | int:
        if not self.needed:
            return 0
        shifts_ns = np.empty(times_ns.shape, np.int64)
        lines = self.clock_of, self.values_ns, _KNOTS, self.first_ns, self.step_ns
        call(lib.gv_clock_shifts, np.broadcast_to(ranks, times_ns.shape), times_ns, times_ns.size, *lines, shifts_ns)
        return shifts_ns


class Clocks:
    def __init__(self, job: Job) -> None:
        self.clock_of = np.zeros(job.size, np.int64)
        self.unix_offset_ns = np.zeros(job.size, np.int64)
        self._speaks = np.zeros(job.size, bool)  # one rank of each clock does
        known: dict[str, tuple[int, int]] = {}
        for rank, member in sorted(job.run.members.items()):
            name = member.properties.clock or member.properties.host
            self._speaks[rank] = name not in known
            entry = known.setdefault(name, (len(known), member.properties.unix_offset_ns))
            self.clock_of[rank], self.unix_offset_ns[rank] = entry
        self._count = len(known)
        names = [node.name.lower() for node in job.nodes.all]
        self._synchronizing = np.array([any(w in n for w in _SYNCHRONIZING) and "neighbor" not in n for n in names])
        self._is_init = np.array([name in ("mpi_init", "mpi_init_thread") for name in names])
        self._samples: list[Columns] = []
        self._init_ns: dict[int, int] = {}

    def observe(self, block: Block, transfers: Columns) -> None:
        if self._count == 1 or not self._speaks[block.ranks.start : block.ranks.stop].any():
            return
        calls = block.calls
        for row in np.flatnonzero(self._is_init[calls["node"]] & self._speaks[calls["rank"]]):
            self._init_ns[int(self.clock_of[calls["rank"][row]])] = int(calls["exit_ns"][row])
        rows = np.flatnonzero((transfers["role"] == Role.COLLECTIVE.value) & self._speaks[transfers["rank"]])
        own = take(transfers, rows, ("node", "key", "ordinal", "call", "post_ns", "rank"))
        stride = 1 << np.maximum(np.frexp(own["ordinal"])[1] - 1 - _SAMPLES_PER_OCTAVE_BITS, 0).astype(np.int64)
        blocking = calls["enter_ns"][own["call"]] == own["post_ns"]
        own = take(
            own, self._synchronizing[own["node"]] & blocking & (own["key"] != 0) & (own["ordinal"] % stride == 0)
        )
        exit_ns = calls["exit_ns"][own["call"]]
        clock = self.clock_of[own["rank"]]
        self._samples.append(
            {"key": own["key"], "clock": clock, "exit_ns": exit_ns, "took_ns": exit_ns - own["post_ns"]}
        )

    def align(self, team: Team, first_ns: int, last_ns: int) -> Corrections:
        """`first_ns` and `last_ns` span the run on every clock."""
        shares = team.share((self._samples, self._init_ns))
        samples = concat([table for tables, _ in shares for table in tables])
        init_ns = {clock: time_ns for _, times in shares for clock, time_ns in times.items()}
        step_ns = max(last_ns - first_ns, 1) / (_KNOTS - 1)
        result = Corrections(self.clock_of, first_ns, step_ns, np.zeros((self._count, _KNOTS)), [])
        waiting = _align_by_collectives(samples, result) if length(samples) else set(range(1, self._count))
        for clock in waiting:
            error_ns = init_ns[0] - init_ns[clock] if 0 in init_ns and clock in init_ns else 0
            result.values_ns[clock] = error_ns if abs(error_ns) > _INIT_SPREAD_NS else 0
        unaligned = np.flatnonzero(np.isin(self.clock_of, list(waiting))).tolist()
        return Corrections(self.clock_of, first_ns, step_ns, result.values_ns, unaligned)


def _align_by_collectives(samples: Columns, result: Corrections) -> set[int]:
    """Spreads outward from clock 0, and returns the clocks that it could not reach."""
    samples = take(samples, np.lexsort((samples["exit_ns"], samples["clock"])))
    samples["exit_ns"] = (samples["exit_ns"] - result.first_ns).astype(np.float64)
    knots_ns = np.arange(_KNOTS, dtype=np.float64) * result.step_ns
    bounds = np.searchsorted(samples["clock"], np.arange(len(result.values_ns) + 1))
    waiting, known = set(range(1, len(result.values_ns))), take(samples, slice(0, bounds[1]))
    while waiting and length(known):
        matches = lookup(known["key"], samples["key"])
        reached = []
        for clock in sorted(waiting):
            own, match = take(samples, slice(*bounds[clock : clock + 2])), matches[bounds[clock] : bounds[clock + 1]]
            if (match >= 0).any():
                result.values_ns[clock] = _fit(take(own, match >= 0), take(known, match[match >= 0]), knots_ns)
                own["exit_ns"] = own["exit_ns"] + np.interp(own["exit_ns"], knots_ns, result.values_ns[clock])
                reached.append(own)
                waiting.remove(clock)
        known = concat(reached)
    return waiting


def _fit(own: Columns, reference: Columns, knots_ns: Floats) -> Floats:
    """Like NTP, it trusts the quickest exchange of each stretch of time."""
    times_ns, doubt_ns = own["exit_ns"], own["took_ns"] + reference["took_ns"]
    stretch = ((times_ns - times_ns[0]) * 16 / (times_ns[-1] - times_ns[0] + 1)).astype(np.int64)
    order = np.lexsort((doubt_ns, stretch))
    best = order[changes(stretch[order])]
    best = best[doubt_ns[best] <= _DISTURBED * np.quantile(doubt_ns[best], 0.25)]
    x, y = times_ns[best], (reference["exit_ns"] - times_ns)[best]
    # Beyond the samples the drift goes on, if they span enough of the run to tell it from their noise.
    drift = (y[-1] - y[0]) / (x[-1] - x[0]) if x[-1] - x[0] > knots_ns[-1] / 10 else 0.0
    return np.interp(knots_ns, x, y - drift * x) + drift * knots_ns


def correct(block: Block, transfers: Columns, corrections: Corrections) -> None:
    """Moves a block onto the common axis. Durations stay as they were measured."""
    if not corrections.needed:
        return
    shift_ns = corrections.at(block.calls["rank"], block.calls["enter_ns"])
    for name in ("enter_ns", "exit_ns"):
        block.calls[name] = block.calls[name] + shift_ns
    for table, name in ((transfers, "post_ns"), (block.device, "start_ns"), (block.device_samples, "time_ns")):
        table[name] = table[name] + corrections.at(table["rank"], table[name])
