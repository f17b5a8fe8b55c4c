"""Whether the analysis and the watcher name an intruder of 2 s, a slow link and a hang late in a long LAMMPS run.

Two ranks run on two hosts, which are network namespaces, so it needs root. It also needs jsirun on PATH.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from real_runs.job import Failed, Job
from real_runs.marks import logged_excess_s
from real_runs.network import Hosts
from real_runs.programs import PROGRAMS

GVARP = (sys.executable, "-m", "gvarp")
INTRUDER_S, SLOW_LINK_S, HANG_AFTER_S = 2, 10, 20
ENDLESS_STEPS = 10**9
SPIN = f"import time\nend = time.monotonic() + {INTRUDER_S}\nwhile time.monotonic() < end: pass"


class Planted(NamedTuple):
    cause: str
    start_unix_s: float
    end_unix_s: float


def intrude(job: Job) -> None:
    (named := job.work / "indexer").symlink_to(Path(sys.executable).resolve())
    subprocess.run(["taskset", "-c", str(job.cores[1][0]), named, "-IS", "-c", SPIN], check=True)


def slow_link(hosts: Hosts) -> None:
    """Leaves the second host half of what it has been sending."""
    hosts.limit(2, "out", f"{hosts.bits_per_second(2, 'out') / 2:.0f}bit", "8kb", "16mb")
    time.sleep(SLOW_LINK_S)
    hosts.limit(2, "out", "100gbit", "16mb", "16mb")


def hang(job: Job) -> None:
    os.kill(job.pid(1), signal.SIGSTOP)
    time.sleep(HANG_AFTER_S + 20)


def record(work: Path, seconds: float) -> list[Planted]:
    """Leaves the `trace`, the job's `log`, the watcher's `events`, and the `result` of an analysis during the hang."""
    job, planted = Job(PROGRAMS["lammps-copper"], ENDLESS_STEPS, sorted(os.sched_getaffinity(0))[:2], work), []
    job.tracer_options += ["--thin-after", "1M"]  # LAMMPS would take an hour to reach 64 MB
    with ExitStack() as cleanup:
        (hosts := Hosts(job)).connect(cleanup)
        hosts.launch_there()
        watch = [*GVARP, "watch", "-i", str(work / "trace"), "--json", "--hang-after", str(HANG_AFTER_S)]
        watcher = cleanup.enter_context(
            subprocess.Popen(watch, stdout=cleanup.enter_context(open(work / "events", "w")))
        )
        cleanup.callback(watcher.terminate)
        cleanup.enter_context(suppress(Failed))  # the job never ends by itself
        cleanup.enter_context(job.running(limit_s=10))
        if not job.step_ends_unix_s:
            raise Failed
        for before_end_s, cause, fault in (
            (max(0.15 * seconds, 60), "cpu_contention", lambda: intrude(job)),
            (max(0.08 * seconds, 30), "network", lambda: slow_link(hosts)),
            (0, "hang", lambda: hang(job)),
        ):
            time.sleep(max(job.start_unix_s + seconds - before_end_s - time.time(), 0))
            start_unix_s = time.time()
            fault()
            planted.append(Planted(cause, start_unix_s, time.time()))
        subprocess.run([*GVARP, "analyze", "-i", "trace", "-o", "result"], cwd=work, capture_output=True, check=True)
    (work / "log").write_text(json.dumps({"step_ends_unix_s": job.step_ends_unix_s}))
    return planted or sys.exit(f"The job did not start: {job.output}")


def report(work: Path, planted: list[Planted]) -> None:
    summary = json.loads((work / "result" / "summary.json").read_text())
    events = [json.loads(line) for line in (work / "events").read_text().splitlines()]
    zero_s, findings = summary["start_unix_s"], summary["findings"] + summary["minor_findings"]
    size_mb = max(path.stat().st_size for path in (work / "trace").iterdir()) / 1e6
    length_s, thinned_s = planted[-1].end_unix_s - zero_s, summary["thinned"]["from_s"]
    print(f"{length_s:.0f} s, thinned from {thinned_s:.0f} s, {size_mb:.1f} MB a rank")

    def names(finding: dict[str, Any], fault: Planted) -> bool:
        overlaps = zero_s + finding["start_s"] < fault.end_unix_s and zero_s + finding["end_s"] > fault.start_unix_s
        intruders = [task["name"] for task in finding.get("intruders") or ()]
        if finding["pattern"] == "throughout" or (fault.cause == "cpu_contention" and "indexer" not in intruders):
            return False
        return bool(overlaps and finding["cause"] == fault.cause and 1 in finding["ranks"])

    for fault in planted:
        later = [event for event in events if event["unix_s"] > fault.start_unix_s]
        if fault.cause == "hang":
            said = [summary["ending"]["headline"]] * (summary["ending"]["culprits"] == [1])
            told = [event for event in later if event["event"] == "hang" and event["ending"]["culprits"] == [1]]
        else:
            said = [finding["sentence"] for finding in findings if names(finding, fault)]
            told = [event for event in later if event["event"] == "slowdown" and names(event["finding"], fault)]
        print(f"\n{fault.cause}, from {fault.start_unix_s - zero_s:.1f} to {fault.end_unix_s - zero_s:.1f} s")
        print(f"  analysis: {said[0] if said else 'MISSED'}")
        print(f"  watch: {told[0]['unix_s'] - fault.start_unix_s:.1f} s after its start" if told else "  watch: MISSED")
    log = json.loads((work / "log").read_text())
    alarms = [event["finding"] for event in events if event["event"] == "slowdown"]
    for what, told in (("findings", findings), ("alarms of watch", alarms)):
        others = [finding for finding in told if not any(names(finding, fault) for fault in planted)]
        print(f"\n{len(others)} other {what}")
        for finding in others:
            excess_s = logged_excess_s(log, zero_s + finding["start_s"], zero_s + finding["end_s"])
            print(f"  {finding['sentence']} In all that time, the job's log has {excess_s:+.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new directory for the trace and the result")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (work := (args.keep or Path(folder, "run")).absolute()).mkdir()
        report(work, record(work, 60 * args.minutes))


if __name__ == "__main__":
    main()
