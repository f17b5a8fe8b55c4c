"""The manual's batch scripts on a real Slurm cluster, and jobs that a time limit kills while the head node watches.

slurm.py [CHECK...] runs only those. tests/slurm/cluster.py says what the cluster needs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import FAMILIES, ROOT, build_tracer, require_mpi, verdict

import gvarp
from tests.mpi_family import Mpi
from tests.safety.jobs import PROGRAMS, running
from tests.safety.kills import MAX_LACK_S
from tests.slurm.cluster import Cluster, slurm_cluster
from tests.support import GVARP, environment

PMI = {"openmpi": "pmix", "mpich": "pmi2"}
RING = ROOT / "tests/slurm/ring.c"
Checks = dict[str, object]


@dataclass
class Site:
    cluster: Cluster
    work: Path
    mpis: dict[str, Mpi]

    def env(self, family: str) -> dict[str, str]:
        """As after loading that MPI's module."""
        commands, mpi = self.work / family / "bin", self.mpis[family]
        if not commands.exists():
            commands.mkdir()
            (commands / "mpicc").write_text(f'#!/bin/sh\nexec {mpi.tool("mpicc")} "$@"\n')
            (commands / "mpicc").chmod(0o755)
        path = f"{commands}{os.pathsep}{self.cluster.env['PATH']}"
        return self.cluster.env | {"SLURM_MPI_TYPE": PMI[family], "PATH": path, "OMP_NUM_THREADS": "1"}

    def batch(self, folder: Path, script: str, changes: dict[str, str], family: str = "openmpi") -> tuple[str, str]:
        """Runs a script with these patterns replaced, which fit it to few cores. Returns the job's id and output."""
        for pattern, replacement in changes.items():
            script, count = re.subn(pattern, replacement, script)
            assert count, f"the script no longer has {pattern!r}"
        (folder / "job.slurm").write_text(script)
        job = self.cluster.submit("job.slurm", cwd=folder, env=self.env(family))
        self.cluster.wait_for(job, limit_s=600)
        return job, (folder / f"slurm-{job}.out").read_text()


def summary_in(result: Path, output: str) -> dict:
    if not (result / "summary.json").exists():
        sys.exit(f"The job left no result in {result}:\n{output}")
    summary = json.loads((result / "summary.json").read_text())
    print(f"{summary['run']}: {summary['verdict']}")
    return summary


def example(site: Site, name: str, copy: str) -> tuple[Path, str]:
    folder = shutil.copytree(ROOT / "examples" / name, site.work / copy)
    return folder, (folder / "job.slurm").read_text()


def tutorial(family: str, site: Site) -> Checks:
    folder, script = example(site, "host_computation", f"tutorial-{family}")
    changes = {"per-node=4": "per-node=1", "--after 10 --duration 10": "--after 2 --duration 2", 'heat" 30': 'heat" 6'}
    job, output = site.batch(folder, script, changes, family)
    summary = summary_in(folder / "host_computation_output" / job / "variance", output)
    return {"two ranks, analysed once under srun": summary["ranks"] == 2 and output.count("Report:") == 1}


def training(site: Site) -> Checks:
    """Without its container and its GPUs."""
    folder, script = example(site, "training", "training")
    changes = {r'apptainer exec .*"\$IMAGE"': "", r"#SBATCH --gpus.*\n": "", "per-node 4": "per-node 1", "--accl": ""}
    job, output = site.batch(folder, script, changes | {"--workers 2": "--workers 1"})
    result = folder / "training_output" / job / "variance"
    summary, hosts = summary_in(result, output), (result / "host.csv").read_text()
    return {"two ranks on two nodes, with steps": summary["steps"] and len(set(re.findall(r"node\d", hosts))) == 2}


def self_watching(site: Site) -> Checks:
    """The program hangs, and the script's watcher has to end it."""
    pages = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    (script,) = (block for block in re.findall(r"(?s)```sh\n(#!.*?)```", pages) if "gvarp watch" in block)
    (folder := site.work / "watching").mkdir()
    changes = {"per-node=32": "per-node=1", r"\./app": f"{site.mpis['openmpi'].compile(RING)} 2 8 hang", "/shared/": ""}
    job, output = site.batch(
        folder, script, changes | {r"gvarp watch( --hang-after \d+)?": "gvarp watch --hang-after 8"}
    )
    ending = summary_in(folder / "gvarp" / job, output)["ending"]
    return {"the watcher ended it, and rank 1 is named": ending["hung"] and ending["culprits"] == [1]}


def time_limit(site: Site) -> Checks:
    """One job at work on each MPI. The head node watches the first."""
    jobs, checks = {}, {}
    for family, mpi in site.mpis.items():
        command = f"srun jsirun -o limit-{family} {mpi.compile(PROGRAMS / 'steps.c')} forever"
        options = ["-N2", "--time=1", f"--output=limit-{family}.out", f"--wrap={command}"]
        jobs[family] = site.cluster.submit(*options, cwd=site.work, env=site.env(family))
    watch = site.cluster.command(*GVARP, "watch", "--json", "-i", f"limit-{FAMILIES[0]}", cwd=site.work)
    with running(watch, env=environment(), stdout=subprocess.PIPE, text=True) as watcher:
        site.cluster.wait_for(*jobs.values())
        events = [json.loads(line)["event"] for line in watcher.communicate(timeout=60)[0].splitlines()]
    for family in jobs:
        output = (site.work / f"limit-{family}.out").read_text()
        summary = gvarp.open_trace(site.work / f"limit-{family}").analyze().summary
        print(f"{summary['run']}: {summary['verdict']}")
        last_step_s = float(re.findall(r"(?m)^\d+\.\d{9}$", output)[-1])
        lack_s = last_step_s - summary["start_unix_s"] - summary["ending"]["last_progress_s"]
        checks[f"{family} was killed, and its trace lacks {lack_s:.2f} s"] = (
            "TIME LIMIT" in output and lack_s <= MAX_LACK_S
        )
    return checks | {f"the watcher said {events}": events[-1:] == ["ended"] and "hang" not in events}


CHECKS: dict[str, Callable[[Site], Checks]] = {f"tutorial-{family}": partial(tutorial, family) for family in FAMILIES}
CHECKS |= {"training": training, "watching": self_watching, "time-limit": time_limit}


def main() -> int:
    if unknown := set(sys.argv[1:]) - CHECKS.keys():
        sys.exit(f"There is no check {min(unknown)}. Choose from {', '.join(CHECKS)}.")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        folders = build_tracer(work).parent, Path(sys.executable).parent
        os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
        with slurm_cluster() as cluster:
            site = Site(cluster, work, {family: require_mpi(family, work) for family in FAMILIES})
            failed = [
                verdict({f"{name}: {claim}": holds for claim, holds in CHECKS[name](site).items()})
                for name in sys.argv[1:] or CHECKS
            ]
    return max(failed)


if __name__ == "__main__":
    sys.exit(main())
