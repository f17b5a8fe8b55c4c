"""A first failure, and a mismatched collective, in words."""

import os
import signal
from collections.abc import Sequence
from typing import NamedTuple

from ...trace.definitions import Failure
from ...trace.python_frames import describe_frame, own_frame
from ...trace.symbols import describe, resolve
from ..base.words import byte_size, duration, rank_list
from ..read.job import Job
from ..read.names import Names
from .falls import CRASHES, Fall, Way, is_mpi_error
from .first_failure import Blow, FirstFailure
from .mismatch import Call, Mismatch

_SAID_SIDES = 4
_SHOWN_FRAMES = 16
_GPU_FULL_NS = 10 * 10**9  # a process that fails this soon after an allocation on its GPU did, fails because of that
# A failure that lies in these is told by the program's own frame that called them.
_SYSTEM_LIBRARIES = (
    *("libc.", "libc-", "ld-", "libpthread", "libm.", "libgcc", "libstdc++", "libgfortran", "libgomp", "linux-vdso"),
    *("libmpi", "libopen-", "mca_", "libpmix", "libuc", "libcuda", "libcupti", "libnccl", "python", "libpython"),
)
# By CUDA's error code: what happened, and whether it is the hardware's doing.
_CUDA_ERRORS = {
    214: ("an uncorrectable memory error", True),
    220: ("an uncorrectable NVLink error", True),
    226: ("an error that the GPU contained", True),
    700: ("an illegal memory access", False),
    702: ("a kernel's timeout", False),
    710: ("a failed assertion", False),
    715: ("an illegal instruction", False),
    716: ("a misaligned address", False),
}
_IN_THE_LOG = "Read that rank's error message in the job's log; those of the other ranks only follow from it."


class Told(NamedTuple):
    kind: str  # docs/hangs.md lists them
    how: str  # goes on from "Rank 1 failed first, with"
    advice: str
    more: str = ""  # a further sentence
    stack: Sequence[str] = ()
    hardware: bool = False  # no program could have caused it


def tell_failure(first: FirstFailure, job: Job, names: Names) -> Told:
    fall = first.fall
    if first.blow == Blow.OUT_OF_MEMORY:
        return _out_of_memory(fall)
    if first.blow == Blow.HOST:
        return Told(
            "host", "a host that went silent", "Check that host's power, kernel log and network.", hardware=True
        )
    if first.blow == Blow.KILLED:
        advice = "See the launcher's message, and `dmesg` on that host. A stack overflow or a dead host looks the same."
        return Told("killed", "SIGKILL, or another end that it could not record", advice)
    if first.blow == Blow.TIME_LIMIT:
        return Told("time_limit", "its time limit", "Ask for more time, or write a checkpoint before the limit.")
    if not fall.failure:
        return Told("exit", "exit status 0 before the others were done", "Find out why it left its loop early.")
    if fall.way == Way.TOLD:
        return _told_to_end(first, fall.failure)
    return _said(fall, fall.failure, job, names)


def _out_of_memory(fall: Fall) -> Told:
    advice, grew = "Ask for more memory, or run fewer ranks on a host.", ""
    if memory := fall.memory:
        now, limit = byte_size(memory.resident_bytes), byte_size(memory.limit_bytes)
        grew = f"It had {now}, under a limit of {limit} for its host or cgroup."
        if memory.resident_bytes > 1.1 * memory.earlier_bytes:
            earlier, took = byte_size(memory.earlier_bytes), duration(memory.earlier_ns / 1e9)
            grew = f"Its memory grew from {earlier} to {now} in its last {took}, under a limit of {limit}."
            advice = f"Look for what it keeps or allocates there. Otherwise a{advice[1:]}"
    return Told("out_of_memory", "a kill by the out-of-memory killer", advice, grew)


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in [*signal.Signals] else f"signal {number}"


def _told_to_end(first: FirstFailure, failure: Failure) -> Told:
    number = {"signal": failure.code, "exit": failure.code - 128}.get(failure.kind, signal.SIGINT)
    named = failure.kind == "signal" and failure.name and (first.fall.by_launcher or first.ranks)
    how = signal_name(number) + (f" from {failure.name}" if named else "")
    if first.ranks:
        return Told("signal", how, "Find out who sent that signal. The job's other ranks did not get it.")
    advice = "No rank had failed before. It may have been a time limit, a cancellation or a pre-emption: see the log."
    return Told("terminated", how, advice)


