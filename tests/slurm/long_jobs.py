"""The manual's batch scripts, and the ways in which a job ends, on the real cluster with gvarp on for all jobs.

They take about five minutes, so pytest runs them only when this file is named.
"""

import json
import os
import pwd
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from gvarp.analysis.network.sentences import PROBE
from tests.mpi_family import FAMILIES, Mpi, find_mpi
from tests.safety.jobs import PROGRAMS, running, wait_until
from tests.safety.kills import MAX_LACK_S
from tests.slurm.cluster import MPICH_ON_ONE_NODE, Cluster, is_available, shared_folder, site_lines, slurm_cluster
from tests.support import GVARP, ROOT, environment, need

PMI = {"openmpi": "pmix", "mpich": "pmi2"}
RING = ROOT / "tests/slurm/ring.c"
STEP_LINE = r"(?m)^\d+\.\d{9}$"
TRAINING = """
import torch
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(30):
    model(torch.ones(64)).sum().backward()
    optimizer.step()
torch.distributed.destroy_process_group()
"""

pytestmark = [pytest.mark.alone, pytest.mark.timeout(600)]


@dataclass
class Site:
    cluster: Cluster
    work: Path
    mpis: dict[str, Mpi]
    jsirun: Path

    def env(self, family: str = "openmpi") -> dict[str, str]:
        """As after loading the modules of gvarp and of that MPI."""
        commands, mpi = self.work / family / "bin", self.mpis[family]
        if not commands.exists():
            commands.mkdir()
            (commands / "mpicc").write_text(f'#!/bin/sh\nexec {mpi.tool("mpicc")} "$@"\n')
            (commands / "mpicc").chmod(0o755)
        folders = commands, self.jsirun.parent, Path(sys.executable).parent, self.cluster.env["PATH"]
        settings = {"SLURM_MPI_TYPE": PMI[family], "PATH": os.pathsep.join(map(str, folders)), "OMP_NUM_THREADS": "1"}
        return mpi.env | self.cluster.env | settings

    def start(self, script: str, *options: str, family: str = "openmpi") -> str:
        options = ("-N2", "--open-mode=append", *options, f"--wrap={script}")
        return self.cluster.submit(*options, cwd=self.work, env=self.env(family))

    def output(self, job: str) -> str:
        file = self.work / f"slurm-{job}.out"
        return file.read_text() if file.exists() else ""

    def await_steps(self, job: str) -> None:
        before = len(re.findall(STEP_LINE, self.output(job)))
        wait_until(lambda: len(re.findall(STEP_LINE, self.output(job))) > before + 10, 120)

    def result(self, job: str, user: str = "root") -> dict:
        """What the site's hooks left, once the whole queue is empty."""
        self.cluster.wait_for()
        return summary_in(self.work / "results" / user / job / "result", self.output(job))

    def batch(self, folder: Path, script: str, changes: dict[str, str], family: str = "openmpi") -> tuple[str, str]:
        """Runs a script with these patterns replaced, which fit it to few cores. Returns the job's id and output."""
        for pattern, replacement in changes.items():
            script, count = re.subn(pattern, replacement, script)
            assert count, f"the script no longer has {pattern!r}"
        (folder / "job.slurm").write_text(script)
        job = self.cluster.submit(
            *MPICH_ON_ONE_NODE * (family == "mpich"), "job.slurm", cwd=folder, env=self.env(family)
        )
        self.cluster.wait_for(job, limit_s=500)
        return job, (folder / f"slurm-{job}.out").read_text()

    @contextmanager
    def watching(self, job: str):
        """On the head node. The list gets the events when the block ends, after which the watcher has to end too."""
        metrics, events = self.work / f"{job}.prom", []
        options = ["--json", "--prometheus", metrics, "-i", self.work / "results/root" / job / "trace"]
        command = self.cluster.command(*GVARP, "watch", *options)
        with running(command, env=environment(self.cluster.env), stdout=subprocess.PIPE, text=True) as watcher:
            wait_until(lambda: metrics.exists() and f"slurm-{job}." in metrics.read_text())
            yield events
            events += [json.loads(line)["event"] for line in watcher.communicate(timeout=90)[0].splitlines()]


