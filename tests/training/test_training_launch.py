"""Which processes of a training job are its ranks."""

import re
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


@pytest.fixture
def train(jsirun, torchrun, tmp_path):
    """Runs the example with Gloo. Returns its findings, and when rank 1 says that it straggled."""

    def with_straggler(straggler):
        options = ["--device", "cpu", "--batch", 32, "--hidden", 32, "--epochs", 7, "--slow-epoch", 4, "--stall-ms", 20]
        script = [sys.executable, ROOT / "examples" / "training" / "train.py", *options, "--straggler", straggler]
        said = run(*torchrun, "--no-python", jsirun, "-o", tmp_path, "--", *script).stdout
        summary = gvarp.open_trace(tmp_path).analyze().summary
        window_s = [float(s) - summary["start_unix_s"] for s in re.search(r"time (\S+) to (\S+)", said).groups()]
        return summary["findings"], *window_s

    return with_straggler


@pytest.mark.alone
def test_a_starved_loader_on_cpus_is_named_with_its_window(train):
    findings, start_s, end_s = train("loader")
    # Whatever else runs on this machine shows as contention, and is no concern here.
    (finding,) = (finding for finding in findings if finding["cause"] == "blocked")
    assert (finding["category"], finding["ranks"], finding["confidence"]) == ("calc", [1], "high")
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((start_s, end_s), abs=0.25 * (end_s - start_s))
    assert "load" in finding["sites"][0]["site"]
    # Rank 0 waited out the same 2 s, which must not count as its own loss.
    assert all(f["ranks"] != [0] or f["cause"] == "cpu_contention" or f["lost_s"] < 0.5 for f in findings)


@pytest.mark.alone
def test_garbage_collection_is_a_host_finding_on_its_rank(train):
    findings, start_s, end_s = train("gc")
    inside = [f for f in findings if f["pattern"] != "throughout" and f["start_s"] < end_s and f["end_s"] > start_s]
    worst = max(inside, key=lambda finding: finding["lost_s"])
    assert (worst["category"], worst["ranks"]) == ("calc", [1])
    assert "load" in worst["sites"][0]["site"]
