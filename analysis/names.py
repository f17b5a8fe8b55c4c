"""Words for nodes, clusters and sets of ranks."""

import re
from collections.abc import Collection, Iterable, Sequence

from ..trace.format import Kind
from ..trace.symbols import demangle, describe, resolve
from .cluster import Clusters
from .job import Nodes
from .segments import Category
from .signatures import cluster_signatures
from .workloads import GEOMETRY, LATENCY_BYTES, METRIC_STEP, METRICS, UNMEASURED

# A static CUDA runtime and nvcc's launch stubs lie in the program's own file, so the tracer cannot skip them.
_CUDA_RUNTIME = re.compile(r"libcudart_static_|__device_stub_|(__)?cuda(Launch|Mem|Graph|Stream|Event|Device|Free)")


class Names:
    def __init__(self, nodes: Nodes, metrics: Sequence[str] = ()) -> None:
        self._nodes, self._metrics = nodes.all, metrics
        self._locations = resolve({frame for node in nodes.all for frame in node.stack})
        self._frames = {frame: describe(frame, location) for frame, location in self._locations.items()}

    def signatures(self, clusters: Clusters) -> list[str]:
        return cluster_signatures(clusters, self._nodes, self._locations)

    def name(self, index: int) -> str:
        node = self._nodes[index]
        if node.kind == Kind.REGION:
            return f"{'start' if node.name == 'region_begin' else 'end'} of region {node.detail}"
        return f"{node.name} of {demangle(node.detail)}" if node.detail else demangle(node.name)

    def site(self, index: int) -> str:
        stack = self._nodes[index].stack
        own = [frame for frame in stack if not _CUDA_RUNTIME.match(self._locations[frame].function)]
        return next((self._frames[frame] for frame in own or stack), "")

    def stack(self, index: int) -> str:
        return " < ".join(self._frames[frame] for frame in self._nodes[index].stack)

    def call(self, index: int) -> str:
        node = self._nodes[index]
        return f"{self.name(index)} at {self.site(index)}" if node.stack and not node.interpreted else self.name(index)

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
            parts += [f"{((1 << size - 1) - 1) * unit} to {((1 << size) - 1) * unit - 1} bytes"]
        if category == Category.COMM:
            parts += [f"{fields['transfers']} transfers"] if fields["transfers"] > 1 else []
            parts += [f"{fields['comm_shape'] // 2} members"] if fields["comm_shape"] else []
            parts += ["across hosts"] if fields["remote"] or fields["comm_shape"] % 2 else []
        parts += ["after the peer's wait began"] if fields.get("progressed") else []
        parts += [flag for flag in ("root", "overlapped", "concurrent") if fields.get(flag)]
        return ", ".join(parts)


def rank_list(ranks: Collection[int]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {number_list(ranks)}"


def number_list(numbers: Iterable[int], most: int = 8) -> str:
    """Such as '0-7, 12'."""
    ordered = sorted(set(numbers))
    runs: list[list[int]] = []
    for rank in ordered:
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    text = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in runs[:most])
    more = f" and {sum(last - first + 1 for first, last in runs[most:])} more" if len(runs) > most else ""
    return text + more
