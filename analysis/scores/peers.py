"""Each rank's usual pace against that of the ranks that do the same work."""

import numpy as np

from ..base.tables import Floats, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.modes import MODES
from ..clusters.owners import Owners
from ..read.job import Job
from ..segments.category import Category
from .modes_of_work import across_ranks, slot_of

_USUAL = 0.25  # of a rank's work is at least as fast as its usual pace, so a slowdown may hold most of a run


def shared_work_ns(cells: Cells, clusters: Clusters, job: Job, team: Team) -> Floats:
    """On worker 0: how long the work that a rank's peers do too takes at its own pace, and at theirs.

    The axes are those two paces, the category, whether equal work is proven, and the rank.
    """
    tables = []
    for group in job.own_groups:
        series, own = cells.of(group)
        if len(series["rank"]) if series else 0:
            pairs, owner = np.unique(slot_of(series, clusters) // MODES, return_inverse=True)
            table = Owners(own, owner, len(pairs), off_share=1).paces(_USUAL)
            table["rank"], table["cluster"] = np.divmod(pairs, len(clusters))
            tables.append(take(table, ~np.isnan(table["pace"]), ("rank", "cluster", "pace", "amount")))
    typical, peers = across_ranks(team, [(table["cluster"], table["pace"]) for table in tables], len(clusters))
    times_ns = np.zeros((2, len(Category), 2, len(job.own_ranks)))
    for table in tables:
        table = take(table, peers[table["cluster"]] > 1)
        cluster = table["cluster"]
        place = clusters.table["category"][cluster], 1 * clusters.proven[cluster], table["rank"] - job.own_ranks.start
        np.add.at(times_ns[0], place, table["amount"] * table["pace"])
        np.add.at(times_ns[1], place, table["amount"] * typical[cluster])
    return np.concatenate(team.collect(times_ns) or [times_ns], axis=-1)
