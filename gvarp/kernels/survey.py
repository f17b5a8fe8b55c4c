"""Analyses all the device code in some files, and merges what is found for each kernel."""

import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gvarp.errors import GvarpError

from .fatbin import Image, Kind, is_device_elf, machine_code_kernels
from .inputs import device_code
from .llvm import LlvmModule
from .program import Field, Module, UnreadableError, Verdict
from .ptx import PtxModule
from .taint import Analyzer
from .tools import Compiler, disassemble

BYTES_PER_WORKER = 2 << 20  # about a second's work, below which another process does not pay
MAX_WORKERS = 16  # it may run on a login node

NO_PTX = (
    "there is only machine code; add PTX with nvcc's -gencode arch=compute_XX,code=compute_XX (Clang: "
    "--cuda-include-ptx=all; CMake: no -real in CUDA_ARCHITECTURES), or give the source. "
    "With -rdc=true, give the objects"
)
NO_IR = (
    "there is only machine code; give the source, or the LLVM IR that hipcc writes with "
    "--cuda-device-only -S -emit-llvm, or objects built with -fgpu-rdc"
)

Outcome = tuple[str, Verdict | str]  # a kernel, and its verdict or the reason why it has none


class _Task(NamedTuple):
    path: Path
    image: Image
    share: int  # it takes every `shares`th kernel, from this one on
    shares: int


@dataclass
class Survey:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    unanalyzed: dict[str, str] = field(default_factory=dict)  # with the reason
    warnings: list[str] = field(default_factory=list)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for name, outcome in outcomes:
            if isinstance(outcome, Verdict):
                self.verdicts[name] = _merged(self.verdicts.get(name, outcome), outcome)
                self.unanalyzed.pop(name, None)
            elif name not in self.verdicts:
                self.unanalyzed[name] = outcome

    def to_json(self) -> str:
        """One kernel a line. One that was not analysed stays out of "kernels", where it would seem to have none."""
        kernels = [
            json.dumps({"name": name, "critical": [f._asdict() for f in critical], "data_dependent": data_dependent})
            for name, (critical, data_dependent, _) in sorted(self.verdicts.items())
        ]
        rest = f',\n"unanalyzed": {json.dumps(sorted(self.unanalyzed), indent=1)}' if self.unanalyzed else ""
        return '{"kernels": [\n ' + ",\n ".join(kernels) + f"\n]{rest}}}\n"


def _merged(one: Verdict, other: Verdict) -> Verdict:
    """Kernels of one name in several translation units look the same to the tracer."""
    fields: list[Field] = []
    for found in sorted({*one.critical, *other.critical}):
        covered = fields[-1].offset + fields[-1].size if fields and fields[-1].param == found.param else 0
        start, end = max(found.offset, covered), found.offset + found.size
        if start < end:
            fields.append(Field(found.param, start, end - start))
    return Verdict(
        tuple(fields), one.data_dependent or other.data_dependent, tuple(sorted({*one.unseen, *other.unseen}))
    )


def survey(paths: Sequence[Path], compiler: Compiler) -> Survey:
    result, tasks = Survey(), []
    cores = min(len(os.sched_getaffinity(0)), MAX_WORKERS)
    work_bytes = 0
    for path in paths:
        try:
            images = list(dict.fromkeys(device_code(path, compiler)))
        except UnreadableError as error:
            raise GvarpError(f"{path}: {error}") from None
        if not images:
            result.warnings.append(f"{path}: holds no GPU code; if its kernels are in a library, give that")
        for image in images:
            size = 0 if image.kind is Kind.MACHINE else max(image.size, len(image.payload))
            if image.kind is Kind.OTHER:
                result.warnings.append(
                    f"{path}: some kernels are not listed: their code is neither PTX, LLVM IR nor machine code. If it "
                    "was built with -dlto, add -gencode arch=compute_XX,code=compute_XX"
                )
                continue
            work_bytes += size
            shares = max(1, min(cores, size // BYTES_PER_WORKER))
            tasks += [_Task(path, image, share, shares) for share in range(shares)]
    for outcomes in _run(tasks, min(cores, len(tasks), work_bytes // BYTES_PER_WORKER)):
        result.add(outcomes)
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _run(tasks: list[_Task], workers: int) -> Iterator[list[Outcome]]:
    if workers < 2:
        yield from map(_work, tasks)
        return
    pool = ProcessPoolExecutor(workers, initializer=_end_with_parent)
    try:
        yield from pool.map(_work, tasks)
    except BrokenProcessPool:
        raise GvarpError("a worker was killed, perhaps for lack of memory; use fewer cores, as with taskset") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, and without a traceback
    threading.Thread(target=watch, daemon=True).start()


def _work(task: _Task) -> list[Outcome]:
    try:
        return analyze_image(task.image, slice(task.share, None, task.shares))
    except UnreadableError as error:
        raise GvarpError(f"{task.path}: {error}") from None


def analyze_image(image: Image, share: slice = slice(None)) -> list[Outcome]:
    content = image.content()
    if image.kind is Kind.MACHINE:
        if not is_device_elf(content):
            raise UnreadableError("its machine code is damaged or in an unknown form; give the source or PTX")
        names, amd = machine_code_kernels(content)
        return [(name, NO_IR if amd else NO_PTX) for name in names]
    text = (disassemble(content) if image.kind is Kind.BITCODE else content).decode(errors="replace")
    module: Module = PtxModule(text) if image.kind is Kind.PTX else LlvmModule(text)
    analyzer = Analyzer(module)
    outcomes: list[Outcome] = []
    for name in module.kernels()[share]:
        try:
            outcomes.append((name, analyzer.analyze(name)))
        except UnreadableError as error:
            outcomes.append((name, str(error)))
    return outcomes
