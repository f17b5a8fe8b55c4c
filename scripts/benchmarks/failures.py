"""How often gvarp names the rank that failed first in a real job, how it failed, and what the restart cost.

Each run draws the failing rank and its step anew. MPI jobs have four ranks, and take turns among the MPIs that are
installed; training jobs have two. `memory` needs the right to make a cgroup, and the `gpu` cases need an NVIDIA GPU.
"""

import argparse
import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from overhead import find_jsirun
from real_runs.job import MPI_SETTINGS

from gvarp.cli.analyze import EXIT_VARIANCE
from gvarp.cli.main import run_command

MPI_PROGRAM, TRAINING = (Path(__file__).resolve().with_name(name) for name in ("failing.c", "failing_training.py"))
SETTINGS = MPI_SETTINGS | {"OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_mpi_yield_when_idle": "1"}
SETTINGS |= {"OMPI_MCA_btl_vader_single_copy_mechanism": "none", "HYDRA_IFACE": "lo", "UCX_TLS": "self,sm"}
SETTINGS |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
SETTINGS |= {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "500"}  # or the watchdog waits long before it aborts
LOOPBACK = "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"
MEMORY_LIMIT_BYTES, COST_ERROR, LIMIT_S = 400 << 20, 0.2, 200


class Case(NamedTuple):
    program: Path
    kind: str  # of the first failure
    words: str  # that the verdict must have; LINE stands for the line that the program's comment marks
    restarts: int = 0


CASES = {
    "killed": Case(TRAINING, "killed", "SIGKILL", restarts=1),
    "raises": Case(TRAINING, "exception", "ValueError at LINE", restarts=1),
    "order": Case(TRAINING, "mismatch", "different sizes.*LINE.*LINE"),
    "segv": Case(MPI_PROGRAM, "signal", r"SIGSEGV in fail \(LINE"),
    "abort": Case(MPI_PROGRAM, "abort", r"MPI_Abort with code 7 in fail \(LINE"),
    "exit": Case(MPI_PROGRAM, "exit", r"exit status 3 in fail \(LINE"),
    "sizes": Case(MPI_PROGRAM, "mismatch", "different sizes.*LINE.*LINE"),
    "memory": Case(MPI_PROGRAM, "out_of_memory", "out-of-memory killer. Its memory grew"),
    "gpu_access": Case(TRAINING, "gpu", "an illegal memory access"),
    "gpu_memory": Case(TRAINING, "gpu_memory", "out of memory.*LINE"),
    "gpu_order": Case(TRAINING, "mismatch", "different sizes.*LINE.*LINE"),
}


@contextmanager
def little_memory() -> Iterator[list[object]]:
    """The words that run a command in a new cgroup below our own."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    version_1 = "memory" in own
    group = Path(tempfile.mkdtemp(dir=f"/sys/fs/cgroup{'/memory' + own['memory'] if version_1 else own['']}"))
    try:
        (group / ("memory.limit_in_bytes" if version_1 else "memory.max")).write_text(str(MEMORY_LIMIT_BYTES))
        (group / ("memory.swappiness" if version_1 else "memory.swap.max")).write_text("0")
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
    finally:
        group.rmdir()


def launch(jsirun: Path, name: str, number: int, work: Path) -> int:
    """Runs the job, and returns the rank that failed."""
    case, chance = CASES[name], random.Random(f"{name} {number}")
    traced = [jsirun, *["--accl"] * name.startswith("gpu"), "-o", "trace", "--"]
    if case.program == TRAINING:
        rank = chance.randrange(2)
        command = [sys.executable, "-m", "torch.distributed.run", *LOOPBACK, "--nproc-per-node", 2]
        command += ["--max-restarts", case.restarts, "--no-python", *traced, sys.executable, TRAINING]
    else:
        families = [suffix for suffix in (".openmpi", ".mpich") if shutil.which(f"mpicc{suffix}")] or [""]
        rank, suffix = chance.randrange(4), families[number % len(families)]
        subprocess.run([f"mpicc{suffix}", "-O2", "-g", MPI_PROGRAM, "-o", work / "failing"], check=True)
        command = [f"mpiexec{suffix}", "-n", 4, *traced, "./failing"]
    with ExitStack() as stack, (work / "output").open("w") as output:
        confined = stack.enter_context(little_memory()) if name == "memory" else []
        words = ["timeout", LIMIT_S, *confined, *command, name, rank, chance.randrange(60, 140)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        subprocess.run(list(map(str, words)), cwd=work, env=os.environ | SETTINGS, check=False, **streams)
    return rank


def logged_cost_s(work: Path) -> float:
    """From the end of the last step that was kept to the start of the restart's first."""
    attempt, step, began_s, ended_s = np.loadtxt(work / "steps.log").T
    first = np.argmax(attempt == 1)
    return float(began_s[first] - ended_s[np.argmax(step == step[first] - 1)])


