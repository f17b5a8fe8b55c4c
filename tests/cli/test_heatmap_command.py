import sys

import numpy as np
import pytest

from gvarp.cli import heatmap
from gvarp.cli.main import main
from tests.support import ROOT, run

MAGIC = {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml", "jpg": b"\xff\xd8"}


@pytest.fixture
def result(tmp_path, monkeypatch):
    """A result as the original GVARP leaves it: unordered, ragged, and with values above 1."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "variance"
    folder.mkdir()
    (folder / "calc_heat.csv").write_text("100\n2,1,0.5,0.25,1\n0,37.5,1\n")
    (folder / "accl_calc_heat.csv").write_text("100\n")
    (folder / "host.csv").write_text("2,b\n0,a\n1,a\n")
    return folder


def test_the_script_draws_with_its_defaults(result):
    done = run(sys.executable, ROOT / "scripts/analysis/variance/heatmap.py", env={"PYTHONPATH": None})
    assert done.stdout == "heatmaps/calc.png (values above 1, drawn as 1: 1)\n"
    assert "accl_calc_heat.csv has no values" in done.stderr
    assert (result.parent / "heatmaps/calc.png").read_bytes().startswith(MAGIC["png"])


@pytest.mark.parametrize("suffix", MAGIC)
def test_each_format(result, suffix):
    assert main(["heatmap", "--input", str(result), "--output", "a/b", "--format", suffix, "--node_level"]) == 0
    assert (result.parent / f"a/b/calc.{suffix}").read_bytes().startswith(MAGIC[suffix])


def test_a_span_takes_the_bins_that_it_touches(result, monkeypatch):
    drawn = []
    monkeypatch.setattr(heatmap, "draw_heatmap", lambda *args, **options: drawn.append((args, options)))
    assert main(["heatmap", "--start", "150", "--time", "100"]) == 0
    [((_, _, values, ranks, hosts, _), options)] = drawn
    assert (ranks, hosts, options["start_ms"]) == ([0, 1, 2], ["a", "a", "b"], 100)
    np.testing.assert_array_equal(values, [[1, np.nan], [np.nan, np.nan], [0.5, 0.25]])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--input", "nowhere"], "nowhere does not exist"),
        (["--input", "."], "has no heat file"),
        (["--start", "400"], "past the end of the run, at 400 ms"),
        (["--output", "variance/calc_heat.csv"], "is a file"),
        (["--node_level"], "host.csv does not exist"),
    ],
)
def test_mistakes_get_their_cause_and_write_nothing(result, capsys, args, cause):
    (result / "host.csv").unlink()
    assert main(["heatmap", *args]) == 1
    assert cause in capsys.readouterr().err
    assert not (result.parent / "heatmaps").exists()
