"""report.html in Chromium, judged by its pixels and its text."""

import matplotlib
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

import gvarp
from gvarp.report.look import COLOURS
from gvarp.simulate import Scenario, Slowdown, simulate

from .browser import CTRL, SHIFT
from .results import finding, graph_of, made_up, one_slow_rank

SCALE = matplotlib.colormaps[COLOURS](np.arange(101) / 100, bytes=True).astype(int)
SELECTED = (0xFF, 0x5A, 0x1F, 0xFF)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    trace = tmp_path_factory.mktemp("trace")
    simulate(trace, Scenario(ranks=8, slowdowns=[Slowdown("cpu_contention", [5], 2.0, 4.0)]))
    return gvarp.open_trace(trace).analyze()


def extent(page, colour, layer=0, category="calc"):
    """Left, right, top and bottom of what has this colour, in fractions of the plot."""
    rows, columns = page.plot(category)
    y, x = np.nonzero((page.canvas(category, layer) == colour).all(axis=2))
    assert len(x)
    across = (np.array([x.min(), x.max() + 1]) - columns.start) / (columns.stop - columns.start)
    return [*across, *(np.array([y.min(), y.max() + 1]) - rows.start) / (rows.stop - rows.start)]


def press(page, *keys):
    ActionChains(page.driver).send_keys(*keys).perform()


def test_the_first_finding_shows_its_evidence_and_its_region_on_every_map(opened, simulated):
    page, found = opened(simulated), simulated.summary["findings"][0]
    assert page.text("h1").split() == simulated.summary["verdict"].replace("`", "").split()
    assert found["sentence"].replace("`", "") in page.text("#finding-1") and "high confidence" in page.text(".tags")
    shown = page.text("#finding-1")
    assert found["evidence"].split(". ")[0] in shown and found["advice"].replace("`", "") in shown
    assert found["sites"] and all(site["site"] in shown for site in found["sites"])
    duration_s = simulated.summary["duration_s"]
    region = pytest.approx([2 / duration_s, 4 / duration_s, 5 / 8, 6 / 8], abs=0.03)
    assert extent(page, SELECTED, 1) == region and extent(page, SELECTED, 1, "comm") == region


def test_without_javascript_the_verdict_and_the_evidence_are_there(opened, simulated):
    page = opened(simulated, scripts=False)
    text = page.one("body").text
    assert text.split()[:5] == simulated.summary["verdict"].split()[:5]
    assert "waited for a core" in text and "Reset zoom" not in text


def test_colours_are_the_figures_and_no_data_is_none_of_them(opened):
    values = np.array([[1, 0.5, 0.01, np.nan]])
    page = opened(made_up({"calc": values, "comm": values * np.nan}))
    fast, half, stalled, unknown = np.array_split(page.canvas()[page.plot()], 4, axis=1)
    assert [part[20, 20].tolist() for part in (fast, half, stalled)] == SCALE[[100, 50, 1]].tolist()
    greys = np.unique(unknown[2:-2, 2:-2].reshape(-1, 4), axis=0)
    assert len(greys) == 2 and np.abs(greys[:, None] - SCALE).sum(axis=2).min() > 40
    assert page.hover(0.9, 0.5).splitlines() == ["No data", "Rank 0 on node0", "0.3 to 0.4 s"]
    assert "No data" in page.text("[data-category=comm]") and not page.all("[data-category=comm] canvas")


def test_one_slow_rank_of_16000_shows_at_every_zoom(opened):
    page = opened(one_slow_rank(16_000, 1000, 7777))
    assert extent(page, SCALE[50]) == pytest.approx([0.4, 0.5, 7777 / 16_000, 7778 / 16_000], abs=0.02)
    for _ in range(8):
        _, _, top, bottom = extent(page, SCALE[50])
        assert page.hover(0.45, (top + bottom) / 2).startswith("50% speed\nRank 7777 on node1944")
        page.wheel((0.45, (top + bottom) / 2), -300, SHIFT)
    assert "slowest" not in page.text("#view")
    page.one("#finding-1 .to-map").click()
    assert page.text("#view") == "25.0 to 65.0 s, ranks 7761 to 7793."


@pytest.mark.parametrize("slow", [0, 999])
def test_the_first_and_the_last_rank_show(opened, slow):
    page = opened(one_slow_rank(1000, 20, slow))
    assert extent(page, SCALE[50]) == pytest.approx([0.4, 0.5, slow / 1000, slow / 1000], abs=0.02)


