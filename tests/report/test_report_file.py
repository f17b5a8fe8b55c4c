"""What report.html holds, without a browser."""

import base64
import re
import zlib

import numpy as np
import pytest

from gvarp.analysis.base.words import duration, size_range
from gvarp.report import html_maps
from gvarp.report.html import MAX_FINDINGS, command_line, heaviest_device_work, write_report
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
    assert 'class="map"' not in pages[2] and "data-calc" not in pages[2] and "stencil" in pages[2]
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


def test_a_kernel_is_listed_with_the_site_that_launched_it_most():
    graph = graph_of({"rare": (1, 0), "often": (9, 0)}, [])
    graph.add_node("k", name="stencil", site="", type="device", count=10, time_ns=70)
    graph.add_edges_from([("rare", "k", {"count": 1}), ("often", "k", {"count": 9})], style="dashed", time_ns=0)
    graph.add_node("another instance", name="stencil", site="often", type="device", count=2, time_ns=5)
    assert heaviest_device_work(graph) == [{"name": "stencil", "site": "often", "count": 12, "time_ns": 75}]


def test_values_that_were_left_out_do_not_fill_the_header():
    assert command_line(["my app", "-i***", "***", "-v", "--rate=***"]) == "'my app' … -v …"


def test_times_have_three_digits():
    times_s = [0, 4e-8, 0.0009996, 0.0137, 0.99996, 9.996, 1234.4]
    assert list(map(duration, times_s)) == ["0 s", "40.0 ns", "1.00 ms", "13.7 ms", "1.00 s", "10.0 s", "1,234 s"]


def test_the_page_of_16000_ranks_is_under_15_mb_even_if_all_is_noise(written):
    heat = np.random.default_rng(0).random((16_000, 375), np.float32)
    assert heat.size * 2 == html_maps.MAX_CELLS
    assert len(written(made_up({"calc": heat, "comm": heat}))) < 15e6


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


def test_the_programs_own_work_does_not_read_as_one_of_the_slowdowns(written):
    own, verdict = finding([0], 0, 1, own_work=True, sentence="It had more work."), "One slowdown cost much (9%). "
    text = written(made_up({"calc": np.ones((1, 10))}, findings=[own], verdict=verdict + own["sentence"]))
    assert "Apart from that: It had more work." in text


def test_the_finding_that_leads_the_verdict_is_not_set_aside(written):
    uneven = finding([0], 0, 1, confidence="low", own_work=True, sentence="Rank 1 waited.")
    text = written(made_up({"calc": np.ones((1, 10))}, findings=[uneven], verdict="Rank 1 waited.", status="program"))
    assert '<details class="finding low own"' in text and "<h2>Low confidence" not in text