def is_named(name: str, rank: int, summary: dict[str, Any]) -> bool:
    case, failure = CASES[name], summary["attempts"][0]["first_failure"]
    lines = enumerate(case.program.read_text().splitlines(), 1)
    line = next((number for number, text in lines if re.search(rf"(/\*|  #)( \w+)* {name}\b", text)), 0)
    words = re.search(case.words.replace("LINE", rf"{case.program.name}:{line}\b"), summary["verdict"])
    if case.kind == "mismatch":  # of two ranks that differ, neither is the odd one
        mismatch = (summary["ending"] or {}).get("mismatch")
        return bool(words and mismatch and [rank] in (side["ranks"] for side in mismatch["sides"]))
    return bool(words and failure and (failure["rank"], failure["kind"]) == (rank, case.kind))


def one_run(jsirun: Path, folder: Path, name: str, number: int) -> tuple[bool, float]:
    """Whether gvarp was right, and the relative error of the restart's cost."""
    (work := folder / f"{name}-{number}").mkdir(parents=True)
    rank, error, said = launch(jsirun, name, number, work), 0.0, io.StringIO()
    arguments = ["-i", work / "trace", "-o", work / "result", "--no-heatmap", "--workers", 1, "--fail-on-variance"]
    with redirect_stdout(said), redirect_stderr(said):
        right = run_command("analyze", list(map(str, arguments)), "variance_analysis") == EXIT_VARIANCE
    if not (work / "result").exists():
        print(f"  WRONG {work.name}: {said.getvalue()}{(work / 'output').read_text()[-1000:]}", flush=True)
        return False, np.nan
    summary = json.loads((work / "result/summary.json").read_text())
    if CASES[name].restarts:
        cost_s = sum(finding["job_lost_s"] for finding in summary["findings"] if finding["cause"] == "restart")
        error = abs(cost_s / logged_cost_s(work) - 1)
    right = right and is_named(name, rank, summary) and error <= COST_ERROR
    print(f"  {'right' if right else 'WRONG'} {work.name}, rank {rank}: {summary['verdict'][:330]}", flush=True)
    return right, error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[name for name in CASES if "gpu" not in name])
    parser.add_argument("--runs", type=int, default=10, help="of each case (default: 10)")
    parser.add_argument("--jobs", type=int, default=1, help="that run side by side (default: 1)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the traces and results there")
    parser.add_argument("--jsirun", default=shutil.which("jsirun"), help="default: the one on the PATH, or a new build")
    args = parser.parse_args()
    runs = [(name, number) for number in range(args.runs) for name in args.cases]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(args.jobs) as pool:
        run = partial(one_run, Path(args.jsirun or find_jsirun()).resolve(), (args.keep or Path(scratch)).resolve())
        outcomes = np.array([*pool.map(run, *zip(*runs, strict=True))])
    print("| Case | Right | Largest error of the cost |\n|---|---|---|")
    for index, name in enumerate(args.cases):
        right, errors = outcomes[index :: len(args.cases)].T
        error = f"{errors.max():.1%}" if CASES[name].restarts else ""
        print(f"| {name} | {right.sum():.0f} of {args.runs} | {error} |")


if __name__ == "__main__":
    main()
