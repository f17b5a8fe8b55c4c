"""Plants slowdowns in copies of real two-rank traces, such as real_runs.py's undisturbed ones, and looks for them.

One rank's computation is stretched by 25 to 200% for 0.5 to 2 s, and both ranks' calls are replayed around it.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from accuracy import LOST_TOLERANCE, grade

import gvarp
from gvarp.simulate import Planted
from gvarp.trace.dump import tables
from gvarp.trace.files import Process, read_process
from gvarp.trace.format import COLUMNS, Table
from gvarp.trace.writer import TraceWriter


def replay(enter: np.ndarray, exit_: np.ndarray, added_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Arrays are by rank and call. The ranks make the same calls; those that met in one meet there again."""
    enter_shift, exit_shift = np.zeros_like(enter), np.zeros_like(enter)
    for i in range(int(np.flatnonzero(added_ns.any(axis=0))[0]), enter.shape[1]):
        enter_shift[:, i] = exit_shift[:, i - 1] + added_ns[:, i]
        met_ns = (enter[:, i] + enter_shift[:, i]).max() - enter[:, i].max()
        both_inside = exit_[:, i].min() >= enter[:, i].max()
        exit_shift[:, i] = met_ns if both_inside else enter_shift[:, i]
    return enter + enter_shift, exit_ + exit_shift


def write(directory: str, process: Process, old: dict, enter: np.ndarray, exit_: np.ndarray) -> None:
    calls, operations, samples = old["calls"], old["operations"], old["samples"]
    boundary = 2 * samples["call"].to_numpy() + samples["boundary"].to_numpy() % 2
    shift_ns = np.column_stack((enter - calls["enter_ns"], exit_ - calls["exit_ns"])).ravel()
    longer_ns = np.diff(shift_ns[boundary], prepend=0)  # spent on the CPU, computing or spinning
    sampled = samples.assign(
        boundary=boundary, span_ns=samples["span_ns"] + longer_ns, cpu_ns=samples["cpu_ns"] + longer_ns
    )
    with TraceWriter(directory, process.properties) as writer:
        nodes = {i: writer.node(node.kind, node.name, node.stack) for i, node in process.nodes.items()}
        comms = {i: writer.comm(str(comm.key), comm.size, comm.members) for i, comm in process.comms.items()}
        operations = operations.assign(comm=operations["comm"].map(comms | {0: 0}))
        writer.write_calls(
            {"enter_ns": enter, "exit_ns": exit_, "node": calls["node"].map(nodes)},
            {name: operations[name] for name in ("call", *COLUMNS[Table.OPERATIONS])},
            {name: np.maximum(sampled[name], 0) for name in COLUMNS[Table.SAMPLES]},
        )


def plant(trace: Path, seed: int) -> dict:
    processes = sorted(map(read_process, trace.glob("*.gvt")), key=lambda process: process.rank)
    old = [tables(process) for process in processes]
    enter, exit_, gap_ns = (
        np.array([rank["calls"][name] for rank in old]) for name in ("enter_ns", "exit_ns", "gap_ns")
    )
    random = np.random.default_rng(seed)
    rank, speed, length_s = int(random.integers(2)), random.uniform(0.33, 0.8), random.uniform(0.5, 2)
    start_ns = enter[0, 0] + random.uniform(0.2, 0.7) * (exit_[0, -1] - enter[0, 0])
    inside = np.flatnonzero((enter[rank] > start_ns) & (enter[rank] < start_ns + length_s * speed * 1e9))
    added_ns = np.zeros_like(enter)
    added_ns[rank, inside] = gap_ns[rank, inside] * (1 / speed - 1)
    enter, exit_ = replay(enter, exit_, added_ns)
    with tempfile.TemporaryDirectory() as directory:
        for process in processes:
            write(directory, process, old[process.rank], enter[process.rank], exit_[process.rank])
        summary = gvarp.open_trace(directory).analyze().summary
    start_s, end_s = (enter[rank, inside[[0, -1]]] + processes[0].properties.unix_offset_ns) / 1e9
    planted = Planted("cpu_slow", "calc", (rank,), start_s, end_s, speed, added_ns.sum() / 1e9, None)
    return grade(summary["findings"], planted, summary["start_unix_s"]) | {"speed": speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--each", type=int, default=5, help="slowdowns per trace")
    parser.add_argument("--first-seed", type=int, default=50_000)
    args = parser.parse_args()
    rows = [plant(trace, args.first_seed + i) for i, trace in enumerate(args.traces * args.each)]
    print("| Slowdown | Planted | Found | Time lost within 15% |\n|---|---|---|---|")
    for label, low, high in (("20 to 35%", 0.65, 0.8), ("35 to 67%", 0.33, 0.65)):
        own = [row for row in rows if low <= row["speed"] < high]
        close = sum(row.get("lost_error", 1) <= LOST_TOLERANCE for row in own)
        print(f"| {label} | {len(own)} | {sum(row['found'] for row in own)} | {close} |")


if __name__ == "__main__":
    main()
