"""Sums over time are exact, so a grid that widens as a run goes on ends as one that was wide from the start."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gvarp.analysis.base.bins import Axis
from gvarp.analysis.base.scratch import Scratch
from gvarp.analysis.clusters.cells import Cells, CellSums
from gvarp.analysis.read.job import Nodes
from gvarp.analysis.scores.ledger import Ledger
from gvarp.analysis.segments.category import Category

INTERVALS = st.lists(
    st.tuples(st.integers(-900, 9000), st.integers(1, 7000), st.integers(0, 7000)), min_size=1, max_size=20
)


def cells_of(intervals, widths_ns):
    """The intervals come in as many tiles as there are widths."""
    sums = CellSums(Nodes({}), Scratch())
    for part, width_ns in zip(np.array_split(np.array(intervals), len(widths_ns)), widths_ns, strict=True):
        start_ns, length_ns, off_ns = part.T
        table = dict.fromkeys(("rank", "node", "previous"), 0 * start_ns) | {"off_ns": off_ns}
        table |= {"start_ns": start_ns, "from_ns": start_ns, "end_ns": start_ns + length_ns}
        sums.add(0, Category.ACCL_MEMCPY, table, [Axis(0, 16_000, width_ns)])
    return {name: column.tolist() for name, column in Cells(sums, 0, Axis(0, 16_000, 1000)).of(0)[1].items()}


@given(INTERVALS)
def test_cells_get_exactly_their_overlap_however_they_were_widened(intervals):
    cells = cells_of(intervals, [1000])
    assert cells_of(intervals, [125, 500]) == cells
    start_ns, length_ns, _ = np.array(intervals).T
    edges_ns = np.arange(17)[:, None] * 1000
    overlap_ns = np.minimum(edges_ns[1:], start_ns + length_ns) - np.maximum(edges_ns[:-1], start_ns)
    assert np.bincount(cells["bin"], cells["time_ns"], 16).tolist() == overlap_ns.clip(0).sum(axis=1).tolist()


@given(INTERVALS)
def test_a_widened_ledger_equals_a_wide_one(intervals):
    start_ns, length_ns, amounts = np.array(intervals).T
    fine, wide = (Ledger(Axis(0, 65 * width_ns, width_ns), range(1)) for width_ns in (250, 1000))
    for ledger in (fine, wide):
        ledger.book("term", 0 * start_ns, start_ns, start_ns + length_ns, amounts + 1)
        ledger.keep_largest("level", 0 * start_ns, start_ns, amounts + 1)
    fine.widen(1000)
    assert fine.slots == wide.slots
    assert (fine.sums["term"] == wide.sums["term"]).all() and (fine.largest["level"] == wide.largest["level"]).all()
