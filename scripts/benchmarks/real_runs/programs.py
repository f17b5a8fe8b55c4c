"""The programs: how each gets an input of a given size, and which of its output marks the end of a step."""

import math
import os
import shutil
import string
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

INPUTS = Path(__file__).with_name("inputs")
# Where Debian's packages are installed. They may be unpacked elsewhere, on a machine where one is not root.
PREFIX = Path(os.environ.get("REAL_RUNS_PREFIX", "/usr"))
FOAM_SETTINGS = {"WM_PROJECT_DIR": str(PREFIX / "share/openfoam")}
GRIDS = {1: (1, 1, 1), 2: (2, 1, 1), 4: (2, 2, 1), 8: (2, 2, 2)}

Prepare = Callable[[Path, int, int], str]  # writes the input for a size and a number of ranks; gives the command


@dataclass(frozen=True)
class Program:
    name: str  # the part before a hyphen is the program, the rest its input
    prepare: Prepare
    size: int  # enough for about a second
    step: str | None  # a pattern that the program prints after each step, or after every few
    steps_per_size: int = 1  # 0 if the steps are counted in the log
    even_steps: bool = True
    threads: int = 1  # cores for each rank
    growth: float = 1  # the run time grows with this power of the size
    training: bool = False  # a model of inputs/train.py, whose size is in seconds
    gpu: bool = False
    held_out: bool = False  # not to be looked at while the detector is being changed
    reopens: str | None = None  # a file that rank 0 opens for writing again and again

    def scaled(self, size: int, factor: float) -> int:
        """The size at which a run is that much longer."""
        return math.ceil(size * factor ** (1 / self.growth))


class Template(string.Template):
    delimiter = "@"  # the inputs' own languages use braces and dollars


def fill_in(template: str, target: Path, **values: object) -> None:
    target.write_text(Template((INPUTS / template).read_text()).substitute(values))


def run_alone(command: list[object], work: Path, settings: dict[str, str]) -> None:
    """Runs one of a program's tools, without mpirun."""
    settings = settings | {"OMPI_MCA_ess_singleton_isolated": "1", "TMPDIR": str(work), "PWD": str(work)}
    subprocess.run(list(map(str, command)), cwd=work, env=os.environ | settings, check=True, capture_output=True)


def lammps(script: str) -> Prepare:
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
    for step in (["genconf", "-f", box, "-nbox", *[copies] * 3, "-o", "conf.gro"], ["grompp", "-maxwarn", 2]):
        run_alone(["gmx_mpi", *step], work, {"GMXLIB": str(box.parent)})
    return f"gmx_mpi mdrun -v -stepout 5 -nsteps {size} -pin off -notunepme -npme 0 -noconfout"


def openfoam(work: Path, size: int, ranks: int) -> str:
    """Flow in a cavity. Each step solves for the pressure twice, with hundreds of iterations."""
    shutil.copytree(INPUTS / "cavity", work, dirs_exist_ok=True)
    across, down, deep = GRIDS[ranks]
    values = {"cells": 100 * round(math.sqrt(ranks)) + 28, "end": size / 1000, "ranks": ranks}
    values |= {"grid": f"{across * deep} {down}", "tolerance": "1e-06", "write_interval": 100000}
    for file in (INPUTS / "cavity/system").iterdir():
        fill_in(f"cavity/system/{file.name}", work / "system" / file.name, **values)
    for step in ("blockMesh", "decomposePar"):
        run_alone([step], work, FOAM_SETTINGS)
    return "icoFoam -parallel"


def cp2k(work: Path, size: int, ranks: int) -> str:
    fill_in("water.cp2k", work / "water.inp", steps=size)
    return "cp2k.popt -i water.inp"


def nwchem(work: Path, size: int, ranks: int) -> str:
    fill_in("water.nw", work / "water.nw", steps=size)
    return "nwchem.openmpi water.nw"


def meep(work: Path, size: int, ranks: int) -> str:
    shutil.copy(INPUTS / "waveguide.ctl", work)
    return f"meep steps={size} ranks={ranks} waveguide.ctl"


