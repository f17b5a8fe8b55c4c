"""What profiles say about NCCL's, RCCL's and Gloo's operations."""

from functools import lru_cache
from typing import NamedTuple

# The first that fits counts, so the longer names come first.
_OPERATIONS = [
    *("AllReduce", "AllGather", "AllToAll", "ReduceScatter", "SendRecv"),
    *("Broadcast", "Barrier", "Reduce", "Gather", "Scatter", "Send", "Recv"),
]

# Operations in which every member of the communicator takes part.
COLLECTIVES = frozenset(_OPERATIONS) - {"SendRecv", "Send", "Recv"}


class Transfer(NamedTuple):
    """As far as the profile tells."""

    operation: str = ""
    bytes: int = 0
    group: str = ""  # the process group's name
    members: str = ""  # its ranks as PyTorch prints them, which may be shortened
    size: int = 0
    peer: int = -1
    sequence: int = 0


@lru_cache(maxsize=1 << 12)
def operation_in(name: str) -> str:
    """AllGather for `nccl:_all_gather_base`, `allgather_coalesced` and `ncclDevKernel_AllGather_RING_LL`."""
    letters = name.partition("(")[0].replace("_", "").lower().replace("crossdevicereduce", "allreduce")  # vLLM's
    return next((operation for operation in _OPERATIONS if operation.lower() in letters), "")
