"""Words for clusters."""

from collections.abc import Sequence

from ...trace.format import Kind
from ..base.words import size_range
from ..read.job import Nodes
from ..read.names import Names
from ..segments.category import Category
from ..segments.summed import SUMMED
from ..segments.workloads import GEOMETRY, LATENCY_BYTES, METRIC_STEP, METRICS, UNMEASURED
from .cluster import Clusters
from .signatures import cluster_signatures


class ClusterNames(Names):
    def __init__(self, nodes: Nodes, metrics: Sequence[str] = (), quick: bool = False) -> None:
        super().__init__(nodes, quick)
        self._metrics, self._job_nodes = metrics, nodes

    def signatures(self, clusters: Clusters) -> list[str]:
        return cluster_signatures(clusters, self._job_nodes)

    def cluster_site(self, clusters: Clusters, cluster: int) -> str:
        node, previous = (int(clusters.table[name][cluster]) for name in ("node", "previous"))
        before, after = self._nodes[previous], self._nodes[node]
        if before.name == "region_begin" and after.name == "region_end":
            return f"region {before.detail}"
        text = f"{self.call(previous)} -> {self.call(node)}" if previous else self.call(node)
        region = before.region if previous else after.region
        return f"{text} in region {region}" if region else text

    def workload(self, clusters: Clusters, cluster: int) -> str:
        category, fields = Category(clusters.table["category"][cluster]), clusters.fields(cluster)
        kind, size = self._nodes[clusters.table["node"][cluster]].kind, fields["size"]
        if size < 0:
            return "summed" if size == SUMMED else f"summed, amounts {1 << SUMMED - size - 1} and more"
        parts = []
        if category == Category.CALC:
            parts += [f"work {1 << size - 1} to {(1 << size) - 1}" if size > 1 else "work 1"] if size else []
            steps = [(metric, fields[field]) for metric, field in zip(self._metrics, METRICS, strict=False)]
            parts += [f"{metric} about {METRIC_STEP**step - 1:.2g}" for metric, step in steps if step != UNMEASURED]
            parts += [f"arguments {fields['context'] & 0xFFFF:04x}"] if fields["context"] else []
        elif kind == Kind.KERNEL:
            parts += ["grid {}x{}x{}, block {}x{}x{}".format(*(fields[name] for name in GEOMETRY))]
            parts += [f"parameters {fields['parameters']:#x}"] if fields["parameters"] else []
        else:
            unit = LATENCY_BYTES[category]
            parts += [size_range(((1 << size - 1) - 1) * unit, ((1 << size) - 1) * unit)]
        if category == Category.COMM:
            parts += [f"{fields['transfers']} transfers"] if fields["transfers"] > 1 else []
            parts += [f"{fields['comm_shape'] // 2} members"] if fields["comm_shape"] else []
            parts += ["across hosts"] if fields["remote"] or fields["comm_shape"] % 2 else []
        parts += ["after the peer's wait began"] if fields.get("progressed") else []
        parts += [flag for flag in ("root", "overlapped", "concurrent") if fields.get(flag)]
        return ", ".join(parts)
