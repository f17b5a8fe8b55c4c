"""The pass in tiles: neither their size, nor the workers, nor reading a growing trace in pieces changes a result."""

import shutil

import numpy as np
import pytest

import gvarp
from gvarp.analysis import pipeline
from gvarp.analysis.base import scratch
from gvarp.analysis.base.options import Options
from gvarp.analysis.base.team import Team, run_forked
from gvarp.analysis.hangs.overview import Overview
from gvarp.analysis.read import job
from gvarp.analysis.scores.summaries import Summaries
from gvarp.analysis.segments import sweep
from gvarp.simulate import Scenario, Slowdown, simulate

SLOW = [Slowdown("cpu_slow", [1], 2, 4)]


@pytest.fixture
def small_tiles(monkeypatch):
    def shrink(rows=300, chunks=0):
        monkeypatch.setattr(job, "BLOCK_ROWS", rows)
        monkeypatch.setattr(job, "CHUNKS_PER_TILE", chunks)
        monkeypatch.setattr(sweep, "KEPT_ROWS", 2 * rows)
        monkeypatch.setattr(scratch, "MEMORY_BYTES", 0)

    return shrink


def assert_same(one, other):
    assert one.summary == other.summary and one.clusters.equals(other.clusters)
    assert all(np.array_equal(one.heat[name], other.heat[name], equal_nan=True) for name in one.heat)
    assert list(one.graph.edges(data=True)) == list(other.graph.edges(data=True))


@pytest.mark.parametrize("pattern", ["halo", "pipeline", "collective"])
def test_small_tiles_change_no_segment(simulated, small_tiles, pattern):
    directory, _ = simulated(ranks=4, ranks_per_host=4, pattern=pattern, steps=300, step_s=0.02, slowdowns=SLOW)
    whole = gvarp.open_trace(directory).segments()
    small_tiles()
    assert gvarp.open_trace(directory).segments().equals(whole)


def test_small_tiles_count_every_kernel_once(simulated, small_tiles):
    directory, _ = simulated(ranks=2, pattern="gpu", steps=200, step_s=0.02)
    whole = gvarp.open_trace(directory).graph()
    small_tiles()
    assert list(gvarp.open_trace(directory).graph().nodes(data=True)) == list(whole.nodes(data=True))


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    directory = tmp_path_factory.mktemp("drifting") / "trace"
    clocks = {"ranks_per_host": 2, "clock_skew_s": 3, "clock_drift_ppm": 50}
    simulate(directory, Scenario(6, steps=700, step_s=0.02, slowdowns=SLOW, **clocks))
    return directory


def test_any_number_of_workers_gives_the_same_result(drifting, small_tiles):
    small_tiles(1000)
    assert_same(*(run_forked(size, lambda team: pipeline.analyze(drifting, Options(), team)) for size in (1, 3)))


@pytest.mark.parametrize("pattern", ["halo", "pipeline", "collective", "gpu"])
def test_reading_only_what_other_groups_need_first_changes_no_segment(simulated, small_tiles, monkeypatch, pattern):
    crowded = [Slowdown("cpu_contention", [1, 4], 1, 3)]
    directory, _ = simulated(ranks=6, ranks_per_host=3, pattern=pattern, steps=200, step_s=0.02, slowdowns=crowded)
    small_tiles(20_000)
    monkeypatch.setattr(job, "_MAX_GROUP_RANKS", 2)
    monkeypatch.setattr(job, "tile_rows", lambda size: 1500)
    results = []
    for rows in (0, 10**9):
        monkeypatch.setattr(sweep, "KEPT_ROWS", rows)
        results.append((gvarp.open_trace(directory).segments(), gvarp.open_trace(directory).analyze()))
    assert results[0][0].equals(results[1][0])
    assert_same(results[0][1], results[1][1])


def test_a_trace_that_is_read_while_it_grows_gives_the_same_result(drifting, small_tiles, tmp_path):
    small_tiles(1000)
    growing = shutil.copytree(drifting, tmp_path / "trace")

    def grow_to(share):
        for path in drifting.iterdir():
            (growing / path.name).write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])

    grow_to(0.3)
    opened, room = job.open_job(growing, None, Team()), scratch.Scratch()
    going = sweep.Sweep(opened, Team(), room)
    overview, reached = Overview(going), set()
    summaries = Summaries(opened, Options(), room, going.from_ns)
    going.on_tile_end = summaries.end_tile
    for share in (0.3, 0.31, 0.55, 0.8, 1):
        grow_to(share)
        assert going.refresh()
        for tile in going.tiles(going.written_ns(), whole=True) if share < 1 else going.tiles():
            overview.add(tile)
            summaries.add(tile)
        reached.add(going.reached_ns)
    assert len(reached) >= 4
    whole = pipeline.analyze(job.open_job(drifting, None, Team()), Options(), Team())
    assert_same(pipeline.conclude(overview, summaries), whole)
