"""The HIP self-check: whether the tracer records a small program's GPU work, and where it does not, why."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from gvarp.doctor.machine import Machine, Result, State, ask
from gvarp.errors import GvarpError

PROGRAM = (sys.executable, "-m", "gvarp.doctor.hip_program")
MAX_CLOCK_ERROR_NS = 1_000_000  # Python reads the two clocks less exactly than the tracer does
HOST_ONLY = "Until then, --accl records only the host."
UNRELIABLE = "Do not rely on --accl with this ROCm release; try another."
TRY_ROCTRACER = "Try again with GVARP_HIP_SOURCE=roctracer, and keep that set if it passes."


class Work(NamedTuple):
    """What one source told of the test program."""

    source: str
    kernels: list  # each a name, a grid and a block
    copies: list[int]  # their bytes
    clock_error_ns: int

    def fault(self) -> str:
        from gvarp.doctor.hip_program import BLOCKS, COPY_BYTES, KERNELS, THREADS

        if (self.kernels, self.copies) != ([["spin", [BLOCKS, 1, 1], [THREADS, 1, 1]]] * KERNELS, [COPY_BYTES]):
            counts = f"{len(self.kernels)} kernels and {len(self.copies)} copies"
            return f"{self.source} reported {counts}, which are not those of the test program"
        late = self.clock_error_ns > MAX_CLOCK_ERROR_NS
        return f"the GPU's times from {self.source} are {self.clock_error_ns / 1e6:.0f} ms off" if late else ""

    def result(self, remedy: str, addition: str = "") -> Result:
        if fault := self.fault():
            return Result(State.LIMITED, fault, remedy)
        return Result(State.OK, f"{self.source} reported {len(self.kernels)} kernels and a copy{addition}")


def self_check(machine: Machine) -> Result | None:
    from gvarp.doctor.hip_program import NO_GPU

    env = {name: value for name, value in os.environ.items() if not name.startswith("JSI_")}
    answer = ask(*PROGRAM, "listen", env=env)
    if answer.error.startswith(NO_GPU):
        return _limited(answer.error) if os.path.exists("/dev/kfd") else None
    recorded = None
    if machine.jsirun and machine.facts:
        try:
            recorded = _trace(machine.jsirun, env)
        except GvarpError as error:
            return _limited(answer.error) if answer.error else Result(State.FAILED, str(error), TRY_ROCTRACER)
        if recorded.source.startswith("rocprofiler-sdk"):
            return recorded.result(TRY_ROCTRACER, " to jsirun --accl")
    if answer.error:
        return _limited(answer.error)
    heard = Work(**json.loads(answer.output.splitlines()[-1]))
    if recorded and not heard.fault() and recorded.fault():
        return recorded._replace(source="jsirun --accl").result(UNRELIABLE)
    return heard.result(UNRELIABLE, ", and jsirun --accl recorded the same" if recorded else "")


def _limited(error: str) -> Result:
    cause, _, remedy = error.partition("; ")
    return Result(State.LIMITED, cause, f"{remedy[:1].upper()}{remedy[1:]}. {HOST_ONLY}" if remedy else UNRELIABLE)


def _trace(jsirun: str, env: dict[str, str]) -> Work:
    with tempfile.TemporaryDirectory(prefix="gvarp-doctor-") as folder:
        if error := ask(jsirun, "--accl", "-o", folder, "--", *PROGRAM, env=env).error:
            raise GvarpError(f"a HIP program failed under jsirun --accl: {error}")
        works = map(_recorded, Path(folder).rglob("*.gvt"))
        return max(works, key=lambda work: work.source, default=Work("", [], [], 0))


def _recorded(path: Path) -> Work:
    from gvarp.trace.dump import tables
    from gvarp.trace.files import read_process
    from gvarp.trace.format import Kind

    process = read_process(path)
    found = tables(process)
    kernels, copies, error_ns = [], [], 0
    for row in found["device"].to_dict("records"):
        grid, block = ([row[f"{name}{axis}"] for axis in range(3)] for name in ("grid", "block"))
        launch = process.nodes[row["launch_node"]].name if row["launch_node"] else ""
        # The runtime has kernels and copies of its own, as when it loads a module.
        if row["kind"] == Kind.COPY and "Memcpy" in launch:
            copies.append(row["bytes"])
        elif row["kind"] == Kind.KERNEL and "Launch" in launch and not row["name"].startswith("__amd_"):
            kernels.append([row["name"], grid, block])
        else:
            continue
        # The program's last call waits for all of its work.
        after_ns = row["start_ns"] + row["duration_ns"] - found["calls"]["exit_ns"].max()
        error_ns = max(error_ns, -row["launch_enter_ns"], after_ns)
    return Work(process.properties.gpu_source, kernels, copies, error_ns)
