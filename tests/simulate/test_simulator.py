"""The simulator is checked through the files that it writes, against what must hold on any real machine."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gvarp.errors import GvarpError
from gvarp.simulate import CATEGORY_OF_CAUSE, PATTERNS, ExtraWork, Scenario, Slowdown, job, simulate, timeline
from gvarp.simulate.disturbance import Disturbance
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Role

BASE = Scenario(ranks=4, ranks_per_host=2, steps=400, counters=True)
GPU = replace(BASE, pattern="gpu")
START_S, END_S = 0.5, 1.5


def simulated(scenario, **changes):
    """The truth, the processes, and all ranks' tables with `rank` and with `at_s`, Unix time since the start."""
    scenario = replace(scenario, **changes)
    with tempfile.TemporaryDirectory() as directory:
        truth = simulate(directory, scenario, job_lost=True)
        processes = sorted(map(read_process, Path(directory).iterdir()), key=lambda process: process.rank)
        read = [tables(process) for process in processes]
    for process, one in zip(processes, read, strict=True):
        assert not process.damage
        assert process.status.state == "ended"
        shift = process.properties.unix_offset_ns - scenario.start_unix_s * 10**9
        calls = one["calls"]
        calls[["enter_ns", "exit_ns"]] += shift
        calls["at_s"] = calls["enter_ns"] / 1e9
        for name in ("operations", "samples", "counters"):
            one[name] = one[name].join(calls[["enter_ns", "exit_ns", "gap_ns", "node", "at_s"]], on="call")
        one["device"]["at_s"] = (one["device"]["start_ns"] + shift) / 1e9
        one["device_samples"]["at_s"] = (one["device_samples"]["time_ns"] + shift) / 1e9
    merged = {name: pd.concat(one[name].assign(rank=rank) for rank, one in enumerate(read)) for name in read[0]}
    merged = {name: frame.reset_index(drop=True) for name, frame in merged.items()}
    return SimpleNamespace(truth=truth, processes=processes, **merged)


def slowed(cause, scenario=BASE, **changes):
    return simulated(scenario, slowdowns=[Slowdown(cause, [1], START_S, END_S)], **changes)


def inside(frame, rank=1):
    return frame[(frame["rank"] == rank) & frame["at_s"].between(START_S + 0.02, END_S - 0.02)]


def outside(frame, rank=1):
    return frame[(frame["rank"] == rank) & ~frame["at_s"].between(START_S - 0.02, END_S + 0.02)]


def rise(frame, column, rank=1):
    return inside(frame, rank)[column].mean() / outside(frame, rank)[column].mean()


def messages(operations):
    """Sends beside their receives, matched in order as MPI does, each with the time at which it was complete."""
    ends = operations[operations["role"] == Role.COMPLETE]
    ends = ends.assign(number=ends["number"] - ends["request_back"])[["rank", "number", "exit_ns"]]
    begun = operations.merge(ends.rename(columns={"exit_ns": "done_ns"}), how="left").query("peer >= 0")
    begun["done_ns"] = begun["done_ns"].fillna(begun["exit_ns"].where(begun["role"] <= Role.RECEIVE))
    sends = begun[begun["role"].isin([Role.SEND, Role.POST_SEND])].rename(columns={"rank": "source", "peer": "target"})
    receives = begun[begun["role"].isin([Role.RECEIVE, Role.POST_RECEIVE])]
    receives = receives.rename(columns={"peer": "source", "rank": "target"})
    key = ["source", "target", "tag", "bytes"]
    sends, receives = (side.assign(nth=side.groupby(key).cumcount()) for side in (sends, receives))
    return sends.merge(receives, "outer", on=[*key, "nth"], suffixes=("_send", "_receive"))


