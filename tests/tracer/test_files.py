"""Ordinary file calls as activities."""

import os
import shutil
import subprocess
import time

import pytest

from gvarp.trace.dump import tables
from gvarp.trace.files import read_process
from gvarp.trace.format import Activity
from tests.support import need, run
from tests.tracer.recorded import PROGRAMS

LATE_NS = 60_000_000


def totals(process):
    rows = tables(process)["activities"]
    rows["text"] = rows["text"].map(os.path.basename)
    return rows.groupby(["kind", "text"])[["busy_ns", "bytes"]].sum()


@pytest.mark.parametrize(
    "flags", [(), ("-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64")], ids=["plain", "fortified"]
)
def test_slow_calls_have_their_time_bytes_and_file(traced, program, flags):
    _, process = traced(program("files", *flags))
    found = totals(process)
    reads = [(Activity.FILE_READ, name) for name in ("read", "fscanf", "fgetwc")]
    writes = [(Activity.FILE_WRITE, name) for name in ("writev", "putc", "small writes")]
    assert (found.loc[[*reads, *writes, (Activity.FILE_OPEN, "open")], "busy_ns"] > LATE_NS / 3).all()
    assert found.loc[reads, "bytes"].tolist() == [6, 6, 6]
    assert found.loc[writes[0], "bytes"] == 1 << 17
    assert found.loc[Activity.FILE_READ].index.tolist() == ["fgetwc", "fscanf", "read"]
    assert b"secret" not in process.path.read_bytes()


def test_fortran_output(traced, jsirun, tmp_path):
    need(shutil.which("gfortran"), "gfortran is not installed")
    library = jsirun.parents[1] / "lib" / "libgvarp.so"
    run("gfortran", PROGRAMS / "files.f90", library, "-Wl,--allow-shlib-undefined", "-o", tmp_path / "files")
    _, process = traced(tmp_path / "files")
    assert totals(process).loc[(Activity.FILE_WRITE, "field.dat"), "bytes"] == 16 << 20


def test_the_status_shows_a_call_that_is_stuck_in_a_file(jsirun, program, tmp_path):
    os.mkfifo(tmp_path / "input")
    with subprocess.Popen([jsirun, "-o", "trace", program("files"), "input"], cwd=tmp_path):
        try:
            for _ in range(200):
                time.sleep(0.05)
                paths = [path for path in tmp_path.glob("trace/*.gvt") if b'"in_file":true' in path.read_bytes()]
                if paths:
                    break
            assert read_process(paths[0]).status.in_file
        finally:
            (tmp_path / "input").write_text("x")
    assert not read_process(paths[0]).status.in_file


def test_pipes_and_sockets_are_waits_with_a_line_and_many_files_are_their_directory(traced, program, tmp_path):
    _, process = traced(program("channels"))
    rows = tables(process)["activities"]
    waits = rows[rows["kind"] == Activity.BLOCKED]
    source = (PROGRAMS / "channels.c").read_text().splitlines()
    for label in ("full pipe", "socket"):
        wait = waits[waits["text"] == label].nlargest(1, "busy_ns").iloc[0]
        assert source[process.sites[process.nodes[wait["node"]].stack[0]].line - 1].endswith(f"/* {label} */")
    assert waits.loc[waits["text"] == "pipe", "node"].tolist() == [0]  # a signal handler must not look for its site
    written = rows[rows["kind"] == Activity.FILE_WRITE].groupby("text")["bytes"].sum() // 16384
    assert written.pop(f"{tmp_path}/samples/*") == 300 - 16
    assert written.pop(f"{tmp_path}/samples/wandb.key=***/ckpt.bin") == 1
    assert written.tolist() == [1] * 16
    assert b"hunter2" not in process.path.read_bytes()
