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
    SELECT coalesce(nullif(s.display_name, ''), s.kernel_name, 'kernel ' || k.kernel_id), k.began, k.ended, k.agent_id,
           k.stream_id, e.stack_id, k.grid_size_x, k.grid_size_y, k.grid_size_z,
           k.workgroup_size_x, k.workgroup_size_y, k.workgroup_size_z
    FROM {kernel_dispatch} k LEFT JOIN {info_kernel_symbol} s ON s.id = k.kernel_id
    LEFT JOIN {event} e ON e.id = k.event_id WHERE k.pid = ?
"""
_COPIES = """
    SELECT s.string, c.began, c.ended, c.src_agent_id, c.dst_agent_id, c.stream_id, e.stack_id, c.size
    FROM {memory_copy} c JOIN {string} s ON s.id = c.name_id LEFT JOIN {event} e ON e.id = c.event_id WHERE c.pid = ?
"""
_REGIONS = """
    SELECT upper(category.string), name.string, r.began, r.ended, r.tid, e.stack_id, e.extdata
    FROM {region} r JOIN {string} name ON name.id = r.name_id JOIN {event} e ON e.id = r.event_id
    JOIN {category} category ON category.id = e.category_id WHERE r.pid = ?
"""
_TIMED_TABLES = ("kernel_dispatch", "memory_copy", "region")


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
            _read_events(db, _tables(db, suffix), process, profile)
            profile.flush()


def _tables(db: Database, suffix: str) -> dict[str, str]:
    """What the queries select from, with the same columns in every version of the schema.

    Schema 4 moved an event's process, thread, GPU and stream to its track, and the categories to a table of their
    own. Schema 4.0 also keeps the times apart.
    """

    def named(table: str) -> str:
        return quoted(f"rocpd_{table}{suffix}")

    tables = {table: named(table) for table in ("info_kernel_symbol", "event", "string")}
    tables["category"] = tables["string"]
    if f"rocpd_info_category{suffix}" in db.tables:
        tables["category"] = f"(SELECT id, name AS string FROM {named('info_category')})"
    for table in _TIMED_TABLES:
        columns, joins = 'own.*, own.start AS began, own."end" AS ended', ""
        if db.has(f"rocpd_{table}{suffix}", "start_id"):
            columns = "own.*, a.value AS began, b.value AS ended"
            joins = " JOIN {0} a ON a.id = own.start_id JOIN {0} b ON b.id = own.end_id".format(named("timestamp"))
        if not db.has(f"rocpd_{table}{suffix}", "pid"):
            columns += ", track.pid, track.tid, track.agent_id, track.stream_id"
            joins += f" JOIN {named('track')} track ON track.id = own.track_id"
        tables[table] = f"(SELECT {columns} FROM {named(table)} own{joins})"
    return tables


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
        if category.startswith("MARKER"):
            # One of the two is the ROCTX function and the other its message; which is which depends on the version.
            message = json.loads(more).get("message", "range")
            function, text = (name, message) if name.startswith("roctx") else (message, name)
            if "Range" in function:
                add_range(profile, text, times[0], times[1], thread)
        elif category.startswith(("HIP_RUNTIME", "HIP_API", "RCCL")):
            profile.add_call(name, times[0], times[1], thread, correlation)
