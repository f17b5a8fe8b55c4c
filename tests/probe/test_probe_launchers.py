"""The probe as users start it, and as it fails."""

import importlib.util
import json
import socket
import sys
from pathlib import Path

import pytest

from gvarp.probe.plan import COLLECTIVES
from tests.support import GVARP, gvarp_cli, need, run

HERE = Path(__file__).parent
QUICK = ("--device", "cpu", "--duration", "0.1")
openmpi = pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)


def errors(done):
    assert "Traceback" not in done.stderr
    return [line for line in done.stderr.splitlines() if "gvarp probe: error" in line]


def need_torch():
    need(importlib.util.find_spec("torch"), "PyTorch is not installed (pip install torch)")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_alone_it_records_the_environment_without_secrets(tmp_path):
    env = {"NCCL_ALGO": "Ring", "NCCL_TOKEN": "hunter2", "OMPI_MCA_orte_precondition_transports": "hunter2"}
    env["GVARP_CONTAINER_IMAGE"] = "docker://me:hunter2@example.invalid/solver:3"
    done = gvarp_cli("probe", *QUICK, "-o", tmp_path / "p.json", env=env)
    text = (tmp_path / "p.json").read_text()
    record = json.loads(text)
    assert "hunter2" not in text + done.stdout
    assert record["environment"]["NCCL_ALGO"] == {"Ring": [0]}
    assert record["environment"]["container"] == {"docker://example.invalid/solver:3": [0]}
    assert [entry["task"] for entry in record["measurements"]] == ["gemm", "gemm", "kernel_mix", "memory"]
    assert all(len(entry["samples"][0]) >= 5 and entry["median"] > 0 for entry in record["measurements"])
    assert "collectives are left out" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["p.json"]


def test_every_collective_is_right_under_mpirun(mpi, tmp_path):
    # Without the fixture's help in finding the library, as a user starts it.
    plain = {"MPI4PY_MPIABI": None, "LD_LIBRARY_PATH": None} if mpi.launcher.suffix else {}
    options = ("--tasks", "collectives", "--sizes", "3000", "-o", tmp_path / "p.json")
    done = mpi.run(2, *GVARP, "probe", *QUICK, *options, env=plain)
    record = json.loads((tmp_path / "p.json").read_text())
    assert [entry["task"] for entry in record["measurements"]] == list(COLLECTIVES)
    assert ("Open MPI" if mpi.name == "openmpi" else "MPICH") in done.stdout
    allreduce = record["measurements"][0]
    assert allreduce["busbw_gb_s"] == pytest.approx(3000 / allreduce["median"] / 1000, rel=1e-5)
    assert allreduce["p99_us"] >= allreduce["median"]


def test_every_collective_is_right_under_torchrun(tmp_path):
    need_torch()
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 3, "--master-addr", "127.0.0.1")
    probe = (HERE / "pretend.py", "a,b,b", "none", *QUICK, "--tasks=collectives", "--sizes=4k", "-o", tmp_path / "p")
    run(*torchrun, "--master-port", free_port(), *probe, "--groups=all,within_node", env={"GLOO_SOCKET_IFNAME": "lo"})
    record = json.loads((tmp_path / "p").read_text())
    lacking = {warning.split()[0] for warning in record["warnings"] if "lacks it" in warning}
    assert record["settings"]["backend"] == "gloo" and lacking <= {"reduce_scatter", "alltoall_list"}
    for members in (2, 3):
        assert {e["task"] for e in record["measurements"] if e["members"] == members} == set(COLLECTIVES) - lacking


@openmpi
def test_groups_of_uneven_hosts_and_a_slow_host(mpi, tmp_path):
    options = ("--tasks", "kernel_mix,gather,alltoall", "--sizes", "8,9", "-o", tmp_path / "p.json")
    done = mpi.run(5, sys.executable, HERE / "pretend.py", "a,a,a,bad,bad", "slow", *QUICK, *options)
    record = json.loads((tmp_path / "p.json").read_text())
    assert record["groups"]["within_node"] == [[0, 1, 2], [3, 4]]
    assert record["groups"]["across_node"] == [[0, 3], [1, 4], [2]]
    gathers = [(e["group"], e["bytes"], len(e["samples"])) for e in record["measurements"] if e["task"] == "gather"]
    assert gathers == [("all", 20, 1), ("within_node", 8, 1), ("within_node", 12, 1), ("across_node", 8, 2)]
    assert "Slower than its peers: host bad (ranks 3-4)" in done.stdout


@openmpi
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong", "wrong in 1 of 128 elements: element 127 is"),
        ("nan", "element 127 is nan, not"),
        ("nothing", "wrong in 128 of 128 elements"),
        ("error", "MPI_ERR_INTERN"),
        ("freeze", "waits for another rank"),
    ],
)
def test_a_planted_fault_in_a_collective_fails_the_probe(mpi, tmp_path, fault, message):
    library = mpi.compile(HERE / "faults.c", "-shared", "-fPIC")
    probe = (*GVARP, "probe", *QUICK, "--tasks=reduce_scatter", "--sizes=1KiB", "-o", tmp_path / "p.json")
    timeout = ["--timeout=1"] * (fault == "freeze")
    done = mpi.run(2, "env", f"LD_PRELOAD={library}", f"FAULT={fault}", *probe, *timeout, check=False)
    (error,) = errors(done)
    assert done.returncode == 1 and not list(tmp_path.iterdir())
    assert message in error and "reduce_scatter of 1 KiB" in error
    assert fault == "freeze" or "rank 1 on" in error


@openmpi
@pytest.mark.parametrize(("fault", "message"), [("oom", "Unable to allocate"), ("hang", "hangs in kernel_mix")])
def test_one_rank_that_fails_by_itself_is_named_once(mpi, fault, message):
    options = ("--tasks=kernel_mix", "--timeout=2")
    done = mpi.run(3, sys.executable, HERE / "pretend.py", "a,a,bad", fault, *QUICK, *options, check=False)
    (error,) = errors(done)
    assert done.returncode == 1 and "rank 2 on bad" in error and message in error


@openmpi
@pytest.mark.parametrize("option", ["--tasks=gem", "--task=gemm"])
def test_wrong_usage_is_said_once(mpi, option):
    done = mpi.run(2, *GVARP, "probe", option, check=False)
    assert done.returncode == 2 and len(errors(done)) == 1


def test_a_file_of_the_user_is_not_overwritten(tmp_path):
    (tmp_path / "probe.yaml").write_text("tasks: gemm\n")
    done = gvarp_cli("probe", "-o", tmp_path / "probe.yaml", check=False)
    assert done.returncode == 2 and "did not write it" in done.stderr
    assert (tmp_path / "probe.yaml").read_text() == "tasks: gemm\n"
