"""Faults that the program or its input makes. The machine is left alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from .faults import WINDOW_START, Disturb, Fault, Plant, Truth, pick_rank
from .job import Job


def every_rank(job: Job) -> list[int]:
    return list(range(len(job.cores)))


def scripted(extra: str) -> Plant:
    """The input of LAMMPS or Meep asks for more work in some steps, and prints when they begin and end."""

    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        first = round(job.size * random.uniform(*WINDOW_START))
        values = {"from": first, "until": first + round(job.size * random.uniform(0.15, 0.3))}
        values["rank"] = pick_rank(job, random, truth)
        if extra != "local_work":
            truth.update(ranks=every_rank(job), any_of_ranks=extra == "output")
        if job.program.name == "meep":
            settings = " ".join(f"{name}={value}" for name, value in values.items())
            job.command = job.command.replace("meep", f"meep {settings} extra='\"{extra}\"'", 1)
        else:
            job.command += "".join(f" -var {name} {value}" for name, value in (values | {"extra": extra}).items())
        yield None
        truth.update(start_unix_s=job.printed_unix_s["fault begins"], end_unix_s=job.printed_unix_s["fault ends"])

    return plant


def from_next_step(job: Job, truth: Truth) -> None:
    """A program sees a change only when it begins a step, so the window moves to the steps' edges."""
    ends = job.step_ends_unix_s
    for key in ("start_unix_s", "end_unix_s"):
        truth[key] = next((end for end in ends if end >= truth[key]), ends[-1])


def edited(file: str, usual: str, changed: str, any_of_ranks: bool = False) -> Plant:
    """Someone changes a setting of a running OpenFOAM job, and later changes it back."""

    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        truth.update(ranks=every_rank(job), any_of_ranks=any_of_ranks, note=changed)
        path, text = job.work / file, (job.work / file).read_text()

        def save(new: str) -> None:
            path.with_suffix(".new").write_text(new)
            path.with_suffix(".new").replace(path)

        def disturb(seconds: float) -> None:
            save(text.replace(usual, changed))
            time.sleep(seconds)
            save(text)

        yield disturb
        from_next_step(job, truth)

    return plant


def switched(mistake: str) -> Plant:
    """One rank of inputs/train.py makes a mistake for as long as a file exists."""

    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        switch = job.work / f"{mistake}.{pick_rank(job, random, truth)}"

        def disturb(seconds: float) -> None:
            switch.touch()
            time.sleep(seconds)
            switch.unlink()

        yield disturb
        from_next_step(job, truth)

    return plant


def slab(rebalanced: bool) -> Plant:
    """The two runs of a pair have one seed, and so the same box."""

    @contextmanager
    def plant(job: Job, random: Random, truth: Truth) -> Iterator[Disturb]:
        job.command += f" -var fill {random.uniform(0.58, 0.8):.2f} -var rebalance {rebalanced:d}"
        yield None

    return plant


TRAINING_CAUSES = {
    "recompile": "compilation",
    "autotune": "autotuning",
    "alloc": "gpu_allocator",
    "sync": "gpu_sync",
    "pageable": "transfer",
    "loader": "data_loader",
    "gc": "gc",
    "sleep": "blocked",
}
# Writing text is both formatting and file calls, and either may be the larger part.
OUTPUT = ("io", "more_work")
MISTAKES = (
    Fault("rebuilds", scripted("rebuilds"), ("more_work",), size=0.8),
    Fault("diagnostics", scripted("diagnostics"), ("more_work",), size=0.8),
    Fault("local_work", scripted("local_work"), ("more_work", "imbalance"), size=0.8),
    Fault("dumps", scripted("output"), OUTPUT, size=0.7),
    Fault("tolerance", edited("system/fvSolution", "tolerance 1e-06", "tolerance 1e-12"), ("more_work",)),
    Fault("writes", edited("system/controlDict", "writeInterval 100000", "writeInterval 1", True), OUTPUT),
    *(
        Fault(name, switched(name), (cause,), size=1.5 if name == "recompile" else 1)
        for name, cause in TRAINING_CAUSES.items()
    ),
    Fault("uneven", slab(rebalanced=False)),
    Fault("rebalanced", slab(rebalanced=True)),
)