def quantum_espresso(work: Path, size: int, ranks: int) -> str:
    """Molecular dynamics of silicon. A line of the log is one iteration of the electrons, several to a step."""
    shutil.copy(PREFIX / "share/espresso/pseudo/Si.pz-vbc.UPF", work)
    fill_in("silicon.in", work / "silicon.in", steps=size, cutoff=110 if ranks > 2 else 30)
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
    return f"comd -i{i} -j{j} -k{k} -x{14 * i} -y{14 * j} -z{14 * k} -n1 -N{size}"


def lulesh(work: Path, size: int, ranks: int) -> str:
    return f"lulesh -p -s {30 if ranks > 1 else 40} -i {size}"


def pennant(work: Path, size: int, ranks: int) -> str:
    fill_in("blast.pnt", work / "blast.pnt", steps=size, zones=round(160 * math.sqrt(ranks)))
    return "pennant blast.pnt"


def cloverleaf(work: Path, size: int, ranks: int) -> str:
    fill_in("clover.in", work / "clover.in", steps=size, cells=round(450 * math.sqrt(ranks)))
    return "clover_leaf"


def quicksilver(work: Path, size: int, ranks: int) -> str:
    i, j, k = GRIDS[ranks]
    return f"qs -N {size} -n {10000 * ranks} -I {i} -J {j} -K {k} -x {6 * i} -y {6 * j} -z {6 * k}"


def snap(work: Path, size: int, ranks: int) -> str:
    fill_in("sweep.snap", work / "sweep.snap", steps=size, planes=ranks // 2, depth=6 * ranks)
    return "snap sweep.snap sweep.out"


def model(name: str, gpu: bool = True, held_out: bool = False, threads: int = 3) -> Program:
    def prepare(work: Path, size: int, ranks: int) -> str:
        return f"{sys.executable} {INPUTS / 'train.py'} {name} {size}"

    return Program(name, prepare, 1, "step done", 0, threads=threads, training=True, gpu=gpu, held_out=held_out)


PROGRAMS = {
    program.name: program
    for program in (
        Program("lammps-copper", lammps("copper.lmp"), 150, "step done"),
        Program("lammps-restarts", lammps("restarts.lmp"), 150, "step done", reopens="state"),
        Program("lammps-growing", lammps("growing.lmp"), 4, "step done", 40, even_steps=False, growth=0.75),
        Program("lammps-slab", lammps("slab.lmp"), 200, "step done"),
        Program("gromacs", gromacs, 120, r"step \d+[,\s]"),
        Program("gromacs-threads", gromacs, 120, r"step \d+[,\s]", threads=2),
        Program("openfoam", openfoam, 25, "ExecutionTime"),
        Program("cp2k", cp2k, 7, r"MD\| Step number"),
        Program("nwchem", nwchem, 6, "QMD Run Information"),
        Program("qe", quantum_espresso, 3, "total cpu time spent", even_steps=False),
        Program("hpcc", hpcc, 1000, None, 0, growth=2),
        Program("scalapack", scalapack, 8, "WALL .*ED", 0),
        Program("lulesh", lulesh, 60, "cycle = "),
        Program("lulesh-threads", lulesh, 20, "cycle = ", threads=2),
        Program("comd", comd, 40, r"(?m)^ +\d+ +\d+\.\d\d "),
        Program("pennant", pennant, 120, "End cycle"),
        Program("cloverleaf", cloverleaf, 50, r"Step +\d"),
        Program("quicksilver", quicksilver, 12, r"(?m)^ +\d+ +\d+ +\d+ +\d+ +\d+ "),
        model("language"),
        model("resnet"),
        model("shallow"),
        model("compiled"),
        model("jax"),
        model("nccl", threads=2),
        model("ddp", gpu=False, threads=1),
        Program("meep", meep, 60, "step done", held_out=True),
        Program("snap", snap, 20, "Time Cycle", held_out=True),
        model("vit", held_out=True),
    )
}
