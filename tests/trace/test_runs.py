import numpy as np

import gvarp
from gvarp.simulate import Scenario, simulate
from gvarp.trace.definitions import Properties
from gvarp.trace.files import read_process
from gvarp.trace.runs import Member, find_runs

S = 10**9


def member(rank, start_s, end_s, rows=5, **properties):
    given = dict(host="h", clock="h", size=2, rank_source="mpi") | properties
    return Member(f"{rank}@{start_s}", Properties(rank=rank, start_ns=int(start_s * S), **given), rows, end_s * S, True)


def paths(members):
    return [[run.members[rank].path for rank in sorted(run.members)] for run in find_runs(members)]


def test_runs_without_an_id_are_kept_apart_back_to_back_and_at_once():
    assert paths([member(0, 0, 5), member(1, 0, 5), member(1, 5, 9), member(0, 5.1, 9)]) == [
        ["0@0", "1@0"],
        ["0@5.1", "1@5"],
    ]
    assert paths([member(0, 0, 5), member(0, 1, 6), member(1, 0.1, 5), member(1, 1.1, 6)]) == [
        ["0@0", "1@0.1"],
        ["0@1", "1@1.1"],
    ]


def test_a_run_that_lacks_a_rank_does_not_take_it_from_the_next():
    assert paths([member(0, 0, 5), member(1, 6, 9), member(0, 6.1, 9)]) == [["0@0"], ["0@6.1", "1@6"]]


def test_an_id_joins_hosts_whose_clocks_are_far_apart_and_may_be_used_twice():
    members = [member(0, 0, 5, run="a"), member(1, 900, 905, run="a", clock="x"), member(0, 950, 960, run="a")]
    assert [(run.id, len(run.members)) for run in find_runs(members)] == [("a", 2), ("a#2", 1)]


def test_a_helper_process_that_inherited_the_rank_is_no_rank():
    helper = member(0, 0, 5, rows=99, rank_source="environment")
    assert paths([helper, member(0, 1, 4), member(1, 1, 4)]) == [["0@1", "1@1"]]


def test_a_process_without_a_launcher_is_rank_0():
    assert paths([member(-1, 0, 5, size=0), member(-1, 6, 9, size=0)]) == [["-1@0"], ["-1@6"]]


def test_a_missing_rank_is_named_and_its_cells_are_nan(tmp_path):
    simulate(tmp_path, Scenario(ranks=4, steps=200))
    next(path for path in tmp_path.glob("*.gvt") if read_process(path).rank == 3).unlink()
    result = gvarp.open_trace(tmp_path).analyze()
    assert np.isnan(result.heat["calc"]).all(axis=1).tolist() == [False, False, False, True]
    assert result.summary["warnings"][0].startswith("rank 3: no trace file")


def test_a_repeated_torchrun_id_takes_no_rank_from_the_next_job():
    named = dict(run="torchrun-none.0@:29500")
    members = [member(0, 0, 5, **named), member(1, 6, 9, **named), member(0, 6.1, 9, **named)]
    assert paths(members) == [["0@0"], ["0@6.1", "1@6"]]