@settings(max_examples=25)
@given(st.sampled_from(PATTERNS), st.integers(1, 5), st.integers(0, 99), st.data())
def test_any_run_is_causal_and_counted_exactly(pattern, ranks, seed, data):
    causes = [c for c, category in CATEGORY_OF_CAUSE.items() if pattern == "gpu" or not category.startswith("accl")]
    slowdown = st.builds(
        Slowdown,
        st.sampled_from([cause for cause in causes if cause != "shared_gpu"]),
        st.none() | st.lists(st.integers(0, ranks - 1), min_size=1),
        st.floats(0, 0.1),
        st.floats(0.11, 0.3) | st.just(math.inf),
        st.floats(0.1, 0.9),
    )
    slowdowns = data.draw(st.lists(slowdown, max_size=3))
    scenario = Scenario(ranks, pattern, 30, seed=seed, slowdowns=slowdowns, file_bytes=1000, noise=0.2, counters=True)
    run = simulated(scenario)

    pairs = messages(run.operations)
    assert len(pairs) or pattern in ("collective", "gpu") or ranks == 1
    wire_ns = (scenario.latency_s + pairs["bytes"] / scenario.bytes_per_s) * 1e9
    assert (pairs["done_ns_receive"] >= pairs["enter_ns_send"] + wire_ns).all()
    members = run.operations[run.operations["role"] == Role.COLLECTIVE]
    collectives = members.groupby(members.groupby("rank").cumcount())
    assert (collectives.size() == ranks).all()
    assert (collectives["exit_ns"].min() > collectives["enter_ns"].max()).all()
    for _, device in run.device.groupby("rank"):
        ends = (device["start_ns"] + device["duration_ns"]).to_numpy()
        assert (device["start_ns"].to_numpy()[1:] >= ends[:-1]).all()
        assert (device["launch_enter_ns"] > 0).all()
    assert (run.samples["cpu_ns"] + run.samples["queue_ns"] <= run.samples["span_ns"]).all()

    sizes = run.operations[run.operations["role"] != Role.COMPLETE].groupby("name")["bytes"].sum()
    counts = run.calls["name"].value_counts()
    assert run.truth.calls == {name: {"count": count, "bytes": sizes.get(name, 0)} for name, count in counts.items()}
    assert run.truth.kernels + run.truth.copies == len(run.device)
    assert run.truth.duration_s == pytest.approx(run.calls["exit_ns"].max() / 1e9)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_rounds_side_by_side_equal_rounds_one_by_one(pattern, monkeypatch):
    slowdowns = [
        Slowdown("cpu_slow", [1], 0.1, 0.4),
        Slowdown("network", [2], 0.3, 0.6, 0.2),
        Slowdown("blocked", None, 0.5, speed=0, every_s=0.1, stall_s=0.02),
    ]
    scenario = replace(BASE, pattern=pattern, steps=150, slowdowns=slowdowns)
    monkeypatch.setattr(timeline, "_BLOCK_TIMES", 3000)
    fast = simulated(scenario)
    monkeypatch.setattr(Disturbance, "steady_until_ns", lambda self, time_ns: time_ns)
    monkeypatch.setattr(timeline, "_PIECE_TIMES", 500)
    plain = simulated(scenario)
    np.testing.assert_allclose(fast.calls["exit_ns"], plain.calls["exit_ns"], rtol=0, atol=1000)
    assert [s.lost_s for s in fast.truth.slowdowns] == pytest.approx([s.lost_s for s in plain.truth.slowdowns], 1e-4)
    assert fast.operations["tag"].equals(plain.operations["tag"])


def test_a_seed_fixes_every_byte_whatever_the_number_of_workers(tmp_path, monkeypatch):
    def content(name, seed):
        truth = simulate(
            tmp_path / name, replace(GPU, steps=20, seed=seed, slowdowns=[Slowdown("cpu_contention", [0])])
        )
        return truth, [path.read_bytes() for path in sorted((tmp_path / name).iterdir())]

    alone = content("a", 1)
    monkeypatch.setattr(job, "BYTES_PER_WORKER", 1)
    assert content("b", 1) == alone
    assert content("c", 2)[1] != alone[1]


@pytest.mark.parametrize(
    ("cause", "running", "queued", "cycles"),
    [("cpu_contention", 0.5, 0.5, 1), ("cpu_slow", 1, 0, 1), ("blocked", 0.5, 0, 1), ("memory", 1, 0, 2)],
)
def test_host_causes_leave_their_own_evidence(cause, running, queued, cycles):
    run, clean = slowed(cause), simulated(BASE)
    assert rise(run.calls, "gap_ns") == pytest.approx(2, abs=0.1)
    assert rise(run.calls, "gap_ns", rank=0) == pytest.approx(1, abs=0.05)
    assert rise(run.calls, "duration_ns", rank=0) > 5, "the others wait"
    total = inside(run.samples).sum(numeric_only=True)
    assert total["cpu_ns"] / total["span_ns"] == pytest.approx(running, abs=0.04)
    assert total["queue_ns"] / total["span_ns"] == pytest.approx(queued, abs=0.04)
    assert (total["sleeps"] > 0, total["minor_faults"] > 0) == (cause == "blocked", cause == "memory")
    assert outside(run.samples)["cpu_ns"].sum() > 0.99 * outside(run.samples)["span_ns"].sum()
    assert rise(run.counters, "value0") == pytest.approx(1, abs=0.03)
    assert rise(run.counters, "value1") == pytest.approx(cycles, rel=0.05)
    assert (rise(run.counters, "value2") > 1.5) == (cause == "memory")

    (planted,) = run.truth.slowdowns
    assert (planted.category, planted.ranks) == ("calc", (1,))
    assert (planted.start_unix_s, planted.end_unix_s) == (BASE.start_unix_s + START_S, BASE.start_unix_s + END_S)
    added_s = (run.calls["gap_ns"] - clean.calls["gap_ns"])[run.calls["rank"] == 1].sum() / 1e9
    assert planted.lost_s == pytest.approx(added_s, rel=0.06 if cause == "cpu_contention" else 1e-4)
    assert planted.job_lost_s == pytest.approx(run.truth.duration_s - clean.truth.duration_s)


