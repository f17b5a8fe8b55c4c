"""Real programs under the sampler. A busy machine changes how many samples there are, so only their places count."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from gvarp.trace.dump import tables
from tests.stacks.conftest import ALWAYS, by_function, profile_of
from tests.support import need, run
from tests.tracer.recorded import check, only_process
from tests.training.conftest import line_of

PROGRAMS = Path(__file__).with_name("programs")
PYTHONS = [sys.executable, *filter(None, os.environ.get("GVARP_TEST_PYTHONS", "").split(os.pathsep))]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for name in ("native", "no_perf"):
        flags = "-O2", "-g", "-fomit-frame-pointer", "-fPIE", "-pie", "-pthread"
        run("cc", *flags, PROGRAMS / f"{name}.c", "-o", folder / name)
    return folder


@pytest.fixture
def with_perf(jsirun):
    need(check(jsirun)["stacks"] == "yes", "the kernel refuses perf_event_open")


def test_native_stacks_are_whole_and_their_names_outlast_the_binary(jsirun, with_perf, built, tmp_path):
    program = shutil.copy(built / "native", tmp_path)
    assert not run(jsirun, "-o", tmp_path / "trace", program).stderr
    profile = profile_of(tmp_path / "trace")
    line = (PROGRAMS / "native.c").read_text().partition("// inlined")[0].count("\n") + 1
    assert by_function(profile.hotspots())["inlined"].items() >= {"file": "native.c", "line": line}.items()
    assert ";main;holds_inlined;inlined " in profile.folded()

    os.remove(program)
    folded = profile_of(tmp_path / "trace").folded()
    for stack in (
        r"^_start;.*;main;holds_inlined ",
        r"^_start;.*;main;realigned;touch ",
        r"^_start;.*;main;faulting ",
        r"^_start;.*;main;napping;usleep;.*\[blocked\] ",
        r"^\[other threads\];.*;helper ",
    ):
        assert re.search(stack, folded, re.MULTILINE), folded
    assert ";main;calling" in folded and ";calling;native " not in folded


def test_a_stripped_program_is_named_with_a_hint(jsirun, with_perf, built, tmp_path):
    run("strip", built / "native", "-o", tmp_path / "bare")
    run(jsirun, "-o", tmp_path / "trace", tmp_path / "bare", "briefly")
    largest = profile_of(tmp_path / "trace").hotspots()[0]
    assert largest["function"] == "bare" and "debug symbols" in largest["hint"]


def test_no_stacks(jsirun, built, tmp_path):
    run(jsirun, "-o", tmp_path / "trace", "--no-stacks", built / "native", "briefly")
    assert tables(only_process(tmp_path / "trace"))["stack_samples"].empty
    assert profile_of(tmp_path / "trace").summary() == {"samples": 0, "hotspots": []}


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_python_and_its_worker(jsirun, with_perf, python, method, tmp_path):
    script = PROGRAMS / "script.py"
    assert not run(jsirun, "-o", tmp_path / "trace", python, "-S", script, method).stderr
    profile = profile_of(tmp_path / "trace")
    hotspots, folded = by_function(profile.hotspots()), profile.folded()
    assert hotspots["count"].items() >= {"file": "script.py", "line": line_of(script, "count")}.items()
    assert re.search(r"^<module> \(script.py\);nap \(script.py\);.*\[blocked\] ", folded, re.MULTILINE), folded
    assert re.search(r";(Archive\.)?pack \(script.py\);.*deflate", folded), folded
    assert "augment" in by_function(profile.loader_functions([0], ALWAYS)), folded


def test_without_perf_events_python_is_sampled_and_the_rest_is_said_once(jsirun, built, tmp_path):
    assert "stacks: no" in run(built / "no_perf", jsirun, "--check").stdout
    result = run(built / "no_perf", jsirun, "-o", tmp_path / "trace", sys.executable, "-S", PROGRAMS / "script.py")
    assert result.stderr.count("warning:") == 1 and "perf_event_open" in result.stderr
    hotspots = by_function(profile_of(tmp_path / "trace").hotspots())
    assert {"count", "pack"} <= hotspots.keys()
    assert hotspots["pack"].get("full_name") == ("Archive.pack" if sys.version_info >= (3, 11) else None)


def test_ever_new_stacks_leave_a_small_trace_its_room(jsirun, tmp_path):
    run(jsirun, "-o", tmp_path, "--keep-last", "64K", sys.executable, "-S", PROGRAMS / "churn.py", 2)
    defined = only_process(tmp_path).path.read_bytes().splitlines()
    assert 0 < sum(len(line) for line in defined if re.search(b'"type":"(stack|code)"', line)) < 12 << 10


def test_python_that_drops_what_is_being_read_ends_normally(jsirun, tmp_path):
    run(jsirun, "-o", tmp_path / "trace", sys.executable, "-S", PROGRAMS / "churn.py", 1)
    folded = profile_of(tmp_path / "trace").folded()
    assert "(churn.py)" in folded and "not a name" not in folded
