"""How often gvarp is right about a two-rank Gloo job without marks, in rank, steps, cause, line and cost.

`record` needs only PyTorch and jsirun, so that it can run on a quiet machine without gvarp. `score` analyses its runs.
"""

import argparse
import json
import os
import queue
import re
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

JOB = Path(__file__).resolve().with_name("training_job.py")
CAUSES = {
    "loader": "data_loader",
    "download": "blocked",
    "gc": "gc",
    "gil": "gil",
    "busy": "cpu_contention",
    "longer": "more_work",
    "hang": "hang",
    "stuck": "hang",
    "checkpoints": None,
    "none": None,
}
FAULTY_RANK = 1
COLLECT_EVERY = 5  # as in the job
HANG_S = 14  # how long a hung job lives on
WARM_UP_STEPS = 10
COST_TOLERANCE = 0.2
STEP_TOLERANCE = 0.1  # of the number of faulty steps, at either end
CRITERIA = ("rank", "steps", "cause", "line", "cost")


def start_ranks(folder: Path, command: list[str], cores: tuple[int, ...]) -> list[subprocess.Popen[bytes]]:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    settings = {"WORLD_SIZE": len(cores), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    settings |= {"OMP_NUM_THREADS": 1, "CUDA_VISIBLE_DEVICES": ""}
    ranks = []
    for rank, core in enumerate(cores):
        os.sched_setaffinity(0, {core})  # of this thread alone, from which the rank inherits it
        env = os.environ | {name: str(value) for name, value in (settings | {"RANK": rank}).items()}
        with open(folder / f"output.{rank}", "wb") as output:
            ranks.append(subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output))
    return ranks


def step_starts(folder: Path, rank: int = 0) -> list[float]:
    log = folder / f"steps.{rank}"
    return [float(line) for line in log.read_text().split()] if log.exists() else []


