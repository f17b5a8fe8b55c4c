"""python -m gvarp.site.finish now|later|queued JOB: analyses a job's trace, and adds the verdict to its output.

JOB is the job's directory, with its `trace`. A batch job's `output` there is a link to the file of its output.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from ..errors import GvarpError
from ..trace.attempts import attempts_of, program_of
from ..trace.runs import Run, find_runs, list_files, read_members
from .output import output_file

# The job's nodes wait for its epilog, and after a time limit Slurm kills that in 30 s. A job of its own does the rest.
_PATIENCE_S = 20
_QUEUED_MINUTES = 30
_LAST_WORDS_S = 2  # ranks that were killed along with the batch script may still be writing
_MOST_RUNS, _NOTABLE_SHARE = 3, 0.1  # of a job's steps, the largest are analysed
_OWN_COMMANDS = {"gvarp", "variance_analysis"}


def _notable_runs(trace: Path) -> tuple[list[Run], Run | None]:
    """The oldest first; and the newest of all runs, which stands for its earlier attempts too."""

    def size(run: Run) -> int:
        attempts = restarted if run is newest else [run]
        return sum(len(each.members) * (each.end_unix_ns - each.start_unix_ns) for each in attempts)

    def is_ours(run: Run) -> bool:
        return not _OWN_COMMANDS.isdisjoint(map(os.path.basename, program_of(run)[:3]))

    try:
        runs = [run for run in find_runs(read_members(list_files(trace))[0]) if run.recorded]
    except GvarpError:  # no program of the job made a call that gvarp records
        runs = []
    if not runs:
        return [], None
    restarted = attempts_of(newest := runs[-1], runs)
    runs = [run for run in runs if not is_ours(run) and not any(run is each for each in restarted[:-1])]
    largest = sorted(runs, key=size, reverse=True)[:_MOST_RUNS]
    notable = [run for run in largest if size(run) >= _NOTABLE_SHARE * size(largest[0])]
    return sorted(notable, key=lambda run: run.start_unix_ns), newest


def _analyze(job: Path, runs: list[Run], newest: Run | None, deadline_s: float | None) -> tuple[str, bool]:
    """What to tell the user, and whether every run was healthy."""
    told, healthy = [], True
    for number, run in enumerate(runs, 1):
        result = job / ("result" if number == 1 else f"result-{number}")
        command = [sys.executable, "-m", "gvarp", "analyze", "-i", str(job / "trace"), "-o", str(result), "-f"]
        command += [] if run is newest else [f"--run={run.id}"]  # which would leave out the earlier attempts
        done = subprocess.run(command, capture_output=True, timeout=deadline_s and deadline_s - time.monotonic())
        told.append(f"\n--- gvarp, on run {run.id} ---\n{(done.stderr + done.stdout).decode(errors='replace')}")
        healthy &= not done.returncode and json.loads((result / "summary.json").read_bytes())["status"] == "healthy"
    return "".join(told), healthy


def _tell(job: Path, text: str) -> None:
    """The text is also kept, for a job whose output is no file."""
    with (job / "verdict.txt").open("a", encoding="utf-8") as file:
        file.write(text)
    if (job / "output").is_file():
        with (job / "output").open("a", encoding="utf-8") as file:
            file.write(text)


def _queue(job: Path) -> str:
    """Returns the id of a small job that does the analysis once this one is over."""
    command = shlex.join([sys.executable, "-m", "gvarp.site.finish", "queued", str(job)])
    options = [f"--dependency=afterany:{job.name}", f"--job-name=gvarp-{job.name}", "--output=log", "--ntasks=1"]
    options += [f"--time={_QUEUED_MINUTES}", "--time-min=1", "--open-mode=append", f"--chdir={job}"]
    return subprocess.check_output(["sbatch", "--parsable", *options, f"--wrap={command}"], text=True).strip()


def finish(when: str, job: Path) -> None:
    if when == "later":
        _queue(job)
        return
    deadline_s = time.monotonic() + _PATIENCE_S if when == "now" else None
    runs, newest = _notable_runs(job / "trace")
    if not runs:
        if not any(job.glob("result*")):  # which an earlier start of a requeued job may have left
            shutil.rmtree(job)
        return
    if when == "now" and (output := output_file(job.name)):  # Slurm may have forgotten this job when a later one runs
        (job / "output").unlink(missing_ok=True)
        (job / "output").symlink_to(output)
    if not all(member.ended for run in runs for member in run.members.values()):
        time.sleep(_LAST_WORDS_S)
    try:
        text, healthy = _analyze(job, runs, newest, deadline_s)
    except subprocess.TimeoutExpired:
        _tell(job, f"\n--- gvarp ---\nJob {_queue(job)} will analyse this one, and add its verdict here.\n")
        return
    _tell(job, text)
    if healthy:
        shutil.rmtree(job / "trace")


if __name__ == "__main__":
    finish(sys.argv[1], Path(sys.argv[2]))
