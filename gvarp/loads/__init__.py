"""The disturbances of `gvarp inject`.

A load is a module here, listed in `LOADS`, with `prepare(workers) -> step`. Each of the `workers` processes calls
`prepare` once, ahead of time, and then `step` over and over. A step is short, so that the load ends on time.
"""

LOADS = {
    "cpu": "a busy loop, which takes about half the time of a core that a rank is using",
    "memory": "copies through a buffer larger than the caches, which take memory bandwidth from the other cores",
}
