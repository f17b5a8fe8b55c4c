"""Sites, pauses and stacks of plain Python. GVARP_TEST_PYTHONS lists further interpreters to try, as PATH does."""

import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gvarp.trace.definitions import PythonFrame
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Activity
from gvarp.trace.python_frames import describe_frame, own_frame
from tests.support import ROOT, need, run
from tests.training.conftest import CC, PROGRAMS, line_of, only_process

PAUSES = PROGRAMS / "pauses.py"
MS = 10**6


@pytest.fixture(params=[sys.executable, *filter(None, os.environ.get("GVARP_TEST_PYTHONS", "").split(os.pathsep))])
def python(request):
    """Without PYTHONPATH and site-packages, so without gvarp."""
    return [request.param, "-I", "-S"]


def test_the_layout_is_that_of_the_headers(python, tmp_path):
    headers = run(*python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    need(Path(headers, "Python.h").exists(), "Python's headers are not installed (Debian: python3-dev)")
    run("cc", "-I", headers, PROGRAMS / "layout.c", "-o", tmp_path / "layout")
    known = " ".join((ROOT / "tracer/python/layout.c").read_text().split())
    assert run(tmp_path / "layout").stdout.strip() in known


def random_function(name, chance):
    """Marks at lines far apart, in calls that span lines, and in loops, which make lines go backwards."""
    shapes = [
        "begin(here(), 0); end()",
        "for _ in range(30):\n        begin(here(), 0); end()",
        "max(1,\n        begin(here(), 0),\n\n        end())",
        "[(begin(here(), 0), end()) for _ in range(2)]",
        "try:\n        1 / 0\n    except ArithmeticError:\n        begin(here(), 0); end()",
        "x = " + " + ".join(["len('a')"] * 150),
        "Built()",
    ]
    gaps = ["\n" * chance.choice([0, 0, 1, 2, 3, 40, 200, 5000]) for _ in range(25)]
    return f"def {name}():\n" + "".join(f"{gap}    {chance.choice(shapes)}\n" for gap in gaps)


def test_a_site_is_where_python_itself_says_it_is(jsirun, python, tmp_path):
    names = ["plain", "gr\N{LATIN SMALL LETTER O WITH DIAERESIS}sse", "\u8a13\u7df4", "\U00020000"]
    script = tmp_path / 'l\N{LATIN SMALL LETTER E WITH ACUTE}"arn.py'
    start = (
        "import ctypes, sys\n"
        "begin, end = ctypes.CDLL(None).gvarp_region_begin, ctypes.CDLL(None).gvarp_region_end\n"
        "def here(): return f'{sys._getframe(1).f_code.co_name} {sys._getframe(1).f_lineno}'.encode()\n"
        "class Built:\n    def __init__(self): begin(here(), 0); end()\n"
    )
    functions = "".join(random_function(name, random.Random(name)) for name in names)
    script.write_text(f"{start}{functions}for _ in range(20): {'(); '.join(names)}()\n", encoding="utf-8")
    run(jsirun, "-o", tmp_path / "trace", *python, script)
    process = only_process(tmp_path / "trace")
    begins = [process.nodes[node] for node in set(tables(process)["calls"].query("name == 'region_begin'").node)]
    assert len(begins) == len({node.detail for node in begins}) > 50
    for node in begins:
        function, line = node.detail.split()
        assert node.python_stack == (PythonFrame(function, str(script), int(line)),)


@pytest.mark.parametrize(
    ("options", "functions"), [([], ["fit", "train"]), (["--backtrace"], ["fit", "train", "<module>"])]
)
def test_a_site_is_the_users_line_and_not_a_packages(jsirun, tmp_path, options, functions):
    packages = tmp_path / "site-packages"
    (packages / "torch").mkdir(parents=True)
    (packages / "torch/calls.py").write_text("import gvarp\ndef reduce():\n    with gvarp.region('r'): pass\n")
    (packages / "trainer.py").write_text("import calls\ndef fit(): calls.reduce()\ndef start(): fit()\n")
    (tmp_path / "train.py").write_text("import trainer\ndef train():\n    trainer.start()\ntrain()\n")
    path = os.pathsep.join(map(str, [ROOT, packages, packages / "torch"]))
    run(jsirun, *options, "-o", "trace", sys.executable, "train.py", cwd=tmp_path, env={"PYTHONPATH": path})
    process = only_process(tmp_path / "trace")
    stack = process.nodes[tables(process)["calls"].node[0]].python_stack
    assert [frame.function for frame in stack] == functions
    assert describe_frame(own_frame(stack)) == "train (train.py:3)"


def test_pauses_have_their_kind_line_and_length(jsirun, python, tmp_path):
    assert not run(jsirun, "-o", tmp_path, *python, PAUSES, "pause").stderr
    process = only_process(tmp_path)
    assert re.fullmatch(r"3\.\d+", process.properties.python)
    activities = tables(process)["activities"].query("node > 0")
    activities["line"] = [process.nodes[node].python_stack[0].line for node in activities.node]
    for comment, kind, label, least_ms in [
        ("collects", Activity.GC, "generation 2", 1),
        ("sleeps", Activity.BLOCKED, "sleep", 49),
        ("locks", Activity.BLOCKED, "lock", 49),
        ("selects", Activity.BLOCKED, "select", 49),
    ]:
        (found,) = activities[(activities.line == line_of(PAUSES, comment)) & (activities.kind == kind)].itertuples()
        assert found.text == label and found.busy_ns >= least_ms * MS
    waits = activities[activities.kind == Activity.GIL]
    assert waits.text[waits.busy_ns.idxmax()] == "t\N{LATIN SMALL LETTER O WITH DIAERESIS}kenizer"


def test_a_stuck_thread_has_its_stack_while_another_holds_the_interpreter(jsirun, python, tmp_path):
    with subprocess.Popen([jsirun, "-o", tmp_path, *python, PAUSES, "get_stuck"]) as job:
        stack, deadline = (), time.monotonic() + 30
        while len(stack) != 2 and time.monotonic() < deadline:
            time.sleep(0.1)
            statuses = [read_process(path).status for path in tmp_path.glob("*.gvt") if path.stat().st_size > 1000]
            stack = next((status.python_stack for status in statuses if status), ())
        job.kill()
    assert stack == (
        PythonFrame("get_stuck", str(PAUSES), line_of(PAUSES, "never gets the interpreter back")),
        PythonFrame("<module>", str(PAUSES), line_of(PAUSES, "runs")),
    )


def test_debuggers_profilers_and_forked_children_see_no_hook(jsirun, python, tmp_path):
    plain, traced = (run(*prefix, *python, PAUSES, "observe") for prefix in ([], [jsirun, "-o", tmp_path]))
    assert (traced.stdout, traced.stderr) == (plain.stdout, plain.stderr)
    first = min((read_process(path) for path in tmp_path.glob("*.gvt")), key=lambda found: found.properties.start_ns)
    assert {Activity.GC, Activity.BLOCKED} <= set(tables(first)["activities"].kind)


def test_without_hooks_python_is_left_alone(jsirun, tmp_path):
    script = "import gc, gvarp, time\nwith gvarp.region('r'): time.sleep(0.01); gc.collect()\nprint(gc.callbacks)"
    assert run(jsirun, "--no-python-hooks", "-o", tmp_path, sys.executable, "-c", script).stdout == "[]\n"
    process = only_process(tmp_path)
    assert len(tables(process)["calls"]) == 2 and not process.properties.python
    assert not any(node.python_stack for node in process.nodes.values())
    assert not {Activity.GC, Activity.BLOCKED} & set(tables(process)["activities"].kind)


def test_an_unknown_version_gets_one_warning(jsirun, tmp_path):
    (tmp_path / "future.c").write_text(
        'const char *Py_GetVersion(void) { return "3.99.0 (main)"; }\n'
        "__attribute__((weak)) void gvarp_region_begin(const char *, long), gvarp_region_end(void);\n"
        'int main(void) { gvarp_region_begin("r", 0); gvarp_region_end(); }\n'
    )
    run(*CC, "-rdynamic", "future.c", "-o", "future", cwd=tmp_path)
    (warning,) = run(jsirun, "-o", "trace", "./future", cwd=tmp_path).stderr.splitlines()
    assert "does not know Python 3.99" in warning
    assert len(tables(only_process(tmp_path / "trace"))["calls"]) == 2
