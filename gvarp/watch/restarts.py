"""Whether a job whose attempt is over starts again."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ..analysis.read.job import Job
from ..analysis.read.liveness import is_local
from ..trace.attempts import program_of, start_of
from ..trace.files import Process

# Where nothing here shows torchrun's agent, its workers get this long to load and to make their first call.
_UNSEEN_S = 300.0
_ASK_EVERY_S, _ASK_LATER_EVERY_S, _ANSWER_S = 2.0, 30.0, 20.0
# The states of a job that Slurm is done with are many. In these it is not.
_QUEUED = ("PENDING", "REQUEUE", "RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED")


def has_restarted(job: Job) -> bool:
    """Whether the trace has a file of a later attempt."""
    members, program = job.run.members.values(), program_of(job.run)
    starts = {member.properties.host: start_of(member.properties) for member in members}
    latest = max(starts.values())
    if not latest.batch_job and not latest.elastic_job:
        return False
    began_ns = max(member.start_unix_ns for member in members)
    return any(
        start_of(mine).follows(starts.get(mine.host, latest)) and mine.command == program
        for mine in (member.properties for member in job.files.values() if member.start_unix_ns > began_ns)
    )


class Comeback:
    """Asks the launchers of an attempt that has just failed."""

    def __init__(self, job: Job) -> None:
        self._processes = list(job.processes.values())
        self._starting = has_restarted(job)  # but it has yet to make a call
        self._since_s, self._ask_s, self._queued = time.monotonic(), 0.0, False

    def is_possible(self) -> bool:
        mine = self._processes[0].properties
        if self._starting or any(
            process.properties.restarts < process.properties.max_restarts for process in self._processes
        ):
            if local := [process for process in self._processes if is_local(process)]:
                if _has_agent(local[0]):
                    return True
            elif time.monotonic() - self._since_s < _UNSEEN_S:
                return True
        # A watcher inside the batch job is requeued with it, and starts afresh.
        return mine.batch_job not in ("", os.environ.get("SLURM_JOB_ID")) and self._is_queued(mine.batch_job)

    def _is_queued(self, batch_job: str) -> bool:
        if (now_s := time.monotonic()) >= self._ask_s:
            self._ask_s = now_s + (_ASK_EVERY_S if now_s - self._since_s < _ASK_LATER_EVERY_S else _ASK_LATER_EVERY_S)
            question = ["squeue", "--noheader", "--format=%T", f"--jobs={batch_job}"]
            with suppress(OSError, subprocess.TimeoutExpired):  # the last answer stands
                answer = subprocess.run(question, capture_output=True, timeout=_ANSWER_S, check=False)
                self._queued = answer.stdout.decode(errors="replace").startswith(_QUEUED)
        return self._queued


def _has_agent(process: Process) -> bool:
    for pid in process.properties.ancestors:
        with suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if any(
                word.endswith((b"torchrun", b"accelerate")) or word.startswith(b"torch.distributed") for word in words
            ):
                return True
    return False
