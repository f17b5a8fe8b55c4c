"""What report.html holds, without a browser."""

import base64
import re
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gvarp.analysis.base.words import size_range
from gvarp.report import html_maps
from gvarp.report.html import MAX_FINDINGS, write_report
from gvarp.report.html_paths import MAX_STEPS, heaviest_device_work, heaviest_paths
from gvarp.simulate import Scenario, simulate
from tests.support import gvarp_cli

from .results import finding, graph_of, made_up


@pytest.fixture
def written(tmp_path):
    def write(result):
        write_report(tmp_path / "report.html", result)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def speeds(text, ranks):
    """In percent; 101 is no data."""
    packed = base64.b64decode(re.search(r'id="data-calc">([^<]*)', text)[1])
    return 101 - np.frombuffer(zlib.decompress(packed), np.uint8).reshape(ranks, -1).astype(int)


def test_the_command_writes_the_same_bytes_every_time_and_maps_only_if_wanted(tmp_path):
    simulate(tmp_path / "trace", Scenario(ranks=2, pattern="gpu", steps=200))
    pages = []
    for seed, flags in enumerate([[], [], ["--no-heatmap"]]):
        out = tmp_path / f"out{seed}"
        gvarp_cli("analyze", "-i", tmp_path / "trace", "-o", out, *flags, env={"PYTHONHASHSEED": seed})
        pages.append((out / "report.html").read_text(encoding="utf-8"))
    assert pages[0] == pages[1] and pages[0].count('class="map"') == 4
    assert "<script" not in pages[2] and "<canvas" not in pages[2] and "stencil" in pages[2]
    assert not re.search(r"https?:|src=|@import|url\(", pages[0])


def test_cells_keep_their_speed_to_a_percent(written):
    text = written(made_up({"calc": np.array([[1, 0.996, 0.5, 0.014, 1e-30, np.nan]])}))
    assert speeds(text, 1).tolist() == [[100, 100, 50, 1, 1, 101]]
    assert 'id="coarsened"' not in text


def test_a_large_result_merges_bins_but_never_ranks_and_says_so(written, monkeypatch):
    monkeypatch.setattr(html_maps, "MAX_CELLS", 3000)
    values = np.ones((100, 101))
    values[37, 40:48] = 0.5, 0.5, np.nan, 0.5, 0.2, 0.2, 0.4, 0.4
    text = written(made_up({"calc": values, "comm": values * np.nan}))
    expected = np.full((100, 26), 100)
    expected[37, 10:12] = 50, 30
    np.testing.assert_array_equal(speeds(text, 100), expected)
    assert "the mean of every 4 bins" in text


def test_sure_findings_come_first_and_those_left_out_are_counted(written):
    findings = [finding([0], 0, 1, confidence="low", sentence="Perhaps.")] * (MAX_FINDINGS + 2)
    text = written(made_up({"calc": np.ones((1, 10))}, findings=[*findings, finding([0], 0, 1, sentence="Surely.")]))
    assert text.index("Surely.") < text.index("<h2>Low confidence") < text.index("Perhaps.")
    assert text.count("<details") == MAX_FINDINGS and "3 more findings" in text


def test_the_main_loop_is_the_heaviest_path_and_a_detour_counts_only_its_own_time():
    calls = {"init": (1, 0), "recv": (100, 10), "send": (100, 20), "wait": (100, 300), "reduce": (10, 50)}
    edges = [("init", "recv", 1, 1), ("recv", "send", 100, 30), ("send", "wait", 100, 40), ("wait", "recv", 90, 900)]
    edges += [("wait", "reduce", 10, 100), ("reduce", "recv", 9, 5)]
    loop, detour = heaviest_paths(graph_of(calls, edges))
    assert (loop.loop, loop.time_ns) == (True, 1300)
    assert [step.name or step.time_ns for step in loop.steps] == ["wait", 900, "recv", 30, "send", 40]
    assert (detour.loop, [step.time_ns for step in detour.steps]) == (False, [None, 100, 50, 5, None])


def test_a_kernel_is_listed_with_the_site_that_launched_it_most():
    graph = graph_of({"rare": (1, 0), "often": (9, 0)}, [])
    graph.add_node("k", name="stencil", site="", type="device", count=10, time_ns=70)
    graph.add_edges_from([("rare", "k", {"count": 1}), ("often", "k", {"count": 9})], style="dashed", time_ns=0)
    assert [(step.name, step.site, step.time_ns) for step in heaviest_device_work(graph)] == [("stencil", "often", 70)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(1, 40),
    st.dictionaries(st.tuples(st.integers(0, 39), st.integers(0, 39)), st.integers(0, 1000), max_size=60),
)
def test_paths_are_short_add_up_and_count_no_time_twice(ring, times_ns):
    times_ns = {(node, (node + 1) % ring): 100 for node in range(ring)} | times_ns
    edges = [(str(source), str(target), 1, time_ns) for (source, target), time_ns in times_ns.items()]
    paths = heaviest_paths(graph_of({str(node): (1, 7) for node in range(40)}, edges))
    assert 0 < sum(path.time_ns for path in paths) <= sum(times_ns.values()) + 7 * len(set(sum(times_ns, ())))
    for path in paths:
        assert sum(step.time_ns or 0 for step in path.steps) == path.time_ns
        assert len(path.steps) <= 2 * MAX_STEPS + 5 and any(step.kind == "call" for step in path.steps)


def test_sizes_are_short():
    edges = [0, 16384, 49152, 507904, 1032192, 16711680, 33488896]
    assert [size_range(*pair) for pair in zip(edges, edges[1:], strict=False)] == [
        "under 16 KiB",
        "16 to 48 KiB",
        "48 to 496 KiB",
        "496 KiB to 1 MiB",
        "1 to 16 MiB",
        "16 to 32 MiB",
    ]


def test_the_finding_that_leads_the_verdict_is_not_set_aside(written):
    uneven = finding([0], 0, 1, confidence="low", own_work=True, sentence="Rank 1 waited.")
    text = written(made_up({"calc": np.ones((1, 10))}, findings=[uneven], verdict="Rank 1 waited.", status="program"))
    assert '<details class="finding low own"' in text and "<h2>Low confidence" not in text
