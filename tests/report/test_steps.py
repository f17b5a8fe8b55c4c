"""The time per step: in the page, in steps.png and steps.csv, and in the terminal."""

import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gvarp.report import html_maps
from gvarp.report.figures import draw_figures
from gvarp.report.steps import axis_top_s, in_columns, write_steps
from gvarp.report.steps_figure import steps_figure
from gvarp.report.terminal import summary_lines

from .browser import CHART_BOTTOM, CTRL
from .results import finding, made_up, slower_steps, steps_of

STEP, LOST = (0x7F, 0xA6, 0xD1, 0xFF), (0xCF, 0x34, 0x0A, 0xFF)


def test_the_chart_comes_first_and_shares_its_axis_and_zoom_with_the_maps(opened):
    page = opened(slower_steps())
    assert page.box(".chart")["bottom"] < page.box(".map")["top"]
    for view in ("0.0 to 10.0 s", "3.0 to 7.0 s"):
        assert page.text("#view").startswith(view)
        y, x = np.nonzero((page.chart() == LOST).all(axis=2))
        rows, columns = page.plot()
        rank_1 = page.canvas()[rows.start + (rows.stop - rows.start) * 3 // 8]
        (pale,) = np.nonzero(rank_1[columns, 1] > 150)
        assert [x.min(), x.max()] == pytest.approx(columns.start + pale[[0, -1]], abs=2)
        assert (CHART_BOTTOM - y.min()) / (CHART_BOTTOM - y.max()) == pytest.approx(2, abs=0.1)
        page.drag((0.305, 0.5), (0.695, 0.5))
    page.one("#reset").click()
    page.notch(page.on_chart(5.02), -300 * np.log(2), CTRL)
    assert page.text("#view") == "2.5 to 7.5 s, 4 ranks."


@pytest.mark.parametrize("heatmaps", [True, False])
def test_hovering_reads_a_step(opened, heatmaps):
    page = opened(slower_steps(), heatmaps)
    assert page.move(page.on_chart(4.55)) == "Step 85: 100 ms\nThe usual step takes 50.0 ms\nAt 4.500 s · finding 1"
    assert page.move(page.on_chart(1.025)) == "Step 20: 50.0 ms\nThe usual step takes 50.0 ms\nAt 1.000 s"
    assert page.text(".chart .numbers") == "1"


def test_one_slow_step_among_many_shows_and_can_be_pointed_at(opened):
    durations_s = np.full(20_000, 0.0005)
    durations_s[12_000] = 0.0015
    page = opened(made_up({"calc": np.ones((1, 100))}, step_table=steps_of(durations_s, 0.0005)))
    assert page.move(page.on_chart(6.0007)).startswith("Step 12,000: 1.50 ms")
    heights = (page.chart()[:CHART_BOTTOM, 60:, 3] == 255).sum(axis=0)
    assert heights.max() > 2.5 * np.median(heights)


def test_phases_and_restarts_are_on_the_chart(opened):
    steps = {name: np.delete(values, np.s_[120:140]) for name, values in steps_of([0.05] * 200, 0.05).items()}
    phases = [
        {"start_s": a, "end_s": b, "count": 9, "median_s": 0.05, "site": "<i>"} for a, b in ((0, 3), (3, 6), (7, 10))
    ]
    failure = {"rank": 1, "how": "<i>ValueError at train.py:68"}
    attempts = [
        {"start_unix_s": 1.8e9, "end_unix_s": 1.8e9 + 6, "first_failure": failure},
        {"start_unix_s": 1.8e9 + 7, "end_unix_s": 1.8e9 + 10, "first_failure": None},
    ]
    loop = {"count": 180, "median_s": 0.05, "phases": phases}
    page = opened(made_up({"calc": np.ones((2, 100))}, step_table=steps, steps=loop, attempts=attempts, goodput=0.56))
    assert re.fullmatch(r"No step\nAt 6.\d+ s · restart", page.move(page.on_chart(6.5)))
    assert page.move(page.on_chart(1.025)).endswith("· phase 1") and not page.all("i")
    text = page.text("#attempts")
    assert "had 2 attempts" in text and "56%" in text and "1 Rank 1: <i>ValueError at train.py:68 6.00 s" in text


def test_a_pale_stretch_says_what_it_cost(opened):
    result = slower_steps()
    result.heat["calc"][3, [10, 50]] = 0.4
    page = opened(result)
    assert page.hover(0.105, 0.9).endswith("It cost the job nothing: the steps took their usual time.")
    assert page.hover(0.505, 0.9).endswith("held up by finding 1 then, not by this.")
    assert page.hover(0.505, 0.4).endswith("Part of finding 1") and "cost" not in page.hover(0.8, 0.4)


def test_the_receivers_of_a_slow_link_point_to_its_finding(opened):
    result = slower_steps({"cause": "network", "category": "comm"})
    result.summary["findings"][0]["ranks"] = [0]
    result.heat["comm"] = result.heat.pop("calc")
    page = opened(result)
    assert page.hover(0.505, 0.4, "comm").endswith("The slow link of finding 1 held up transfers at this time.")


def test_a_verdict_that_is_the_first_finding_is_printed_once():
    result = slower_steps({"sentence": "Steps 80-99 took longer."}, verdict="Steps 80-99 took longer.")
    assert "\n".join(summary_lines(result, Path("out"))).count("80-99") == 1
    result.summary["verdict"] += " One slowdown cost 1 s."
    result.summary["findings"][0]["own_work"] = True
    said = "Finding 1 is the program's own work, and is not counted as a slowdown. One slowdown cost 1 s."
    assert said in summary_lines(result, Path("out"))


def test_hotspots_that_their_names_do_not_tell_apart_get_their_places():
    hotspots = [{"function": name, "file": "a.py", "line": 3, "share": 0.2} for name in ("<module>", "solve")]
    assert "  Hotspots   <module> (a.py:3) 20%, solve 20%" in summary_lines(
        slower_steps(hotspots=hotspots), Path("out")
    )


def test_a_long_run_is_merged_but_keeps_its_slowest_step(monkeypatch):
    monkeypatch.setattr(html_maps, "MAX_STEP_ROWS", 3)
    chart = html_maps.chart_of(steps_of([1, 1, 1, 4, 1, 1, 1], 1, count=10), [])
    assert (chart["step"], chart["count"]) == ([0, 30, 60], [30, 30, 10])
    assert (chart["meanNs"], chart["longestNs"]) == ([1e9, 2e9, 1e9], [1e9, 4e9, 1e9])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(1e-3, 10), min_size=1, max_size=200), st.integers(1, 100))
