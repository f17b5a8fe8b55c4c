"""Runs a scenario: first the times of all ranks together, then each rank's file."""

import multiprocessing
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from ..errors import GvarpError
from ..trace.format import SUFFIX, Kind
from .disturbance import Disturbance
from .recorder import FINALIZE_EXIT_NS, Recorder, host_name
from .scenario import CATEGORY_OF_CAUSE, Planted, Scenario, Truth
from .timeline import Scratch, Timeline
from .workload import Workload

BYTES_PER_WORKER = 1 << 26  # of times; less is written in about a second, and not worth another process


def simulate(directory: str | Path, scenario: Scenario, job_lost: bool = False) -> Truth:
    """Writes the scenario's trace. With `job_lost`, also times the same run without each slowdown in turn."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.glob(f"*{SUFFIX}")):
        raise GvarpError(f"{directory} already holds a trace. Simulate into another directory.")
    workload = Workload(scenario)
    disturbances = [Disturbance(scenario, index) for index in range(len(scenario.slowdowns))]
    timeline = Timeline(workload, disturbances)
    with tempfile.TemporaryFile(dir=directory) as file:
        scratch = Scratch(file.fileno(), workload.columns)
        for times in timeline.blocks():
            scratch.append(times)
        record = partial(_record, directory, workload, disturbances, scratch, timeline.end_ns)
        workers = min(len(os.sched_getaffinity(0)), scenario.ranks, 1 + scratch.size_bytes // BYTES_PER_WORKER)
        if workers == 1:
            totals = record(range(scenario.ranks))
        else:
            # Forked workers inherit the scratch file, which has no name.
            with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
                totals = Counter()
                for of_worker in pool.map(record, [range(i, scenario.ranks, workers) for i in range(workers)]):
                    totals.update(of_worker)

    duration_s = (timeline.end_ns + FINALIZE_EXIT_NS) / 1e9
    planted = [
        Planted(
            cause=disturbance.cause,
            category=CATEGORY_OF_CAUSE[disturbance.cause],
            ranks=tuple(disturbance.ranks.tolist()),
            start_unix_s=scenario.start_unix_s + float(min(disturbance.slowdown.start_s, duration_s)),
            end_unix_s=scenario.start_unix_s + float(min(disturbance.slowdown.end_s, duration_s)),
            speed=disturbance.speed,
            lost_s=float(lost_ns) / 1e9,
            job_lost_s=(timeline.end_ns - _end_without_ns(workload, disturbances, disturbance)) / 1e9
            if job_lost
            else None,
        )
        for disturbance, lost_ns in zip(disturbances, timeline.lost_ns, strict=True)
    ]
    launched = Counter(call.device.kind for call in workload.round.calls if call.device)
    return Truth(
        start_unix_s=float(scenario.start_unix_s),
        duration_s=duration_s,
        slowdowns=tuple(planted),
        calls={name: {"count": totals[name, "count"], "bytes": totals[name, "bytes"]} for name, _ in sorted(totals)},
        kernels=launched[Kind.KERNEL] * workload.rounds * scenario.ranks,
        copies=launched[Kind.COPY] * workload.rounds * scenario.ranks,
        hosts=tuple(host_name(scenario, rank) for rank in range(scenario.ranks)),
    )


def _record(
    directory: Path,
    workload: Workload,
    disturbances: Sequence[Disturbance],
    scratch: Scratch,
    end_ns: float,
    ranks: range,
) -> Counter[tuple[str, str]]:
    totals: Counter[tuple[str, str]] = Counter()
    for rank in ranks:
        recorder = Recorder(workload, disturbances, rank)
        recorder.write(directory, scratch.pieces(rank), end_ns)
        totals.update(recorder.totals())
    return totals


def _end_without_ns(workload: Workload, disturbances: Sequence[Disturbance], left_out: Disturbance) -> float:
    timeline = Timeline(workload, [disturbance for disturbance in disturbances if disturbance is not left_out])
    for _ in timeline.blocks():
        pass
    return timeline.end_ns
