"""From the ids in the files of a group of ranks to the job's numbers."""

import numpy as np

from ...native import Arguments
from ...trace.columns import Ints
from ...trace.files import Process
from .job import Job

_NO_FILE = Process()


class Sources:
    """The ranks' maps lie one after another. `first_node` and `first_comm` say where each begins."""

    def __init__(self, job: Job, ranks: range, unix_offset_ns: Ints) -> None:
        processes = [job.processes.get(rank, _NO_FILE) for rank in ranks]
        nodes = [job.nodes.of(process) for process in processes]
        comms = [[None, *(process.comms[i + 1] for i in range(process.usable_comms))] for process in processes]
        self.first_rank = ranks.start
        self.first_node, self.first_comm = (np.cumsum([0, *map(len, maps)]) for maps in (nodes, comms))
        self.node = np.concatenate(nodes)
        self.comm = np.array([comm.key if comm else 0 for own in comms for comm in own])
        self.comm_shape = np.array([2 * c.size + job.spans_hosts(c) if c else 0 for own in comms for c in own])
        self.most_ids = {  # by rank, for the columns of device and evidence tables
            **dict.fromkeys(("node", "launch_node", "previous", "source"), np.diff(self.first_node) - 1),
            "comm": np.diff(self.first_comm) - 1,
            "task": np.array([process.usable_tasks for process in processes]),
            "label": np.array([process.usable_labels for process in processes]),
        }
        recorded = [process.properties.counters for process in processes]
        counter = [own.index(name) if name in own else -1 for own in recorded for name in job.counters]
        fields = {name: getattr(self, name) for name in ("first_rank", "first_node", "first_comm", "node", "comm")}
        fields |= {"comm_shape": self.comm_shape, "counter": np.array(counter, np.int64)}
        self._arguments = Arguments()
        self.native = self._arguments.struct("sources", fields | {"unix_offset_ns": unix_offset_ns[ranks.start :]})
