"""Jobs on a real Slurm cluster whose operator has turned gvarp on for all of them.

One fixture runs them all side by side, since each spends most of its time waiting for Slurm.
"""

import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import gvarp
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import PortKind
from gvarp.trace.runs import find_runs, list_files, read_members
from tests.mpi_family import find_mpi
from tests.safety.jobs import wait_until
from tests.slurm.cluster import MPICH_ON_ONE_NODE, NODES, is_available, site_lines, slurm_cluster
from tests.support import gvarp_cli, need

RING = Path(__file__).with_name("ring.c")
MESSAGE_BYTES = 60_000
# The other jobs are of the same user, and each of their connections passes for this job's until it has carried 100 kB.
STRAY_BYTES = 500_000
# As the kernel shows a port. Its counters of data go by four bytes.
RDMA_PORT = {"state": "4: ACTIVE", "link_layer": "InfiniBand", "rate": "2.5 Gb/sec (1X SDR)"}
RDMA_PORT |= {"counters/port_rcv_data": "0", "counters/port_xmit_wait": "N/A (no PMA)"}
GROWING_COUNTER = """
for words in $(seq 250000 250000 250000000); do
    echo $words > next && mv next class/infiniband/mlx5_0/ports/1/counters/port_xmit_data && sleep 0.2
done &
"""


def steps_in(output: Path) -> int:
    return 25 * len(re.findall(r"(?m)^\d+\.\d+$", output.read_text())) if output.exists() else 0


