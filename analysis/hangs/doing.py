"""Whether a rank that makes no traced call sleeps, computes or works on files, from its last seconds of evidence."""

from contextlib import suppress

import numpy as np

from ...trace.columns import Damaged
from ...trace.events import read_events
from ...trace.files import Process
from ...trace.format import Activity, ChunkKind, Table
from .places import Doing

# Long enough to bridge the pauses between the writes of a checkpoint.
_RECENT_NS = 5_000_000_000
# A thread that polls between sleeps stays far below this share of a core, and one that computes far above.
_COMPUTING_SHARE = 0.2
# File calls count as work from either of these on. A line in a log now and then reaches neither.
_FILE_BYTES, _FILE_SHARE = 1 << 16, 0.2
_FILE_CALLS = (Activity.FILE_READ, Activity.FILE_WRITE, Activity.FILE_SYNC, Activity.FILE_OPEN, Activity.FILE_CLOSE)


def doing(process: Process, since_ns: int) -> Doing | None:
    """None where nothing was measured. `since_ns` is when the rank left its last call, on the process's clock.

    Only threads that make traced calls count as computing: a library's own may spin for as long as the hang lasts.
    """
    if process.status.in_file:
        return Doing.IN_FILES
    first_ns = max(since_ns, process.end_ns - _RECENT_NS)
    span_ns = process.end_ns - first_ns
    if "threads" not in process.properties.evidence or span_ns <= 0:
        return None
    runnable_ns = file_ns = file_bytes = 0.0
    with suppress(OSError, Damaged), open(process.path, "rb", buffering=0) as file:
        for chunk in process.newest_chunks(ChunkKind.EVIDENCE):
            if chunk.end_ns < first_ns:
                break
            tables = read_events(file.fileno(), process, chunk)
            samples, activities = tables[Table.THREAD_SAMPLES], tables[Table.ACTIVITIES]
            recent = np.clip((samples["time_ns"] - first_ns) / np.maximum(samples["span_ns"], 1), 0, 1)
            wanted_ns = (samples["cpu_ns"] + np.maximum(samples["queue_ns"], 0)) * recent
            runnable_ns += wanted_ns[samples["thread"] >= 0].sum()
            in_files = np.isin(activities["kind"], _FILE_CALLS)
            in_files &= activities["start_ns"] + activities["duration_ns"] > first_ns
            file_ns += activities["busy_ns"][in_files].sum()
            file_bytes += np.maximum(activities["bytes"][in_files], 0).sum()
        if file_bytes >= _FILE_BYTES or file_ns >= _FILE_SHARE * span_ns:
            return Doing.IN_FILES
        return Doing.COMPUTING if runnable_ns >= _COMPUTING_SHARE * span_ns else Doing.ASLEEP
    return None
