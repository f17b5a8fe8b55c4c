import networkx as nx
import numpy as np

import gvarp
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.base.team import Team
from gvarp.analysis.read import job
from gvarp.analysis.segments.sweep import Sweep
from gvarp.simulate import Slowdown, patterns
from gvarp.trace.format import PEER_ANY, TAG_ANY, Kind, Role
from tests.analysis.helpers import write_rank


def waits(directory, rank):
    table = gvarp.open_trace(directory).segments(ranks=[rank]).query("category == 'comm'")
    return list(zip(table["name"], table["wait_ns"], table["late_rank"], strict=True))


def test_messages_match_by_tag_and_order_with_wildcards_resolved_at_completion(tmp_path):
    send = {"role": Role.SEND, "peer": 1, "bytes": 8}
    write_rank(tmp_path, 0, [("MPI_Send", 50_000, 51_000, [send | {"tag": 1}]), ("MPI_Send", 90_000, 91_000, [send])])
    done = {"role": Role.COMPLETE, "bytes": 8}
    calls = [
        ("MPI_Irecv", 0, 10, [{"role": Role.POST_RECEIVE, "peer": PEER_ANY, "tag": TAG_ANY, "bytes": 64}]),
        ("MPI_Irecv", 20, 30, [{"role": Role.POST_RECEIVE, "bytes": 64}]),
        ("MPI_Wait", 10_000, 95_000, [done | {"request_back": 1}]),
        ("MPI_Waitany", 96_000, 97_000, [done | {"request_back": 3, "tag": 1}]),
    ]
    write_rank(tmp_path, 1, calls)
    assert waits(tmp_path, 1)[2:] == [("MPI_Wait", 80_000, 0), ("MPI_Waitany", 0, -1)]
    assert gvarp.open_trace(tmp_path).analyze().summary["calls"]["MPI_Irecv"] == {"count": 2, "bytes": 16}


def test_messages_match_on_thousands_of_channels(tmp_path):
    tags = list(enumerate([*range(3000)] * 2))
    for rank, role, late_ns in ((0, Role.SEND, 500), (1, Role.RECEIVE, 0)):
        operation = {"role": role, "peer": 1 - rank, "bytes": 8}
        calls = [("MPI_Call", 1000 * i + late_ns, 1000 * i + 900, [operation | {"tag": tag}]) for i, tag in tags]
        write_rank(tmp_path, rank, calls)
    assert waits(tmp_path, 1) == [("MPI_Call", 500, 0)] * len(tags)


def test_a_collective_waits_for_its_last_member_only_if_it_stayed_that_long(tmp_path):
    for rank, (enter_ns, exit_ns) in enumerate([(0, 90_000), (10_000, 11_000), (70_000, 90_000)]):
        write_rank(tmp_path, rank, [("MPI_Reduce", enter_ns, exit_ns, [{"role": Role.COLLECTIVE}])], size=3)
    assert [waits(tmp_path, rank)[0][1:] for rank in range(3)] == [(70_000, 2), (0, -1), (0, -1)]


def test_a_run_of_polls_counts_as_its_polls(tmp_path):
    polls = ("MPI_Test", 0, 900, [{"role": Role.POLLS, "peer": 1, "tag": 40, "bytes": 700}])
    write_rank(tmp_path, 0, [polls], size=1, kinds={"MPI_Test": Kind.POLL})
    assert gvarp.open_trace(tmp_path).analyze().summary["calls"] == {"MPI_Test": {"count": 40, "bytes": 0}}


def test_the_graph_has_a_node_per_site_and_dashed_edges_from_waits_to_requests(simulated):
    directory, truth = simulated(steps=40)
    graph = gvarp.open_trace(directory).graph()
    name = nx.get_node_attributes(graph, "name")
    dashed = [(name[a], name[b], edge["count"]) for a, b, edge in graph.edges(data=True) if edge["style"] == "dashed"]
    assert sorted(dashed) == [("MPI_Waitall", "MPI_Irecv", 320)] * 2 + [("MPI_Waitall", "MPI_Isend", 320)] * 2
    solid = sum(edge["count"] for *_, edge in graph.edges(data=True) if edge["style"] == "solid")
    assert solid == sum(call["count"] for call in truth.calls.values()) - 8


def test_clocks_that_differ_by_seconds_and_drift_are_aligned(simulated):
    true, skewed = (
        gvarp.open_trace(simulated(steps=400, **clocks)[0]).segments().query("name == 'MPI_Allreduce'")
        for clocks in ({}, {"clock_skew_s": 5, "clock_drift_ppm": 100})
    )
    assert np.abs(true["end_ns"].to_numpy() - skewed["end_ns"].to_numpy()).max() < 20_000


def test_clocks_that_cannot_be_aligned_are_named(tmp_path):
    for rank in (0, 1):
        write_rank(tmp_path, rank, [("MPI_Put", 0, 10, [])], clock=f"clock{rank}", host=f"h{rank}")
    (warning,) = gvarp.open_trace(tmp_path).analyze().summary["warnings"]
    assert warning.startswith("rank 1:")
    assert "clock" in warning


def test_clocks_are_aligned_where_only_every_other_collective_synchronizes(simulated, monkeypatch):
    broadcast = [patterns._collective_call("MPI_Bcast", 0, 0.5, 1 << 16)]
    monkeypatch.setitem(patterns._STEP, "collective", lambda scenario, rank: broadcast)
    monkeypatch.setattr(job, "BLOCK_ROWS", 500)
    slow = [Slowdown("network", [2, 3], 12, 14, 0.05)]
    scenario = dict(ranks=4, ranks_per_host=2, pattern="collective", steps=1200, step_s=0.02, slowdowns=slow)
    true, drifting = (
        gvarp.open_trace(simulated(**scenario, clock_drift_ppm=ppm)[0]).segments().query("name == 'MPI_Allreduce'")
        for ppm in (0, 100)
    )
    assert np.abs(true["end_ns"].to_numpy() - drifting["end_ns"].to_numpy()).max() < 50_000


def test_a_slow_link_is_not_taken_for_a_clock_that_jumps(simulated):
    # The slow rank keeps every collective long, so their lengths do not give the link away.
    slow = [Slowdown("network", [0, 1], 4, 7, 0.25), Slowdown("cpu_slow", [5])]
    scenario = dict(ranks=6, ranks_per_host=2, pattern="gpu", steps=500, step_s=0.02, latency_s=5e-4, slowdowns=slow)
    sweep = Sweep(job.open_job(simulated(**scenario)[0], None, Team()), Team(), Scratch())
    assert all(np.abs(sweep.corrections.values_ns).max() < 300_000 for _ in sweep.tiles())
