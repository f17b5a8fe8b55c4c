"""Tells what the two inputs are, and compares them as such."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..analysis.output.result import RESULT_FORMAT
from ..errors import GvarpError, UsageError
from ..probe import FORMAT as PROBE_FORMAT
from ..probe import KIND as PROBE_KIND
from ..report.directory import SUMMARY
from ..report.json_file import read_json
from .metrics import Comparison
from .probes import Probe, compare_probes, read_probe
from .results import CLUSTERS, Run, compare_results, read_result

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
    with _unusable(path):
        if path.is_dir() and not (path / SUMMARY).exists():
            what = "is a trace; analyse it first, and" if any(path.glob("*.gvt")) else f"holds no {SUMMARY};"
            raise UsageError(f"{path} {what} {_WANTED}")
        file = path / SUMMARY if path.is_dir() else path.with_name(SUMMARY) if path.name == CLUSTERS else path
        content = read_json(file)
        if isinstance(content, dict) and content.get("kind") == PROBE_KIND:
            _check_format(file, content, PROBE_FORMAT)
            return read_probe(content)
        if isinstance(content, dict) and "coverage" in content:
            _check_format(file, content, RESULT_FORMAT)
            return read_result(content, file.parent)
        raise UsageError(f"{file} is neither a probe nor a result; {_WANTED}")


def _check_format(path: Path, content: dict[str, Any], known: int) -> None:
    if str(content["format"]) not in (str(known), f"{known}.0"):
        raise UsageError(f"{path} has format {content['format']!r:.20}, and this gvarp reads {known}; upgrade gvarp")


@contextmanager
def _unusable(path: Path) -> Iterator[None]:
    """Exit code 1 means a regression, so no fault of the input may end with it."""
    try:
        yield
    except GvarpError as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}; {_WANTED}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
        raise UsageError(f"{path} is damaged ({cause}); write or copy it again") from None
