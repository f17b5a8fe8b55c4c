"""Gives the evidence of formats 1 and 2 the meaning that it has in format 3."""

import numpy as np

from ...trace.columns import Columns
from ...trace.files import Process
from ...trace.format import Activity

_FIRST_CURRENT_FORMAT = 3
_LOADER = "DataLoader"
_CHANNELS = ("/dev/pts/", "/dev/tty", "/dev/console")


def update_evidence(activities: Columns, process_samples: Columns, processes: dict[int, Process]) -> None:
    for table, update in ((activities, _tell_waits_apart), (process_samples, _throttle_in_wall_time)):
        for rank in np.unique(table["rank"]).tolist() if len(table["rank"]) else ():
            if processes[rank].version < _FIRST_CURRENT_FORMAT:
                update(table, np.flatnonzero(table["rank"] == rank), processes[rank])


def _tell_waits_apart(table: Columns, rows: np.ndarray, process: Process) -> None:
    """Any wait between two steps was a loader's, and pipes and terminals were files."""
    ids, which = np.unique(table["label"][rows], return_inverse=True)
    labels = [process.labels.get(label, "") for label in ids.tolist()]
    kind = table["kind"][rows]
    is_pipe = np.array([label == "pipe" for label in labels])[which]
    is_terminal = np.array([label.startswith(_CHANNELS) for label in labels])[which]
    in_channel = (kind <= Activity.FILE_CLOSE) & (is_pipe | is_terminal)
    no_loader = (kind == Activity.DATA_LOADER) & np.array([label not in (_LOADER, "") for label in labels])[which]
    if process.properties.python:  # it has another row for the same wait, with the line
        table["busy_ns"][rows[is_pipe & (kind == Activity.FILE_READ)]] = 0
    table["kind"][rows[in_channel | no_loader]] = Activity.BLOCKED


def _throttle_in_wall_time(table: Columns, rows: np.ndarray, process: Process) -> None:
    """The time was summed over the cgroup's cores, and cut off at the span. See tracer/evidence/quota.c."""
    rows = rows[(table["throttled_ns"][rows] > 0) & (table["quota_millicores"][rows] > 0)]
    summed_ns, span_ns = table["throttled_ns"][rows].astype(float), table["span_ns"][rows]
    ran_ns = span_ns * (table["quota_millicores"][rows] / 1000)
    table["throttled_ns"][rows] = np.minimum(summed_ns, span_ns * summed_ns / (summed_ns + ran_ns))