def test_contention_hits_short_segments_rarely_but_hard():
    calls = inside(slowed("cpu_contention", step_s=0.0005, steps=3000, message_bytes=8).calls)
    gaps = calls["gap_ns"][calls["node"] == 1]
    hit = gaps > 2 * gaps.median()
    assert 0.03 < hit.mean() < 0.2
    assert gaps[hit].median() == pytest.approx(3.3e6, rel=0.15)


def test_a_slow_link_slows_only_transfers_that_touch_its_rank():
    pairs = messages(slowed("network", pattern="pipeline").operations)
    pairs = pairs.assign(
        transfer=pairs["done_ns_receive"] - pairs[["enter_ns_send", "enter_ns_receive"]].max(axis=1),
        at_s=pairs["at_s_send"],
        rank=pairs[["source", "target"]].min(axis=1),
    )
    assert [rise(pairs, "transfer", link) for link in range(3)] == pytest.approx([2, 2, 1], abs=0.05)


def test_slow_storage_slows_the_writes():
    writes = slowed("io", file_bytes=1 << 20).calls.query("name == 'MPI_File_write'")
    assert [rise(writes, "duration_ns", rank) for rank in (0, 1)] == pytest.approx([1, 2], abs=0.05)


@pytest.mark.parametrize(
    ("cause", "short", "long", "copy"), [("gpu_contention", 1, 2, 1), ("gpu_slow", 2, 2, 1), ("transfer", 1, 1, 2)]
)
def test_device_causes_leave_their_own_evidence(cause, short, long, copy):
    run = slowed(cause, GPU)
    named = [run.device[run.device["name"].str.contains(name)] for name in ("pack", "stencil", "HtoD")]
    medians = [inside(rows)["duration_ns"].median() / outside(rows)["duration_ns"].median() for rows in named]
    assert medians == pytest.approx([short, long, copy], rel=0.2)
    device = run.device.assign(idle=run.device["start_ns"].diff() - run.device["duration_ns"].shift())
    kernels = device[device["grid0"] > 0]
    assert (rise(kernels, "idle") > 5) == (cause == "gpu_contention")
    clocks = run.device_samples
    assert rise(clocks, "core_mhz") == (0.5 if cause == "gpu_slow" else 1)
    assert inside(clocks)["throttle_reasons"].all() == (cause == "gpu_slow")
    assert not outside(clocks)["throttle_reasons"].any()


def test_ranks_share_one_gpu_while_another_is_idle():
    run = simulated(GPU, slowdowns=[Slowdown("shared_gpu", [2, 3])])
    uuids = [
        run.processes[rank].devices[used].uuid for rank, used in run.device.groupby("rank")["device"].max().items()
    ]
    assert uuids[2] == uuids[3]
    assert len(set(uuids)) == 3
    assert len({device.uuid for device in run.processes[3].devices.values()}) == 2
    assert run.truth.slowdowns[0].job_lost_s > 0.3 * run.truth.duration_s


def test_periodic_stalls_come_at_their_period():
    run = simulated(BASE, slowdowns=[Slowdown("blocked", [1], 0.25, 1.9, speed=0, every_s=0.5, stall_s=0.05)])
    stalled = run.calls[run.calls["gap_ns"] > 0.04e9]
    assert set(stalled["rank"]) == {1}
    assert stalled["at_s"].tolist() == pytest.approx([0.3, 0.8, 1.3, 1.8], abs=0.006)
    assert run.truth.slowdowns[0].lost_s == pytest.approx(0.2, abs=0.003)


