"""The detail files, with every scored segment. Each worker writes a part per rank, and worker 0 joins them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..base.bins import Axis
from ..base.tables import changes, length
from ..scores.baselines import Baselines
from ..segments.category import Segments

_SMALLEST = 0.0001


def write_detail_parts(
    directory: Path, blocks: Iterable[tuple[int, Segments]], baselines: Baselines, axis: Axis
) -> None:
    import pandas as pd  # slow, and workers need it for nothing else

    for group, segments in blocks:
        for category, table in segments.items():
            if not length(table):
                continue
            value = baselines.of(group, table)["pace"] * table["amount"] / table["time_ns"]
            rows = np.lexsort((table["start_ns"], table["rank"]))
            rows = rows[~np.isnan(value[rows])]
            for own in filter(len, np.split(rows, np.flatnonzero(changes(table["rank"][rows])))):
                triples = {name: table[name][own] - axis.start_ns for name in ("start_ns", "end_ns")}
                triples["value"] = np.clip(value[own], _SMALLEST, 1).round(4)
                text = pd.DataFrame(triples).to_csv(header=False, index=False, lineterminator=",")
                with open(directory / f"{category.label}.{table['rank'][own[0]]}.part", "a") as part:
                    part.write("," + text[:-1])


def join_detail_parts(directory: Path, category: str, ranks: int) -> None:
    with open(directory / f"{category}.csv", "wb") as whole:
        for rank in range(ranks):
            whole.write(str(rank).encode())
            path = directory / f"{category}.{rank}.part"
            if path.exists():
                with open(path, "rb") as part:
                    shutil.copyfileobj(part, whole)
                path.unlink()
            whole.write(b"\n")
