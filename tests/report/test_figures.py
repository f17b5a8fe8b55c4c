"""What a reader would see, taken from the pixels."""

from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from gvarp.report.figures import COLOURS, draw_heatmap, drawn_bins, heatmap_figure, mean_by_host, shrink

HALF_SPEED = matplotlib.colormaps[COLOURS](0.5, bytes=True)[:3]


def plot_pixels(values):
    figure = heatmap_figure("calc", values, range(len(values)), ["node"] * len(values), 100)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    left, bottom, right, top = figure.axes[0].bbox.extents.round().astype(int)
    return np.asarray(canvas.buffer_rgba())[::-1][bottom:top, left:right, :3][::-1].astype(int)


def test_slower_is_lighter_and_no_data_is_neither():
    fast, half, stalled, unknown = (
        np.median(part.reshape(-1, 3), axis=0)
        for part in np.array_split(plot_pixels(np.array([[1, 0.5, 0.001, np.nan]])), 4, axis=1)
    )
    assert fast.sum() < half.sum() < stalled.sum()
    scale = matplotlib.colormaps[COLOURS](np.linspace(0, 1, 256), bytes=True)[:, :3]
    assert np.abs(scale - unknown).sum(axis=1).min() > 40


@pytest.mark.parametrize(("ranks", "slow"), [(1, 0), (2, 1), (599, 300), (16_000, 0), (16_000, 7777), (16_000, 15_999)])
def test_one_slow_rank_is_visible_in_its_place(ranks, slow):
    values = np.ones((ranks, 3))
    values[slow, 1] = 0.5
    pixels = plot_pixels(values)
    rows = np.flatnonzero((np.abs(pixels[:, pixels.shape[1] // 2] - HALF_SPEED) <= 2).all(axis=1))
    assert rows.size and rows.mean() / len(pixels) == pytest.approx((slow + 0.5) / ranks, abs=0.01)


def test_merged_bins_are_the_mean_of_those_with_data():
    image, _, merged = shrink(np.tile([1, 0.5, np.nan, np.nan], (1, 24_000)))
    assert merged == 100
    np.testing.assert_allclose(image, 0.75)


def test_a_hosts_ranks_need_not_be_adjacent():
    hosts, values = mean_by_host(np.array([[1, np.nan], [0.2, np.nan], [0.5, 0.5]]), ["b", "a", "b"])
    assert hosts == ["b", "a"]
    np.testing.assert_array_equal(values, [[0.75, 0.5], [0.2, np.nan]])


@pytest.mark.filterwarnings("error")
def test_names_stay_text(tmp_path):
    hosts = ["$\\frac{$", "<b>&\x01节点", "x" * 500]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        draw_heatmap(tmp_path / "calc.svg", "calc", np.ones((3, 1)), [0, 1, 2], hosts, 100)
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "calc.svg").getroot().itertext()}
    assert {"$\\frac{$", "<b>&?节点", "no data", "Rank"} <= texts


@pytest.mark.parametrize(("last", "duration_s", "bins"), [(np.nan, 0.22, 2), (0.5, 0.22, 3), (np.nan, 0.3, 3)])
def test_only_an_empty_sliver_at_the_end_is_left_out(last, duration_s, bins):
    heat = {"calc": np.array([[1, 1, last]]), "comm": np.full((1, 3), np.nan)}
    assert drawn_bins(heat, {"duration_s": duration_s, "resolution_ms": 100}) == bins
