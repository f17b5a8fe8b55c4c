"""What NCCL's and RCCL's kernels transfer, and with whom."""

import re

import numpy as np

from ...trace.columns import Columns
from ...trace.definitions import stable_hash
from ...trace.format import PEER_NONE, Kind, Role
from ..base.tables import take
from .job import Job

# Every member runs these. Send and receive kernels, and RCCL's generic one, may involve any two.
_COLLECTIVE = re.compile(r"Reduce|AllGather|Broadcast")
_INTERCEPTED = "nccl"  # how the calls' names begin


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
        self._imported = any(member.properties.rank_source == "import" for member in job.run.members.values())
        self.by_name: set[int] = set()  # the ranks that have kernels without a call

    def of(self, device: Columns) -> Columns:
        """The block's communication kernels, with peers as ranks of the job. Role 0 is a kernel whose peers are not
        known: its time holds an unknown wait, so it must not be scored."""
        job = self._job
        kernels = take(device, job.nodes.kind[device["node"]] == Kind.COMM_KERNEL)
        if self._imported:
            return kernels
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
        kernels["comm_shape"][ordered] = 2 * job.size + (len(set(job.hosts)) > 1)
        if job.size == 1:
            role[role == 0] = Role.OTHER
        elif lossy := [rank for rank in np.unique(kernels["rank"]) if job.processes[rank].status.lost_device_records]:
            role[np.isin(kernels["rank"], lossy)] = 0  # their count of operations is off
        return kernels

    def fallback(self) -> str:
        """What becomes of the kernels without a call."""
        outcome = (
            "Collectives are matched by their kernels' names and order, without sizes; other kernels are not scored."
            if self._in_order
            else "Their peers are not known, so they are not scored and nobody is charged with their waiting."
        )
        return f"NCCL kernels ran without a call that gvarp saw, as with a static NCCL or in a CUDA graph. {outcome}"
