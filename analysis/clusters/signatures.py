"""A name for each cluster that is the same in another run, and after a rebuild."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...trace.definitions import Frame, Node
from ...trace.symbols import Location
from ..segments.category import Category
from ..segments.workloads import METRICS
from .cluster import Clusters

# What a compiler appends to its copies of a function, before and after demangling.
_CLONE = re.compile(r"( \[clone [^]]*\]|\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)?)+$")
_LIBRARY_VERSION = re.compile(r"(?<=\.so)[.\d]*$")


def cluster_signatures(clusters: Clusters, nodes: Sequence[Node], locations: Mapping[Frame, Location]) -> list[str]:
    """Instruction counts are left out, as a rebuild changes them, so several clusters may share a signature."""
    sites, table = _sites(nodes, locations), clusters.table
    signatures = []
    for cluster in range(len(clusters)):
        workload = sorted((k, v) for k, v in clusters.fields(cluster).items() if v and k not in METRICS)
        ends = [sites[table[name][cluster]] for name in ("previous", "node")]
        text = ascii((Category(table["category"][cluster]).label, ends, workload))
        # The letter keeps a spreadsheet from reading a number.
        signatures.append("s" + hashlib.blake2b(text.encode(), digest_size=6).hexdigest())
    return signatures


def _sites(nodes: Sequence[Node], locations: Mapping[Frame, Location]) -> list[tuple[object, ...]]:
    """Such as 'the second of three MPI_Send in solve'. If their number changes, none matches the wrong one."""
    named, places = [], defaultdict(set)
    for node in nodes:
        stack = () if node.interpreted else node.stack  # an interpreter's frames say nothing of the program
        name = (node.name, node.detail, node.region, *(_function(frame, locations[frame]) for frame in stack))
        place = tuple(_place(frame, locations[frame]) for frame in stack)
        name += tuple(frame.function for frame in node.python_stack)
        place += tuple((os.path.basename(frame.file), frame.line) for frame in node.python_stack)
        named.append((name, place))
        places[name].add(place)
    order = {name: {place: index for index, place in enumerate(sorted(found))} for name, found in places.items()}
    return [(*name, order[name][place], len(order[name])) for name, place in named]


def _function(frame: Frame, location: Location) -> str:
    return _CLONE.sub("", location.function) or _LIBRARY_VERSION.sub("", os.path.basename(frame.path))


def _place(frame: Frame, location: Location) -> tuple[str, int]:
    """By line where that is known, since a compiler may reorder and copy calls."""
    return (os.path.basename(location.file), location.line) if location.line else ("", frame.offset)
