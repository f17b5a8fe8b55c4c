"""How fast the analysis is, as a whole process, on simulated traces with a slow rank and a slow host. Prints a table.

    python scripts/benchmarks/analysis_speed.py                  every row, on two cores
    python scripts/benchmarks/analysis_speed.py --scaling        also with 1, 2, 4 and 8 workers, on all cores
    python scripts/benchmarks/analysis_speed.py --shrink 50      a quick check on smaller traces

The traces take 5 GB and are kept for the next run; the analysis needs 4 GB more in TMPDIR. Each trace is read into the
page cache first. Memory is the highest sum, over the analysis's processes, of their proportional set sizes (so shared
pages count once), sampled four times a second.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gvarp.simulate
from gvarp.errors import GvarpError
from gvarp.simulate import Scenario, Slowdown, simulate, steps_for_calls
from gvarp.trace.format import FORMAT_VERSION

SAMPLE_S = 0.25
GVARP = (sys.executable, "-m", "gvarp")
ROWS = ("long", "wide", "tenfold", "mpirun", "start")
RANKS_PER_HOST = 32
STEP_S, LONGEST_RUN_S = 0.005, 400  # more calls than fit make the steps shorter: a call-bound program, not a longer one


def scenario_of(ranks: int, calls: int, pattern: str = "halo", counters: bool = False) -> Scenario:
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
        print(f"simulating into {folder}", file=sys.stderr)
        begin = time.perf_counter()
        truth.write_text(json.dumps(asdict(simulate(folder / "trace", scenario))))
        print(f"simulated in {time.perf_counter() - begin:.1f} s", file=sys.stderr)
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
    sizes, done = [0], threading.Event()

    def watch(pid: int) -> None:
        while not done.wait(SAMPLE_S):
            sizes.append(sum(map(memory_bytes, family(pid))))

    begin = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
    seconds = time.perf_counter() - begin
    done.set()
    if process.returncode:
        sys.exit(f"{shlex.join(command)} exited with {process.returncode}")
    return seconds, max(sizes)


class Analysis(NamedTuple):
    seconds: float
    peak_gb: float
    calls: int
    found: str
    digest: str  # of all the result's files


def what_was_found(truth: dict[str, Any], summary: dict[str, Any]) -> str:
    """A slowdown is found if a finding of host computation overlaps its time and names its ranks, and no others."""
    findings, texts = [f for f in summary["findings"] if f["confidence"] != "low"], []
    for planted, what in zip(truth["slowdowns"], ("slow rank", "slow host"), strict=False):
        start_s, end_s = (planted[key] - summary["start_unix_s"] for key in ("start_unix_s", "end_unix_s"))
        during = [f for f in findings if f["category"] == "calc" and f["start_s"] < end_s and f["end_s"] > start_s]
        hits = [f for f in during if set(f["ranks"]) <= set(planted["ranks"])]
        named = len({rank for finding in hits for rank in finding["ranks"]})
        texts.append(f"{what} found ({named} of {len(planted['ranks'])} ranks)" if hits else f"{what} MISSED")
        findings = [finding for finding in findings if finding not in hits]
    return f"{', '.join(texts)}, {len(findings)} other findings"


@cache
def analyse(work: Path, ranks: int, calls: int, repeats: int, launcher: str = "", workers: int = 0) -> Analysis:
    folder, truth = cached_trace(work, scenario_of(ranks, calls))
    for path in (folder / "trace").iterdir():
        with open(path, "rb") as file:
            while file.read(1 << 20):
                pass
    result = folder / "result"
    command = [*shlex.split(launcher), *GVARP, "analyze", "-f", "-i", str(folder / "trace"), "-o", str(result)]
    runs = [measure(command + ["--workers", str(workers)] * bool(workers)) for _ in range(repeats)]
    return Analysis(
        statistics.median(seconds for seconds, _ in runs),
        max(size for _, size in runs) / 1e9,
        sum(totals["count"] for totals in truth["calls"].values()),
        what_was_found(truth, json.loads((result / "summary.json").read_text())),
        hashlib.sha256(b"".join(path.read_bytes() for path in sorted(result.iterdir()))).hexdigest(),
    )


def speedup(one: Analysis, several: Analysis) -> str:
    output = "identical output" if one.digest == several.digest else "DIFFERENT OUTPUT"
    return f"{one.seconds / several.seconds:.2f}x ({one.seconds:.1f} s to {several.seconds:.1f} s), {output}"


def table(args: argparse.Namespace) -> Iterator[tuple[str, str, str]]:
    long, wide = (2, 20_000_000 // args.shrink), (max(16_000 // args.shrink, 10), 10_000)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:2])

    def run(size: tuple[int, int], launcher: str = "", workers: int = 0) -> Analysis:
        return analyse(args.work, *size, args.repeats, launcher, workers)

    def name(size: tuple[int, int]) -> str:
        return f"{size[0]:,} ranks with {size[1]:,} calls each"

    measure([*GVARP, "analyze", "--help"])
    analyse(args.work, 4, 10_000, 1, workers=1)  # a checkout's first analysis compiles
    for row, size, target in (
        ("long", long, "4 million calls a second, 2 GB"),
        ("wide", wide, "90 s, 4 GB, both found"),
    ):
        if row in args.rows:
            done = run(size)
            rate = f"{done.calls / done.seconds / 1e6:.2f} million calls a second"
            yield name(size), target, f"{done.seconds:.1f} s, {rate}, {done.peak_gb:.2f} GB; {done.found}"
    if "tenfold" in args.rows:
        for what, size, tenth in (("calls", long, (2, long[1] // 10)), ("ranks", wide, (wide[0] // 10, wide[1]))):
            before_s, after_s = run(tenth).seconds, run(size).seconds
            yield f"Ten times the {what}", "12x", f"{after_s / before_s:.1f}x ({before_s:.1f} s to {after_s:.1f} s)"
    for size in (long, wide) if "mpirun" in args.rows else ():
        # Left to itself, a single rank would use both cores.
        one, two = run(size, f"{args.mpirun} -n 1", workers=1), run(size, f"{args.mpirun} -n 2")
        yield f"`mpirun -n 2` against `-n 1`, {name(size)}", "1.7x, identical output", speedup(one, two)
    if "start" in args.rows:
        yield "`gvarp --help`", "0.2 s", f"{statistics.median(measure([*GVARP, '--help'])[0] for _ in range(9)):.2f} s"
        yield f"{name((4, 10_000))}, figures included", "3 s", f"{analyse(args.work, 4, 10_000, 5).seconds:.2f} s"
    os.sched_setaffinity(0, cores)
    for workers in (2, 4, 8) if args.scaling else ():
        one, several = run(wide, workers=1), run(wide, workers=workers)
        measured = f"{speedup(one, several)}, {several.peak_gb:.2f} GB"
        yield f"{workers} workers against 1 on {len(cores)} cores, {name(wide)}", "", measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=ROWS, help="default: all")
    parser.add_argument("--scaling", action="store_true", help="add rows for 2, 4 and 8 workers against 1")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="make the large traces N times smaller")
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="take the median of N runs")
    parser.add_argument("--mpirun", default="mpirun", metavar="COMMAND", help="the launcher, with any options but -n")
    default_work = Path(tempfile.gettempdir()) / f"gvarp-benchmarks-{os.getuid()}"
    parser.add_argument("--work", type=Path, default=default_work, help="where traces are kept (%(default)s)")
    args = parser.parse_args()
    if not 1 <= args.shrink <= 1000 or args.repeats < 1:
        parser.error("--shrink takes 1 to 1000, and --repeats at least 1")
    if "mpirun" in args.rows and not shutil.which(shlex.split(args.mpirun)[0]):
        parser.error(f"{args.mpirun} is not installed; name a launcher with --mpirun, or leave its row out with --rows")
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")  # as in a container

    print("| Analysis | Target | Measured |\n|---|---|---|", flush=True)
    for row in table(args):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except GvarpError as error:
        sys.exit(str(error))
