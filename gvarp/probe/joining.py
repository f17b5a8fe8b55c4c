"""How the ranks find each other under each launcher, and which of them form groups."""

import importlib.util
import os
import socket
from collections import defaultdict
from collections.abc import Sequence

from ..errors import GvarpError
from ..launch import launched_as, mpi_world
from .backends import NEVER, Group, MpiGroup, TorchGroup, start_torch
from .devices import Cpu
from .plan import GROUPS


def place_in_job() -> tuple[int, int]:
    """Rank and size. torchrun may itself run under another launcher, whose variables its ranks inherit."""
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    by_torchrun = "TORCHELASTIC_RUN_ID" in os.environ or (launched_as()[1] == 1 and _has_rendezvous())
    return (int(rank), int(size)) if by_torchrun and rank.isdigit() and size.isdigit() else launched_as()


def _has_rendezvous() -> bool:
    return bool(os.environ.get("MASTER_ADDR") and os.environ.get("MASTER_PORT"))


def join() -> Group:
    """All ranks, on the host: for agreeing on things, whichever backend is probed."""
    rank, size = place_in_job()
    if size == 1:
        return Group()
    by_mpirun = (rank, size) == launched_as() and bool({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"} & os.environ.keys())
    by_mpirun = by_mpirun and "TORCHELASTIC_RUN_ID" not in os.environ
    if not by_mpirun and _has_rendezvous() and importlib.util.find_spec("torch"):
        return start_torch(rank, size)
    return _join_mpi(size, may_restart=True)


def _join_mpi(size: int, may_restart: bool = False) -> Group:
    comm = mpi_world(may_restart)
    if comm is None or comm.size != size:
        raise GvarpError(
            f"mpi4py cannot join this launcher's {size} ranks. Set MPI4PY_LIBMPI to the launcher's libmpi.so (see "
            "`gvarp doctor`), give srun the --mpi of your MPI, or set MASTER_ADDR and MASTER_PORT to use PyTorch."
        )
    return MpiGroup(comm)


def connect(world: Group, backend: str, device: Cpu, hosts: Sequence[str]) -> Group:
    """All ranks, through the backend to probe."""
    if backend == world.backend or world.size == 1:
        return world
    if backend == "mpi":
        return _join_mpi(world.size)
    if not all(world.share(importlib.util.find_spec("torch") is not None)):
        raise GvarpError(f"the backend {backend} needs PyTorch on every rank; `pip install 'gvarp[torch]'`")
    gloo = world if world.backend == "gloo" else _start_torch_from(world, hosts)
    if backend == "gloo":
        return gloo
    return TorchGroup(backend, device, range(world.size)).split([list(range(world.size))])


def _start_torch_from(world: Group, hosts: Sequence[str]) -> Group:
    from torch.distributed import TCPStore

    one_host = len(set(hosts)) == 1
    address = "127.0.0.1" if one_host else os.environ.get("MASTER_ADDR") or hosts[0]
    if one_host:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    if world.rank:
        store = TCPStore(address, world.share(None)[0], timeout=NEVER)
    else:
        listener = socket.create_server((address if one_host else "", 0))
        port = listener.getsockname()[1]
        store = TCPStore(address, port, None, True, NEVER, wait_for_workers=False, master_listen_fd=listener.detach())
        world.share(port)
    return start_torch(world.rank, world.size, store)


def make_groups(chosen: Sequence[str], hosts: Sequence[str], warnings: list[str]) -> dict[str, list[list[int]]]:
    """For each way to group, the ranks of every group. `across_node` joins the n-th ranks of all hosts."""
    by_host, by_place = defaultdict[str, list[int]](list), defaultdict[int, list[int]](list)
    for rank, host in enumerate(hosts):
        by_place[len(by_host[host])].append(rank)
        by_host[host].append(rank)
    ways = {"all": [list(range(len(hosts)))], "within_node": [*by_host.values()], "across_node": [*by_place.values()]}
    groups: dict[str, list[list[int]]] = {}
    for name in chosen or GROUPS:
        if max(map(len, ways[name])) == 1:
            if chosen:
                warnings.append(f"the group {name} is left out: no rank has a peer in it")
        elif chosen or ways[name] not in groups.values():
            groups[name] = ways[name]
    return groups
