"""What a comparison of two runs needs of each signature: its usual time, the slowest rank's, and their noise."""

from collections.abc import Sequence

import numpy as np

from ...noise import spread
from ...trace.columns import Columns, Ints
from ..base.tables import Tally, changes, concat, length, take
from ..base.team import Team
from ..clusters.cells import Cells
from ..clusters.cluster import Clusters
from ..clusters.owners import MIN_SEGMENTS, Owners
from ..read.job import Job

_WINDOWS = 9  # their median passes over a disturbance of nearly half the run
_NOISE_SCALE = 1000  # noise is added up in whole thousandths
_MIN_SHARE = 0.5  # of the average rank's segments, for a rank to count as the slowest


def measure_paces(signatures: Sequence[str], cells: Cells, clusters: Clusters, job: Job, team: Team) -> Columns:
    """On worker 0, which gives each cluster's signature, a row per cluster; nan where there is no pace."""
    labels, code = np.unique(np.array(signatures, str), return_inverse=True)
    code, count = team.share((code, len(labels)))[0]
    tally = Tally(["signature"], ["ranks", "segments", "time_ns", "judged", "noise"])
    tables = [_per_rank(*cells.of(group), clusters, code, count) for group in job.own_groups]
    tables = [table for table in tables if length(table)]
    for table in tables:
        judged = table["segments"] * ~np.isnan(table["noise"])
        totals = {"ranks": np.ones(len(judged)), "segments": table["segments"], "judged": judged}
        totals["time_ns"] = table["pace_ns"] * table["segments"]
        totals["noise"] = np.nan_to_num(table["noise"]) * judged * _NOISE_SCALE
        tally.add({"signature": table["signature"]} | {k: np.rint(v).astype(np.int64) for k, v in totals.items()})
    total = _by_signature(team.add_up(tally), tally.totals, count)
    least = total["segments"] / total["ranks"] * _MIN_SHARE
    own = _slowest([take(table, table["segments"] >= least[table["signature"]]) for table in tables])
    slowest = _by_signature(_slowest(team.collect(own)), ("rank", "pace_ns", "noise"), count)
    if team.index:
        return {}
    with np.errstate(invalid="ignore"):
        columns = {
            "signature": labels.astype(object),
            "ranks": total["ranks"],
            "pace_ns": (total["time_ns"] / total["segments"]).round(1),
            "noise": (total["noise"] / total["judged"] / _NOISE_SCALE).round(4),
            "slowest_rank": slowest["rank"],
            "slowest_pace_ns": slowest["pace_ns"].round(1),
            "slowest_noise": slowest["noise"].round(4),
        }
    return take(columns, code)


def _by_signature(table: Columns, names: Sequence[str], count: int) -> Columns:
    result: Columns = {name: np.full(count, np.nan) for name in names}
    for name in names if length(table) else ():
        result[name][table["signature"]] = table[name]
    return result


def _per_rank(series: Columns, cells: Columns, clusters: Clusters, code: Ints, count: int) -> Columns:
    """Per rank and signature: the median and the spread of the mean segment time in consecutive windows."""
    if not length(series):
        return {}
    pair = series["rank"].astype(np.int64) * count + code[clusters.of(series["key"])]
    pairs, pair = np.unique(pair, return_inverse=True)
    counts, time_ns = Owners(cells, pair, len(pairs)).windows(_WINDOWS)
    segments, means_ns = np.rint(counts.sum(axis=1)), time_ns / np.where(counts > 0, counts, np.nan)
    pace_ns, noise = spread(means_ns)
    table = {"signature": pairs % count, "rank": pairs // count, "segments": segments}
    return take(table | {"pace_ns": pace_ns, "noise": noise}, segments >= MIN_SEGMENTS)


def _slowest(tables: Sequence[Columns]) -> Columns:
    table = concat(tables)
    if not length(table):
        return {}
    table = take(table, np.lexsort((table["rank"], -table["pace_ns"], table["signature"])))
    return take(table, changes(table["signature"]))
