"""What communication kernels transfer, and with whom."""

import re

import numpy as np

from ...trace.columns import Columns
from ...trace.definitions import stable_hash
from ...trace.files import Process
from ...trace.format import PEER_NONE, Kind, Role
from ..base.tables import changes, take
from .job import Job

# Every member runs these. Send and receive kernels, and RCCL's generic one, may involve any two.
_COLLECTIVE = re.compile(r"Reduce|AllGather|Broadcast|cross_device_reduce|all_?reduce")
_INTERCEPTED = "nccl"  # how the calls' names begin
_SAME_CALL_NS = 1000  # two kernels of one call differ in its entry by rounding alone


def lacks_device_records(process: Process) -> bool:
    """Operations that still ran when the process ended leave no hole among the others."""
    return process.status.lost_device_records > process.status.unfinished_device_records


class CommKernels:
    def __init__(self, job: Job) -> None:
        self._job = job
        nodes = job.nodes.all
        self._is_nccl_call = np.array([node.name.startswith(_INTERCEPTED) for node in nodes])
        # The n-th kernel of a name is one collective on all ranks only if all ranks take part in each.
        sizes = {len(ranks) for ranks in job.members.values()} - {1}
        self._in_order = job.size == 2 or sizes == {job.size}
        by_name = [stable_hash("kernel", node.name) if _COLLECTIVE.search(node.name) else 0 for node in nodes]
        self._stand_in_comm = np.array(by_name) * self._in_order
        # An import has matched what can be matched, and its one rank may be of a larger job.
        self._imported = job.imported
        self.by_name: set[int] = set()  # the ranks that have kernels without a call

    def of(self, device: Columns) -> Columns:
        """The block's communication kernels, with peers as ranks of the job. Role 0 is a kernel whose peers are not
        known: its time holds an unknown wait, so it must not be scored."""
        job = self._job
        kernels = take(device, job.nodes.kind[device["node"]] == Kind.COMM_KERNEL)
        if self._imported:
            return kernels
        kernels = self._join_groups(kernels)
        role, comm, peer = (kernels[name] for name in ("role", "comm", "peer"))
        bare = (role == 0) & ~self._is_nccl_call[kernels["launch_node"]]
        self.by_name.update(np.unique(kernels["rank"][bare]).tolist())
        for key in job.members.keys() & np.unique(comm[peer >= 0]).tolist():
            rows = np.flatnonzero((comm == key) & (peer >= 0))
            peer[rows] = np.append(job.members[key], PEER_NONE).take(peer[rows], mode="clip")
        role[np.isin(role, (Role.SEND, Role.RECEIVE)) & (peer < 0)] = 0

        ordered = bare & (self._stand_in_comm[kernels["node"]] != 0)
        role[ordered], peer[ordered] = Role.COLLECTIVE, PEER_NONE
        comm[ordered] = self._stand_in_comm[kernels["node"][ordered]]
        kernels["comm_shape"][ordered] = 2 * job.size + bool(job.host_index.any())
        if job.size == 1:
            role[role == 0] = Role.OTHER
        elif lossy := [rank for rank in np.unique(kernels["rank"]) if lacks_device_records(job.processes[rank])]:
            role[np.isin(kernels["rank"], lossy)] = 0  # their count of operations is off
        return kernels

    def _join_groups(self, kernels: Columns) -> Columns:
        """NCCL cuts a large group into several kernels on one stream, of which the first has all the operations.
        They become one, from the first's start to the last's end."""
        from_call = self._is_nccl_call[kernels["launch_node"]]
        if not (from_call & (kernels["role"] == 0)).any():
            return kernels
        order = np.lexsort([kernels[name] for name in ("grouped", "start_ns", "stream", "device", "rank")])
        kernels, from_call = take(kernels, order), from_call[order]
        call_ns = kernels["start_ns"] - kernels["launch_enter_ns"]
        same_call = ~changes(*(kernels[name] for name in ("rank", "device", "stream", "launch_node")))
        same_call &= abs(call_ns - np.roll(call_ns, 1)) < _SAME_CALL_NS
        further = same_call & from_call & (kernels["role"] == 0)
        begins = ~further & ~(same_call & (kernels["grouped"] > 0))
        end_ns = np.maximum.reduceat(kernels["start_ns"] + kernels["duration_ns"], np.flatnonzero(begins))
        kernels["duration_ns"] = end_ns[np.cumsum(begins) - 1] - kernels["start_ns"]
        return take(kernels, ~further)

    def fallback(self) -> str:
        """What becomes of the kernels without a call."""
        outcome = (
            "Collectives are matched by their kernels' names and order, without sizes; other kernels are not scored."
            if self._in_order
            else "Their peers are not known, so they are not scored and nobody is charged with their waiting."
        )
        cases = "as in a CUDA graph, with a static NCCL before 2.28, or with another library"
        return f"Communication kernels ran without a call that gvarp saw, {cases}. {outcome}"
