"""Gathers the keys of the whole job into clusters of fixed workload."""

from dataclasses import dataclass

import numpy as np

from ...trace.columns import Columns, Ints
from ...trace.format import Kind
from ..base.tables import any_row, combine, group, integer_sums, length, take
from ..read.job import Nodes
from ..segments.category import Category
from ..segments.workloads import FIELDS, METRICS, UNMEASURED
from .series import WORKLOAD_COLUMNS

# Counts that drift chain many 5% steps together. Time is scaled by the reference metric, which holds over about
# a factor of two (14 steps). Nothing scales by the added metrics, so their chains stay short.
_MAX_STEPS = (14, *[3] * (len(METRICS) - 1))
_MIN_SEGMENTS = 3  # near a step, for it to join two others


@dataclass
class Clusters:
    keys: Ints  # sorted
    cluster_of_key: Ints
    table: Columns  # per cluster: category, node, previous, count, amount, time_ns, and one of its keys' fields
    proven: np.ndarray  # more than a call site vouches for equal work
    remote: np.ndarray  # communication between hosts

    def __len__(self) -> int:
        return length(self.table)

    def of(self, keys: Ints) -> Ints:
        return self.cluster_of_key[np.searchsorted(self.keys, keys)]

    @property
    def has_geometry(self) -> np.ndarray:
        """Kernels whose grid is known."""
        return (self.table["category"] == Category.ACCL_CALC) & (self.field(Category.ACCL_CALC, "grid0") > 0)

    @property
    def summed(self) -> np.ndarray:
        """Those of a thinned trace's sums."""
        on_host = self.table["category"] == Category.CALC
        return np.where(on_host, self.field(Category.CALC, "size"), self.field(Category.ACCL_CALC, "size")) < 0

    def field(self, category: Category, name: str) -> Ints:
        """By cluster; meaningless for those of another category."""
        return _field(self.table, category, name)

    def is_io(self, nodes: Nodes) -> np.ndarray:
        return (self.table["category"] == Category.COMM) & (nodes.kind[self.table["node"]] == Kind.IO)

    def fields(self, cluster: int) -> dict[str, int]:
        names = FIELDS[Category(self.table["category"][cluster])]
        return {name: int(self.table[column][cluster]) for name, column in zip(names, WORKLOAD_COLUMNS, strict=False)}


def _field(workloads: Columns, category: Category, name: str) -> Ints:
    return workloads[WORKLOAD_COLUMNS[FIELDS[category].index(name)]]


def make_clusters(workloads: Columns, nodes: Nodes, metrics: int) -> Clusters:
    """`workloads` has a row per key, in key order."""
    for name in ("category", "node", "previous", *WORKLOAD_COLUMNS):
        workloads.setdefault(name, np.empty(0, np.int64))
    label = workloads["key"].copy()
    is_calc = workloads["category"] == Category.CALC
    measured = is_calc & (metrics > 0) & (_field(workloads, Category.CALC, METRICS[0]) != UNMEASURED)
    measured &= _field(workloads, Category.CALC, "size") >= 0  # sums have no steps of their counts
    if measured.any():
        label[measured] = _join_neighbours(take(workloads, measured), metrics)
    cluster, labels = group(label)
    example = any_row(cluster, len(labels))
    table = take(workloads, example)
    for name in ("count", "amount", "amount_carry", "time_ns"):
        table[name] = integer_sums(cluster, workloads[name], len(labels))

    stated = is_calc & (_field(workloads, Category.CALC, "size") > 0)
    has_parameters = np.array([node.parameters == "complete" for node in nodes.all])[workloads["node"]]
    has_bytes = np.isin(workloads["category"], (Category.COMM, Category.ACCL_MEMCPY))
    remote = (_field(table, Category.COMM, "remote") > 0) | (_field(table, Category.COMM, "comm_shape") % 2 == 1)
    proven = (measured | stated | has_parameters | has_bytes)[example]
    return Clusters(workloads["key"], cluster, table, proven, remote & (table["category"] == Category.COMM))


def _join_neighbours(workloads: Columns, metrics: int) -> Ints:
    """One label for the keys of an edge whose counts lie in adjacent steps, by density."""
    others = [_field(workloads, Category.CALC, name) for name in FIELDS[Category.CALC] if name not in METRICS]
    edge, edges = group(combine(workloads["node"], workloads["previous"], *others))
    steps = [_field(workloads, Category.CALC, name) for name in METRICS[:metrics]]
    if len(edges) == len(edge):
        return workloads["key"]
    from sklearn.cluster import DBSCAN  # takes most of a second to import

    points = np.column_stack([2 * edge, *steps])
    dbscan = DBSCAN(eps=1.5, min_samples=_MIN_SEGMENTS, metric="chebyshev")
    chain = dbscan.fit_predict(points, sample_weight=workloads["count"])
    chain = np.where(chain < 0, chain.max() + 1 + np.arange(len(chain)), chain)
    pieces = []
    for step, most in zip(steps, _MAX_STEPS, strict=False):
        lowest = np.full(chain.max() + 1, step.max())
        np.minimum.at(lowest, chain, step)
        pieces.append((step - lowest[chain]) // most)
    return combine(chain, *pieces)
