"""Parts a process that took a core for a short while from a longer contention, in which its time would be lost."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.ndimage import find_objects, label, uniform_filter1d

from ...trace.columns import Columns
from ...trace.definitions import Task
from ..base.spans import edges_of, without
from ..base.tables import Floats, length, sums, take
from ..detect.parameters import ALIKE, MINOR_NS, STEADY
from ..detect.terms import Term
from .contrast import Contrast
from .finding import Finding
from .scheduler import without_core

_SCAN_NS = 500_000_000  # the tracer looks for intruders a few times within this


def with_visitors(finding: Finding) -> list[Finding]:
    """The finding, and one for each while in which a process that it does not name was the largest intruder."""
    seen, found = finding.seen, [finding]
    if finding.cause.name != "cpu_contention" or not finding.cause.named:
        return found
    slots, tables = seen.run.slots, _by_name(seen)
    width = _SCAN_NS // slots.width_ns // 2 * 2 + 1
    taken_ns = {
        name: uniform_filter1d(sums(rows["slot"], rows["cpu_ns"], slots.bins), width) for name, rows in tables.items()
    }
    most_ns = np.max([np.full(slots.bins, STEADY * slots.width_ns), *taken_ns.values()], axis=0)
    for name in sorted(tables.keys() - finding.cause.named):
        for (part,) in find_objects(label(taken_ns[name] == most_ns)[0]):
            cost_ns = min(seen.run.path.terms_ns[Term.QUEUE][part].sum(), taken_ns[name][part].sum())
            if MINOR_NS <= cost_ns < finding.job_lost_ns:
                visit = _visit(seen, tables[name], part, float(cost_ns))
                if name in visit.cause.named:
                    found.append(visit)
                    finding.job_lost_ns -= visit.job_lost_ns
    return found


def _by_name(seen: Contrast) -> dict[str, Columns]:
    """The rows of the ledger's table of intruders."""
    table, rows = seen.rows("intruders"), defaultdict(list)
    for row, key in enumerate(
        zip(table["rank"].tolist(), table["task"].tolist(), strict=True) if length(table) else ()
    ):
        if isinstance(task := seen.run.book.facts.get(("task", *key)), Task):
            rows[task.name].append(row)
    return {name: take(table, np.array(own)) for name, own in rows.items()}


def _visit(seen: Contrast, rows: Columns, part: slice, cost_ns: float) -> Finding:
    """On the ranks whose cores the process took in these slots."""
    edges_ns = edges_of(seen.run.slots)
    spans = without(seen.episode.slow, edges_ns[[0, part.start, part.stop, -1]].reshape(2, 2))
    episode = replace(seen.episode, slow=spans, reach=spans, excess_ns=cost_ns, lost_ns=cost_ns)
    by_rank_ns: Floats = sums(
        rows["rank"], rows["cpu_ns"] * (rows["slot"] >= part.start) * (rows["slot"] < part.stop), 1
    )
    visit = Contrast(seen.run, episode).on(np.flatnonzero(ALIKE * by_rank_ns >= by_rank_ns.max()))
    return Finding(visit, Term.QUEUE, without_core(visit), cost_ns)
