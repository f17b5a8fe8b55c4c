"""Reads the SQLite database that rocprofv3 writes by default from ROCm 7 on."""

import json
from collections.abc import Callable
from pathlib import Path

from ..trace.format import Kind
from .annotations import add_range
from .database import Database, quoted
from .profile import Profile, count
from .ranks import launched_as, stated_rank
from .rocprof import copy_direction, describe_gpu, grid_in_blocks

_PROCESSES = "rocpd_info_process"
# An event's stack_id is rocprofiler's internal correlation id; its correlation_id is the user's own.
_KERNELS = """
    SELECT coalesce(nullif(s.display_name, ''), s.kernel_name, 'kernel ' || k.kernel_id), k.start, k."end", k.agent_id,
           k.stream_id, e.stack_id, k.grid_size_x, k.grid_size_y, k.grid_size_z,
           k.workgroup_size_x, k.workgroup_size_y, k.workgroup_size_z
    FROM {kernel_dispatch} k LEFT JOIN {info_kernel_symbol} s ON s.id = k.kernel_id
    LEFT JOIN {event} e ON e.id = k.event_id WHERE k.pid = ?
"""
_COPIES = """
    SELECT s.string, c.start, c."end", c.src_agent_id, c.dst_agent_id, c.stream_id, e.stack_id, c.size
    FROM {memory_copy} c JOIN {string} s ON s.id = c.name_id LEFT JOIN {event} e ON e.id = c.event_id WHERE c.pid = ?
"""
_REGIONS = """
    SELECT category.string, name.string, r.start, r."end", r.tid, e.stack_id, e.extdata
    FROM {region} r JOIN {string} name ON name.id = r.name_id JOIN {event} e ON e.id = r.event_id
    JOIN {string} category ON category.id = e.category_id WHERE r.pid = ?
"""
_TABLES = ("kernel_dispatch", "info_kernel_symbol", "event", "memory_copy", "string", "region")


def is_rocpd(db: Database) -> bool:
    return any(table.startswith(_PROCESSES) for table in db.tables)


def read_rocpd(db: Database, path: Path, new_profile: Callable[[Path], Profile]) -> None:
    """The tables' names end in the id of a recording, and a merged database has several."""
    for suffix in sorted(table.removeprefix(_PROCESSES) for table in db.tables if table.startswith(_PROCESSES)):
        hosts = dict(db.rows(f"rocpd_info_node{suffix}", "id", "hostname"))
        columns = "id", "nid", "pid", "command", "environment", "extdata"
        for process, node, pid, command, environment, options in list(db.rows(_PROCESSES + suffix, *columns)):
            profile = new_profile(path)
            profile.host, profile.pid = str(hosts.get(node) or ""), count(pid)
            profile.program = (command or "").partition(" ")[0]
            profile.launched_as = stated_rank(json.loads(options or "{}")) or launched_as(
                json.loads(environment or "{}")
            )
            for agent, kind, name, more in db.rows(
                f"rocpd_info_agent{suffix}", "id", "type", "product_name", "extdata"
            ):
                if kind == "GPU":
                    profile.devices[agent] = describe_gpu({"product_name": name, **json.loads(more or "{}")})
            _read_events(db, {table: quoted(f"rocpd_{table}{suffix}") for table in _TABLES}, process, profile)
            profile.flush()


def _read_events(db: Database, tables: dict[str, str], process: int, profile: Profile) -> None:
    for name, *row in db.execute(_KERNELS.format(**tables), (process,)):
        start_ns, end_ns, agent, stream, correlation = row[:5]
        shape = grid_in_blocks(row[5:8], row[8:]), row[8:]
        profile.add_device(
            Kind.KERNEL, name.removesuffix(".kd"), start_ns, end_ns, agent, stream, correlation, 0, *shape
        )
    for name, start_ns, end_ns, source, target, *rest in db.execute(_COPIES.format(**tables), (process,)):
        direction = copy_direction(name)
        profile.add_device(Kind.COPY, direction, start_ns, end_ns, target if direction == "HtoD" else source, *rest)
    for category, name, *times, thread, correlation, more in db.execute(_REGIONS.format(**tables), (process,)):
        if category.startswith("MARKER_CORE") and "Range" in name:
            add_range(profile, json.loads(more).get("message", "range"), times[0], times[1], thread)
        elif category.startswith(("HIP_RUNTIME", "RCCL")):
            profile.add_call(name, times[0], times[1], thread, correlation)
