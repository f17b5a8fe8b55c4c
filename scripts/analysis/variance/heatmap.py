#!/usr/bin/env python3
"""`gvarp heatmap` under the path that existing plotting scripts call."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # So that it runs from a checkout in which gvarp is not installed.
    sys.path.append(str(Path(__file__).resolve().parents[3]))
    from gvarp.cli.main import run_command

    sys.exit(run_command("heatmap", sys.argv[1:], prog="heatmap.py"))
