"""One traced job on cores of its own, and the times at which it printed its steps."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .programs import FOAM_SETTINGS, Program

MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}
GPU_TURN = Path(tempfile.gettempdir(), f"real-runs-gpu-{os.getuid()}")  # whoever has locked it may use the GPU
FAULT_LINES = ("fault begins", "fault ends")


class Failed(Exception):
    """The program or the fault does not work on this machine."""


def tool(name: str) -> str:
    return shutil.which(f"{name}.openmpi") or name


class Job:
    """A fault may change the attributes before `running`."""

    def __init__(self, program: Program, size: int, cores: list[int], work: Path) -> None:
        self.program, self.size, self.work = program, size, work
        self.spare_cores: list[int] = []
        self.tracer_options = ["--accl"] if program.gpu else []
        self.cores = [cores[first : first + program.threads] for first in range(0, len(cores), program.threads)]
        self.command = program.prepare(work, size, len(self.cores))
        self.launcher = [tool("mpirun"), "-n", str(len(self.cores)), "--bind-to", "none", "--oversubscribe"]
        if program.training:
            torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--no-python"]
            torchrun += ["--master-port", str(29600 + cores[0]), "--nproc-per-node", str(len(self.cores))]
            self.launcher = torchrun if len(self.cores) > 1 else []
        self.setup = [""] * len(self.cores)  # a shell command that each rank runs first
        self.environment = MPI_SETTINGS | {
            "OMPI_MCA_mpi_yield_when_idle": "0",  # as on a cluster; --oversubscribe could turn it on
            "OMP_NUM_THREADS": str(program.threads),
            "OMP_PROC_BIND": "true",
            "OPENBLAS_NUM_THREADS": "1",
            "GFORTRAN_UNBUFFERED_PRECONNECTED": "y",
            "TMPDIR": str(work),
        }
        self.environment |= FOAM_SETTINGS | {"PWD": str(work)}
        if program.training:
            # Bound OpenMP threads would keep all of a rank's other threads on its first core.
            self.environment |= {"OMP_NUM_THREADS": "1", "OMP_PROC_BIND": "false", "GPU_TURN": str(GPU_TURN)}
            self.environment |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        self.step_ends_unix_s: list[float] = []
        self.printed_unix_s: dict[str, float] = {}  # when each of FAULT_LINES came
        self.stepping = threading.Event()  # set at the first step, or at the end of a job that has none
        self._printed: list[str] = []

    def pid(self, rank: int) -> int:
        return int((self.work / f"pid.{rank}").read_text())

    @contextmanager
    def running(self, limit_s: float) -> Iterator[None]:
        """Starts the job, and on leaving waits for its end."""
        for rank, (cores, setup) in enumerate(zip(self.cores, self.setup, strict=True)):
            binding = f"taskset -c {','.join(map(str, cores))}"
            tracer = shlex.join([shutil.which("jsirun") or "jsirun", *self.tracer_options, "-o", "trace"])
            script = f"set -e\necho $$ > pid.{rank}\n{setup}\nexec {binding} {tracer} -- {self.command}\n"
            (self.work / f"rank.{rank}").write_text(script)
        self.start_unix_s = time.time()
        self.process = subprocess.Popen(
            [*self.launcher, "sh", "-c", ". ./rank.${OMPI_COMM_WORLD_RANK:-${RANK:-0}}"],
            cwd=self.work,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            if self.program.step and not self.stepping.wait(limit_s):
                raise Failed(f"no step in {limit_s:.0f} s: {self.output[-500:]}")
            yield
            reader.join(limit_s)
            self.end_unix_s = time.time()
            if reader.is_alive():
                raise Failed(f"no end in {limit_s:.0f} s, after {len(self.step_ends_unix_s)} steps")
            if self.process.wait(5) or (self.program.step and len(self.step_ends_unix_s) < 2):
                raise Failed(f"status {self.process.returncode}: {self.output[-800:]}")
        finally:
            self._kill()

    @property
    def output(self) -> str:
        return "".join(self._printed)

    def _read(self) -> None:
        """Open MPI gives a rank a terminal, so its lines arrive as they are printed."""
        assert self.process.stdout
        step, unsearched = re.compile(self.program.step or "(?!)"), ""
        while chunk := os.read(self.process.stdout.fileno(), 1 << 16):
            now_s = time.time()
            text = chunk.decode(errors="replace")
            self._printed.append(text)  # one growing string would take a tenth of a core from a long job
            self.printed_unix_s |= {line: now_s for line in FAULT_LINES if line in text}
            lines, searched = unsearched + text, 0
            for match in step.finditer(lines):
                self.step_ends_unix_s.append(round(now_s, 4))
                self.stepping.set()
                searched = match.end()
            # The last line may be unfinished. It keeps its start, unless a step was found in it.
            unsearched = lines[max(searched, lines.rfind("\n")) :]
        self.stepping.set()

    def _kill(self) -> None:
        if self.process.poll() is None:
            for rank in range(len(self.cores)):
                with suppress(OSError, ValueError):
                    os.kill(self.pid(rank), signal.SIGKILL)
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(3)
            self.process.kill()

    @property
    def span_unix_s(self) -> tuple[float, float]:
        """Of the main loop, or of the whole job if it logs no steps."""
        ends = self.step_ends_unix_s
        return (ends[0], ends[-1]) if ends else (self.start_unix_s, self.end_unix_s)
