"""The buffers between the program's threads and the writer, also when the writer cannot keep up."""

import numpy as np

import gvarp
from gvarp.trace.dump import tables
from gvarp.trace.format import Kind, Role
from tests.support import run
from tests.tracer.recorded import only_process

CALM_CALLS = 2000


def flood(jsirun, build, folder, threads, steps, env=None):
    """Checks that every call is either recorded in its place or counted. Returns the number counted."""
    run(jsirun, "-o", "trace", build("flood"), threads, steps, cwd=folder, env=env)
    found = tables(only_process(folder / "trace"))
    losses = found["operations"].query(f"role == {Role.LOST:d}").set_index("call")["tag"]
    assert found["calls"]["thread"].nunique() == threads
    for _, calls in found["calls"].groupby("thread"):
        stands_for = losses.reindex(calls.index, fill_value=1).to_numpy()
        number, recorded = np.cumsum(stands_for), (calls["kind"] != Kind.LOST).to_numpy()
        assert number[-1] == 2 * steps + CALM_CALLS
        stated = np.where((number % 2 == 0) & (number <= 2 * steps), number // 2, 0)
        assert np.array_equal(calls["work"].to_numpy()[recorded], stated[recorded])
    return int(losses.sum())


def test_buffers_wrap_around_while_the_writer_drains_them(jsirun, build, tmp_path):
    flood(jsirun, build, tmp_path, 6, 50_000)  # the fifth and sixth thread's buffers hold 65,536 calls


def test_a_stalled_disk_costs_calls_but_never_stops_the_program(jsirun, build, bad_machine, tmp_path):
    lost = flood(jsirun, build, tmp_path, 1, 300_000, {"LD_PRELOAD": bad_machine, "FAULT": "stall"})
    assert lost > 600_000 - 2**19 - 8192  # what neither the buffer nor the chunk that stalled can hold
    warnings = gvarp.open_trace(tmp_path / "trace").analyze().summary["warnings"]
    assert warnings[0].startswith("rank 0: calls were lost")
    assert warnings[1] == f"In all, {lost:,} calls were lost."
