"""How much longer LAMMPS, icoFoam and HPCC run on two ranks once their traces are thinned.

An untraced and a traced job stay alive together, and are stopped and continued in short turns, so that the machine's
drift favours neither. Each tenth of the steps gives one ratio of their running times. HPCC has no steps, so it runs
several times. The tracer takes each stop for a slow step and keeps windows for it, which counts against it.
A second untraced job shows how far two equal ones differ.
"""

import argparse
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from overhead import find_jsirun
from real_runs.job import Job
from real_runs.programs import PROGRAMS, Program
from scipy.stats import t

TURN_S, PARTS, HPCC_ROUNDS = 0.25, 10, 5
SIZE_S = {"lammps-copper": 2.2, "openfoam": 1.9, "hpcc": 0.9}  # about what each program's `size` takes


class Runner:
    """A job that runs only in its turns."""

    def __init__(self, job: Job) -> None:
        self.job, self.turns_unix_s, self.over = job, [0.0, 0.0], False

    def send(self, number: int) -> None:
        for rank in range(len(self.job.cores)):
            with suppress(ProcessLookupError):
                os.kill(self.job.pid(rank), number)

    def take_turn(self) -> None:
        ending = Path(f"/proc/{self.job.pid(0)}/task")
        began_s = time.time()
        self.send(signal.SIGCONT)
        while time.time() < began_s + TURN_S and not self.over:
            time.sleep(TURN_S / 25)
            self.over = not ending.exists()
        self.send(signal.SIGSTOP)
        self.turns_unix_s += [began_s, time.time()]

    def parts_s(self) -> np.ndarray:
        """The running time of each part of its steps but the first, or else of the whole job."""
        edges_s = np.array(self.turns_unix_s)
        ran_s = np.cumsum(np.diff(edges_s, prepend=0) * (np.arange(len(edges_s)) % 2))
        if not (ends_s := self.job.step_ends_unix_s):
            return ran_s[-1:]
        return np.diff(np.interp(ends_s, edges_s, ran_s)[np.linspace(2, len(ends_s) - 1, PARTS + 1).astype(int)])


def side_by_side(program: Program, seconds: float, prefixes: dict[str, str]) -> Iterator[np.ndarray]:
    """Yields the parts' times of each variant."""
    runners, size = [], program.scaled(program.size, seconds / SIZE_S[program.name])
    with ExitStack() as stack:
        for prefix in prefixes.values():
            work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            job = Job(program, size, sorted(os.sched_getaffinity(0))[:2], work)
            # A job without steps is timed from its very start, so it stops itself there.
            stop = "" if program.step else "kill -STOP $$; "
            job.setup = [f"{stop}exec taskset -c {core} {prefix} {job.command}" for (core,) in job.cores]
            stack.enter_context(job.running(60 + 10 * seconds))
            while not all((path := work / f"pid.{rank}").exists() and path.read_text() for rank in range(2)):
                time.sleep(0.01)
            time.sleep(0 if program.step else TURN_S)
            runners.append(Runner(job))
            runners[-1].send(signal.SIGSTOP)
        while running := [runner for runner in runners if not runner.over]:
            for runner in running + running[::-1]:
                if not runner.over:
                    runner.take_turn()
        for runner in runners:
            runner.send(signal.SIGCONT)
    yield from (runner.parts_s() for runner in runners)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", nargs="+", choices=SIZE_S, default=[*SIZE_S])
    parser.add_argument("--seconds", type=float, default=30, help="about how long each variant of a program runs")
    parser.add_argument("--against", type=Path, metavar="JSIRUN", help="another release's, to time beside it")
    args = parser.parse_args()
    prefixes = {"untraced": "", "untraced again": "", "thinned": f"'{find_jsirun()}' --thin-after 0 --"}
    prefixes |= {"the other jsirun": f"'{args.against.absolute()}' --"} if args.against else {}
    print("| Program | Untraced | Trace | Ratio | Its 95% interval |\n" + "|---" * 5 + "|")
    for program in (PROGRAMS[name] for name in args.programs):
        rounds = 1 if program.step else HPCC_ROUNDS
        plain_s, *traced_s = np.hstack(
            [[*side_by_side(program, args.seconds / rounds, prefixes)] for _ in range(rounds)]
        )
        for name, own_s in zip([*prefixes][1:], traced_s, strict=True):
            ratio, count = own_s.sum() / plain_s.sum(), len(own_s)
            error = t.ppf(0.975, count - 1) * statistics.stdev((own_s / plain_s).tolist()) / count**0.5
            interval = f"{ratio - error:.3f} to {ratio + error:.3f}"
            print(f"| {program.name} | {plain_s.sum():.0f} s | {name} | {ratio:.3f} | {interval} |", flush=True)


if __name__ == "__main__":
    main()
