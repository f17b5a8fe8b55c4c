"""Write the scripts with which Slurm traces and analyses every job, and print the lines to add to slurm.conf.

Both directories, and this installation of gvarp, must have the same path on every node.
"""

import argparse
import shutil
import sys
from pathlib import Path

from ..doctor.machine import Machine
from ..errors import GvarpError
from ..site.install import closed_to_users, install


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="where the two scripts go")
    add("--results", type=Path, required=True, metavar="DIR", help="a shared directory, which gets USER/JOB/result")
    add("--accl", action="store_true", help="also trace GPUs, as jsirun --accl does")


def run(args: argparse.Namespace) -> int:
    jsirun, sbatch = Machine().jsirun, shutil.which("sbatch")
    if not jsirun:
        raise GvarpError("jsirun was not found; `gvarp doctor` says how to get it")
    if not sbatch:
        raise GvarpError("sbatch is not on PATH; run this on a host of the cluster")
    print("\n".join(install(args.output, args.results, Path(jsirun), Path(sbatch).absolute(), args.accl)))
    if closed := closed_to_users(args.output, args.results, Path(jsirun), Path(sys.executable), Path(__file__)):
        print(
            f"warning: not every user can enter {' and '.join(map(str, closed))}, so their jobs would fail or get no "
            "verdict. Put the scripts, the results, gvarp and its Python where all users can reach them.",
            file=sys.stderr,
        )
    return 0
