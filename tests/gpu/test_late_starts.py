"""What the time before a kernel's start counts as: in made-up traces, and in those of programs/peers.c on an H100."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gvarp
from gvarp.trace.definitions import Device, Properties
from gvarp.trace.format import Kind, StreamState
from gvarp.trace.writer import TraceWriter
from tests.importers.profiles import event, kernel, write_profile
from tests.support import gvarp_cli, run, unpacked

RECORDED = Path(__file__).with_name("h100")
MS, LATENCY_NS = 10**6, 20_000


def kernels_of(trace):
    return trace.segments().query("category == 'accl_calc'")


def culprits(trace):
    """Two ranks of peers.c do share their GPU."""
    findings = trace.analyze().summary["findings"]
    return [(f["cause"], f["ranks"]) for f in findings if f["confidence"] != "low" and f["cause"] != "shared_gpu"]


@pytest.mark.parametrize(
    ("state", "status", "delayed", "waited"),
    [
        (StreamState.FREE, {}, [0, 1, 1, 1], [0] * 4),
        (StreamState.UNKNOWN, {}, [0] * 4, [0] * 4),
        (StreamState.WAITED, {}, [0] * 4, [0, 1, 1, 1]),
        (StreamState.GRAPH, {}, [0, 1, 0, 1], [0] * 4),
        (StreamState.FREE, {"lost_device_records": 1}, [0] * 4, [0] * 4),
        (StreamState.FREE, {"lost_device_records": 1, "unfinished_device_records": 1}, [0, 1, 1, 1], [0] * 4),
    ],
)
def test_a_gap_is_delay_only_on_a_free_stream(tmp_path, state, status, delayed, waited):
    """Four kernels of two launches, all launched long before, run with 1 ms between them."""
    writer = TraceWriter(tmp_path, Properties(rank=0, size=1))
    start_ns = (10 + 2 * np.arange(4)) * MS
    rows = {
        "start_ns": start_ns,
        "launch_enter_ns": start_ns,
        "launch_exit_ns": start_ns - 1,
        "correlation": [1, 1, 2, 2],
    }
    same = {
        "duration_ns": MS,
        "node": writer.node(Kind.KERNEL, "gemm"),
        "launch_node": writer.node(Kind.LAUNCH, "launch"),
        "device": writer.device(Device("GPU-0", "", "")),
        "stream_state": state,
    }
    writer.write_device({name: np.broadcast_to(value, 4) for name, value in (rows | same).items()})
    writer.close(**status)
    kernels = kernels_of(gvarp.open_trace(tmp_path))
    assert list(kernels["delay_ns"] / (MS - LATENCY_NS)) == delayed
    assert list(kernels["stream_wait_ns"] / (MS - LATENCY_NS)) == waited


@pytest.mark.parametrize("waits_in", [None, "vllm::cross_device_reduce_1stage", "my_exchange"])
def test_a_profile_blames_the_slow_rank_and_not_those_that_wait(tmp_path, monkeypatch, waits_in):
    events, now_us = ([], [], []), 10**6
    for step in range(400):
        work_us = [8000 * (2 if rank == 1 and 150 <= step < 250 else 1) for rank in range(3)]
        end_us = now_us + 500 + max(work_us)
        for rank, own_us in enumerate(work_us):
            spans = {"gemm": (now_us + 20, own_us), waits_in: (now_us + 21 + own_us, end_us - now_us - 22 - own_us)}
            for place, (name, span) in enumerate((spans | {"update": (end_us, 2000)}).items()):
                if name:
                    launch = event(
                        "cuda_runtime", "cudaLaunchKernel", now_us + 5 * place, 4, correlation=3 * step + place + 1
                    )
                    events[rank].extend([launch, kernel(name, *span, 3 * step + place + 1)])
            events[rank].append(event("cuda_runtime", "cudaStreamSynchronize", now_us + 20, end_us + 1990 - now_us))
        now_us = end_us + 2100
    for rank, own in enumerate(events):
        write_profile(tmp_path / "profiles" / f"{rank}.json", own, rank, 3, host_name=f"n{rank}")
    gvarp_cli("import", "-o", tmp_path / "trace", tmp_path / "profiles")
    monkeypatch.setenv("GVARP_COMM_KERNELS", "my_exchange")  # only now, as a user would after a first look
    assert culprits(gvarp.open_trace(tmp_path / "trace")) == [("gpu_slow", [1])]


def check_the_slow_peer(trace):
    waiting = kernels_of(trace).query("rank == 0")
    assert waiting["delay_ns"].sum() < 10 * MS and waiting["stream_wait_ns"].sum() > 2000 * MS
    assert culprits(trace) == [("gpu_slow", [1])]


@pytest.mark.parametrize("mode", ["value", "event"])
def test_a_recorded_stream_that_waits_for_a_slow_peer_is_not_blamed(tmp_path, mode):
    check_the_slow_peer(gvarp.open_trace(unpacked(RECORDED / mode, tmp_path)))


@pytest.mark.alone
@pytest.mark.skipif(not (Path("/dev/nvidiactl").exists() and shutil.which("nvcc")), reason="needs a GPU and nvcc")
@pytest.mark.parametrize("mode", ["value", "event"])
def test_a_live_stream_that_waits_for_a_slow_peer_is_not_blamed(jsirun, tmp_path, mode):
    run("nvcc", RECORDED.with_name("programs") / "peers.c", "-lcuda", "-o", tmp_path / "peers")
    rank = f"WORLD_SIZE=2 {jsirun} --accl --run-id job -o trace ./peers {mode} 3 /dev/shm/gvarp-peers-$$"
    run("sh", "-c", f"RANK=0 {rank} & RANK=1 {rank}; wait; rm /dev/shm/gvarp-peers-$$", cwd=tmp_path)
    check_the_slow_peer(gvarp.open_trace(tmp_path / "trace"))


def test_a_recorded_slow_host_function_is_no_contention(tmp_path):
    trace = gvarp.open_trace(unpacked(RECORDED / "host", tmp_path))
    kernels = kernels_of(trace)
    assert kernels["delay_ns"].sum() < MS and kernels["stream_wait_ns"].sum() > 1000 * MS
    assert "gpu_contention" not in dict(culprits(trace))


@pytest.mark.parametrize("mode", ["plain", "graph", "host"])
def test_recorded_contention_is_found(tmp_path, mode):
    assert culprits(gvarp.open_trace(unpacked(RECORDED / f"{mode}_contended", tmp_path))) == [("gpu_contention", [0])]


def test_a_recorded_stall_has_each_kernel_once_and_the_wait(tmp_path):
    kernels = kernels_of(gvarp.open_trace(unpacked(RECORDED / "stall", tmp_path)))
    assert kernels["name"].value_counts()[["produce", "consume"]].tolist() == [100, 1]
    assert kernels["stream_wait_ns"].sum() == pytest.approx(4000 * MS, rel=0.01)
