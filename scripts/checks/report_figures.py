"""Analyses every stored run below some folders: each page must show its summary's figures, and those must agree."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import verdict

import gvarp
from gvarp.report.html import write_report
from tests.report.agreement import disagreements
from tests.support import unpacked


def check(run: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        result = gvarp.open_trace(unpacked(run, Path(folder)) if any(run.glob("*.gvt.xz")) else run).analyze()
        write_report(page, result, heatmaps=False)
        return disagreements(page.read_text(encoding="utf-8"), result.summary)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each run is a folder of .gvt or .gvt.xz files")
    runs = sorted({file.parent for folder in parser.parse_args().folders for file in folder.rglob("*.gvt*")})
    failed = 0
    for run in runs:
        found = check(run)
        failed += verdict({"\n         ".join([str(run), *found]): not found})
    return verdict({f"{len(runs) - failed} of {len(runs)} runs agree": runs and not failed})


if __name__ == "__main__":
    sys.exit(main())
