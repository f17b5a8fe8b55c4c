"""The time per step: steps.csv."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

COLUMNS = {"step": "%d", "count": "%d", "start_s": "%.6f", "duration_s": "%.9g", "expected_s": "%.9g"}


def write_steps(path: Path, steps: Mapping[str, np.ndarray]) -> None:
    table = np.column_stack([steps[name] for name in COLUMNS])
    np.savetxt(path, table, fmt=list(COLUMNS.values()), delimiter=",", header=",".join(COLUMNS), comments="")
