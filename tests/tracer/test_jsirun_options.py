import shutil

import pytest

from gvarp.version import VERSION
from tests.support import run


def test_arguments_and_status_pass_through(traced):
    result, process = traced("sh", "-c", 'printf "%s|" "$@"; exit 7', "sh", "a b", "'\"", "--pmu", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (7, "a b|'\"|--pmu|", "")
    assert not process.nodes and not process.warnings


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        ([], 2, "no program"),
        (["--bogus", "true"], 2, "--bogus"),
        (["-o"], 2, "needs a value"),
        (["--max-size", "lots", "true"], 2, "--max-size"),
        (["--samp_rate=3", "true"], 2, "--samp_rate is no longer"),
        (["--print_stg", "true"], 2, "astg.graphml"),
        (["--kernel-params", "absent", "true"], 1, "absent"),
        (["./absent"], 127, "./absent"),
        (["/"], 126, "cannot run"),
    ],
)
def test_errors_leave_no_trace(jsirun, tmp_path, args, status, said):
    result = run(jsirun, *args, cwd=tmp_path, check=False)
    assert result.returncode == status and said in result.stderr
    assert not list(tmp_path.rglob("*.gvt"))


def test_an_option_beats_its_variable(traced):
    _, process = traced("--no-pmu", "true", env={"JSI_ENABLE_PMU": "ON", "JSI_ENABLE_BACKTRACE": " on, "})
    assert process.properties.options == {"pmu": False, "backtrace": True, "accl": False, "record_args": False}


SLURM = {"SLURM_JOB_ID": 5, "SLURM_STEP_ID": 2, "SLURM_PROCID": 3, "SLURM_STEP_NUM_TASKS": 4}
TORCHRUN = dict(TORCHELASTIC_RUN_ID="none", TORCHELASTIC_RESTART_COUNT=0, MASTER_PORT=29500, RANK=6, WORLD_SIZE=8)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (SLURM, ("slurm-5.2", 3, 4)),
        (SLURM | {"SLURM_PTY_PORT": 1}, ("slurm-5.2", 3, 4)),
        (SLURM | {"SLURM_PTY_PORT": 1, "SLURM_PROCID": 0}, ("slurm-5.2", 0, 4)),
        (SLURM | {"SLURM_PTY_PORT": 1, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}, ("", -1, 0)),
        (SLURM | TORCHRUN, ("torchrun-none.0@5:29500", 6, 8)),
        ({"I_MPI_HYDRA_UUID": "af00", "MPI_LOCALNRANKS": 1, "PMI_RANK": 1, "PMI_SIZE": 2}, ("hydra-af00", 1, 2)),
        (SLURM | {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": 123}, ("", 1, 2)),
    ],
)
def test_run_and_rank_come_from_the_innermost_launcher(traced, env, expected):
    found = traced("true", env=env)[1].properties
    assert (found.run, found.rank, found.size) == expected


def test_install_path_with_space_and_colon(jsirun, scenarios, tmp_path):
    for part in ("bin", "lib"):
        shutil.copytree(jsirun.parent.parent / part, tmp_path / "a b:c" / part)
    assert run(tmp_path / "a b:c/bin/jsirun", scenarios, cwd=tmp_path, env={"TMPDIR": tmp_path}).stderr == ""
    (path,) = (tmp_path / "measurement").iterdir()
    assert b"region_begin" in path.read_bytes()


def test_unwritable_directory_still_runs_the_program(jsirun, tmp_path):
    (tmp_path / "file").touch()
    result = run(jsirun, "-o", tmp_path / "file" / "trace", "echo", "ran")
    assert result.stdout == "ran\n" and result.stderr.count("warning") == 1


def test_version_and_check(jsirun):
    assert run(jsirun, "--version").stdout == f"jsirun {VERSION}\n"
    keys = [line.split(":")[0] for line in run(jsirun, "--check").stdout.splitlines()]
    assert keys[:7] == ["library", "clock", "unwinder", "scheduler", "papi", "counters", "rdpmc"]
