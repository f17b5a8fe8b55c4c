"""jsirun's command line, and that the program cannot tell it was there."""

import json
import signal
import sys

import pytest

import gvarp
from gvarp.trace.files import read_process
from tests.support import gvarp_cli, run
from tests.tracer.recorded import only_process, region_tables


@pytest.mark.parametrize(
    ("options", "variable", "expected"),
    [
        ([], None, "measurement"),
        ([], "", "measurement"),
        ([], "from variable", "from variable"),
        (["-o", "a/b"], "ignored", "a/b"),
        (["--out", "ü x"], "ignored", "ü x"),
        (["--out=c"], None, "c"),
    ],
)
def test_trace_directory(jsirun, program, tmp_path, options, variable, expected):
    run(jsirun, *options, program("callers"), env={"JSI_MEASUREMENT_DIR": variable}, cwd=tmp_path)
    assert [path.parent for path in tmp_path.rglob("*.gvt")] == [tmp_path / expected]


def test_the_trace_stays_put_when_the_program_changes_directory(jsirun, program, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    run(jsirun, "-o", "t", "sh", "-c", 'cd elsewhere && "$0"; true', program("callers"), cwd=tmp_path)
    assert len(region_tables(only_process(tmp_path / "t"))["calls"]) == 16


@pytest.mark.parametrize(("name", "variable"), [("pmu", "JSI_ENABLE_PMU"), ("backtrace", "JSI_ENABLE_BACKTRACE")])
@pytest.mark.parametrize(
    ("prefix", "value", "expected"),
    [
        (None, None, False),
        (None, "ON", True),
        (None, " on, ", True),
        (None, "Off", False),
        (None, "", False),
        ("--", "OFF", True),
        ("--no-", "ON", False),
        ("--no-", "nonsense", False),
    ],
)
def test_an_option_beats_its_variable(jsirun, program, tmp_path, name, variable, prefix, value, expected):
    run(jsirun, "-o", tmp_path, *([prefix + name] if prefix else []), program("callers"), env={variable: value})
    assert only_process(tmp_path).properties.options == {
        "pmu": False,
        "backtrace": False,
        "accl": False,
        "record_args": False,
        name: expected,
    }


@pytest.mark.parametrize(
    ("options", "variable", "pmu", "events"),
    [
        (["--pmu"], None, "ON", "PAPI_TOT_INS"),
        (["--pmu"], " , ", "ON", "PAPI_TOT_INS"),
        (["--pmu"], " PAPI_TOT_INS , PAPI_L1_DCA,", "ON", "PAPI_TOT_INS,PAPI_L1_DCA"),
        (["--events", "A, B,a,"], "C", "ON", "A,B"),
        (["--events=A", "--no-pmu"], None, "OFF", "A"),
        ([], "C", "OFF", "PAPI_TOT_INS"),
    ],
)
def test_event_lists(jsirun, tmp_path, options, variable, pmu, events):
    shown = ["printenv", "JSI_ENABLE_PMU", "JSI_COLLECT_PMU_EVENT"]
    done = run(jsirun, "-o", tmp_path, *options, *shown, env={"JSI_COLLECT_PMU_EVENT": variable})
    assert done.stdout.split() == [pmu, events]


@pytest.mark.parametrize(
    ("options", "env", "status", "words"),
    [
        (["--frobnicate"], {}, 2, "unknown option --frobnicate"),
        (["-o", "--pmu"], {}, 2, "-o needs a value"),
        (["--out="], {}, 2, "--out needs a value"),
        (["--max-size", "much"], {}, 2, "--max-size is 'much'"),
        (["--max-size", "1K"], {}, 2, "64K or more"),
        (["--run-id", "x" * 201], {}, 2, "at most 200 bytes"),
        (["--events", ",".join("abcdefghijklmnopq")], {}, 2, "list fewer"),
        ([], {"JSI_ENABLE_PMU": "maybe"}, 2, "JSI_ENABLE_PMU is 'maybe'"),
        (["--backtrace"], {"JSI_BACKTRACE_MAX_DEPTH": "0"}, 2, "from 1 to 32"),
        (["--kernel-params", "absent.json"], {}, 1, "cannot read --kernel-params absent.json"),
        (["--kernel-params", "."], {}, 1, "cannot read --kernel-params ."),
        (["-samp_rate", "5"], {}, 2, "-samp_rate is no longer an option: every call is counted"),
        (["--samp_mode=x"], {}, 2, "--samp_mode is no longer an option"),
        (["--enable_sampling"], {}, 2, "--enable_sampling is no longer an option"),
        (["--window_size", "9"], {}, 2, "--window_size is no longer an option"),
        (["--print_stg"], {}, 2, "--print_stg is no longer an option: variance_analysis writes the graph"),
        (["--collect_memory"], {}, 2, "--collect_memory is no longer an option: page faults"),
    ],
)
def test_bad_usage_gets_one_line_and_runs_nothing(jsirun, tmp_path, options, env, status, words):
    done = run(jsirun, *options, "touch", "ran", env=env, cwd=tmp_path, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == status
    assert line.startswith("jsirun: error: ")
    assert words in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([], 2),
        (["--"], 2),
        (["./absent"], 127),
        (["/etc/passwd"], 126),
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM),
    ],
)
def test_exit_status(jsirun, tmp_path, command, status):
    assert run(jsirun, *command, cwd=tmp_path, check=False).returncode == status
    assert bool(list(tmp_path.rglob("*.gvt"))) == ("sh" in command)


