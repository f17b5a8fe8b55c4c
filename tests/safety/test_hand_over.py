"""The buffers between the program's threads and the writer, also when the writer cannot keep up."""

import numpy as np
import pandas as pd
import pytest

import gvarp
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.read.job import open_job
from gvarp.analysis.segments.category import Category
from gvarp.analysis.segments.sweep import Sweep
from gvarp.trace.dump import tables
from gvarp.trace.format import Kind, Role
from tests.safety.jobs import PROGRAMS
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


@pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)
def test_messages_match_again_after_calls_were_lost(mpi, jsirun, bad_machine, tmp_path):
    program = mpi.compile(PROGRAMS / "exchanging.c")
    mpi.run(2, "env", f"LD_PRELOAD={bad_machine}", "FAULT=stall", jsirun, "-o", "trace", program, cwd=tmp_path)
    sweep = Sweep(open_job(tmp_path / "trace", None, Team()), Team(), Scratch())
    tiles = list(sweep.tiles())
    transfers = pd.concat(pd.DataFrame(tile.transfers | {"late": tile.peers["rank"]}) for tile in tiles)
    # A transfer's size is its step, so those with one key must agree on it. Rank 1 has lost steps 31 to 60.
    steps = transfers.query("bytes.between(1, 90)").assign(pair=lambda rows: rows["key"] // 2)
    assert (steps.groupby("pair")["bytes"].nunique() == 1).all()
    after = steps.query("bytes > 61")
    assert len(after) == 29 * 2 * 5 and (after["late"] >= 0).all() and (after.groupby("pair").size() == 2).all()
    assert not len(steps.query("rank == 1 and bytes.between(32, 60)"))
    assert not sweep.reader.with_holes and not sweep.open_requests

    calls = pd.concat(pd.DataFrame(tile.segments[Category.COMM]) for tile in tiles)
    sends = calls[[sweep.job.nodes.all[node].name == "MPI_Send" for node in calls["node"]]].query("rank == 0")
    assert sends.query("bytes.between(33, 60)")["unknown_wait"].all()
    assert not sends.query("bytes > 62")["unknown_wait"].any()
