"""Which kernels communicate, by their names. The tracer reads the same list."""

import os
import re
from functools import lru_cache
from importlib import resources

VARIABLE = "GVARP_COMM_KERNELS"
_LISTED = re.findall(r'COMM_KERNEL\("(\w+)"\)', resources.files("gvarp.trace").joinpath("comm_kernels.h").read_text())


@lru_cache(maxsize=1)
def _pattern(added: str) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, [*_LISTED, *added.replace(",", " ").split()])))


def is_comm_kernel(name: str) -> bool:
    return bool(_pattern(os.environ.get(VARIABLE, "")).search(name))
