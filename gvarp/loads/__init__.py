"""The disturbances of `gvarp inject`.

A load is a module here, listed in `LOADS`, with `prepare(setting) -> step`. Each worker process calls `prepare` once,
ahead of time, and then `step` over and over. A step is short, so that the load ends on time.
"""

from typing import NamedTuple

LOADS = {
    "cpu": "a busy loop, which takes about half the time of a core that a rank is using",
    "memory": "copies through a buffer larger than the caches, which take memory bandwidth from the other cores",
    "gpu-compute": "kernels that fill a GPU, which take turns with a rank's",
    "gpu-copy": "copies to and from a GPU, which take its link from a rank's",
}


class Setting(NamedTuple):
    workers: int
    device: int  # among the GPUs that this process sees