def test_columns_lie_between_the_shortest_step_and_the_longest_which_is_kept(durations_s, count):
    steps = steps_of(durations_s, 1)
    columns = in_columns(steps, sum(durations_s), count)
    assert (columns.mean_s >= 0.999 * min(durations_s)).all() and (columns.mean_s <= 1.001 * columns.longest_s).all()
    assert columns.longest_s.max() == max(durations_s) >= axis_top_s(steps) >= np.median(durations_s)


def test_the_figure_shows_the_excess_where_it_was():
    result = slower_steps()
    file = draw_figures({"calc": np.ones((1, 1))}, ["a"], result.summary, result.steps)["steps.png"]
    pixels = np.asarray(Image.open(io.BytesIO(file)))[120:]  # below the title and the legend
    steps, lost = (np.flatnonzero((pixels == colour).all(axis=2).any(axis=0)) for colour in (STEP, LOST))
    assert (lost[[0, -1]] - steps[0]) / np.ptp(steps) == pytest.approx([0.4, 0.6], abs=0.01)


def test_the_figure_points_at_each_minor_finding_however_close_they_are():
    result = slower_steps()
    minor = [{"cause": "io", "pattern": "stall", "start_s": start_s, "end_s": start_s + 0.02} for start_s in (1, 1.04)]
    (axes,) = steps_figure(result.steps, result.summary | {"minor_findings": minor}).axes
    assert [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "v"] == pytest.approx([1.01, 1.05])


def test_the_file(tmp_path):
    write_steps(tmp_path / "steps.csv", steps_of([0.25, 1.5e-6], 0.25, count=2))
    assert pd.read_csv(tmp_path / "steps.csv").to_dict("list") == {
        "step": [0, 2],
        "count": [2, 2],
        "start_s": [0, 0.5],
        "duration_s": [0.25, 1.5e-6],
        "expected_s": [0.25, 0.25],
    }


@pytest.mark.parametrize(("encoding", "usual", "slow"), [("utf-8", "▄", "█"), ("ascii", ":", "#")])
def test_the_terminal_has_a_line_of_bars(monkeypatch, encoding, usual, slow):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    result = slower_steps()
    result.summary["findings"].append(finding([0], 4, 4.1))
    lines = summary_lines(result, Path("out"))
    assert lines[1] == "  Step time  " + usual * 24 + slow * 12 + usual * 24
    assert lines[2] == "  Findings   " + " " * 24 + "12" + "-" * 11
    assert "   Where: steps 80-99; rebuild_table (app.c:20)" in lines
