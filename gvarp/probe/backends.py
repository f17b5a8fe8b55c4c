"""Groups of ranks and their collectives, through mpi4py or torch.distributed. The root is a group's first member."""

import re
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .collectives import Buffers
from .devices import Cpu

NEVER = timedelta(days=2)  # PyTorch's own time limits would fire on every rank, in place of the watchdog's one


class Call(NamedTuple):
    run: Callable[[], object]
    refill: Callable[[], object] = lambda: None  # before each run, for a call that overwrites its input


class Unsupported(Exception):
    """The backend lacks a collective."""


class Group:
    """A process that is alone; the backends add peers."""

    backend, rank, size, memory = "none", 0, 1, Cpu()

    def maximum(self, values: Sequence[float]) -> np.ndarray:
        return np.array(values, np.float64)

    def share(self, value: Any) -> list[Any]:
        return [value]

    def collect(self, value: Any) -> list[Any]:
        """Every member's value on the root."""
        return [value]

    def barrier(self) -> None:
        pass

    def split(self, groups: list[list[int]]) -> "Group":
        """All ranks call it; each is in one of the groups, and gets that."""
        return self

    def call(self, task: str, buffers: Buffers) -> Call:
        raise Unsupported

    def environment(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        pass


class MpiGroup(Group):
    backend = "mpi"

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self._mpi, self._comm, self.rank, self.size = MPI, comm, comm.rank, comm.size

    def maximum(self, values: Sequence[float]) -> np.ndarray:
        result = np.array(values, np.float64)
        self._comm.Allreduce(self._mpi.IN_PLACE, result, self._mpi.MAX)
        return result

    def share(self, value: Any) -> list[Any]:
        return list(self._comm.allgather(value))

    def collect(self, value: Any) -> list[Any]:
        return self._comm.gather(value) or []

    def barrier(self) -> None:
        self._comm.Barrier()

    def split(self, groups: list[list[int]]) -> Group:
        return MpiGroup(self._comm.Split(next(i for i, ranks in enumerate(groups) if self.rank in ranks), self.rank))

    def call(self, task: str, buffers: Buffers) -> Call:
        comm, send, receive = self._comm, buffers.send, buffers.receive
        if task == "barrier":
            return Call(comm.Barrier)
        if task == "broadcast":
            if self.rank == 0:
                return Call(partial(comm.Bcast, receive), partial(np.copyto, receive, send))
            return Call(partial(comm.Bcast, receive))
        if task == "alltoall_list":
            counts = [send.shape[1]] * self.size
            return Call(partial(comm.Alltoallv, [send, counts], [receive, counts]))
        method = "Reduce_scatter_block" if task == "reduce_scatter" else task.capitalize()
        return Call(partial(getattr(comm, method), send, receive))

    def environment(self) -> dict[str, str]:
        import mpi4py

        library = " ".join(re.split(r"[,\n\0]", self._mpi.Get_library_version().strip())[0].split())
        return {"mpi": library, "mpi4py": mpi4py.__version__}


class TorchGroup(Group):
    def __init__(self, backend: str, memory: Cpu, ranks: Sequence[int], handle: Any = None) -> None:
        import torch.distributed

        self._torch, self._dist, self._handle, self._root = torch, torch.distributed, handle, ranks[0]
        self.backend, self.memory = backend, memory
        self.rank, self.size = ranks.index(torch.distributed.get_rank()), len(ranks)
        self._token = torch.as_tensor(memory.upload(np.zeros(1, np.float32)))

    def maximum(self, values: Sequence[float]) -> np.ndarray:
        result = self._torch.as_tensor(self.memory.upload(np.array(values, np.float64)))
        self._dist.all_reduce(result, self._dist.ReduceOp.MAX, self._handle)
        return self.memory.download(result)

    def share(self, value: Any) -> list[Any]:
        values = [None] * self.size
        self._dist.all_gather_object(values, value, self._handle)
        return values

    def collect(self, value: Any) -> list[Any]:
        values = None if self.rank else [None] * self.size
        self._dist.gather_object(value, values, self._root, self._handle)
        return values or []

    def barrier(self) -> None:
        if self.backend == "nccl":  # which has none; PyTorch does the same, after guessing the device
            self._dist.all_reduce(self._token, group=self._handle)
            self.memory.wait()
        else:
            self._dist.barrier(self._handle)

    def split(self, groups: list[list[int]]) -> Group:
        handles = [self._dist.new_group(ranks, NEVER, self.backend) for ranks in groups]
        own = next(i for i, ranks in enumerate(groups) if self._dist.get_rank() in ranks)
        return TorchGroup(self.backend, self.memory, groups[own], handles[own])

    def call(self, task: str, buffers: Buffers) -> Call:
        dist, root, is_root = self._dist, self._root, self.rank == 0
        send, receive = self._torch.as_tensor(buffers.send), self._torch.as_tensor(buffers.receive)
        if task == "barrier":
            return Call(self.barrier)
        calls: dict[str, Callable[[], tuple[Any, ...]]] = {
            "allreduce": lambda: (dist.all_reduce, receive),
            "allgather": lambda: (dist.all_gather_into_tensor, receive.view(-1), send[0]),
            "reduce_scatter": lambda: (dist.reduce_scatter_tensor, receive[0], send.view(-1)),
            "alltoall": lambda: (dist.all_to_all_single, receive, send),
            "alltoall_list": lambda: (dist.all_to_all, list(receive), list(send)),
            "broadcast": lambda: (dist.broadcast, receive, root),
            "reduce": lambda: (dist.reduce, receive, root),
            "gather": lambda: (dist.gather, send[0], list(receive) if is_root else None, root),
            "scatter": lambda: (dist.scatter, receive[0], list(send) if is_root else None, root),
        }
        function, *arguments = calls[task]()
        bound = partial(function, *arguments, group=self._handle)

        def run() -> None:
            try:
                bound()
            except RuntimeError as error:
                if re.search(r"(does not|doesn't) support|not (supported|implemented)", str(error)):
                    raise Unsupported from error
                raise

        if task in ("allreduce", "reduce") or (task == "broadcast" and is_root):
            return Call(run, partial(receive.copy_, send))
        return Call(run)

    def environment(self) -> dict[str, str]:
        versions = {"torch": str(self._torch.__version__)}
        if self.backend == "nccl":
            versions["nccl"] = ".".join(map(str, self._torch.cuda.nccl.version()))
        return versions

    def close(self) -> None:
        if self._dist.is_initialized():
            self._dist.destroy_process_group()


def start_torch(rank: int, size: int, store: Any = None) -> Group:
    """All ranks over Gloo; without a store, they meet at MASTER_ADDR and MASTER_PORT."""
    import torch.distributed

    torch.set_num_threads(1)
    # Newer versions rename collectives that older ones have under no other name, and each rank would say so.
    warnings.filterwarnings("ignore", category=FutureWarning, message=".*torch.distributed")
    torch.distributed.init_process_group("gloo", rank=rank, world_size=size, store=store, timeout=NEVER)
    return TorchGroup("gloo", Cpu(), range(size))