@pytest.fixture(scope="module")
def site(jsirun, tmp_path_factory):
    need(is_available(), "needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    work = tmp_path_factory.mktemp("slurm")
    mpis = [find_mpi(family, tmp_path_factory.mktemp(family)) for family in ("openmpi", "mpich")]
    need(all(mpis), "needs Open MPI and MPICH")
    open_mpi, mpich = (mpi.compile(RING) for mpi in mpis)
    for name, text in RDMA_PORT.items():
        (file := work / "class/infiniband/mlx5_0/ports/1" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    (work / "class/net").symlink_to("/sys/devices/virtual/net")
    (work / "home").mkdir()
    (work / "home/.gvarp-off").touch()

    traced = f"{jsirun} -o"
    scripts = {
        "site": (["-N2", "-wnode[1-2]", "--output=site on %N-%4n.out"], f"srun --mpi=pmix {open_mpi} 0.2"),
        "own": (["-N4", "-n8"], f"{GROWING_COUNTER}srun --mpi=pmix {jsirun} {open_mpi} 2.5 {MESSAGE_BYTES}"),
        "plain": ([], "srun hostname"),
        "off": (["--export=ALL,GVARP_SITE=off"], f"srun --mpi=pmix {open_mpi} 0"),
        "off_for_good": ([f"--export=ALL,HOME={work / 'home'}"], f"srun --mpi=pmix {open_mpi} 0"),
        "array": (["--array=1-2", *MPICH_ON_ONE_NODE], f"srun --mpi=pmi2 {traced} array {mpich} 0"),
        "requeued": (["-N2", "--open-mode=append"], f"srun --mpi=pmix {traced} requeued {open_mpi} 300"),
    }
    with slurm_cluster(site_lines(jsirun, work / "hooks", work / "all results")) as cluster:
        cluster.run("on", "node4", "mount", "--bind", work / "class", "/sys/class")
        jobs = {
            name: cluster.submit(f"--output={name}.out", *options, f"--wrap={script}", cwd=work)
            for name, (options, script) in scripts.items()
        }

        def wait_for_steps():
            before = steps_in(work / "requeued.out")
            wait_until(lambda: steps_in(work / "requeued.out") > before)

        wait_for_steps()
        cluster.requeue(jobs["requeued"])
        wait_for_steps()
        cluster.run("scancel", jobs["requeued"])

        script = "from gvarp.launch import launched_as; print(launched_as())"
        shell = [
            "srun",
            "-n2",
            "--pty",
            "sh",
            "-c",
            '"$@"; :',
            "sh",
            jsirun,
            "-o",
            "shell",
            sys.executable,
            "-c",
            script,
        ]
        terminal = [sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
        on_terminal = cluster.run(*terminal, *shell, cwd=work, env={"GVARP_SITE": "off"})
        cluster.wait_for()
    return SimpleNamespace(work=work, jobs=jobs, results=work / "all results/root", on_terminal=on_terminal.stdout)


def runs_in(trace):
    return find_runs(read_members(list_files(trace))[0])


def check_the_site(site):
    job = site.results / site.jobs["site"]
    summary = json.loads((job / "result/summary.json").read_text())
    assert (summary["run"], summary["ranks"]) == (f"slurm-{site.jobs['site']}.0", 2)
    assert (site.work / "site on node1-0000.out").read_text().endswith(f"{job}/result/report.html\n")
    assert not site.results.stat().st_mode & 0o007
    # Jobs that record nothing, opt out or trace for themselves leave nothing there.
    assert [path.name for path in site.results.iterdir()] == [job.name]
    assert "gvarp" not in (site.work / "off.out").read_text() + (site.work / "off_for_good.out").read_text()
    assert "1 job on 2 hosts" in gvarp_cli("history", site.results.parent).stdout


def check_the_runs(site):
    assert [len(run.members) for run in runs_in(site.work / "array")] == [2, 2]
    first, second = runs_in(site.work / "requeued")
    assert (first.id, second.id) == (f"slurm-{site.jobs['requeued']}.0", f"slurm-{site.jobs['requeued']}.0-1")
    attempts = gvarp.open_trace(site.work / "requeued").analyze().summary["attempts"]
    assert [attempt["run"] for attempt in attempts] == [first.id, second.id]
    # The shell of `srun --pty` is no step of a job, whatever its variables say.
    assert site.on_terminal.strip() == "(0, 1)"
    assert ("", -1) in {(p.run, p.rank) for p in (read_process(f).properties for f in (site.work / "shell").iterdir())}


def check_the_network(site):
    processes = [read_process(path) for path in (site.work / "measurement").iterdir()]
    assert len({process.properties.clock for process in processes}) == len(NODES)
    watchers = [process for process in processes if process.properties.network]
    assert sorted({process.properties.host for process in watchers}) == NODES
    read = [(process.properties.host, tables(process)) for process in watchers]
    connections, ports = (
        pd.concat([rows[name].assign(host=host) for host, rows in read]) for name in ("connections", "ports")
    )

    # Every step sends one message to each of two other hosts. The first and the last span are not seen.
    connections["peer"] = connections["remote"].map(dict(zip(connections["local"], connections["host"], strict=True)))
    sent_bytes = connections.groupby(["host", "peer"])["sent_bytes"].sum()
    ring_bytes = steps_in(site.work / "own.out") * MESSAGE_BYTES
    assert 0.35 * ring_bytes < sent_bytes["node1", "node2"] < 1.05 * ring_bytes + STRAY_BYTES
    assert sent_bytes.get(("node1", "node3"), 0) < ring_bytes / 100 + STRAY_BYTES
    on_wire = ports.query("host == 'node1' and text == 'wire'")
    assert on_wire["sent_bytes"].sum() >= sent_bytes["node1"].sum() * 0.9

    rdma = ports[ports["port_kind"] == PortKind.INFINIBAND]
    assert rdma[["host", "text", "link_mbit_s", "wait_ticks"]].drop_duplicates().values.tolist() == [
        ["node4", "mlx5_0:1", 2500, -1]
    ]
    assert (rdma["sent_bytes"] % 1_000_000 == 0).all()


def test_jobs_on_a_real_cluster(site):
    """It is one test, so that parallel workers do not each start a cluster."""
    check_the_site(site)
    check_the_runs(site)
    check_the_network(site)


def test_the_set_up_warns_of_a_directory_that_users_cannot_enter(tmp_path, jsirun):
    need(is_available(), "needs Slurm")
    (tmp_path / "private").mkdir(0o700)
    env = {"PATH": f"{jsirun.parent}{os.pathsep}{os.environ['PATH']}"}
    done = gvarp_cli("site", "-o", tmp_path / "private/hooks", "--results", tmp_path / "results", env=env)
    assert re.search(f"not every user can enter .*{re.escape(str(tmp_path))}/private", done.stderr)


def test_the_set_up_replaces_only_its_own_files(tmp_path, jsirun):
    need(is_available(), "needs Slurm")
    first, again = (site_lines(jsirun, tmp_path / "hooks", tmp_path / "results") for _ in range(2))
    assert first == again
    (tmp_path / "hooks/epilog").write_text("#!/bin/sh\n")
    env = {"PATH": f"{jsirun.parent}{os.pathsep}{os.environ['PATH']}"}
    done = gvarp_cli("site", "-o", tmp_path / "hooks", "--results", tmp_path / "new", env=env, check=False)
    assert (done.returncode, (tmp_path / "hooks/epilog").read_text()) == (2, "#!/bin/sh\n")
    assert "is not gvarp's" in done.stderr
