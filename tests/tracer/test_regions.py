"""gvarp.region, traced and untraced."""

import sys

import pytest

from tests.support import run
from tests.tracer.recorded import only_process, region_tables


@pytest.fixture
def traced_python(jsirun, tmp_path):
    def trace(script):
        done = run(jsirun, "-o", tmp_path, sys.executable, "-c", f"from gvarp import region\n{script}")
        return region_tables(only_process(tmp_path))["calls"], done.stderr

    return trace


def test_nesting_and_work(traced_python):
    calls, said = traced_python("""
with region("outer", work=7):
    with region("inherits"):
        pass
    with region("own", work=2**63 - 1):
        pass
with region("later"):
    pass
""")
    # A row's work is that of the gap before the call.
    assert calls[["name", "detail", "region", "work"]].to_numpy().tolist() == [
        ["region_begin", "outer", "outer", 0],
        ["region_begin", "inherits", "inherits", 7],
        ["region_end", "inherits", "outer", 7],
        ["region_begin", "own", "own", 7],
        ["region_end", "own", "outer", 2**63 - 1],
        ["region_end", "outer", "", 7],
        ["region_begin", "later", "later", 0],
        ["region_end", "later", "", 0],
    ]
    assert not said


def test_a_decorator_recurses_and_lets_exceptions_through(traced_python):
    calls, _ = traced_python("""
@region("f")
def f(n):
    return f(n - 1) if n else 1 / 0
try:
    f(2)
except ZeroDivisionError:
    assert f.__name__ == "f"
else:
    raise SystemExit(1)
""")
    assert list(calls["name"]) == 3 * ["region_begin"] + 3 * ["region_end"]


def test_names_stay_text(traced_python):
    names = ['a "b" \\ \n\t', "流体 $x$", "", "x" * 5000, "\udcff", "a\0b"]
    calls, _ = traced_python(f"for name in {names!a}:\n with region(name): pass")
    assert list(calls["detail"][::2]) == [*names[:3], "x" * 4096, "?", "a?b"]


def test_too_deep_and_too_many_are_said_once(traced_python):
    calls, said = traced_python("""
f = region("deep")(lambda n: n and f(n - 1))
f(100), f(100)
for i in range(4200):
    with region(f"step {i}"): pass
""")
    counts = calls["detail"].value_counts()
    assert (counts["deep"], counts["(other regions)"]) == (2 * 2 * 64, 2 * (4201 - 4096))
    assert (said.count("nest over 64 deep"), said.count("over 4096 region names"), said.count("\n")) == (1, 1, 2)


def test_untraced_it_loads_and_writes_nothing(tmp_path):
    script = """
import sys, gvarp
with gvarp.region("step", work=3):
    print(gvarp.region("f")(abs)(-4), {"cffi", "numpy", "pandas"} & set(sys.modules))
"""
    done = run(sys.executable, "-c", script, cwd=tmp_path)
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("4 set()\n", "", [])


def test_without_cffi_the_program_runs_and_is_told(jsirun, tmp_path):
    script = "import sys; sys.modules['cffi'] = None\nimport gvarp\nwith gvarp.region('r'): print('ran')"
    done = run(jsirun, "-o", tmp_path, sys.executable, "-c", script)
    assert (done.stdout, done.stderr.count("regions are not recorded")) == ("ran\n", 1)