def _said(fall: Fall, failure: Failure, job: Job, names: Names) -> Told:
    stack, place = _stack(failure, job)
    if fall.way == Way.IN_CALL and fall.node:
        place = f" in {names.call(fall.node)}"
    if fall.gave_up:
        return Told("hang", "an error or a timeout of NCCL", _IN_THE_LOG, "", stack)
    if is_mpi_error(failure, fall.node, job) or (failure.kind == "abort" and fall.node):
        advice = "MPI's message in the job's log says which, such as a wrong rank or a message longer than its buffer."
        return Told("abort", f"a fatal error in {names.call(fall.node)}", advice, "", stack)
    gpu_full = failure.gpu_full_ns and failure.time_ns - failure.gpu_full_ns < _GPU_FULL_NS
    if failure.kind == "gpu":
        what, hardware = _CUDA_ERRORS.get(failure.code, (f"CUDA error {failure.code}", False))
        advice = "The error shows at a later call than the kernel that caused it. CUDA_LAUNCH_BLOCKING=1 finds that."
        advice = "Check that GPU: `nvidia-smi -q`, and the Xid lines of `dmesg`." if hardware else advice
        return Told("gpu", f"{what} on its GPU{f', noticed{place}' if place else ''}", advice, "", stack, hardware)
    if failure.name == "OutOfMemoryError" or (gpu_full and fall.way == Way.OWN):
        advice = "Use a smaller batch or model, and check that no other process holds memory on that GPU."
        error = f"{failure.name}{place}" if failure.kind == "exception" else f"it failed{place}"
        return Told("gpu_memory", f"its GPU out of memory ({error})", advice, "", stack)
    if failure.kind == "exception":
        kind = "gpu" if failure.name == "AcceleratorError" else "exception"
        return Told(kind, f"{failure.name}{place}", _IN_THE_LOG, "", stack)
    if failure.kind == "signal" and failure.code not in CRASHES:
        return Told("time_limit", "SIGXCPU, at its limit of CPU time", "Raise `ulimit -t`.")
    if failure.kind == "signal":
        advice = _IN_THE_LOG if failure.code == signal.SIGABRT else "Debug it there, as with -fsanitize=address."
        return Told("signal", f"{signal_name(failure.code)}{place}", advice, "", stack)
    what = f"MPI_Abort with code {failure.code}" if failure.kind == "abort" else f"exit status {failure.code}"
    return Told("abort" if failure.kind == "abort" else "exit", f"{what}{place}", _IN_THE_LOG, "", stack)


def _stack(failure: Failure, job: Job) -> tuple[list[str], str]:
    """The frames, innermost first; and where in the program's own code that is."""
    frames = () if failure.kind == "gpu" and failure.python_stack else failure.stack[:_SHOWN_FRAMES]
    locations = resolve(frames, job.nodes.sites)
    stack = [describe(frame, locations[frame]) for frame in frames] + [*map(describe_frame, failure.python_stack)]
    own = [frame for frame in frames if not os.path.basename(frame.path).startswith(_SYSTEM_LIBRARIES)]
    own = [frame for frame in own if locations[frame].function != "_start"]
    if failure.python_stack and not (own and locations[own[0]].line):
        line = own_frame(failure.python_stack)
        return stack, f" at {os.path.basename(line.file)}:{line.line}"
    return stack, f" in {describe(own[0], locations[own[0]])}" if own else ""


def describe_mismatch(mismatch: Mismatch, job: Job, names: Names) -> str:
    comm = mismatch.comm
    group = "all ranks" if comm.size == job.size else f"a group of {comm.size:,} ranks"
    sides = [f"{rank_list(ranks)} {_side(call, mismatch, names)}" for call, ranks in mismatch.sides[:_SAID_SIDES]]
    more = f"; and {len(mismatch.sides) - _SAID_SIDES} further ways" if len(mismatch.sides) > _SAID_SIDES else ""
    return (
        f"The ranks entered collective number {mismatch.ordinal:,} of {f'group {comm.name}' if comm.name else group} "
        f"with different {mismatch.what}: {'; '.join(sides)}{more}."
    )


def _side(call: Call, mismatch: Mismatch, names: Names) -> str:
    size = f"{call.bytes:,} bytes" if call.bytes >= 0 else f"{call.items:,} elements" if call.items >= 0 else ""
    size = "" if mismatch.what != "sizes" and not call.bytes else size
    given = " and ".join(filter(None, (size, f"root {call.root}" if call.root >= 0 else "")))
    return f"{f'with {given} ' if given else ''}in {names.call(call.node)}"


def mismatch_advice(mismatch: Mismatch, job: Job) -> str:
    if mismatch.what == "roots":
        return "Give the same root on all members: look at how those lines compute it."
    if any(job.nodes.all[call.node].name == "MPI_Finalize" for call, _ in mismatch.sides):
        return "Some ranks have left their loop before the others. Make all ranks agree on when to stop."
    order = "a branch or an order that depends on the rank or on its data"
    shape = ", or a buffer whose shape does" if mismatch.what == "sizes" else ""
    return f"All members must make the same collectives in the same order. Look for {order}{shape}."