def test_a_slowdown_lasts_for_a_run_of_hours():
    run = simulated(BASE, steps=40, step_s=100, slowdowns=[Slowdown("cpu_slow", [1])], noise=0)
    gaps = run.calls.groupby("rank")["gap_ns"].sum()
    assert gaps[1] / gaps[0] == pytest.approx(2)
    assert run.truth.slowdowns[0].end_unix_s == BASE.start_unix_s + run.truth.duration_s


@pytest.mark.parametrize(
    ("changes", "factor", "share"),
    [
        ({"extra_work": [ExtraWork(0.25, 0.5, 1.5, [0, 1])]}, 1.5, 0.125),
        ({"imbalance": 0.3}, 1.3, 0.25),
        ({"phases": 2}, 1.6, 0.5),
        ({"mode_every": 5}, 3.3, 0.2),
        ({"checkpoint_every": 100, "checkpoint_s": 0.325}, 101, 0.01),
    ],
)
def test_more_work_raises_instructions_with_time(changes, factor, share):
    run = simulated(BASE, noise=0, **changes)
    assert run.truth.slowdowns == ()
    np.testing.assert_allclose(run.counters["value0"] / run.counters["gap_ns"], 4, rtol=0.02)
    first_receives = run.calls[run.calls["name"] == "MPI_Irecv"][::2]
    assert np.isclose(first_receives["gap_ns"], factor * first_receives["gap_ns"].min(), 1e-4).mean() == share
    assert first_receives["node"].nunique() == changes.get("phases", 1)


def test_warming_up_is_slow_for_the_same_instructions():
    run = simulated(BASE, noise=0, warmup_steps=20)
    edge = run.counters.query("rank == 0 and node == 1")
    assert (edge["gap_ns"].iloc[[0, 20]] / edge["gap_ns"].iloc[-1]).tolist() == pytest.approx([3, 1], 1e-4)
    assert edge["value0"].max() / edge["value0"].min() < 1.02
    assert 0 < run.samples["at_s"][run.samples["minor_faults"] > 0].max() < 0.3


def test_resampled_noise_keeps_neighbours_together():
    ramp = np.linspace(1, 2, 5000)
    gaps = simulated(BASE, noise_samples=ramp).calls.query("rank == 0 and node == 1")["gap_ns"]
    factors = gaps / (0.65 * BASE.step_s * 1e9)
    assert factors.between(0.999, 2.001).all()
    assert factors.std() > 0.1
    assert factors.diff().between(0, 0.002).mean() > 0.95


def test_clocks_are_off_by_host_and_the_files_do_not_tell():
    true, skewed = simulated(BASE), simulated(BASE, clock_skew_s=2, clock_drift_ppm=100)
    error = (skewed.calls["exit_ns"] - true.calls["exit_ns"]).groupby(true.calls["rank"])
    first, last = error.first(), error.last()
    assert first[0] == last[1] == 0
    assert 1e6 < abs(first[2]) < 2e9
    assert first[2] == pytest.approx(first[3], abs=2)
    assert 1000 < abs(last[2] - first[2]) < 100e-6 * true.truth.duration_s * 1e9
    assert [process.properties.host for process in true.processes] == list(true.truth.hosts)


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"pattern": "ring"}, "choose from halo"),
        ({"steps": 0}, "steps must"),
        ({"noise": math.nan}, "noise must"),
        ({"noise_samples": []}, "noise_samples"),
        ({"slowdowns": [Slowdown("gremlins")]}, "choose from cpu_contention"),
        ({"slowdowns": [Slowdown("cpu_slow", [4])]}, "ranks below 4"),
        ({"slowdowns": [Slowdown("cpu_slow", speed=0)]}, "between 0 and 1"),
        ({"slowdowns": [Slowdown("gpu_slow")]}, "pattern='gpu'"),
        ({"slowdowns": [Slowdown("io")]}, "file_bytes"),
        ({"slowdowns": [Slowdown("shared_gpu", [1, 2])], "pattern": "gpu"}, "2 or more"),
    ],
)
def test_an_impossible_scenario_says_what_to_change(changes, remedy):
    with pytest.raises(GvarpError, match=remedy):
        replace(BASE, **changes)


def test_an_earlier_trace_is_left_alone(tmp_path):
    simulate(tmp_path, Scenario(steps=1))
    with pytest.raises(GvarpError, match="already holds a trace"):
        simulate(tmp_path, Scenario(steps=1, seed=1))
    assert len(list(tmp_path.iterdir())) == 8
