"""Sanitizers, namespaces, limits and shared disks."""

import subprocess
import time

import pytest

from gvarp.analysis.read.liveness import Life, is_local, life_of
from tests.safety.jobs import running, wait_until
from tests.safety.test_program_unharmed import OWN_MOUNTS
from tests.support import need, run
from tests.tracer.recorded import only_process


@pytest.mark.parametrize("options", ["$ASAN_OPTIONS", "detect_leaks=1"])
def test_a_program_with_address_sanitizer_is_traced_and_still_checked(jsirun, build, tmp_path, options):
    if "libasan" in run("ldd", jsirun).stdout or "libtsan" in run("ldd", jsirun).stdout:
        pytest.skip("the tracer itself has a sanitizer")
    script = ["sh", "-c", f'ASAN_OPTIONS={options} exec "$@"', "sh", build("habits", "-fsanitize=address")]
    done = run(jsirun, "--backtrace", "-o", tmp_path / "sound", *script, "plain")
    assert (done.stdout, done.stderr, only_process(tmp_path / "sound").extent.rows) == ("done\n", "", 200)
    assert "heap-buffer-overflow" in run(jsirun, "-o", tmp_path, *script, "overflow", check=False).stderr


@pytest.mark.parametrize("runtime", ["libasan.so", "libtsan.so"])
def test_a_preloaded_sanitizer(jsirun, build, tmp_path, runtime):
    if "san.so" in run("ldd", jsirun).stdout:
        pytest.skip("the tracer itself has a sanitizer")
    preload = f"LD_PRELOAD={run('cc', f'-print-file-name={runtime}').stdout.strip()}"
    assert run("setarch", "-R", "env", preload, jsirun, "-o", tmp_path, build("habits"), "").stdout == "done\n"
    assert only_process(tmp_path).extent.rows == 200


@pytest.mark.parametrize(("kind", "rows", "state"), [("user", 200, "ended"), ("pids", 100, "capped")])
def test_a_program_enters_a_user_namespace(jsirun, build, tmp_path, kind, rows, state):
    need(run(build("habits"), kind).stdout == "entered\ndone\n", "user namespaces are not allowed")
    assert run(jsirun, "-o", tmp_path, build("habits"), kind).stdout == "entered\ndone\n"
    process = only_process(tmp_path)
    assert (process.extent.rows, process.status.state) == (rows, state)


@pytest.mark.parametrize(("limit_mib", "traced"), [(20, False), (512, True)])
def test_a_limit_on_addresses(jsirun, build, tmp_path, limit_mib, traced):
    done = run("sh", "-c", f'ulimit -v {limit_mib << 10}; exec "$@"', "sh", jsirun, "-o", tmp_path, build("habits"), "")
    assert (done.stdout, "ulimit -v" in done.stderr, bool(list(tmp_path.iterdir()))) == ("done\n", not traced, traced)


@pytest.mark.parametrize(
    ("size", "on_host", "kib"), [(32, 32, range(500, 700)), (4096, 32, range(500, 700)), (4096, 4096, range(1))]
)
def test_a_rank_takes_its_share_of_the_disk(jsirun, build, tmp_path, size, on_host, kib):
    mount = "mount -t tmpfs -o size=64m none ."
    need(not run(*OWN_MOUNTS, "sh", "-c", mount, cwd=tmp_path, check=False).returncode, "cannot mount in a namespace")
    script = f'{mount} && cd "$PWD" && "$@" && du -sk .'
    env = {"RANK": 0, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": on_host}
    done = run(*OWN_MOUNTS, "sh", "-c", script, "sh", jsirun, build("habits"), "", 300_000, cwd=tmp_path, env=env)
    assert done.stdout.startswith("done\n") and int(done.stdout.split()[1]) in kib
    assert done.stderr.count("warning") == 1 and "unrecorded" in done.stderr


@pytest.fixture
def on_bad_machine(jsirun, build, bad_machine, tmp_path):
    def trace(fault, steps):
        script = ["sh", "-c", 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"', bad_machine, build("habits"), "", steps]
        done = run(jsirun, "-o", tmp_path, *script, env={"FAULT": fault})
        assert done.stdout == "done\n"
        return done.stderr

    return trace


def test_a_trace_that_meets_a_quota_gives_room_back(on_bad_machine, tmp_path):
    assert "quota exceeded" in on_bad_machine("1 MB quota", 500_000)
    process = only_process(tmp_path)
    assert 200_000 < process.file_bytes < 600_000 and (process.status.state, process.status.why) == (
        "capped",
        "failure",
    )


def test_a_write_error_that_shows_only_at_close_is_told(on_bad_machine):
    assert "Input/output error" in on_bad_machine("late error", 50)


def test_a_job_with_process_ids_of_its_own_is_not_looked_up_among_ours(jsirun, build, tmp_path, monkeypatch):
    """Apptainer keeps the host's name. The job's id inside is 1, which here is that of an older, living process."""
    own_ids = "unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"
    need(not run(*own_ids, "true", check=False).returncode, "cannot make a namespace of process ids")
    with running([*own_ids, jsirun, "-o", tmp_path, build("ticking"), 1000], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        wait_until(lambda: len([*tmp_path.glob("*.gvt")]) == 1)  # the launcher's placeholder goes at the first write
        process = only_process(tmp_path)
        assert process.properties.pid == 1 and not is_local(process) and life_of(process) == Life.RUNNING
        job.kill()
        job.stdout.read()  # it ends once the traced process has gone
    hour_later_ns = time.time_ns() + 3600 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: hour_later_ns)
    assert life_of(only_process(tmp_path)) == Life.GONE
