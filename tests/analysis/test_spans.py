"""Long runs, and spans that begin in the middle of one."""

import numpy as np
import pytest

import gvarp
from gvarp.analysis.base.options import Span
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.read import blocks
from gvarp.analysis.read.job import open_job
from gvarp.analysis.segments.sweep import Sweep
from gvarp.simulate import Slowdown
from gvarp.trace.format import Role
from tests.analysis.helpers import inside_and_outside, write_rank


def peers_of(directory, from_s=0, cut_start=False):
    """For each matched transfer, by its rank and id: its peer's rank and how much later that came."""
    job = open_job(directory, None, Team())
    for process in job.processes.values():
        process.cut_start = cut_start
    sweep, found = Sweep(job, Team(), Scratch(), Span(from_s)), {}
    for tile in sweep.tiles():
        transfers, peers = tile.transfers, tile.peers
        columns = transfers["rank"], transfers["id"], peers["rank"], peers["post_ns"] - transfers["post_ns"]
        found |= {(rank, id_): (peer, ns) for rank, id_, peer, ns in zip(*columns, strict=True) if peer >= 0}
    return found, sweep.unmatched


@pytest.mark.parametrize("pattern", ["halo", "pipeline", "collective"])
def test_transfers_are_matched_in_the_middle_as_they_are_from_the_start(simulated, pattern):
    clocks = {"ranks_per_host": 2, "clock_skew_s": 2, "clock_drift_ppm": 100}
    directory, _ = simulated(ranks=4, pattern=pattern, steps=600, step_s=0.1, **clocks)
    (whole, _), (part, unmatched) = peers_of(directory), peers_of(directory, 40.37)
    assert not unmatched and len(part) > 0.3 * len(whole)
    # The first collective may lack a member that had already left it.
    wrong = [key for key, (_, later_ns) in part.items() if abs(whole[key][1] - later_ns) > 500_000]
    assert len(wrong) <= 4 and all(key[1] == min(id_ for rank, id_ in part if rank == key[0]) for key in wrong)


def test_clocks_are_aligned_by_rhythm_alone_where_the_beginning_is_gone(simulated):
    directory, _ = simulated(ranks=4, ranks_per_host=2, steps=300, step_s=0.1, clock_skew_s=2)
    (whole, _), (part, unmatched) = peers_of(directory), peers_of(directory, cut_start=True)
    assert not unmatched and len(part) > 0.9 * len(whole)
    assert all(abs(whole[key][1] - later_ns) < 500_000 for key, (_, later_ns) in part.items())


def test_a_channel_that_never_empties_is_left_unmatched_if_the_sizes_tell(tmp_path):
    for rank, role, lag_ns, count in ((0, Role.SEND, 0, 100), (1, Role.RECEIVE, 3_500_000, 90)):
        times_ns = lag_ns + 1_000_000 * np.arange(count)
        operations = [{"role": role, "peer": 1 - rank, "bytes": 8 + i} for i in range(count)]
        write_rank(tmp_path, rank, [("MPI_Call", t, t + 1000, [o]) for t, o in zip(times_ns, operations, strict=True)])
    assert peers_of(tmp_path, 0.05) == ({}, [0, 1])
    assert "middle of the run" in gvarp.open_trace(tmp_path).analyze(from_s=0.05).summary["warnings"][0]


def test_days_get_wider_bins_and_a_span_of_them_the_usual_ones(simulated, monkeypatch):
    slow = Slowdown("cpu_slow", [1], 100_000, 110_000, 0.5)
    directory, truth = simulated(ranks=2, step_s=100, steps=2000, slowdowns=[slow])
    trace = gvarp.open_trace(directory)
    whole = trace.analyze()
    assert whole.summary["resolution_ms"] == 51_200 and "51,200 ms" in whole.summary["notes"][0]
    assert np.median(inside_and_outside(whole, truth.slowdowns[0])[0]) == pytest.approx(0.5, abs=0.05)

    read, real = [], blocks.read_payloads
    monkeypatch.setattr(
        blocks, "read_payloads", lambda pieces, *rest: (read.append(len(pieces)), real(pieces, *rest))[1]
    )
    part = trace.analyze(from_s=97_000, to_s=102_000)
    assert (part.summary["resolution_ms"], part.summary["duration_s"], part.summary["from_s"]) == (100, 5000, 97_000)
    assert part.summary["start_unix_s"] == pytest.approx(whole.summary["start_unix_s"] + 97_000, abs=1e-3)
    assert np.median(inside_and_outside(part, truth.slowdowns[0])[0]) == pytest.approx(0.5, abs=0.05)
    assert sum(read) < 0.06 * sum(
        process.extent.chunks for process in open_job(directory, None, Team()).processes.values()
    )


@pytest.mark.parametrize(("span", "message"), [((5, 1), "FROM < TO"), ((np.nan, 1), "FROM < TO"), ((9, 10), "past")])
def test_a_span_outside_the_run_is_refused(tmp_path, span, message):
    write_rank(tmp_path, 0, [("MPI_Put", 0, 10**9, [])], size=1)
    with pytest.raises(gvarp.GvarpError, match=message):
        gvarp.open_trace(tmp_path).analyze(from_s=span[0], to_s=span[1])
