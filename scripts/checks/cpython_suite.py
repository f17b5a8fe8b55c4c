"""Runs CPython's own tests of threads, signals, fork and gc, untraced and traced: each must end the same way."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from common import build_tracer, verdict

from gvarp.trace.dump import tables
from gvarp.trace.files import read_process

SUITES = "test_threading test_thread test_threadsignals test_signal test_fork1 test_wait4 test_gc"
# Recording, and with it the hooks and the sampler, begins at the first traced call.
RUNNER = """
import ctypes, runpy
tracer = ctypes.CDLL(None)
if hasattr(tracer, "gvarp_region_begin"):
    tracer.gvarp_region_begin(b"tests", ctypes.c_int64(0))
runpy.run_module("test", run_name="__main__", alter_sys=True)
"""


def outcomes(command: list[object], report: Path) -> dict[str, str]:
    words = [*command, "-c", RUNNER, "--junit-xml", report, *SUITES.split()]
    subprocess.run(list(map(str, words)), cwd=report.parent, capture_output=True, timeout=1800)
    cases = ElementTree.parse(report).iter("testcase")
    ends = ("failure", "error", "skipped")
    return {case.attrib["name"]: next((part.tag for part in case if part.tag in ends), "passed") for case in cases}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the package `test`")
    python = parser.parse_args().python
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        untraced = outcomes([python], scratch / "untraced.xml")
        traced = outcomes([build_tracer(scratch), "-o", scratch / "trace", "--", python], scratch / "traced.xml")
        largest = max(scratch.glob("trace/*.gvt"), key=lambda path: path.stat().st_size)
        samples = len(tables(read_process(largest))["stack_samples"])
    differing = sorted({name for name, _ in untraced.items() ^ traced.items()})
    claim = f"{len(traced)} tests under {samples:,} samples, of which {differing} differ"
    return verdict({claim: traced and samples and not differing})


if __name__ == "__main__":
    sys.exit(main())
