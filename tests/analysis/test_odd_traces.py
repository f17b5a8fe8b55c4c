"""Whatever valid trace it gets, the analysis ends with a result that makes sense, or with one clear error."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

from hypothesis import given, note, settings
from hypothesis import strategies as st

from gvarp.cli.main import main
from tests.analysis.odd_traces import write_odd_trace

NOTHING_TO_ANALYSE = (
    "holds no .gvt files",
    "No file of the trace can be read",
    "holds no call yet",
    "Nothing was intercepted",
)


def check(seed, folder):
    odd, printed = write_odd_trace(folder / "trace", seed), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        code = main(["analyze", "-i", f"{folder}/trace", "-o", f"{folder}/result", "--workers", "1", "--no-heatmap"])
    if code:
        assert any(words in printed.getvalue() for words in NOTHING_TO_ANALYSE), printed.getvalue()
        assert all(own & {"missing", "no calls", "cut", "killed", "hung", "capped"} for own in odd.values())
        return
    summary = json.loads((folder / "result/summary.json").read_text())
    assert summary["ranks"] == len(odd) and " nan" not in printed.getvalue().replace("cells are nan", "")
    assert 0 <= summary["job_lost_s"] <= summary["duration_s"] * 1.01
    for finding in summary["findings"]:
        assert set(finding["ranks"]) <= odd.keys() and finding["start_s"] <= finding["end_s"]
        assert 0 <= finding["job_lost_s"] <= summary["duration_s"] * 1.01
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        assert main(["compare", f"{folder}/result", f"{folder}/result"]) != 1


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_odd_but_valid_evidence(seed):
    note(f"seed {seed}")
    with tempfile.TemporaryDirectory() as folder:
        check(seed, Path(folder))