def truth_of(fault: str, steps: int) -> dict:
    faulty = range(steps // 3, 2 * steps // 3, COLLECT_EVERY if fault == "gc" else 1)
    lines = enumerate(JOB.read_text().splitlines(), 1)
    line = next((f"{JOB.name}:{number}" for number, text in lines if text.endswith(f"  # {fault}")), None)
    return {"fault": fault, "cause": CAUSES[fault], "rank": FAULTY_RANK, "steps": [faulty[0], faulty[-1]], "line": line}


def record_run(folder: Path, job: list[str], truth: dict, free_cores: queue.Queue[tuple[int, ...]]) -> None:
    cores = free_cores.get()
    try:
        folder.mkdir(parents=True)
        ranks = start_ranks(folder, ["jsirun", "-o", "trace", "--", sys.executable, *job], cores)
        hangs = truth["cause"] == "hang"
        while all(rank.poll() is None for rank in ranks) and not (
            hangs and len(step_starts(folder)) > truth["steps"][0]
        ):
            time.sleep(0.2)
        failed = any(rank.poll() for rank in ranks)
        if not hangs and not failed:
            failed = any(rank.wait() for rank in ranks)
    finally:
        free_cores.put(cores)  # a hung job needs none
    time.sleep(HANG_S if hangs and not failed else 0)
    for rank in ranks:
        rank.kill()
        rank.wait()
    for checkpoint in folder.glob("*.pt"):
        checkpoint.unlink()
    if not failed:
        (folder / "truth.json").write_text(json.dumps(truth | {"step_starts_unix_s": step_starts(folder)}))
    print(folder.name, f"failed; see {folder}/output.*" if failed else "recorded", flush=True)


def record(options: argparse.Namespace) -> None:
    free_cores: queue.Queue[tuple[int, ...]] = queue.Queue()
    for pair in zip(options.cores[::2], options.cores[1::2], strict=False):
        free_cores.put(pair)
    if free_cores.empty():
        sys.exit("A run needs two cores.")
    with ThreadPoolExecutor(3 * free_cores.qsize()) as pool:
        runs = [
            pool.submit(
                record_run, options.directory / f"{fault}-{number}", job, truth_of(fault, options.steps), free_cores
            )
            for number in range(options.runs)
            for fault in options.faults
            for job in [[str(JOB), fault, str(options.steps)]]
        ]
    for run in runs:
        run.result()


def logged_cost_s(truth: dict) -> float:
    """How much longer the faulty steps took than the others."""
    starts, (first, last) = truth["step_starts_unix_s"], truth["steps"]
    lengths = [later - earlier for earlier, later in zip(starts, starts[1:], strict=False)]
    usual_s = statistics.median(lengths[WARM_UP_STEPS:first] + lengths[last + 1 :])
    return sum(lengths[first : last + 1]) - usual_s * (last + 1 - first)


def names_line(line: str | None, part: object) -> bool:
    return line is None or bool(re.search(rf"{re.escape(line)}\b", json.dumps(part)))


def judge(truth: dict, summary: dict) -> dict[str, bool]:
    """The criteria that apply to this run, and whether each is met. A fault must be the first finding."""
    alarms = [finding for finding in summary["findings"] if finding["confidence"] != "low"]
    if truth["cause"] is None:
        return {"cause": not alarms and not summary["ending"]}
    if truth["cause"] == "hang":
        ending = summary["ending"] or {}
        stacks = [place.get("stack") for place in ending.get("places", []) if truth["rank"] in place["ranks"]]
        found = {"rank": ending.get("culprits") == [truth["rank"]], "cause": bool(ending.get("hung"))}
        return found | {"line": names_line(truth["line"], stacks)}
    if not alarms:
        return dict.fromkeys(CRITERIA, False)
    finding, (first, last) = alarms[0], truth["steps"]
    slack, steps = STEP_TOLERANCE * (last + 1 - first), finding.get("steps") or [-len(truth["step_starts_unix_s"])] * 2
    return {
        "rank": finding["ranks"] == [truth["rank"]],
        "steps": abs(steps[0] - first) <= slack and abs(steps[1] - last) <= slack,
        "cause": finding["cause"] == truth["cause"],
        "line": names_line(truth["line"], finding),
        "cost": abs(finding["job_lost_s"] / logged_cost_s(truth) - 1) <= COST_TOLERANCE,
    }


def score(options: argparse.Namespace) -> None:
    import gvarp

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for path in sorted(options.directory.glob("*/truth.json")):
        truth = json.loads(path.read_text())
        if options.faults and truth["fault"] not in options.faults:
            continue
        summary = gvarp.open_trace(path.parent / "trace").analyze().summary
        (path.parent / "summary.json").write_text(json.dumps(summary, indent=1))
        met = judge(truth, summary)
        counts[truth["fault"]].update(
            {"runs": 1, "all": int(all(met.values()))} | {name: int(met[name]) for name in met}
        )
        if missed := [name for name in met if not met[name]]:
            print(f"{path.parent.name} missed {', '.join(missed)}: {summary['verdict']}", file=sys.stderr)
    columns = ("runs", *CRITERIA, "all")
    print(f"{'fault':12}" + "".join(f"{name:>7}" for name in columns))
    for fault, count in counts.items():
        print(f"{fault:12}" + "".join(f"{count.get(name, '-'):>7}" for name in columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    recording, scoring = commands.add_parser("record"), commands.add_parser("score")
    for command, action, faults in ((recording, record, list(CAUSES)), (scoring, score, None)):
        command.set_defaults(action=action)
        command.add_argument("directory", type=Path)
        command.add_argument("--faults", nargs="+", choices=CAUSES, default=faults)
    recording.add_argument("--runs", type=int, default=10, help="of each fault")
    recording.add_argument("--steps", type=int, default=180)
    every_core = sorted(os.sched_getaffinity(0))
    recording.add_argument("--cores", type=int, nargs="+", default=every_core, help="each pair of them runs one job")
    options = parser.parse_args()
    options.action(options)


if __name__ == "__main__":
    main()
