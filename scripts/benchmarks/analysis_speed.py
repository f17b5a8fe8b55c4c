"""How fast the analysis is, as a whole process, on a simulated trace with a slow rank and a slow host.

    python scripts/benchmarks/analysis_speed.py --ranks 2 --calls 20000000
    python scripts/benchmarks/analysis_speed.py --ranks 16000 --calls 10000 --launcher "mpirun -n 2"

Options after `--` go to the analysis. Memory is the highest sum, over the analysis's processes, of their proportional
set sizes (so shared pages count once), sampled every 0.1 s. The trace is read from the page cache if it fits there.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import gvarp.simulate
from gvarp.errors import GvarpError
from gvarp.simulate import PATTERNS, Scenario, Slowdown, simulate, steps_for_calls
from gvarp.trace.format import FORMAT_VERSION

SAMPLE_S = 0.1
RANKS_PER_HOST = 32
STEP_S, LONGEST_RUN_S = 0.005, 400  # more calls than fit make the steps shorter: a call-bound program, not a longer one


def scenario_of(ranks: int, calls: int, pattern: str, counters: bool) -> Scenario:
    scenario = Scenario(ranks, pattern, ranks_per_host=RANKS_PER_HOST, counters=counters, clock_skew_s=0.01)
    steps = steps_for_calls(scenario, calls)
    step_s = min(STEP_S, LONGEST_RUN_S / steps)
    run_s = steps * step_s
    slowdowns = [Slowdown("cpu_slow", [ranks - 1], 0.2 * run_s, 0.4 * run_s)]
    if ranks > RANKS_PER_HOST:
        slowdowns.append(Slowdown("cpu_contention", range(RANKS_PER_HOST), 0.6 * run_s, 0.8 * run_s))
    message_bytes = round(scenario.message_bytes * step_s / STEP_S)
    return replace(scenario, steps=steps, step_s=step_s, message_bytes=message_bytes, slowdowns=slowdowns)


def cached_trace(work: Path, scenario: Scenario) -> tuple[Path, dict[str, Any]]:
    """The folder that holds `trace`, and the truth. A changed simulator gets a new folder."""
    sources = [path.read_text() for path in sorted(Path(gvarp.simulate.__file__).parent.glob("*.py"))]
    digest = hashlib.sha256(repr((scenario, FORMAT_VERSION, sources)).encode()).hexdigest()
    folder = work / f"{scenario.pattern}-{scenario.ranks}x{scenario.steps}-{digest[:12]}"
    truth = folder / "truth.json"
    if not truth.exists():
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted simulation left
        print(f"simulating into {folder}", flush=True)
        begin = time.perf_counter()
        truth.write_text(json.dumps(asdict(simulate(folder / "trace", scenario))))
        print(f"simulated in {time.perf_counter() - begin:.1f} s", flush=True)
    return folder, json.loads(truth.read_text())


def family(root: int) -> Iterator[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    members = [root]
    for pid in members:
        members.extend(children.get(pid, ()))
        yield pid


def memory_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE):
            return 1024 * int(found[1])
    return 0


def measure(command: list[str]) -> tuple[float, int]:
    """The command's wall time and peak memory."""
    begin, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen(command) as process:
        while process.returncode is None:
            peak_bytes = max(peak_bytes, sum(map(memory_bytes, family(process.pid))))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_S)
    if process.returncode:
        sys.exit(f"{shlex.join(command)} exited with {process.returncode}")
    return time.perf_counter() - begin, peak_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--calls", type=int, default=1_000_000, help="per rank")
    parser.add_argument("--pattern", choices=PATTERNS, default="halo")
    parser.add_argument("--counters", action="store_true", help="simulate a trace made with --pmu")
    parser.add_argument("--launcher", type=shlex.split, default=[], help="such as 'mpirun -n 2'")
    default_work = Path(tempfile.gettempdir()) / f"gvarp-benchmarks-{os.getuid()}"
    parser.add_argument("--work", type=Path, default=default_work, help="where traces are kept (%(default)s)")
    parser.add_argument("analysis_options", nargs="*")
    args = parser.parse_args()
    if min(args.ranks, args.calls) < 1:
        parser.error("--ranks and --calls must be at least 1")

    folder, truth = cached_trace(args.work, scenario_of(args.ranks, args.calls, args.pattern, args.counters))
    calls = sum(totals["count"] for totals in truth["calls"].values())
    trace_bytes = sum(path.stat().st_size for path in (folder / "trace").iterdir())
    print(f"trace: {args.ranks:,} ranks, {calls:,} calls, {trace_bytes / calls:.1f} bytes a call")
    for planted in truth["slowdowns"]:
        start_s, end_s = (planted[key] - truth["start_unix_s"] for key in ("start_unix_s", "end_unix_s"))
        ranks = "-".join(map(str, sorted({min(planted["ranks"]), max(planted["ranks"])})))
        print(f"planted: {planted['cause']} on rank {ranks} from {start_s:.1f} to {end_s:.1f} s", flush=True)

    analyze = [
        sys.executable,
        "-m",
        "gvarp",
        "analyze",
        "-f",
        "-i",
        str(folder / "trace"),
        "-o",
        str(folder / "result"),
    ]
    seconds, peak_bytes = measure([*args.launcher, *analyze, *args.analysis_options])
    print(
        f"analysis: {seconds:.2f} s, {calls / seconds / 1e6:.2f} million calls a second, "
        f"{peak_bytes / 1e6:,.0f} MB at the peak, on {len(os.sched_getaffinity(0))} cores"
    )


if __name__ == "__main__":
    try:
        main()
    except GvarpError as error:
        sys.exit(str(error))
