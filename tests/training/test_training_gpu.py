"""NCCL ranks that share a real NVIDIA GPU: live where there is one, and from traces recorded on an H100."""

import re
import sys
from pathlib import Path

import pytest

import gvarp
from tests.support import ROOT, run, unpacked
from tests.training.conftest import PROGRAMS
from tests.training.test_training_launch import LOOPBACK

RECORDED = Path(__file__).with_name("h100")


@pytest.fixture
def on_the_gpu(jsirun, tmp_path):
    if not Path("/dev/nvidiactl").exists() or not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs an NVIDIA GPU and a CUDA build of PyTorch")

    def trace(ranks, *script):
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", ranks, *LOOPBACK, "--no-python"]
        env = {"NCCL_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": 0}
        said = run(*torchrun, jsirun, "--accl", "-o", tmp_path, "--", sys.executable, *script, env=env).stdout
        return gvarp.open_trace(tmp_path), said

    return trace


def check_the_starved_loader(trace, cause, site, start_unix_s, end_unix_s):
    summary = trace.analyze().summary
    # The example loads its batches in the main thread, which on a quick GPU is a lasting finding of its own.
    (finding,) = (each for each in summary["findings"] if each["cause"] == cause and each["pattern"] != "throughout")
    assert (finding["category"], finding["ranks"]) == ("calc", [1])
    window_s = [time_s - summary["start_unix_s"] for time_s in (start_unix_s, end_unix_s)]
    assert [finding["start_s"], finding["end_s"]] == pytest.approx(window_s, abs=0.15)
    assert site in finding["sites"][0]["site"]
    assert finding["waiting_s"] > finding["lost_s"] / 2 and finding["job_lost_s"] > 0
    assert not [other for other in summary["findings"] if other["ranks"] == [0] and other["confidence"] != "low"]
    assert [other["ranks"] for other in summary["findings"] if other["cause"] == "shared_gpu"] == [[0, 1]]


@pytest.mark.alone
def test_a_starved_loader_is_named_with_its_window(on_the_gpu):
    trace, said = on_the_gpu(2, ROOT / "examples" / "training" / "train.py", "--straggler", "loader")
    check_the_starved_loader(
        trace, "data_loader", "main (train.py:", *map(float, re.search(r"time (\S+) to (\S+)", said).groups())
    )


def test_the_recorded_starved_loader(tmp_path):
    trace = gvarp.open_trace(unpacked(RECORDED / "loader", tmp_path))
    check_the_starved_loader(trace, "blocked", "load", 1798187791.59, 1798187793.26)  # as the script printed


def check_the_turns(trace):
    segments = trace.segments().sort_values("start_ns")
    waited = segments[(segments["thread"] == -1) & (segments["wait_ns"] > 100e6)]
    last = waited.tail(5)  # of the second round
    all_reduce, ring = [(0, 1), (2, 1)], [(1, 0)]  # rank 2's small send to rank 0 is buffered
    subgroup = [(0, 2), (1, 0)]  # rank 1 is not in it, and waits in the next barrier
    assert sorted(zip(last["rank"], last["late_rank"], strict=True)) == sorted(all_reduce + subgroup + ring)
    assert "start of region ring #" in set(segments["name"])


@pytest.mark.alone
def test_pytorch_s_subgroups_and_batches_wait_for_the_late_rank(on_the_gpu):
    check_the_turns(on_the_gpu(3, PROGRAMS / "torch_nccl.py")[0])


def test_the_recorded_subgroups_and_batches(tmp_path):
    check_the_turns(gvarp.open_trace(unpacked(RECORDED / "turns", tmp_path)))


@pytest.mark.parametrize("name", ["nonblocking", "nonblocking_alone"])
def test_the_recorded_non_blocking_communicators_with_and_without_the_plugin(tmp_path, name):
    check_the_turns(gvarp.open_trace(unpacked(RECORDED / name, tmp_path)))


PLUGGED = {"by_handle": [(0, 1), (1, 0), (0, 1), (0, 1)], "jax_psum": [(0, 1)] * 5}


def check_the_last_waits(trace, expected):
    segments = trace.segments().sort_values("start_ns")
    last = segments[(segments["thread"] == -1) & (segments["wait_ns"] > 100e6)].tail(len(expected))
    assert list(zip(last["rank"], last["late_rank"], strict=True)) == expected
    summary = trace.analyze().summary
    assert summary["calls"]["ncclAllReduce"]["bytes"] == 4000 * summary["calls"]["ncclAllReduce"]["count"]
    assert not any("without a call" in warning for warning in summary["warnings"])


@pytest.mark.alone
def test_the_plugin_reaches_an_nccl_that_is_opened_by_handle(on_the_gpu):
    check_the_last_waits(on_the_gpu(2, PROGRAMS / "by_handle.py")[0], PLUGGED["by_handle"])


@pytest.mark.parametrize("name", PLUGGED)
def test_the_recorded_calls_that_only_the_plugin_saw(tmp_path, name):
    check_the_last_waits(gvarp.open_trace(unpacked(RECORDED / name, tmp_path)), PLUGGED[name])


def test_the_recorded_hang_keeps_every_finished_kernel_and_names_the_absent_rank(tmp_path):
    """Of programs/torch_hang.py, killed after 14 s."""
    trace = gvarp.open_trace(unpacked(RECORDED / "hang", tmp_path))
    assert trace.segments().query("thread == -1 and category == 'comm'")["rank"].value_counts().tolist() == [20, 20]
    ending = trace.analyze().summary["ending"]
    (collective,) = ending["collectives"]
    assert (ending["culprits"], collective["never_entered"], collective["number"]) == ([1], [1], 20)
    assert ending["places"][0]["stack"][0] == "load_batch (torch_hang.py:19)"


def test_the_recorded_graph_and_the_group_that_nccl_cut_in_two(tmp_path):
    """Of programs/torch_graphs.py."""
    trace = gvarp.open_trace(unpacked(RECORDED / "graphs", tmp_path))
    kernels = trace.segments().query("thread == -1 and category == 'comm'").sort_values("start_ns")
    waited = kernels[kernels["wait_ns"] > 100e6]
    assert list(zip(waited["rank"], waited["late_rank"], strict=True)) == [(1, 0), (0, 1)] * 3 + [(0, 1)]
    assert kernels["name"].astype(str).str.contains("SendRecv").sum() == 2 * 2
