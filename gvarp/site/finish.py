"""python -m gvarp.site.finish now|later|queued JOB: analyses a job's trace, and adds the verdict to its output.

JOB is the job's directory, with `trace` and, for a batch job, the path of its output in `output`.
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
from ..trace.runs import Run, find_runs, list_files, read_members

# The job's nodes wait for its epilog, and after a time limit Slurm kills that in 30 s. A job of its own does the rest.
_PATIENCE_S = 20
_QUEUED_MINUTES = 30
_LAST_WORDS_S = 2  # ranks that were killed along with the batch script may still be writing
_MOST_RUNS, _NOTABLE_SHARE = 3, 0.1  # of a job's steps, the largest are analysed
_OWN_COMMANDS = {"gvarp", "variance_analysis"}


def _notable_runs(trace: Path) -> list[Run]:
    """The oldest first."""

    def size(run: Run) -> int:
        return len(run.members) * (run.end_unix_ns - run.start_unix_ns)

    def is_ours(run: Run) -> bool:
        command = run.members[min(run.members)].properties.command
        return not _OWN_COMMANDS.isdisjoint(map(os.path.basename, command[:3]))

    try:
        runs = [run for run in find_runs(read_members(list_files(trace))[0]) if run.recorded and not is_ours(run)]
    except GvarpError:  # no program of the job made a call that gvarp records
        return []
    largest = sorted(runs, key=size, reverse=True)[:_MOST_RUNS]
    return [
        run for run in runs if any(run is other for other in largest) and size(run) >= _NOTABLE_SHARE * size(largest[0])
    ]


def _analyze(job: Path, runs: list[Run], deadline_s: float | None) -> tuple[str, bool]:
    """What to tell the user, and whether every run was healthy."""
    told, healthy = [], True
    for number, run in enumerate(runs, 1):
        result = job / ("result" if number == 1 else f"result-{number}")
        command = [sys.executable, "-m", "gvarp", "analyze", "-i", job / "trace", "-o", result, f"--run={run.id}", "-f"]
        left_s = deadline_s and deadline_s - time.monotonic()
        done = subprocess.run(list(map(str, command)), capture_output=True, timeout=left_s)
        told.append(f"\n--- gvarp, on run {run.id} ---\n{(done.stderr + done.stdout).decode(errors='replace')}")
        healthy &= not done.returncode and json.loads((result / "summary.json").read_bytes())["status"] == "healthy"
    return "".join(told), healthy


def _tell(job: Path, text: str) -> None:
    """The text is also kept, for a job whose output is no file."""
    with (job / "verdict.txt").open("a", encoding="utf-8") as file:
        file.write(text)
    if (job / "output").exists():
        output = Path(os.fsdecode((job / "output").read_bytes().removesuffix(b"\n")))
        if output.is_file():
            with output.open("a", encoding="utf-8") as file:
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
    runs = _notable_runs(job / "trace")
    if not runs:
        if not any(job.glob("result*")):  # which an earlier start of a requeued job may have left
            shutil.rmtree(job)
        return
    if not all(member.ended for run in runs for member in run.members.values()):
        time.sleep(_LAST_WORDS_S)
    try:
        text, healthy = _analyze(job, runs, deadline_s)
    except subprocess.TimeoutExpired:
        _tell(job, f"\n--- gvarp ---\nJob {_queue(job)} will analyse this one, and add its verdict here.\n")
        return
    _tell(job, text)
    if healthy:
        shutil.rmtree(job / "trace")


if __name__ == "__main__":
    finish(sys.argv[1], Path(sys.argv[2]))
