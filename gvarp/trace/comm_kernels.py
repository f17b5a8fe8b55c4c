"""Which kernels communicate, by their names. The tracer reads the same list."""

import os
import re
from functools import lru_cache
from importlib import resources

from .definitions import Node
from .format import Kind

VARIABLE = "GVARP_COMM_KERNELS"
_LISTED = re.findall(r'COMM_KERNEL\("(\w+)"\)', resources.files("gvarp.trace").joinpath("comm_kernels.h").read_text())


@lru_cache(maxsize=1)
def _pattern(added: str) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, [*_LISTED, *added.replace(",", " ").split()])))


def is_comm_kernel(name: str) -> bool:
    return bool(_pattern(os.environ.get(VARIABLE, "")).search(name))


def classified(node: Node) -> Node:
    """The list may have grown since the trace was written."""
    return node._replace(kind=Kind.COMM_KERNEL) if node.kind == Kind.KERNEL and is_comm_kernel(node.name) else node