@pytest.fixture(scope="module")
def site(jsirun):
    need(is_available(), "needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    with shared_folder() as work:
        for family in FAMILIES:
            (work / family).mkdir()
        mpis = {family: find_mpi(family, work / family) for family in FAMILIES}
        need(all(mpis.values()), "needs Open MPI and MPICH")
        with slurm_cluster(site_lines(jsirun, work / "hooks", work / "results")) as cluster:
            yield Site(cluster, work, mpis, jsirun)


def summary_in(result: Path, output: str) -> dict:
    assert (result / "summary.json").exists(), output
    summary = json.loads((result / "summary.json").read_text())
    print(f"{summary['run']}: {summary['verdict']}")
    return summary


def example(name: str, tmp_path: Path) -> tuple[Path, str]:
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    return folder, (folder / "job.slurm").read_text()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tutorial(site, family, tmp_path):
    folder, script = example("host_computation", tmp_path)
    changes = {"per-node=4": "per-node=1", "--after 10 --duration 10": "--after 2 --duration 2", 'heat" 30': 'heat" 6'}
    job, output = site.batch(folder, script, changes, family)
    assert summary_in(folder / "host_computation_output" / job / "variance", output)["ranks"] == 2
    assert output.count("Report:") == 1, output


def test_torchrun_on_two_nodes(site, tmp_path):
    """The example, without its container and its GPUs."""
    folder, script = example("training", tmp_path)
    changes = {r'apptainer exec .*"\$IMAGE"': "", r"#SBATCH --gpus.*\n": "", "per-node 4": "per-node 1", "--accl": ""}
    job, output = site.batch(folder, script, changes | {"--workers 2": "--workers 1"})
    result = folder / "training_output" / job / "variance"
    assert summary_in(result, output)["steps"]["source"] == "marked"
    assert len(set(re.findall(r"node\d", (result / "host.csv").read_text()))) == 2


def test_a_job_that_watches_itself_ends_its_hang(site, tmp_path):
    pages = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    (script,) = (block for block in re.findall(r"(?s)```sh\n(#!.*?)```", pages) if "gvarp watch" in block)
    changes = {"per-node=32": "per-node=1", r"\./app": f"{site.mpis['openmpi'].compile(RING)} 2 8 hang", "/shared/": ""}
    changes |= {r"gvarp watch( --hang-after \d+)?": "gvarp watch --hang-after 8"}
    job, output = site.batch(tmp_path, script, changes)
    ending = summary_in(tmp_path / "gvarp" / job, output)["ending"]
    assert (ending["hung"], ending["culprits"]) == (True, [1])


def test_a_time_limit(site):
    """One job on each MPI. The head node watches the first."""
    jobs = [
        site.start(f"srun {mpi.compile(PROGRAMS / 'steps.c')} forever", "--time=1", family=family)
        for family, mpi in site.mpis.items()
    ]
    with site.watching(jobs[0]) as events:
        summaries = [site.result(job) for job in jobs]
    assert events[-1] == "ended" and "hang" not in events
    for job, summary in zip(jobs, summaries, strict=True):
        before, _, after = site.output(job).partition("TIME LIMIT")
        assert "--- gvarp" in after and "SIGTERM from slurmstepd" in summary["verdict"]
        last_step_s = float(re.findall(STEP_LINE, before + after)[-1])
        assert last_step_s - summary["start_unix_s"] - summary["ending"]["last_progress_s"] <= MAX_LACK_S


def test_a_job_that_is_requeued_and_then_cancelled(site):
    job = site.start(f"srun {site.mpis['openmpi'].compile(RING)} 500")
    with site.watching(job) as events:
        site.await_steps(job)
        site.cluster.requeue(job)
        site.await_steps(job)
        site.cluster.run("scancel", job)
        summary = site.result(job)
    assert len(summary["attempts"]) == 2
    assert "restarted" in events and events[-1] == "ended"


def test_each_task_of_an_array_has_its_own_verdict(site):
    job = site.start(f"srun {site.mpis['openmpi'].compile(RING)} 0.5", "--array=1-2")
    site.cluster.wait_for()
    reports = {site.output(f"{job}_{task}").split()[-1] for task in (1, 2)}
    assert len(reports) == 2 and all(Path(report).name == "report.html" for report in reports)


def test_a_user_without_privileges_who_starts_mpirun_and_fails(site):
    mpi, user = site.mpis["openmpi"], pwd.getpwnam("nobody")
    as_user = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    need(not site.cluster.run(*as_user, *GVARP, "--help", check=False).returncode, "only root can read this checkout")
    script = f"--wrap={mpi.launcher} {mpi.compile(RING)} 1; exit 7"
    command = [*as_user, "sbatch", "--parsable", "--wait", "-N2", script]
    done = site.cluster.run(*command, cwd=site.work, env=site.env() | {"HOME": site.work}, check=False)
    job = done.stdout.strip()
    assert (done.returncode, site.result(job, "nobody")["ranks"]) == (7, 2)
    assert site.output(job).endswith("report.html\n")


def test_srun_without_a_batch_script_is_analysed_by_a_job_of_its_own(site):
    script = f"echo job $SLURM_JOB_ID; exec {site.mpis['openmpi'].compile(RING)} 0.5"
    said = site.cluster.run("srun", "-N2", "sh", "-c", script, cwd=site.work, env=site.env()).stdout
    assert site.result(re.findall(r"job (\d+)", said)[0])["ranks"] == 2


def test_torchrun_needs_no_change_to_be_traced(site):
    (site.work / "train.py").write_text(TRAINING)
    first = "$(scontrol show hostnames | head -n 1)"
    job = site.start(f"srun torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint {first}:29501 train.py")
    summary = site.result(job)
    assert (summary["ranks"], summary["steps"]["source"]) == (2, "marked")


def test_the_probe_that_a_finding_advises_tells_the_ends_of_a_link_apart(site):
    def latency_us(nodes: str) -> float:
        probe = [*PROBE.split(), "--sizes", "1MiB", "--duration", "1", "-o", f"{nodes}.json"]
        site.cluster.run("srun", "-N2", "-w", nodes, *probe, cwd=site.work, env=site.env() | {"GVARP_SITE": "off"})
        (row,) = json.loads((site.work / f"{nodes}.json").read_text())["measurements"]
        return row["median"]

    site.cluster.run("on", "node3", "sh", "-c", "tc qdisc add dev wire root tbf rate 50mbit burst 8kb limit 4mb")
    try:
        assert latency_us("node1,node3") > 3 * latency_us("node1,node4")
    finally:
        site.cluster.run("on", "node3", "sh", "-c", "tc qdisc del dev wire root")
