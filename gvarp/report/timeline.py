"""Lays a run out as a timeline: per rank its findings, each thread's regions and calls, and each GPU stream."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..analysis.base.tables import integer_sums, length
from ..analysis.read.blocks import DEVICE_THREAD, Block
from ..analysis.read.job import NO_NODE
from ..analysis.read.names import Names
from ..analysis.segments.category import Category
from ..analysis.segments.sweep import Sweep, Tile
from ..analysis.segments.workloads import GEOMETRY
from ..trace.columns import Columns, Ints
from ..trace.format import Kind
from ..trace.symbols import demangle
from .perfetto import Arguments, PerfettoWriter

_FINDING_KEYS = ("sentence", "confidence", "performance", "start_s", "end_s", "lost_s", "evidence", "advice")
_DEVICE_ORDER = 1 << 30


@dataclass
class _Region:
    name: str
    start_ns: int
    written: bool = False


class Timeline:
    """Times count from the run's start, as the findings' do. Whatever touches the span is written whole."""

    def __init__(self, writer: PerfettoWriter, sweep: Sweep, ranks: Sequence[int], span_ns: tuple[int, int]) -> None:
        self._writer, self._sweep, self._job = writer, sweep, sweep.job
        self._first_ns, self._last_ns = span_ns
        self._wanted = np.isin(np.arange(self._job.size), ranks)
        names = Names(self._job.nodes)
        self._name, self._site = cache(names.name), cache(names.site)
        self._full_name = cache(self._with_full_name)
        self._track = cache(writer.track)
        self._run_track = writer.track(f"run {self._job.run.id}")
        self._lanes: dict[tuple[int, str], list[list[int]]] = defaultdict(list)  # each a track and its last end
        self._regions: dict[tuple[int, int], list[_Region]] = defaultdict(list)
        self._last_region_ns: dict[tuple[int, int], int] = {}  # when a thread last began or ended one

    def add_thinning(self, thinned: Mapping[str, Any]) -> None:
        """Marks the stretches between the windows, on a track of the run's. `thinned` is as in the summary."""
        track = self._writer.track("thinned", self._run_track, -1)
        edges_s = [thinned["from_s"], *(time_s for window in thinned["windows_s"] for time_s in window), math.inf]
        for start_s, end_s in zip(edges_s[::2], edges_s[1::2], strict=True):
            start_ns, end_ns = round(max(start_s * 1e9, self._first_ns)), round(min(end_s * 1e9, self._last_ns))
            if start_ns < end_ns:
                self._writer.begin(track, start_ns, "sums only: no single events")
                self._writer.end(track, end_ns)

    def add_findings(self, findings: Sequence[Mapping[str, Any]]) -> int:
        """Cut to the span. Returns how many touch it on the chosen ranks."""
        marked = 0
        for finding in sorted(findings, key=lambda finding: finding["start_s"]):
            start_ns = max(round(finding["start_s"] * 1e9), self._first_ns)
            end_ns = min(round(finding["end_s"] * 1e9), self._last_ns)
            ranks = [rank for rank in finding["ranks"] if self._wanted[rank] and start_ns < end_ns]
            name = f"{finding['category']} at {finding['performance']:.0%} speed: {finding['cause']}"
            arguments = {key: str(finding[key]) for key in _FINDING_KEYS if key in finding}
            for rank in ranks:
                self._slice(rank, "findings", -1, start_ns, end_ns, name, arguments)
            marked += bool(ranks)
        return marked

    def add_events(self, on_tile: Callable[[Tile], object]) -> None:
        groups = set(self._job.group_of[self._wanted].tolist())
        for tile in self._sweep.tiles(groups=groups):
            on_tile(tile)
            for part in tile.with_window():
                block = part.block
                on_call = self._call_columns(block, part.transfers, part.segments[Category.COMM])
                self._add_regions(block, in_window=part is not tile)
                self._add_calls(block, on_call)
                self._add_device(block, on_call)
        self._add_pending()
        for (rank, thread), regions in self._regions.items():
            if self._job.processes[rank].properties.thinned_ns:
                self._drop_regions(rank, thread)
            # Without an end, Perfetto draws them as unfinished.
            self._begin_regions(rank, thread, [region for region in regions if region.start_ns <= self._last_ns])

    def _add_pending(self) -> None:
        """The calls in which a hung or killed rank was last seen."""
        offsets_ns = self._sweep.clocks.unix_offset_ns
        for rank, process in self._job.processes.items():
            for call in process.status.pending if self._wanted[rank] else ():
                times_ns = np.array([call.enter_ns, max(call.enter_ns, process.end_ns)]) + offsets_ns[rank]
                times_ns += self._sweep.corrections.at(np.full(2, rank), times_ns)
                start_ns, end_ns = self._since_start(times_ns).tolist()
                if call.node in process.nodes and start_ns <= self._last_ns and end_ns >= self._first_ns:
                    track, name = f"thread {call.thread} calls", process.nodes[call.node].name
                    self._slice(rank, track, 2 * call.thread + 1, start_ns, end_ns, name, {"returned": "no"})

    def _call_columns(self, block: Block, transfers: Columns, comm: Columns) -> Columns:
        count = length(block.calls)
        waited_ns, late_rank = np.zeros(count, np.int64), np.full(count, -1)
        waited_ns[comm["call"]] = np.maximum(comm["ready_ns"] - comm["start_ns"], 0)
        late_rank[comm["call"]] = comm["late_rank"]
        size = integer_sums(transfers["call"], transfers["bytes"], count)
        return {"bytes": size, "waited_ns": waited_ns, "late_rank": late_rank}

    def _chosen(self, ranks: Ints, start_ns: Ints, end_ns: Ints) -> np.ndarray:
        zero_ns = self._sweep.start_ns
        return self._wanted[ranks] & (start_ns - zero_ns <= self._last_ns) & (end_ns - zero_ns >= self._first_ns)

    def _since_start(self, times_ns: Ints) -> Ints:
        return np.maximum(times_ns - self._sweep.start_ns, 0)

    def _add_calls(self, block: Block, on_call: Columns) -> None:
        calls = block.calls
        on_host = (calls["thread"] != DEVICE_THREAD) & (self._job.nodes.kind[calls["node"]] != Kind.REGION)
        rows = np.flatnonzero(on_host & self._chosen(calls["rank"], calls["enter_ns"], calls["exit_ns"]))
        columns = [calls["rank"], calls["thread"], calls["node"], *on_call.values()]
        columns += [self._since_start(calls["enter_ns"]), self._since_start(calls["exit_ns"])]
        for rank, thread, node, size, waited_ns, late_rank, start_ns, end_ns in _rows(columns, rows):
            arguments = _transfer(size, waited_ns, late_rank)
            details = {"site": self._site(node), "launches": self._name(node).partition(" of ")[2]}
            arguments |= {key: text for key, text in details.items() if text}
            name = self._job.nodes.all[node].name
            self._slice(rank, f"thread {thread} calls", 2 * thread + 1, start_ns, end_ns, name, arguments)

    def _add_device(self, block: Block, on_call: Columns) -> None:
        device, calls = block.device, block.calls
        kernels = np.flatnonzero(calls["thread"] == DEVICE_THREAD)
        columns = [calls["rank"], calls["node"], calls["enter_ns"], *on_call.values()]
        transfers = {row[:3]: row[3:] for row in _rows(columns, kernels)}
        end_ns = device["start_ns"] + device["duration_ns"]
        rows = np.flatnonzero((device["grouped"] == 0) & self._chosen(device["rank"], device["start_ns"], end_ns))
        columns = [device[name] for name in ("rank", "node", "start_ns", "device", "stream", "bytes")]
        columns += [self._since_start(device["start_ns"]), self._since_start(end_ns), *(device[n] for n in GEOMETRY)]
        for row in _rows(columns, rows[np.argsort(device["start_ns"][rows], kind="stable")]):
            rank, node, _, gpu, stream, size, start_ns, stop_ns, *shape = row
            arguments = _transfer(*transfers.get(row[:3], (size, 0, -1)))
            if shape[0]:
                arguments |= {"grid": "{}x{}x{}".format(*shape[:3]), "block": "{}x{}x{}".format(*shape[3:])}
            track = f"{self._gpu(rank, gpu)} stream {stream}"
            self._slice(rank, track, _DEVICE_ORDER + gpu, start_ns, stop_ns, self._full_name(node), arguments)

    def _with_full_name(self, index: int) -> str:
        """A timeline has room for a kernel's template arguments, which tell its instances apart."""
        node = self._job.nodes.all[index]
        return f"{node.name} of {demangle(node.detail)}" if node.detail else demangle(node.name)

    def _gpu(self, rank: int, number: int) -> str:
        known = self._job.processes[rank].devices.get(number)
        return f"GPU {known.pci or known.name or number}" if known else "GPU"

    def _add_regions(self, block: Block, in_window: bool) -> None:
        calls, nodes = block.calls, self._job.nodes
        follows_gap = (calls["previous"] == NO_NODE) & (calls["thread"] != DEVICE_THREAD) & in_window
        rows = np.flatnonzero(((nodes.kind[calls["node"]] == Kind.REGION) | follows_gap) & self._wanted[calls["rank"]])
        columns = [calls["rank"], calls["thread"], calls["node"], follows_gap]
        columns += [self._since_start(calls["enter_ns"]), self._since_start(calls["exit_ns"])]
        for rank, thread, index, begins_window, enter_ns, exit_ns in _rows(columns, rows):
            node, regions = nodes.all[index], self._regions[rank, thread]
            if begins_window:
                self._drop_regions(rank, thread)
            if node.kind != Kind.REGION:
                continue
            self._last_region_ns[rank, thread] = exit_ns
            if node.name == "region_begin":
                regions.append(_Region(node.detail, enter_ns))
                continue
            # Where calls were lost, an end may lack its begin, or close the regions inside it too.
            depth = next((i for i in reversed(range(len(regions))) if regions[i].name == node.detail), len(regions))
            while len(regions) > depth:
                if regions[-1].start_ns <= self._last_ns and exit_ns >= self._first_ns:
                    self._begin_regions(rank, thread, regions)
                    self._writer.end(self._region_track(rank, thread), exit_ns)
                regions.pop()

    def _drop_regions(self, rank: int, thread: int) -> None:
        """In a thinned trace, nobody knows when the regions ended that were open where the single events stop."""
        regions = self._regions[rank, thread]
        while regions:
            if regions.pop().written:
                self._writer.end(self._region_track(rank, thread), self._last_region_ns[rank, thread])

    def _begin_regions(self, rank: int, thread: int, regions: list[_Region]) -> None:
        """Only its end tells whether a region touches the span; then so do those around it."""
        for region in regions:
            if not region.written:
                self._writer.begin(self._region_track(rank, thread), region.start_ns, region.name)
                region.written = True

    def _region_track(self, rank: int, thread: int) -> int:
        return self._track(f"thread {thread} regions", self._rank_track(rank), 2 * thread)

    def _rank_track(self, rank: int) -> int:
        return self._track(f"rank {rank} ({self._job.hosts[rank]})", self._run_track, rank)

    def _slice(
        self, rank: int, track: str, order: int, start_ns: int, end_ns: int, name: str, arguments: Arguments
    ) -> None:
        """What overlaps goes on a further track of the same name, as Perfetto would pair the ends wrongly."""
        lanes = self._lanes[rank, track]
        lane = next((lane for lane in lanes if lane[1] <= start_ns), None)
        if lane is None:
            lanes.append(lane := [self._writer.track(track, self._rank_track(rank), order), 0])
        lane[1] = end_ns
        self._writer.begin(lane[0], start_ns, name, arguments)
        self._writer.end(lane[0], end_ns)


def _rows(columns: Sequence[Ints], rows: Ints) -> list[tuple[int, ...]]:
    return list(zip(*(column[rows].tolist() for column in columns), strict=True))


def _transfer(size: int, waited_ns: int, late_rank: int) -> dict[str, int | str]:
    arguments: dict[str, int | str] = {"bytes": size} if size else {}
    return arguments | {"waited_ns": waited_ns, "late_rank": late_rank} if waited_ns and late_rank >= 0 else arguments
