"""Write the scripts with which Slurm traces and analyses every job, and print the lines to add to slurm.conf.

Both directories, and this installation of gvarp, must have the same path on every node.
"""

import argparse
import shutil
from pathlib import Path

from ..doctor.machine import Machine
from ..errors import GvarpError
from ..site.install import install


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
    return 0
