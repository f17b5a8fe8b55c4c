"""Which program runs with which fault, and how often."""

from dataclasses import dataclass
from pathlib import Path

from .faults import MACHINE_FAULTS, Fault
from .mistakes import MISTAKES
from .network import NETWORK_FAULTS
from .programs import PROGRAMS, Program

FAULTS = {fault.name: fault for fault in (*MACHINE_FAULTS, *MISTAKES, *NETWORK_FAULTS)}
ON_CORES = {"busy": 1, "mild": 1, "stop": 1, "same_core": 1}
WIDE = {"none": 2, "busy": 1, "stop": 1, "daemons": 1}
ON_HOSTS = {fault.name: 1 for fault in NETWORK_FAULTS} | {"hosts": 2}
PLAN = {
    ("lammps-copper", 8): {"none": 1, "mild": 1, "rebuilds": 2, "local_work": 2, "dumps": 2},
    ("lammps-slab", 8): {"uneven": 2, "rebalanced": 2},
    ("pennant", 8): WIDE | ON_HOSTS,
    ("cloverleaf", 8): WIDE | {"membw": 2},
    ("quicksilver", 8): WIDE | ON_HOSTS,
    ("lulesh", 8): WIDE | {"same_core": 1, "membw": 1},
    ("comd", 8): WIDE | {"mild": 1},
    ("ddp", 8): {"none": 1, "gc": 2, "sleep": 1, "busy": 1},
    ("lammps-slab", 4): {"uneven": 3, "rebalanced": 3},
    ("cloverleaf", 4): ON_HOSTS,
    ("lammps-copper", 4): ON_HOSTS,
    ("gromacs", 4): ON_HOSTS | {"hosts": 1},
    ("language", 1): {"none": 2, "alloc": 3, "sync": 3, "loader": 1, "gc": 1, "gpu": 1},
    ("resnet", 1): {"none": 2, "autotune": 3, "pageable": 3, "gpu": 1},
    ("shallow", 1): {"autotune": 1, "pageable": 1, "alloc": 1},
    ("compiled", 1): {"none": 1, "recompile": 3},
    ("jax", 1): {"none": 1, "recompile": 3, "sleep": 1},
    ("nccl", 2): {"none": 1, "stop": 1, "sleep": 1},
    ("openfoam", 2): {"none": 3, "busy": 2, "stop": 1, "quota": 1, "tolerance": 3, "writes": 2},
    ("cp2k", 2): {"none": 3, "busy": 1, "stop": 1, "quota": 1},
    ("nwchem", 2): {"none": 3, "busy": 1, "stop": 1, "same_core": 1},
    ("lammps-copper", 2): {"none": 1, "rebuilds": 1, "local_work": 1, "dumps": 1},
    ("lammps-restarts", 2): {"none": 1, "slow_file": 2},
    ("lammps-growing", 2): {"none": 1},
    ("gromacs", 2): {"none": 2, "mild": 1, "quota": 1},
    ("gromacs-threads", 1): {"none": 1, "worker_active": 1, "worker_passive": 1},
    ("lulesh-threads", 1): {"none": 1, "too_many_threads": 1},
    ("qe", 2): {"none": 2, "busy": 1},
    ("scalapack", 2): {"none": 1, "busy": 1},
    ("hpcc", 2): {"none": 1, "stop": 1},
    ("snap", 8): {"none": 3, "busy": 2, "mild": 2, "stop": 2, "same_core": 2, "daemons": 2},
    ("snap", 4): {"none": 1, **ON_CORES, "daemons": 1} | ON_HOSTS | {"hosts": 3},
    ("vit", 1): {"none": 2, "alloc": 2, "sync": 2, "pageable": 2, "loader": 1, "gc": 1, "sleep": 1, "gpu": 1},
    ("meep", 2): {"none": 3, **ON_CORES, "quota": 1, "diagnostics": 2, "local_work": 3},
}


@dataclass(frozen=True)
class Case:
    program: Program
    ranks: int
    fault: Fault
    number: int
    runs: Path

    @property
    def job_cores(self) -> int:
        return self.ranks * self.program.threads

    @property
    def cores(self) -> int:
        return self.job_cores + self.fault.spare_cores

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
