"""The HIP self-check: one program's GPU work, as Python hears of it from roctracer and as the tracer records it."""

import json
import os
import sys
import tempfile
from pathlib import Path

from gvarp.doctor.machine import Machine, Result, State, ask
from gvarp.errors import GvarpError

PROGRAM = (sys.executable, "-m", "gvarp.doctor.hip_program")
MAX_CLOCK_ERROR_NS = 1_000_000  # Python reads the two clocks less exactly than the tracer does
HOST_ONLY = "Until then, --accl records only the host."
UNRELIABLE = "Do not rely on --accl with this ROCm release; try another."


def self_check(machine: Machine) -> Result | None:
    from gvarp.doctor.hip_program import BLOCKS, COPY_BYTES, KERNELS, NO_GPU, THREADS

    env = {name: value for name, value in os.environ.items() if not name.startswith("JSI_")}
    answer = ask(*PROGRAM, "listen", env=env)
    if answer.error.startswith(NO_GPU) and not os.path.exists("/dev/kfd"):
        return None
    if answer.error:
        cause, _, remedy = answer.error.partition("; ")
        return Result(State.LIMITED, cause, f"{remedy[:1].upper()}{remedy[1:]}. {HOST_ONLY}" if remedy else UNRELIABLE)

    heard = json.loads(answer.output.splitlines()[-1])
    expected = [["spin", [BLOCKS, 1, 1], [THREADS, 1, 1]]] * KERNELS, [COPY_BYTES]
    if (heard["kernels"], heard["copies"]) != expected:
        return Result(State.LIMITED, _differs("roctracer reported", heard["kernels"], heard["copies"]), UNRELIABLE)
    if heard["clock_error_ns"] > MAX_CLOCK_ERROR_NS:
        return Result(State.LIMITED, f"the GPU's times are {heard['clock_error_ns'] / 1e6:.0f} ms off", UNRELIABLE)
    detail = f"roctracer {heard['version']} reported {KERNELS} kernels and a copy"
    if not (machine.jsirun and machine.facts):
        return Result(State.OK, detail)

    with tempfile.TemporaryDirectory(prefix="gvarp-doctor-") as folder:
        if error := ask(machine.jsirun, "--accl", "-o", folder, "--", *PROGRAM, env=env).error:
            return Result(State.FAILED, f"a HIP program failed under jsirun --accl: {error}", UNRELIABLE)
        try:
            recorded = _recorded(Path(folder))
        except GvarpError as unreadable:
            return Result(State.FAILED, str(unreadable), UNRELIABLE)
    if recorded != expected:
        return Result(State.LIMITED, _differs("jsirun --accl recorded", *recorded), UNRELIABLE)
    return Result(State.OK, f"{detail}, and jsirun --accl recorded the same")


def _differs(source: str, kernels: list, copies: list) -> str:
    return f"{source} {len(kernels)} kernels and {len(copies)} copies, which are not those of the test program"


def _recorded(folder: Path) -> tuple[list, list]:
    from gvarp.trace.dump import tables
    from gvarp.trace.files import read_process
    from gvarp.trace.format import Kind

    kernels, copies = [], []
    for path in folder.rglob("*.gvt"):
        for row in tables(read_process(path))["device"].to_dict("records"):
            grid, block = ([row[f"{name}{axis}"] for axis in range(3)] for name in ("grid", "block"))
            if row["kind"] == Kind.COPY:
                copies.append(row["bytes"])
            elif row["kind"] == Kind.KERNEL and grid[0]:  # the runtime's own kernels have no launch, and so no grid
                kernels.append([row["name"], grid, block])
    return kernels, copies
