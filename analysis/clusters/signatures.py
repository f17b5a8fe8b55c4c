"""A name for each cluster that is the same in another run, after a rebuild, and on any machine that analyses.

It is made only of what the trace itself holds, as the binaries and debug files at hand differ between machines.
"""

import hashlib
import os
import re
from collections import defaultdict

from ...trace.definitions import Frame, Location
from ..read.job import Nodes
from ..segments.category import Category
from ..segments.workloads import METRICS
from .cluster import Clusters

# What a compiler appends to its copies of a function.
_CLONE = re.compile(r"(\.(constprop|isra|part|cold|lto_priv|llvm)(\.\d+)?)+$")
_LIBRARY_VERSION = re.compile(r"(-[0-9a-f]{8})?\.so[.\d]*$")
# These start programs and threads, and run parallel regions. Their frames change with the system's version.
_RUNTIME = re.compile(
    r"(ld-(linux|musl)[-\w]*|lib(c|pthread|dl|rt|m|gcc_s|stdc\+\+|c\+\+|gfortran|[gi]?omp5?))(-[.\d]+)?"
)


def cluster_signatures(clusters: Clusters, nodes: Nodes) -> list[str]:
    """Instruction counts are left out, as a rebuild changes them, so several clusters may share a signature."""
    sites, table = _sites(nodes), clusters.table
    signatures = []
    for cluster in range(len(clusters)):
        workload = sorted((k, v) for k, v in clusters.fields(cluster).items() if v and k not in METRICS)
        ends = [sites[table[name][cluster]] for name in ("previous", "node")]
        text = ascii((Category(table["category"][cluster]).label, ends, workload))
        # The letter keeps a spreadsheet from reading a number.
        signatures.append("s" + hashlib.blake2b(text.encode(), digest_size=6).hexdigest())
    return signatures


def _sites(nodes: Nodes) -> list[tuple[object, ...]]:
    """Such as 'the second of three MPI_Send in solve'. If their number changes, none matches the wrong one."""
    recorded = {_address(frame): location for frame, location in nodes.sites.items()}
    named, places = [], defaultdict(set)
    for node in nodes.all:
        stack = () if node.interpreted else node.stack  # an interpreter's frames say nothing of the program
        own = [(f, recorded.get(_address(f), Location())) for f in stack if not _RUNTIME.fullmatch(_module(f))]
        name = (node.name, node.detail, node.region, *(_CLONE.sub("", at.function) or _module(f) for f, at in own))
        place = tuple(_place(frame, location) for frame, location in own)
        name += tuple(frame.function for frame in node.python_stack)
        place += tuple((os.path.basename(frame.file), frame.line) for frame in node.python_stack)
        named.append((name, place))
        places[name].add(place)
    order = {name: {place: index for index, place in enumerate(sorted(found))} for name, found in places.items()}
    return [(*name, order[name][place], len(order[name])) for name, place in named]


def _address(frame: Frame) -> tuple[str, int]:
    """Hosts may have one binary at different paths."""
    return frame.build_id or frame.path, frame.offset


def _module(frame: Frame) -> str:
    return _LIBRARY_VERSION.sub("", os.path.basename(frame.path))


def _place(frame: Frame, location: Location) -> tuple[str, int]:
    """By line where that is known, since a compiler may reorder and copy calls."""
    return (os.path.basename(location.file), location.line) if location.line else ("", frame.offset)
