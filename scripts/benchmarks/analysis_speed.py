"""How fast the analysis is, as a whole process, on simulated traces with a slow rank and a slow host. Prints a table.

    analysis_speed.py                                 every row, on two cores
    analysis_speed.py --against OLD/bin/variance_analysis --rows long wide
                                                      beside an older installation, by turns, on traces of its format
    analysis_speed.py --rows scaling                  1, 2, 4, 8 and 16 workers, on all cores
    analysis_speed.py --rows thinned                  a thinned hour of 100,000 ranks (6 GB), on all cores
    analysis_speed.py --rows files                    the opens and reads of an analysis, counted by strace
    analysis_speed.py --shrink 50                     a quick check on smaller traces

The traces take 5 GB and are kept for the next run; an older analysis needs 4 GB more in TMPDIR. Each trace is read into
the page cache first. Memory is the highest sum, over the analysis's processes, of their proportional set sizes (so
shared pages count once), sampled four times a second.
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
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gvarp.simulate
from gvarp.errors import GvarpError
from gvarp.simulate import Scenario, Slowdown, steps_for_calls
from gvarp.trace.format import FORMAT_VERSION

SAMPLE_S = 0.25
GVARP = (sys.executable, "-m", "gvarp")
ROWS = ("long", "wide", "days", "tenfold", "mpirun", "start", "files", "scaling", "thinned")
DAYS = {
    "12 hours": Scenario(64, step_s=60, steps=720, slowdowns=[Slowdown("cpu_slow", [5], 20_000, 22_000, 0.5)]),
    "3 days": Scenario(8, step_s=30, steps=8640, slowdowns=[Slowdown("cpu_contention", [5], 100_000, 103_000, 0.5)]),
    "2 hours": Scenario(1024, step_s=20, steps=400, slowdowns=[Slowdown("cpu_contention", [700], 3000, 3600, 0.5)]),
}
# The simulator of any installation writes the trace, so that an older one can read it too.
SIMULATE = """
import dataclasses, json, sys
from gvarp.simulate import Scenario, Slowdown, simulate
given = json.load(sys.stdin)
given["slowdowns"] = [Slowdown(**slowdown) for slowdown in given["slowdowns"]]
print(json.dumps(dataclasses.asdict(simulate(sys.argv[1], Scenario(**given)))))
"""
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


def thinned_hour(ranks: int) -> Scenario:
    """With a hundredth of the tracer's slices, or the trace would take 400 GB. One rank shares its core for 10 s."""
    fault = Slowdown("cpu_contention", [ranks // 3], 2000, 2010)
    machine = {"ranks_per_host": RANKS_PER_HOST, "clock_skew_s": 0.01}
    return Scenario(ranks, steps=360, step_s=10, slice_s=10, chunk_s=300, slowdowns=[fault], **machine)


def as_json(scenario: Scenario) -> str:
    """Only what differs from the defaults, which an older simulator may not know."""
    usual = Scenario()
    given = {name: value for name, value in vars(scenario).items() if value != getattr(usual, name)}
    given["slowdowns"] = [
        {"cause": s.cause, "ranks": list(s.ranks), "start_s": s.start_s, "end_s": s.end_s, "speed": s.speed}
        for s in scenario.slowdowns
    ]
    return json.dumps(given)


def cached_trace(work: Path, scenario: str, older: Path | None) -> tuple[Path, dict[str, Any]]:
    """The folder that holds `trace`, and the truth. A changed simulator gets a new folder."""
    sources = [path.read_text() for path in sorted(Path(gvarp.simulate.__file__).parent.glob("*.py"))]
    folder = work / hashlib.sha256(repr((scenario, older or (FORMAT_VERSION, sources))).encode()).hexdigest()[:16]
    truth = folder / "truth.json"
    if not truth.exists():
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted simulation left
        folder.mkdir(parents=True)
        print(f"simulating into {folder}", file=sys.stderr)
        command = [older.with_name("python") if older else sys.executable, "-c", SIMULATE, "trace"]
        truth.write_bytes(subprocess.check_output(command, input=scenario.encode(), cwd=folder))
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
    told = summary["findings"] + summary.get("minor_findings", [])
    findings, texts = [finding for finding in told if finding["confidence"] != "low"], []
    for planted, what in zip(truth["slowdowns"], ("slow rank", "slow host"), strict=False):
        start_s, end_s = (planted[key] - summary["start_unix_s"] for key in ("start_unix_s", "end_unix_s"))
        during = [f for f in findings if f["category"] == "calc" and f["start_s"] < end_s and f["end_s"] > start_s]
        hits = [f for f in during if set(f["ranks"]) <= set(planted["ranks"])]
        named = len({rank for finding in hits for rank in finding["ranks"]})
        texts.append(f"{what} found ({named} of {len(planted['ranks'])} ranks)" if hits else f"{what} MISSED")
        findings = [finding for finding in findings if finding not in hits]
    return f"{', '.join(texts)}, {len(findings)} other findings"


@cache
def analyse(
    work: Path, scenario: str, repeats: int, older: Path | None, launcher: str = "", workers: int = 0
) -> list[Analysis]:
    """By this installation and, in turn with it, by the older one."""
    folder, truth = cached_trace(work, scenario, older)
    for path in (folder / "trace").iterdir():
        with open(path, "rb") as file:
            while file.read(1 << 20):
                pass
    programs = {folder / "result": [*GVARP, "analyze"]} | ({folder / "older": [str(older)]} if older else {})
    options = ["-f", "-i", str(folder / "trace")] + ["--workers", str(workers)] * bool(workers)
    runs: dict[Path, list[tuple[float, int]]] = {result: [] for result in programs}
    for _ in range(repeats):
        for result, program in programs.items():
            runs[result].append(measure([*shlex.split(launcher), *program, *options, "-o", str(result)]))
    return [
        Analysis(
            statistics.median(seconds for seconds, _ in own),
            max(size for _, size in own) / 1e9,
            sum(totals["count"] for totals in truth["calls"].values()),
            what_was_found(truth, json.loads((result / "summary.json").read_text())),
            hashlib.sha256(b"".join(path.read_bytes() for path in sorted(result.iterdir()))).hexdigest(),
        )
        for result, own in runs.items()
    ]


def file_calls(work: Path, scenario: Scenario) -> str:
    """The system calls on the trace's files, per file, of two workers."""
    folder = cached_trace(work, as_json(scenario), None)[0]
    log, command = folder / "strace.txt", [*GVARP, "analyze", "-f", "-i", "trace", "-o", "result", "--workers", "2"]
    traced = ["strace", "-f", "-qq", "-y", "-s0", "-e", "trace=%file,%desc", "-o", log, *command]
    subprocess.run(traced, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    calls = Counter(re.findall(r"^\d+ +(\w+)\(.*\.gvt", log.read_text(), re.MULTILINE))
    opens, looks, reads = (
        sum(n for call, n in calls.items() if word in call) / scenario.ranks for word in ("open", "stat", "read")
    )
    size_kb = sum(path.stat().st_size for path in (folder / "trace").iterdir()) / scenario.ranks / 1e3
    return f"{opens:.1f} opens, {looks:.1f} stats and {reads:.1f} reads for each file of {size_kb:,.0f} KB"


def speedup(one: Analysis, several: Analysis) -> str:
    output = "identical output" if one.digest == several.digest else "DIFFERENT OUTPUT"
    return f"{one.seconds / several.seconds:.2f}x ({one.seconds:.1f} s to {several.seconds:.1f} s), {output}"


def table(args: argparse.Namespace) -> Iterator[tuple[str, str, str]]:
    long, wide = (2, 20_000_000 // args.shrink), (max(16_000 // args.shrink, 10), 10_000)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:2])

    def run(scenario: Scenario, launcher: str = "", workers: int = 0, repeats: int = args.repeats) -> Analysis:
        return analyse(args.work, as_json(scenario), repeats, None, launcher, workers)[0]

    def name(size: tuple[int, int]) -> str:
        return f"{size[0]:,} ranks with {size[1]:,} calls each"

    small = scenario_of(4, 10_000)
    run(small, workers=1, repeats=1)  # a checkout's first analysis compiles
    for row, size, target in (("long", long, "12 million calls a second"), ("wide", wide, "25 s, 1.5 GB")):
        if row in args.rows:
            done, *older = analyse(args.work, as_json(scenario_of(*size)), args.repeats, args.against)
            rate = f"{done.calls / done.seconds / 1e6:.2f} million calls a second"
            beside = [
                f"; {o.seconds / done.seconds:.2f}x the older ({o.seconds:.1f} s, {o.peak_gb:.2f} GB)" for o in older
            ]
            yield (
                name(size),
                target,
                f"{done.seconds:.1f} s, {rate}, {done.peak_gb:.2f} GB; {done.found}{''.join(beside)}",
            )
    if "days" in args.rows:
        for length, scenario in DAYS.items():
            done = run(scenario)
            measured = f"{done.seconds:.1f} s, {done.peak_gb:.2f} GB; {done.found}"
            yield f"{length} of {scenario.ranks:,} ranks", "20 s, 1.5 GB", measured
        before, after = run(DAYS["12 hours"]), run(replace(DAYS["12 hours"], steps=7200))
        measured = f"{after.peak_gb / before.peak_gb:.2f}x ({before.peak_gb:.2f} GB to {after.peak_gb:.2f} GB)"
        yield "Memory for ten times those 12 hours", "1.3x", measured
    if "tenfold" in args.rows:
        for what, size, tenth in (("calls", long, (2, long[1] // 10)), ("ranks", wide, (wide[0] // 10, wide[1]))):
            before_s, after_s = run(scenario_of(*tenth)).seconds, run(scenario_of(*size)).seconds
            yield f"Ten times the {what}", "12x", f"{after_s / before_s:.1f}x ({before_s:.1f} s to {after_s:.1f} s)"
    for size in (long, wide) if "mpirun" in args.rows else ():
        # Left to itself, a single rank would use both cores.
        one, two = (run(scenario_of(*size), f"{args.mpirun} -n {n}", workers=int(n == 1)) for n in (1, 2))
        yield f"`mpirun -n 2` against `-n 1`, {name(size)}", "1.7x, identical output", speedup(one, two)
    if "start" in args.rows:
        yield "`gvarp --help`", "0.2 s", f"{statistics.median(measure([*GVARP, '--help'])[0] for _ in range(9)):.2f} s"
        yield f"{name((4, 10_000))}, figures included", "3 s", f"{run(small, repeats=5).seconds:.2f} s"
    if "files" in args.rows:
        yield name((200, 10_000)), "", file_calls(args.work, scenario_of(200, 10_000))
    os.sched_setaffinity(0, cores)
    if "thinned" in args.rows:
        done = run(scenario := thinned_hour(100_000 // args.shrink))
        measured = f"{done.seconds:.1f} s, {done.peak_gb:.2f} GB; {done.found}"
        yield f"A thinned hour of {scenario.ranks:,} ranks on {len(cores)} cores", "10 min, 32 GB", measured
    for workers in (2, 4, 8, 16) if "scaling" in args.rows else ():
        if workers <= len(cores):
            one, several = (run(scenario_of(*wide), workers=count) for count in (1, workers))
            measured = f"{speedup(one, several)}, {several.peak_gb:.2f} GB"
            yield f"{workers} workers against 1 on {len(cores)} cores, {name(wide)}", "5.5x" * (workers == 8), measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=ROWS[:-3], help="default: all but the last three")
    parser.add_argument("--against", type=Path, metavar="PROGRAM", help="an older variance_analysis, beside its python")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="make the large traces N times smaller")
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="take the median of N runs")
    parser.add_argument("--mpirun", default="mpirun", metavar="COMMAND", help="the launcher, with any options but -n")
    default_work = Path(tempfile.gettempdir()) / f"gvarp-benchmarks-{os.getuid()}"
    parser.add_argument("--work", type=Path, default=default_work, help="where traces are kept (%(default)s)")
    args = parser.parse_args()
    if not 1 <= args.shrink <= 1000 or args.repeats < 1:
        parser.error("--shrink takes 1 to 1000, and --repeats at least 1")
    if args.against and not (args.against.is_file() and args.against.with_name("python").is_file()):
        parser.error("--against takes the variance_analysis in the bin folder of a virtual environment")
    args.work, args.against = args.work.absolute(), args.against and args.against.absolute()
    if "files" in args.rows and not shutil.which("strace"):
        parser.error("strace is not installed; install it, or leave its row out with --rows")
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
