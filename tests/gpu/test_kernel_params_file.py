"""jsirun reads the --kernel-params file before the program starts."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import run

GOOD = {"kernels": [{"name": "k", "critical": [{"param": 0, "offset": 8, "size": 4}], "data_dependent": False}]}
TEXT = json.dumps(GOOD, indent=1)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def start(jsirun, folder, content):
    if content is not None:
        (folder / "k.json").write_bytes(content)
    return run(jsirun, "--kernel-params", "k.json", "echo", "ran", cwd=folder, check=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_is_read_however_it_was_saved(jsirun, tmp_path, encoding):
    done = start(jsirun, tmp_path, TEXT.replace("\n", "\r\n").replace('"k"', '"é😀"').encode(encoding))
    assert (done.returncode, done.stdout) == (0, "ran\n")


@settings(max_examples=20)
@given(extra=VALUES, escaped=st.booleans())
def test_unknown_keys_may_hold_any_json(jsirun, tmp_path_factory, extra, escaped):
    content = json.dumps({"a": extra, "kernels": [{"b": extra, **GOOD["kernels"][0]}]}, ensure_ascii=escaped)
    assert start(jsirun, tmp_path_factory.mktemp("extra"), content.encode()).stdout == "ran\n"


@given(length=st.integers(1, len(TEXT) - 1))
def test_a_cut_file_is_refused(jsirun, tmp_path_factory, length):
    assert start(jsirun, tmp_path_factory.mktemp("cut"), TEXT[:length].encode()).returncode == 1


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "it is empty"),
        ("react  param 3", "expected an object by line 1, column 1"),
        ("{}", 'a "kernels" list'),
        (TEXT.replace('"param": 0', '"param": -1'), "a small whole number by line 7, column 15"),
        (TEXT.replace('"offset": 8', '"offset": 99999999999999999999'), "a small whole number"),
        (TEXT.replace('"size": 4', '"size": 0'), '"size" above 0'),
        (TEXT.replace('"name"', '"title"'), '"name"'),
        (TEXT.replace("false", '"no"'), "true or false"),
        (TEXT + TEXT, "the end of the file"),
        ('{"a": ' + "[" * 100_000, "less nesting"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_one_error_and_nothing_runs(jsirun, tmp_path, text, problem):
    done = start(jsirun, tmp_path, text.encode())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert problem in done.stderr and "gvarp kernels --json" in done.stderr
    assert not (tmp_path / "measurement").exists()


def test_a_pipe_is_refused_without_waiting(jsirun, tmp_path):
    os.mkfifo(tmp_path / "k.json")
    assert "not a regular file" in start(jsirun, tmp_path, None).stderr
