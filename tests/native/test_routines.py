"""The C routines against plain Python, and under the sanitizers on chunks that only their checksum vouches for."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gvarp.analysis.base.tables import group, lookup
from gvarp.analysis.clusters.series import Series
from gvarp.analysis.read.job import Nodes
from gvarp.analysis.segments.category import Category
from gvarp.native import compiler
from tests.support import ROOT, need, run

KEYS = st.lists(st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1) | st.integers(0, 9).map(lambda n: n << 40))


@given(KEYS, KEYS)
def test_hashing_agrees_with_a_dict(keys, wanted):
    array, distinct = np.array(keys, np.int64), list(dict.fromkeys(keys))
    codes, uniques = group(array)
    assert uniques.tolist() == distinct and uniques[codes].tolist() == keys
    assert lookup(array, np.array(wanted + keys, np.int64)).tolist() == [
        keys.index(key) if key in keys else -1 for key in wanted + keys
    ]


@pytest.mark.parametrize("distinct", [4096, 4097, 20_000])
def test_more_keys_than_the_first_hash_table_holds(distinct):
    keys = np.tile(np.random.default_rng(1).permutation(distinct), 3)
    codes, uniques = group(keys)
    assert uniques.tolist() == keys[:distinct].tolist() and (uniques[codes] == keys).all()


def test_a_segment_is_compared_with_its_own_series_only():
    series, time_ns = np.arange(200) % 2, np.tile([1000, 50_000], 100)
    time_ns[[0, 101]] *= [2, 100]
    table = dict.fromkeys(("node", "previous", "start_ns", "from_ns"), 0 * series) | {"rank": series, "end_ns": time_ns}
    mode = Series(Nodes({})).label(table, Category.CALC).mode
    assert {row: mode[row] for row in np.flatnonzero(mode)} == {0: 1, 101: 3}


@pytest.fixture
def checkout(tmp_path):
    for name in ("gvarp", "analysis"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=shutil.ignore_patterns("built"))
    return tmp_path


def test_a_checkout_without_a_compiler_says_what_it_needs(checkout):
    env = os.environ | {"PYTHONPATH": str(checkout), "CC": "no-such-compiler", "XDG_CACHE_HOME": str(checkout)}
    command = [sys.executable, "-m", "gvarp", "analyze", "-i", ROOT / "tests/samples/format1"]
    done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "Install a C compiler" in done.stderr and "Traceback" not in done.stderr


def test_scrambled_chunks_stay_within_memory(checkout):
    runtime = run("cc", "-print-file-name=libasan.so").stdout.strip()
    need(os.path.isabs(runtime), "the compiler has no address sanitizer")
    compiler.build(
        checkout / "gvarp/native/built", ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    )
    env = {
        "PYTHONPATH": str(checkout),
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
    }
    done = run(sys.executable, ROOT / "tests/native/scramble.py", 60, cwd=checkout, env=env, timeout=300)
    skipped, read = map(int, done.stdout.split())
    assert skipped >= 10 and read >= 10
