"""What the checks share: the form of a result, and facts that are gathered once."""

import enum
import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

TIMEOUT_S = 60  # loading Python or MPI from a busy shared file system can take this long


class State(enum.Enum):
    OK = "ok"
    LIMITED = "limited"  # tracing works, but sees less
    FAILED = "FAILED"


class Result(NamedTuple):
    state: State
    detail: str
    remedy: str = ""


class Answer(NamedTuple):
    output: str
    error: str  # empty if the command succeeded


def ask(*argv: str | Path, env: dict[str, str] | None = None) -> Answer:
    """Run a command. Checks do anything risky this way, so that a crash or a hang becomes a result."""
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        return Answer("", f"no answer within {TIMEOUT_S} s")
    except OSError as error:
        return Answer("", error.strerror or str(error))
    if done.returncode == 0:
        return Answer(done.stdout, "")
    return Answer(done.stdout, (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1])


def find_program(name: str) -> str | None:
    """The program that the user's shell would run, else the one installed beside this Python."""
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


@dataclass
class Machine:
    events: str | None = None

    @cached_property
    def jsirun(self) -> str | None:
        user_bin = sysconfig.get_path("scripts", "posix_user")
        checkout_bin = str(Path(__file__).parents[2] / "tracer" / "build" / "bin")
        return find_program("jsirun") or shutil.which("jsirun", path=os.pathsep.join([user_bin, checkout_bin]))

    @cached_property
    def jsirun_check(self) -> Answer:
        if not self.jsirun:
            return Answer("", "jsirun was not found")
        return ask(self.jsirun, "--check", *(["--events", self.events] if self.events else []))

    @cached_property
    def facts(self) -> dict[str, str]:
        """The `key: value` lines of `jsirun --check`; empty if it failed."""
        if self.jsirun_check.error:
            return {}
        lines = (line.partition(":") for line in self.jsirun_check.output.splitlines())
        return {key.strip(): value.strip() for key, colon, value in lines if colon}

    @cached_property
    def mpi_launcher(self) -> str | None:
        return next(filter(None, map(find_program, ("mpiexec", "mpirun", "srun"))), None)

    @cached_property
    def mpi_version(self) -> Answer:
        return ask(self.mpi_launcher, "--version") if self.mpi_launcher else Answer("", "")
