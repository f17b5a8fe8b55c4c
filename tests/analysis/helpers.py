import numpy as np

from gvarp.trace.definitions import Properties
from gvarp.trace.format import Kind
from gvarp.trace.writer import TraceWriter


def inside_and_outside(result, planted):
    """The heat values of a planted slowdown's cells and of all others, without the bins at its edges."""
    values = result.heat[planted.category]
    width_s = result.summary["resolution_ms"] / 1000
    start_s = result.summary["start_unix_s"] + width_s * np.arange(values.shape[1])
    ranks = np.isin(np.arange(len(values)), planted.ranks)[:, None]
    inside = ranks & (start_s >= planted.start_unix_s + width_s) & (start_s + 2 * width_s <= planted.end_unix_s)
    near = ranks & (start_s + 2 * width_s > planted.start_unix_s) & (start_s - width_s < planted.end_unix_s)
    return values[inside & ~np.isnan(values)], values[~near & ~np.isnan(values)]


def write_rank(directory, rank, calls, size=2, kinds=None, **properties):
    """Writes calls given as (name, enter_ns, exit_ns, [operation, ...]); an operation is a dict of its columns."""
    directory.mkdir(exist_ok=True)
    defaults = dict(host="h", pid=100 + rank, clock="c", run="r", rank=rank, size=size, rank_source="mpi")
    with TraceWriter(directory, Properties(**defaults | properties)) as writer:
        world = writer.comm("world", size, [(0, size, 1)])
        nodes = [writer.node((kinds or {}).get(call[0], Kind.COMM), call[0]) for call in calls]
        rows = [{"call": i, "comm": world, **row} for i, call in enumerate(calls) for row in call[3]]
        names = ("call", "comm", "role", "peer", "tag", "bytes", "request_back")
        writer.write_calls(
            {"enter_ns": [call[1] for call in calls], "exit_ns": [call[2] for call in calls], "node": nodes},
            {name: [row.get(name, 0) for row in rows] for name in names} if rows else None,
        )
    return writer.path
