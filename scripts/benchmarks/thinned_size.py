"""How much real programs write per rank and hour, with every event and once thinned. Needs jsirun on PATH.

Each runs on two ranks, or on one GPU, and is thinned after 256 KB. The thinned rate is that of the run's last half.
Windows come more often soon after thinning begins, so a long run's rate is lower than a short one's.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from real_runs.job import Job
from real_runs.programs import PROGRAMS

from gvarp.trace.chunks import END_NS, HEADER_BYTES, KIND, PAYLOAD_BYTES, walk
from gvarp.trace.files import read_process
from gvarp.trace.format import FILE_HEADER, ChunkKind

PARTS = {
    "Sums": [ChunkKind.SUMS],
    "Windows": [ChunkKind.HOST_WINDOW, ChunkKind.DEVICE_WINDOW],
    "Evidence and stacks": [ChunkKind.EVIDENCE, ChunkKind.DEVICE],
    "Statuses and names": [ChunkKind.STATUS, ChunkKind.DEFINITIONS],
}
_MB_AN_HOUR = 3600 * 1e9 / 1e6  # in a byte per ns
_END_NS = 500_000_000  # what the process writes as it ends comes only once


def rates(path: Path) -> tuple[float, float, list[float]]:
    """The seconds that were measured, and the MB an hour before thinning and of each of PARTS after it."""
    process = read_process(path)
    if not (thinned_ns := process.properties.thinned_ns):
        return 0, 0, [0] * len(PARTS)
    with open(path, "rb") as file:
        chunks = walk(file.fileno(), FILE_HEADER.itemsize, process.file_bytes, 1 << 20)
    # Each round of writing ends with a status, so the bytes between two of them are those of that time.
    statuses = np.flatnonzero(chunks[:, KIND] == ChunkKind.STATUS)
    sizes, times_ns = chunks[:, PAYLOAD_BYTES] + HEADER_BYTES, chunks[statuses, END_NS]
    bounds_ns = max(thinned_ns, (process.properties.start_ns + process.end_ns) // 2), process.end_ns - _END_NS
    first, last = times_ns.searchsorted(bounds_ns) - (0, 1)
    rows, length_ns = slice(statuses[first] + 1, statuses[last] + 1), max(times_ns[last] - times_ns[first], 1)
    after = [sizes[rows][np.isin(chunks[rows, KIND], kinds)].sum() / length_ns for kinds in PARTS.values()]
    before = sizes[chunks[:, END_NS] <= thinned_ns].sum() / max(thinned_ns - process.extent.first_ns, 1)
    return length_ns / 1e9, before * _MB_AN_HOUR, [rate * _MB_AN_HOUR for rate in after]


def print_row(name: str, trace: Path) -> None:
    """Of the rank that writes the most."""
    seconds, before, after = max(map(rates, trace.glob("*.gvt")), key=lambda measured: sum(measured[2]))
    cells = " | ".join(f"{rate:.1f}" for rate in (sum(after), *after))
    print(
        f"| {name} | {seconds:.0f} s | {before:,.0f} | {cells} |" if seconds else f"| {name} | too short |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="*", choices=PROGRAMS, default=["openfoam", "nwchem", "lammps-copper"])
    parser.add_argument("--seconds", type=float, default=60, help="about how long each runs")
    parser.add_argument("--traces", nargs="+", type=Path, default=[], help="measure these thinned traces too")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a directory for the runs")
    args = parser.parse_args()
    print(f"| MB a rank and hour | Measured over | Every event | Thinned | {' | '.join(PARTS)} |\n" + "|---" * 8 + "|")
    for trace in args.traces:
        print_row(trace.name, trace)
    for program in (PROGRAMS[name] for name in args.programs):
        with tempfile.TemporaryDirectory() as folder:
            (work := (args.keep or Path(folder)).absolute() / program.name).mkdir(parents=True)
            cores = sorted(os.sched_getaffinity(0))[: program.threads * (1 if program.gpu else 2)]
            job = Job(program, program.scaled(program.size, args.seconds), cores, work)
            job.tracer_options += ["--thin-after", "256K"]
            with job.running(60 + 10 * args.seconds):
                pass
            print_row(program.name, work / "trace")


if __name__ == "__main__":
    main()
