"""The page of `gvarp compare --html`."""

import numpy as np
import pytest

from gvarp.cli.main import main
from gvarp.errors import UsageError
from gvarp.report.html_compare import write_comparison
from gvarp.report.steps import write_steps
from tests.support import ROOT

from .browser import CHART_BOTTOM, Page
from .results import slower_steps, steps_of

NAME = "<img src=x onerror=alert(1)>"


def comparison(folder):
    for side, step_s in (("old", 0.05), ("new", 0.1)):
        (folder / side).mkdir()
        write_steps(folder / side / "steps.csv", steps_of([step_s] * 100, step_s))
    metric = {"name": NAME, "slowest": None, "unit": "ms", "old": 50, "new": 100, "change_percent": 100}
    (found,) = slower_steps().summary["findings"]
    return {key: found[key] for key in ("step_terms_s", "functions", "flame")} | {
        "kind": "gvarp compare",
        "gvarp": "0",
        "of": "results",
        "old": str(folder / "old"),
        "new": str(folder / "new" / "summary.json"),
        "threshold_percent": 5,
        "verdict": "Slower.",
        "regressions": 1,
        "notes": [NAME],
        "environment": {NAME: {"old": NAME, "new": ""}},
        "metrics": [metric | {"noise_percent": None, "verdict": "regression"}],
    }


def test_two_runs_share_their_axes_and_show_what_changed(chromium, tmp_path):
    write_comparison(tmp_path / "page.html", comparison(tmp_path))
    page = Page(chromium, tmp_path / "page.html")
    old, new = (np.nonzero((page.chart(chart) == (0x7F, 0xA6, 0xD1, 0xFF)).all(axis=2)) for chart in (0, 1))
    assert (CHART_BOTTOM - new[0].min()) / (CHART_BOTTOM - old[0].min()) == pytest.approx(2, abs=0.1)
    assert np.ptp(new[1]) / np.ptp(old[1]) == pytest.approx(2, abs=0.02)
    assert page.move(page.on_chart(2.55, chart=1)).startswith("Step 25: 100 ms")
    assert "Old 50.0 ms New 100 ms" in " ".join(page.text(".two-steps").split()) and "app.c:20" in page.text(".flame")
    assert page.text("main").count(NAME) == 4 and not page.all("img") and page.problems() == []


@pytest.mark.parametrize("row", ["7,1,0.3", "7,1,0.3,nan,1", "7,1,0.3,x,1"])
def test_damaged_steps_are_named(tmp_path, row):
    content = comparison(tmp_path)
    with open(tmp_path / "old" / "steps.csv", "a") as file:
        file.write(row)
    with pytest.raises(UsageError, match="steps.csv is damaged"):
        write_comparison(tmp_path / "page.html", content)


@pytest.mark.parametrize("sample", ["result2", "probe1.json"])
def test_the_command_replaces_only_its_own_page(tmp_path, capsys, sample):
    page, stored = tmp_path / "page.html", str(ROOT / "tests" / "samples" / sample)
    for _ in range(2):
        assert main(["compare", stored, stored, "--html", str(page)]) == 0
    assert "No change" in page.read_text(encoding="utf-8")
    page.write_text("<p>mine")
    assert main(["compare", stored, stored, "--html", str(page)]) == 2 and page.read_text() == "<p>mine"