def test_drag_wheel_and_reset(opened):
    page = opened(one_slow_rank())
    whole = page.text("#view")
    page.drag((0.305, 0.205), (0.595, 0.395))
    assert page.text("#view") == "3.0 to 6.0 s, ranks 20 to 39."
    assert extent(page, SCALE[50]) == pytest.approx([1 / 3, 2 / 3, 0.5, 0.55], abs=0.01)
    assert page.hover(0.35, 0.52).splitlines() == ["50% speed", "Rank 30 on node7", "4.0 to 4.1 s", "Part of finding 1"]
    page.drag((0.5, 0.5), (0.5 - 1 / 3, 0.25), SHIFT)
    assert page.text("#view") == "4.0 to 7.0 s, ranks 25 to 44."
    page.one("#reset").click()
    assert page.text("#view") == whole
    page.wheel((0.5, 0.5), -300 * np.log(2), CTRL)
    assert page.text("#view").startswith("2.5 to 7.5 s, 100 ranks.")
    page.drag((0.01, 0.5), (0.19, 0.51))
    assert page.text("#view").startswith("2.5 to 3.5 s, 100 ranks.")


def test_ranks_dealt_out_in_turn_are_grouped_by_host(opened):
    page = opened(one_slow_rank(8, slow=1, hosts=["a", "b"] * 4))
    page.one("#rows [value=sorted]").click()
    assert extent(page, SCALE[50])[2:] == pytest.approx([4 / 8, 5 / 8], abs=0.02)
    page.one("#rows [value=hosts]").click()
    assert extent(page, SCALE[50])[2:] == pytest.approx([0.5, 1], abs=0.02)
    assert page.hover(0.45, 0.9).startswith("50% speed\nRank 1 on b, the slowest of 4")


def test_the_keyboard_reaches_everything(opened):
    page = opened(one_slow_rank(8, slow=5))
    press(page, Keys.TAB, Keys.ENTER)
    assert page.text("#finding-1 .more") == "" and "Run top there." in page.text("#finding-1")
    press(page, *[Keys.TAB] * 4, Keys.ARROW_DOWN, Keys.ARROW_LEFT)
    assert page.text("#tip").splitlines()[:3] == ["50% speed", "Rank 5 on node1", "4.9 to 5.0 s"]
    press(page, "+", Keys.PAGE_UP)
    assert page.text("#view") == "2.5 to 7.5 s, ranks 3 to 6."
    press(page, "0")
    assert page.text("#view") == "0.0 to 10.0 s, 8 ranks."


@pytest.mark.parametrize("heatmaps", [True, False])
def test_names_stay_text_and_fit_a_narrow_window(opened, heatmaps):
    name = "</script><img src=x onerror=alert(1)>'\"&amp;{{7*7}}<!--"
    sites = [{"site": name, "workload": name, "lost_s": 1}, {"site": "k" * 4096, "workload": "", "lost_s": 1}]
    found = finding([0], 0, 1, hosts=[name], sentence=name, evidence=f"Seen: {name}", advice=name, sites=sites)
    graph = graph_of({}, [])
    graph.add_nodes_from([name, "k" * 4096], name=name, site="k" * 4096, type="device", count=1, time_ns=5)
    path = {"terms_s": {name: 1}, "ranks": [{"rank": 0, "path_s": 1}]}
    path["sites"] = [{"site": name, "term": name, "path_s": 1}]
    hosts = [name, "\udcff\x00节点" + "h" * 4096, ""]
    texts = {"command": [name], "run": name, "warnings": [name, hosts[1]], "findings": [found], "path": path}
    page = opened(made_up({"calc": np.ones((3, 10))}, hosts, graph, **texts), heatmaps, width=340, height=2400)
    assert not page.all("img")
    assert page.text("#finding-1").count(name) == 6
    assert all(name in page.text(part) for part in ("#waited", "#path", "#devices", ".warnings", "footer"))
    assert page.fits()
    if heatmaps:
        assert f"Rank 0 on {name}" in page.hover(0.5, 0.1)
        assert "Rank 1 on ??节点hhh" in page.hover(0.5, 0.5) and "unknown host" in page.hover(0.5, 0.9)


def test_one_rank_and_one_bin(opened):
    page = opened(made_up({"calc": np.array([[0.5]])}, command=[], duration_s=0.0, start_unix_s=0.0))
    page.wheel((0.5, 0.5), -300, CTRL)
    assert extent(page, SCALE[50]) == [0, 1, 0, 1]


def test_a_run_without_any_data_has_no_toolbar(opened):
    page = opened(made_up({"calc": np.full((2, 3), np.nan)}, findings=[finding([0, 1], 0, 0.3)]))
    assert "There are no maps" in page.text("main") and not page.all("#toolbar, #help, button")
