"""Tells what the two inputs are, and compares them as such."""

from pathlib import Path

from ..errors import UsageError
from ..probe import FORMAT as PROBE_FORMAT
from ..probe import KIND as PROBE_KIND
from ..report.directory import SUMMARY
from ..report.json_file import read_json
from ..report.stored import RESULT_FORMATS, check_format, is_summary, reading
from .metrics import Comparison
from .probes import Probe, compare_probes, read_probe
from .results import compare_results
from .runs import CLUSTERS, Run, read_result

_WANTED = "give two files of `gvarp probe -o`, or two result directories of `gvarp analyze`"


def compare(old_path: Path, new_path: Path) -> Comparison:
    old, new = _read(old_path), _read(new_path)
    if isinstance(old, Probe) and isinstance(new, Probe):
        comparison = compare_probes(old, new)
    elif isinstance(old, Run) and isinstance(new, Run):
        comparison = compare_results(old, new)
    else:
        probe, result = (old_path, new_path) if isinstance(old, Probe) else (new_path, old_path)
        raise UsageError(f"{probe} is a probe and {result} an analysis result; {_WANTED}")
    if not any(metric.old.usable and metric.new.usable for metric in comparison.metrics):
        raise UsageError(f"all that {old_path} and {new_path} share is zero or NaN in one of them; measure again")
    return comparison


def _read(path: Path) -> Probe | Run:
    with reading(path):  # exit code 1 means a regression, so no fault of the input may end with it
        if path.is_dir() and not (path / SUMMARY).exists():
            what = "is a trace; analyse it first, and" if any(path.glob("*.gvt")) else f"holds no {SUMMARY};"
            raise UsageError(f"{path} {what} {_WANTED}")
        file = path / SUMMARY if path.is_dir() else path.with_name(SUMMARY) if path.name == CLUSTERS else path
        content = read_json(file)
        if isinstance(content, dict) and content.get("kind") == PROBE_KIND:
            check_format(file, content, [PROBE_FORMAT])
            return read_probe(content)
        if is_summary(content):
            check_format(file, content, RESULT_FORMATS)
            return read_result(content, file.parent)
        raise UsageError(f"{file} is neither a probe nor a result; {_WANTED}")
