"""Every reader of text takes UTF-8, and names the cause when it gets another encoding."""

import pytest

from gvarp.errors import GvarpError
from gvarp.text import read_text
from tests.support import gvarp_cli, run

OTHERS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_read_with_or_without_a_mark(tmp_path, encoding):
    (tmp_path / "file").write_text("é😀\n", encoding)
    assert read_text(tmp_path / "file") == "é😀\n"


@pytest.mark.parametrize(("encoding", "line"), [*((other, 1) for other in OTHERS), ("cp1252", 2)])
def test_another_encoding_is_named_with_its_line(tmp_path, encoding, line):
    (tmp_path / "file").write_text("rank\ncafé\n" if line == 2 else "rank\n", encoding)
    with pytest.raises(GvarpError, match=f"line {line}, is not UTF-8.*Save it as YAML in UTF-8"):
        read_text(tmp_path / "file", "YAML")


@pytest.mark.parametrize(
    ("command", "text"), [("kernels", ".version 7.0\n.entry k() { ret; }\n"), ("import", '{"traceEvents": []}')]
)
def test_streamed_files_in_utf16_are_told_the_cause(tmp_path, command, text):
    (tmp_path / "file").write_text(text, "utf-16")
    done = gvarp_cli(command, tmp_path / "file", "-o", tmp_path / "out", check=False)
    assert done.returncode == 1 and "UTF-8" in done.stderr


@pytest.mark.parametrize("encoding", OTHERS)
def test_jsirun_names_the_encoding_of_a_parameter_file(jsirun, tmp_path, encoding):
    (tmp_path / "file").write_text('{"kernels": []}', encoding)
    done = run(jsirun, "--kernel-params", "file", "true", cwd=tmp_path, check=False)
    assert done.returncode == 1 and "not UTF-8" in done.stderr
