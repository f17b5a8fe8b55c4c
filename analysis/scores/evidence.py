"""What the scheduler, the counters, the GPU and the waits showed, per rank and bin: the grounds for naming a cause."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.definitions import Device
from ...trace.format import Role
from ..base.bins import Axis
from ..base.tables import Array, Grid, Tally, changes, combine, group, length, take
from ..base.team import Team
from ..read.blocks import Block
from ..read.job import Job
from ..segments.category import Category, Segments
from ..segments.host import off_cpu
from ..segments.transfers import UNMATCHED
from ..segments.wakeups import ends_a_long_call

# NVML's reasons for a lower clock, without "idle" and the settings that hold for the whole run.
THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_MOST_PREEMPTED = 0.99  # a pace must not be 0


@dataclass
class Observed:
    """Grids hold amounts per bin; one that nothing was added to is absent.

    Of host computation: sampled_ns, queue_ns, stolen_ns, asleep_ns, minor_faults, major_faults, counted_ns and each
    counter by name. Inside calls: preempted_ns, and wait_ns, mostly for the rank in `late_rank`. Of the device:
    accl_calc_delay_ns, accl_memcpy_delay_ns, clock_samples, core_mhz and a count per word of THROTTLES.
    """

    grids: dict[str, Grid]
    late_rank: Grid
    peers: Columns  # rank and peer, for each rank that sent to a peer
    used: dict[int, set[Device]]  # the GPUs of each rank
    listed: dict[str, set[Device]]  # the GPUs of each host

    def grid(self, name: str) -> Grid:
        return self.grids.get(name, np.broadcast_to(np.float32(0), self.late_rank.shape))


class Evidence:
    def __init__(self, axis: Axis, job: Job) -> None:
        self._axis, self._job = axis, job
        mine = [job.groups[group] for group in job.own_groups]
        self._ranks = range(mine[0].start, mine[-1].stop) if mine else range(0)
        cells = len(self._ranks) * axis.bins
        self._grids: dict[str, Array] = defaultdict(lambda: np.zeros(cells, np.float32))
        self._late_rank, self._longest_ns = np.full(cells, -1, np.int32), np.zeros(cells, np.float32)
        self._peers = Tally(["rank", "peer"], [])
        self._used: dict[int, set[Device]] = defaultdict(set)

    def add(self, block: Block, transfers: Columns, segments: Segments) -> None:
        self._add_host(block, segments[Category.CALC])
        self._add_waits(segments[Category.COMM])
        self._add_device(block, segments)
        size = self._job.size
        sent = take(
            transfers, (transfers["role"] == Role.SEND.value) & (transfers["key"] != UNMATCHED), ("rank", "peer")
        )
        pairs = group(sent["peer"].astype(np.int64) * size + sent["rank"])[1]
        self._peers.add({"rank": pairs % size, "peer": pairs // size})

    def _spread(self, ranks: Array, start_ns: Ints, end_ns: Ints, amounts: Columns) -> None:
        if amounts := {name: values for name, values in amounts.items() if values.any()}:
            spread = self._axis.spread(ranks - self._ranks.start, start_ns, end_ns, [*amounts.values()])
            for name, values in zip(amounts, spread.sums, strict=True):
                self._grids[name][spread.label * self._axis.bins + spread.bin] += values

    def _add_host(self, block: Block, calc: Columns) -> None:
        calls, samples = block.calls, block.samples
        busy = np.ones(length(calls), bool)
        busy[calc["call"][calc["idle"]]] = False
        call, at_return = samples["call"], samples["at_return"] > 0
        enter_ns, exit_ns, rank = calls["enter_ns"][call], calls["exit_ns"][call], calls["rank"][call]
        end_ns = np.where(at_return, exit_ns, enter_ns)
        in_call = ends_a_long_call(block)
        amounts = off_cpu(samples) | take(samples, slice(None), ("minor_faults", "major_faults"))
        amounts["sampled_ns"] = samples["span_ns"]
        preempted_ns = amounts.pop("preempted_ns")
        if "delay_ns" in calc:
            late_ns = np.zeros(length(calls) + 1, np.int64)
            late_ns[calc["call"]] = calc["delay_ns"] * ~calc["idle"]
            late_ns = late_ns[call + 1] * in_call
            late = {name: amounts[name] / np.maximum(preempted_ns, 1) * late_ns for name in ("queue_ns", "stolen_ns")}
            self._spread(rank, exit_ns - late_ns, exit_ns, late | {"sampled_ns": late_ns})
        outside = ~in_call & (at_return | busy[call])
        amounts = {name: values * outside for name, values in amounts.items()} | {
            "preempted_ns": preempted_ns * in_call
        }
        self._spread(rank, end_ns - samples["span_ns"], end_ns, amounts)

        counters = take(block.counters, busy[block.counters["call"]])
        gap = take(calls, counters.pop("call"), ("rank", "enter_ns", "gap_ns"))
        amounts = {name: np.maximum(values, 0) for name, values in counters.items()} | {"counted_ns": gap["gap_ns"]}
        self._spread(gap["rank"], gap["enter_ns"] - gap["gap_ns"], gap["enter_ns"], amounts)

    def _add_waits(self, comm: Columns) -> None:
        waits = take(comm, comm["late_rank"] >= 0, ("rank", "late_rank", "wait_from_ns", "ready_ns"))
        if not length(waits):
            return
        size, from_ns, ready_ns = self._job.size, waits["wait_from_ns"], waits["ready_ns"]
        pairs = (waits["rank"] - self._ranks.start).astype(np.int64) * size + waits["late_rank"]
        spread = self._axis.spread(pairs, from_ns, ready_ns, [ready_ns - from_ns])
        cell, wait_ns = spread.label // size * self._axis.bins + spread.bin, spread.sums[0].astype(np.float32)
        np.add.at(self._grids["wait_ns"], cell, wait_ns)
        np.maximum.at(self._longest_ns, cell, wait_ns)
        longest = wait_ns == self._longest_ns[cell]
        self._late_rank[cell[longest]] = spread.label[longest] % size

    def _add_device(self, block: Block, segments: Segments) -> None:
        used = set()
        for category in (Category.ACCL_CALC, Category.ACCL_MEMCPY):
            table = segments[category]
            late = take(table, table["delay_ns"] > 0, ("rank", "start_ns", "delay_ns"))
            delays = {f"{category.label}_delay_ns": late["delay_ns"]}
            self._spread(late["rank"], late["start_ns"] - late["delay_ns"], late["start_ns"], delays)
            first = changes(table["rank"], table["device"]) & (category == Category.ACCL_CALC)
            used |= set(zip(table["rank"][first].tolist(), table["device"][first].tolist(), strict=True))
        for rank, device in used:
            if described := self._job.processes[rank].devices.get(device):
                self._used[rank].add(described)
        samples = block.device_samples
        samples = take(samples, np.isin(combine(samples["rank"], samples["device"]), [combine(*pair) for pair in used]))
        amounts: Columns = {"clock_samples": samples["core_mhz"] > 0, "core_mhz": samples["core_mhz"]}
        for bit, word in THROTTLES.items():
            amounts[word] = amounts.get(word, False) | (samples["throttle_reasons"] & bit > 0)
        self._spread(samples["rank"], samples["time_ns"], samples["time_ns"], amounts)

    def preempted_share(self, ranks: Array, bins: Array) -> Array:
        """Of the computation in these cells, which are this worker's own."""
        cells = (ranks.astype(np.int64) - self._ranks.start) * self._axis.bins + bins
        queue_ns, stolen_ns, sampled_ns = (
            self._grids[name][cells] if name in self._grids else np.zeros(len(cells))
            for name in ("queue_ns", "stolen_ns", "sampled_ns")
        )
        return np.minimum((queue_ns + stolen_ns) / np.maximum(sampled_ns, 1), _MOST_PREEMPTED)

    def collect(self, team: Team, bins: int) -> Observed:
        """Whole on worker 0."""
        listed: dict[str, set[Device]] = defaultdict(set)
        for process in self._job.processes.values():
            listed[process.properties.host].update(process.devices.values())
        shares = team.collect((self._ranks, dict(self._grids), self._late_rank, dict(self._used), dict(listed)))
        peers = team.add_up(self._peers)
        shape = (self._job.size if shares else 0, self._axis.bins)
        whole = Observed({}, np.full(shape, -1, np.int32), peers, {}, defaultdict(set))
        for ranks, grids, late_rank, used, on_hosts in shares:
            rows = slice(ranks.start, ranks.stop)
            for name, grid in grids.items():
                whole.grids.setdefault(name, np.zeros(shape, np.float32))[rows] = grid.reshape(-1, shape[1])
            whole.late_rank[rows] = late_rank.reshape(-1, shape[1])
            whole.used |= used
            for host, devices in on_hosts.items():
                whole.listed[host] |= devices

        def fitted(grid: Grid, fill: int) -> Grid:
            return np.pad(grid[:, :bins], ((0, 0), (0, max(bins - shape[1], 0))), constant_values=fill)

        whole.grids, whole.late_rank = (
            {n: fitted(grid, 0) for n, grid in whole.grids.items()},
            fitted(whole.late_rank, -1),
        )
        return whole
