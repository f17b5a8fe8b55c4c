"""Which processes of a training job are its ranks."""

import sys
from importlib.util import find_spec

import pytest

import gvarp
from gvarp.trace.runs import find_runs, list_files, read_members
from tests.support import ROOT, need, run
from tests.trace.test_runs import member
from tests.training.conftest import PROGRAMS

LOOPBACK = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]


@pytest.fixture
def torchrun():
    need(find_spec("torch"), "PyTorch is not installed")
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *LOOPBACK]


@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("env", [{"RANK": 0, "WORLD_SIZE": 1}, {}], ids=["launched", "alone"])
def test_data_loader_workers_are_no_ranks(jsirun, tmp_path, start_method, env):
    run(jsirun, "-o", tmp_path, sys.executable, PROGRAMS / "loading.py", start_method, env=env)
    (only,) = find_runs(read_members(list_files(tmp_path))[0])
    assert [rank.rows for rank in only.members.values()] == [4]
    assert {worker.rows for worker in only.others} == {100}


def test_a_launcher_that_touched_the_gpu_is_neither_a_rank_nor_a_run():
    ranks = [member(rank, 1, 8, pid=20 + rank, ancestors=[10, 1], run="torchrun") for rank in range(2)]
    launcher = member(0, 0, 9, rows=0, pid=10, rank_source="environment", run="slurm", size=1)
    assert [(run.id, sorted(run.members)) for run in find_runs([launcher, *ranks])] == [("torchrun", [0, 1])]


def test_a_driver_with_regions_does_not_swallow_the_ranks_that_it_starts():
    given = dict(rank_source="environment")
    ranks = [member(rank, 1, 8, pid=20 + rank, ancestors=[10], **given) for rank in range(2)]
    (only,) = find_runs([member(-1, 0, 9, pid=10, size=0, **given), *ranks])
    assert [rank.properties.pid for rank in only.members.values()] == [20, 21]


def test_both_ways_to_start_give_two_ranks_and_stay_apart(jsirun, torchrun, tmp_path):
    script = [PROGRAMS / "loading.py", "spawn"]
    run(*torchrun, "--no-python", jsirun, "--accl", "-o", tmp_path, "--", sys.executable, *script)
    run(jsirun, "--accl", "-o", tmp_path, "--", *torchrun, *script)
    runs = find_runs(read_members(list_files(tmp_path))[0])
    assert [{rank: own.rows for rank, own in found.members.items()} for found in runs] == [{0: 4, 1: 4}] * 2


@pytest.mark.alone
def test_the_examples_starved_loader_is_named_with_its_steps_and_line(jsirun, torchrun, tmp_path):
    example = ROOT / "examples" / "training" / "train.py"
    options = ["--device", "cpu", "--batch", 32, "--hidden", 32, "--epochs", 5, "--steps", 40, "--slow-epoch", 3]
    options += ["--straggler", "loader", "--stall-ms", 50]
    run(*torchrun, "--no-python", jsirun, "-o", tmp_path, "--", sys.executable, example, *options, timeout=600)
    findings = gvarp.open_trace(tmp_path).analyze().summary["findings"]
    # Whatever else runs on this machine shows as contention, and is no concern here.
    # Both ranks also spend a little of every step on making their batches.
    (finding,) = (f for f in findings if f["cause"] == "data_loader" and f["ranks"] != [0, 1])
    assert (finding["ranks"], finding["confidence"]) == ([1], "high")
    assert finding["steps"] == pytest.approx([80, 119], abs=4)
    (line,) = (n for n, text in enumerate(example.read_text().splitlines(), 1) if "next(loader)" in text)
    assert f"(train.py:{line})" in finding["sites"][0]["site"]
