"""The programs: how each gets an input of a given size, and which of its output marks the end of a step."""

import math
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

INPUTS = Path(__file__).with_name("inputs")
# Where Debian's packages are installed. They may be unpacked elsewhere, on a machine where one is not root.
PREFIX = Path(os.environ.get("REAL_RUNS_PREFIX", "/usr"))
GRIDS = {1: (1, 1, 1), 2: (2, 1, 1), 8: (2, 2, 2)}


@dataclass(frozen=True)
class Program:
    name: str  # the part before a hyphen is the program, the rest its input
    prepare: Callable[[Path, int, int], str]  # writes the input for a size and a number of ranks; gives the command
    size: int  # enough for about a second
    step: str | None  # a pattern that the program prints after each step
    even_steps: bool = True
    threads: int = 1
    growth: float = 1  # the run time grows with this power of the size; 0 leaves the size as it is
    held_out: bool = False  # not to be looked at while the detector is being changed
    reopens: str | None = None  # a file that rank 0 opens for writing again and again

    def scaled(self, size: int, factor: float) -> int:
        """The size at which a run is that much longer."""
        return math.ceil(size * factor ** (1 / self.growth)) if self.growth else size


def fill_in(template: str, target: Path, **values: object) -> None:
    target.write_text((INPUTS / template).read_text().format(**values))


def lammps(script: str) -> Callable[[Path, int, int], str]:
    def prepare(work: Path, size: int, ranks: int) -> str:
        shutil.copy(INPUTS / script, work)
        shutil.copy(PREFIX / "share/lammps/potentials/Cu_u3.eam", work)
        return f"lmp -log none -in {script} -var steps {size} -var ranks {ranks}"

    return prepare


def gromacs(work: Path, size: int, ranks: int) -> str:
    """A box of water, with particle-mesh Ewald."""
    copies = 5 if ranks > 2 else 3
    fill_in("water.top", work / "topol.top", molecules=216 * copies**3)
    shutil.copy(INPUTS / "water.mdp", work / "grompp.mdp")
    box = PREFIX / "share/gromacs/top/spc216.gro"
    for step in (["genconf", "-f", box, "-nbox", *[str(copies)] * 3, "-o", "conf.gro"], ["grompp", "-maxwarn", "2"]):
        alone = {"GMXLIB": str(box.parent), "OMPI_MCA_ess_singleton_isolated": "1", "TMPDIR": str(work)}
        subprocess.run(["gmx_mpi", *step], cwd=work, env=os.environ | alone, check=True, capture_output=True)
    return f"gmx_mpi mdrun -v -stepout 5 -nsteps {size} -pin off -notunepme -npme 0 -noconfout"


def quantum_espresso(work: Path, size: int, ranks: int) -> str:
    """Molecular dynamics of silicon. A step of the log is one iteration of the electrons."""
    shutil.copy(PREFIX / "share/espresso/pseudo/Si.pz-vbc.UPF", work)
    fill_in("silicon.in", work / "silicon.in", steps=size, cutoff=110 if ranks > 2 else 45)
    return "pw.x -ndiag 1 -in silicon.in"


def hpcc(work: Path, size: int, ranks: int) -> str:
    fill_in("hpccinf.txt", work / "hpccinf.txt", order=size, columns=ranks)
    return "hpcc"


def scalapack(work: Path, size: int, ranks: int) -> str:
    """The tester of LU, on the same matrix again and again. Each of its lists takes 20 entries."""
    grids = math.ceil(size / 400)
    blocks = math.ceil(size / 20 / grids)
    sizes = math.ceil(size / blocks / grids)
    lists = {"orders": "750 " * sizes, "widths": "32 " * blocks, "rows": "1 " * grids, "columns": f"{ranks} " * grids}
    fill_in("LU.dat", work / "LU.dat", sizes=sizes, blocks=blocks, grids=grids, **lists)
    for tester in PREFIX.glob("lib/*/scalapack/openmpi-tests/xdlu"):
        return str(tester)
    return "xdlu"


def comd(work: Path, size: int, ranks: int) -> str:
    i, j, k = GRIDS[ranks]
    return f"comd -i{i} -j{j} -k{k} -x{14 * i} -y{14 * j} -z{14 * k} -n2 -N{size}"


def lulesh(work: Path, size: int, ranks: int) -> str:
    return f"lulesh -p -s 40 -i {size}"


PROGRAMS = {
    program.name: program
    for program in (
        Program("lammps-copper", lammps("copper.lmp"), 100, "step done"),
        Program("lammps-restarts", lammps("restarts.lmp"), 150, "step done", reopens="state"),
        Program("lammps-growing", lammps("growing.lmp"), 4, "step done", even_steps=False, growth=0.75),
        Program("lammps-slab", lammps("slab.lmp"), 100, "step done"),
        Program("gromacs", gromacs, 80, r"step \d+[,\s]"),
        Program("gromacs-threads", gromacs, 80, r"step \d+[,\s]", threads=2),
        Program("qe", quantum_espresso, 2, "total cpu time spent", even_steps=False),
        Program("hpcc", hpcc, 1000, None, growth=2),
        Program("lulesh", lulesh, 20, "cycle = "),
        Program("lulesh-threads", lulesh, 20, "cycle = ", threads=2),
        Program("scalapack", scalapack, 8, "WALL .*ED", held_out=True),
        Program("comd", comd, 30, r"(?m)^ +\d+ +\d+\.\d\d ", held_out=True),
    )
}
