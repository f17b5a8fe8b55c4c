"""The main job, from outside the checkout, with gvarp installed as users install it."""

import importlib.util
import json
import shutil
import site
import sys
import venv

import numpy as np
import pytest

from tests.mpi_family import FAMILIES, find_mpi
from tests.support import ROOT, need, run

# Nothing may lead back to the checkout. The tracer's speed is not at stake, so it is built the quick way.
OUTSIDE = {"PYTHONPATH": None, "MAKEFLAGS": "-j2", "CFLAGS": "-O0"}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's files, without what git ignores, in a repository of their own."""
    need(shutil.which("git") and (ROOT / ".git").exists(), "git or the checkout's .git is missing")
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "safe.directory=*", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for name in run(*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "snapshot"]):
        run(*git, *step, cwd=folder, env={"GIT_DIR": None, "GIT_INDEX_FILE": None})
    return folder


def portable_wheel(repository, folder):
    """The script fails unless auditwheel agrees with the tag."""
    need(importlib.util.find_spec("ziglang"), "ziglang is not installed")
    run(repository / "scripts/build_wheel.sh", folder, env=OUTSIDE | {"PYTHON": sys.executable}, timeout=900)
    [wheel] = folder.glob("gvarp-*-py3-none-manylinux_2_28_*.whl")
    return wheel


def git_url(repository, folder):
    return f"git+{repository.as_uri()}"


def install(requirement, prefix):
    """Install into a new venv that borrows this one's libraries, but not their .pth files: no editable gvarp."""
    venv.create(prefix, symlinks=True)
    [packages] = prefix.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join([*site.getsitepackages(), site.getusersitepackages()]))
    pip = [prefix / "bin/python", "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    run(*pip, "--ignore-installed", requirement, cwd=prefix, env=OUTSIDE, timeout=600)
    return packages


@pytest.mark.parametrize("source", [portable_wheel, git_url])
def test_the_tutorial_runs_from_an_installation(source, repository, tmp_path):
    mpi = next(filter(None, (find_mpi(family, tmp_path) for family in FAMILIES)), None)
    need(mpi, "no MPI is installed")
    prefix = tmp_path / "venv"
    packages = install(source(repository, tmp_path / "dist"), prefix)

    shipped = run("git", "ls-files", "gvarp", "analysis", cwd=repository).stdout.splitlines()
    assert [name for name in shipped if not (packages / "gvarp" / name.removeprefix("gvarp/")).exists()] == []

    env = {**mpi.env, **OUTSIDE, "PATH": f"{prefix}/bin:{mpi.env['PATH']}"}
    report = run("gvarp", "doctor", cwd=tmp_path, env=env).stdout
    assert f"{prefix}/bin/jsirun" in report and str(ROOT / "tracer") not in report

    tutorial = shutil.copytree(repository / "examples/host_computation", tmp_path / "the tutorial")
    times = {"RUN_S": 1, "AFTER_S": 0.5, "DURATION_S": 0.5}
    done = run("./run.sh", cwd=tutorial, env={**env, **times, "MPICC": mpi.tool("mpicc"), "MPIEXEC": mpi.launcher})
    result = tutorial / "host_computation_output/variance"
    assert str(result / "calc.png") in done.stdout and (result / "calc.png").read_bytes().startswith(b"\x89PNG")
    summary = json.loads((result / "summary.json").read_text())
    assert summary["calls"]["MPI_Isend"]["count"] == 2 * summary["calls"]["MPI_Waitall"]["count"] > 0
    heat = np.loadtxt(result / "calc_heat.csv", delimiter=",", skiprows=1, ndmin=2)
    assert list(heat[:, 0]) == list(range(summary["ranks"])) and np.isfinite(heat[:, 1:]).any(axis=1).all()

    # From here on there is no compiler. Open MPI wants to find ssh even for one host.
    bare = env | {"PATH": prefix / "bin", "CC": None, "OMPI_MCA_plm_rsh_agent": "/bin/false"}
    steps = mpi.compile(ROOT / "tests/safety/programs/steps.c")
    job = mpi.command(2, prefix / "bin/jsirun", "-o", "trace", steps, "calls", 5)
    run(*job, cwd=tmp_path, env=bare)
    run("variance_analysis", "-i", "trace", "-o", "bare", "--no-heatmap", cwd=tmp_path, env=bare)
    assert json.loads((tmp_path / "bare/summary.json").read_text())["calls"]["MPI_Send"]["count"] == 30
