"""What the long checks share. They run from a checkout with the development tools installed, as the tests do."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tests.mpi_family import FAMILIES, Mpi, find_mpi  # noqa: E402
from tests.support import run  # noqa: E402

__all__ = ["FAMILIES", "ROOT", "build_tracer", "require_mpi", "run", "verdict"]


def build_tracer(scratch: Path) -> Path:
    """jsirun, in a build that nothing replaces while the check runs. GVARP_BUILD_DIR names another."""
    if build := os.environ.get("GVARP_BUILD_DIR"):
        return Path(build).resolve() / "bin" / "jsirun"
    run("make", "-C", ROOT / "tracer", f"BUILD={scratch / 'build'}", timeout=900)
    return scratch / "build" / "bin" / "jsirun"


def require_mpi(family: str, scratch: Path) -> Mpi:
    (scratch / family).mkdir()
    return find_mpi(family, scratch / family) or sys.exit(f"{family} is not installed.")


def verdict(checks: dict[str, object]) -> int:
    """Prints each check, and returns the exit code."""
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}", flush=True)
    return 0 if all(checks.values()) else 1