def test_help_and_version(jsirun):
    assert run(jsirun, "--help").stdout.startswith("usage: jsirun [options] [--] PROGRAM")
    assert run(jsirun, "--version").stdout == f"jsirun {gvarp.__version__}\n"


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_arguments_and_input_arrive_unchanged(jsirun, tmp_path, separator):
    arguments = ["", "two words", "--", "-o", "--pmu", "--print_stg", "$HOME", "*", 'é\n"\\']
    script = "import json, sys; print(json.dumps([sys.argv[1:], input()]))"
    command = [sys.executable, "-c", script, *arguments]
    done = run(jsirun, "--record-args", "-o", tmp_path, *separator, *command, input="typed\n")
    assert (json.loads(done.stdout), done.stderr) == ([arguments, "typed"], "")
    assert only_process(tmp_path).properties.command[3:] == arguments


def test_a_recording_program_keeps_its_pid_signals_and_next_descriptor(jsirun, tmp_path):
    outer = """
import os, signal, sys
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.environ["FIRST_PID"] = str(os.getpid())
os.execv(sys.argv[1], sys.argv[1:])
"""
    inner = """
import os, signal, gvarp
with gvarp.region("r"):
    assert os.getpid() == int(os.environ["FIRST_PID"])
    print([signal.getsignal(number) for number in sorted(signal.valid_signals())])
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), os.dup(0))
    os.kill(os.getpid(), signal.SIGUSR1)  # fatal, if the writer thread took it
    print(signal.sigwait([signal.SIGUSR1]))
"""
    python = [sys.executable, "-c"]
    assert (
        run(*python, outer, jsirun, "-o", tmp_path, *python, inner).stdout == run(*python, outer, *python, inner).stdout
    )
    assert len(region_tables(only_process(tmp_path))["calls"]) == 2


def test_a_program_without_traced_calls_is_explained(jsirun, tmp_path):
    run(jsirun, "-o", tmp_path, "true")
    with pytest.raises(gvarp.GvarpError, match="Nothing was intercepted"):
        gvarp.open_trace(tmp_path).analyze()


def summary_of(trace, result):
    gvarp_cli("analyze", "-i", trace, "-o", result, "--no-heatmap")
    return json.loads((result / "summary.json").read_text())


@pytest.mark.parametrize("ids", [(None, None), ("first", "second"), ("same", "same")])
def test_two_runs_into_one_directory(jsirun, program, tmp_path, ids):
    trace, kept = tmp_path / "trace", {}
    for run_id, steps in zip(ids, (10, 20), strict=True):
        kept = {path: path.read_bytes() for path in trace.glob("*.gvt")}
        named = ["--run-id", run_id] if run_id else []
        run(jsirun, "--record-args", "-o", trace, *named, program("workers"), 1, 1, steps)
    assert [path.read_bytes() for path in kept] == list(kept.values())
    newest = summary_of(trace, tmp_path / "newest")
    (note,) = [warning for warning in newest["warnings"] if "2 runs" in warning]
    earlier = note.rpartition(": ")[2].rstrip(".")
    assert earlier == (ids[0] or earlier) != newest["run"]
    assert gvarp.open_trace(trace, run=earlier).analyze().summary["command"][-1] == "10"
    assert (newest["command"][-1], newest["ranks"]) == ("20", 1)


def test_two_jobs_into_one_directory(mpi, jsirun, program, tmp_path):
    for steps in (10, 20):
        mpi.run(2, jsirun, "-o", tmp_path, program("workers"), 1, 1, steps)
    trace = gvarp.open_trace(tmp_path)
    # Two calls may lie within one step of the processor's clock. There is then no segment between them.
    newest = sorted(map(read_process, tmp_path.glob("*.gvt")), key=lambda process: process.properties.start_ns)[2:]
    gaps = {process.rank: region_tables(process)["calls"]["gap_ns"][1:] for process in newest}
    assert [len(gaps_ns) for gaps_ns in gaps.values()] == [40, 40]
    segments = trace.segments().query("category == 'calc'").groupby("rank").size().to_dict()
    assert segments == {rank: (gaps_ns > 0).sum() for rank, gaps_ns in gaps.items()}
    assert any("2 runs" in warning for warning in summary_of(tmp_path, tmp_path / "out")["warnings"])
