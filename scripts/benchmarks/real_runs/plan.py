"""Which program runs with which fault, and how often."""

from dataclasses import dataclass
from pathlib import Path

from .faults import FAULTS, Fault
from .programs import PROGRAMS, Program

ON_CORES = {"busy": 3, "mild": 3, "stop": 2, "same_core": 2, "quota": 2}
ONCE_EACH = dict.fromkeys(["none", *ON_CORES], 1)
PLAN = {
    ("lammps-copper", 8): {"none": 1, "mild": 1, "stop": 1},
    ("gromacs", 8): {"none": 1, "busy": 1, "same_core": 1},
    ("qe", 8): {"none": 1, "busy": 1},
    ("lulesh", 8): ONCE_EACH,
    ("comd", 8): ONCE_EACH,
    ("lammps-copper", 2): {"none": 10, **ON_CORES, "slow_link": 3},
    ("lammps-restarts", 2): {"none": 2, "slow_file": 7, "busy": 1, "mild": 1},
    ("lammps-growing", 2): {"none": 10, "busy": 1, "stop": 1},
    ("lammps-slab", 2): {"uneven": 5, "rebalanced": 5},
    ("gromacs", 2): {"none": 3, **ON_CORES, "slow_link": 2},
    ("gromacs-threads", 1): {"none": 3, "worker_active": 10, "worker_passive": 10, "too_many_threads": 3},
    ("qe", 2): {"none": 4, **ON_CORES, "slow_link": 2},
    ("hpcc", 2): {"none": 2, "busy": 2, "mild": 1, "stop": 2, "same_core": 1, "quota": 1},
    ("lulesh-threads", 1): {"none": 3, "worker_active": 2, "worker_passive": 2, "too_many_threads": 2, "stop": 1},
    ("scalapack", 2): {"none": 3, **ON_CORES, "slow_link": 1},
    ("comd", 2): {"none": 3, **ON_CORES, "slow_link": 1},
}


@dataclass(frozen=True)
class Case:
    program: Program
    ranks: int
    fault: Fault
    number: int
    runs: Path

    @property
    def cores(self) -> int:
        return self.ranks * self.program.threads

    @property
    def folder(self) -> Path:
        return self.runs / f"{self.program.name}-{self.ranks}-{self.fault.name}-{self.number}"


def planned_cases(runs: Path, seed: int, most: int | None = None) -> list[Case]:
    """Wide jobs come first, so that no core waits for them. Every kind of run is spread evenly over the rest."""
    placed = [
        (
            (-ranks * PROGRAMS[program].threads, turn / count),
            Case(PROGRAMS[program], ranks, FAULTS[fault], 100 * seed + turn, runs),
        )
        for (program, ranks), counts in PLAN.items()
        for fault, count in counts.items()
        for turn in range(min(count, most or count))
    ]
    return [case for _, case in sorted(placed, key=lambda pair: pair[0])]
