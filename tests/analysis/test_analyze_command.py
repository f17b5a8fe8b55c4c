import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gvarp.simulate import Scenario, Slowdown, simulate
from tests.analysis.helpers import write_rank
from tests.support import GVARP, gvarp_cli


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A trace of several groups, and its result from one worker."""
    folder = tmp_path_factory.mktemp("analyze")
    slowdowns = [Slowdown("cpu_contention", [63], 1, 3)]
    simulate(folder / "trace", Scenario(ranks=64, steps=900, clock_skew_s=1, slowdowns=slowdowns))
    said = gvarp_cli("analyze", "-i", folder / "trace", "-o", folder / "alone", "--workers", 1).stdout
    assert "64 ranks, 16 hosts" in said
    return folder


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_the_result_directory_has_the_documented_files(done):
    out = done / "alone"
    assert set(contents(out)) == set(json.loads((out / "summary.json").read_text())["files"])
    assert set(contents(out)) >= {"calc_heat.csv", "comm_heat.csv", "calc.png", "comm.png", "host.csv"}
    assert not any(name.startswith("accl") for name in contents(out))
    assert (out / "calc_heat.csv").read_text().startswith("100\n0,")
    heat = np.loadtxt(out / "calc_heat.csv", delimiter=",", skiprows=1)
    assert heat[:, 0].tolist() == list(range(64))
    assert heat[63, 13:28].mean() == pytest.approx(0.5, abs=0.05)
    assert nx.read_graphml(out / "astg.graphml").number_of_nodes() == 8
    heaviest = pd.read_csv(out / "clusters.csv").iloc[0]
    assert heaviest["baseline_ns"] == pytest.approx(heaviest["median_ns"], rel=0.03)


def test_forked_workers_write_the_same_bytes(done):
    gvarp_cli("analyze", "-i", done / "trace", "-o", done / "forked", "--workers", 4)
    assert contents(done / "forked") == contents(done / "alone")


def test_mpi_workers_write_the_same_bytes(done, mpi):
    plain = {"MPI4PY_MPIABI": None, "LD_LIBRARY_PATH": None} if mpi.launcher.suffix else {}  # as a Debian user has it
    ran = mpi.run(2, *GVARP, "analyze", "-i", done / "trace", "-o", done / mpi.name, env=plain)
    assert "alone" not in ran.stderr
    assert contents(done / mpi.name) == contents(done / "alone")


def test_an_earlier_result_needs_force_and_force_spares_other_files(simulated, tmp_path):
    trace, _ = simulated(ranks=2, steps=40)
    out = tmp_path / "out"
    arguments = ("analyze", "-i", trace, "-o", out, "--no-heatmap")
    gvarp_cli(*arguments, "--enable-detail")
    rank, *triples = (out / "calc.csv").read_text().splitlines()[1].split(",")
    enter_ns, exit_ns, value = np.array(triples, float).reshape(-1, 3).T
    assert rank == "1"
    assert len(value) > 200
    assert (enter_ns < exit_ns).all()
    assert 0.8 < value.min() <= value.max() <= 1

    refused = gvarp_cli(*arguments, check=False)
    assert refused.returncode == 1
    assert "-f" in refused.stderr
    (out / "calc.png").write_text("mine")
    gvarp_cli(*arguments, "-f")
    assert (out / "calc.png").read_text() == "mine"
    assert not (out / "calc.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [(["-i", "nowhere"], 1, "does not exist"), (["-r", "0"], 2, "resolution"), (["--run", "x"], 1, "Choose one of: r")],
)
def test_bad_input_gets_one_line(tmp_path, arguments, code, words):
    write_rank(tmp_path / "t", 0, [("MPI_Put", 0, 10, [])])
    failed = gvarp_cli("analyze", "-i", "t", *arguments, cwd=tmp_path, check=False)
    assert failed.returncode == code
    assert words in failed.stderr
    assert failed.stderr.count("\n") == 1
    assert not (tmp_path / "variance").exists()
