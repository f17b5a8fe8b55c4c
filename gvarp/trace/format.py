"""The constants and layouts of format.h, as Python and NumPy see them."""

from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from cffi import FFI

_ffi = FFI()
_ffi.cdef(Path(__file__).with_name("format.h").read_text().replace("#pragma once", ""))
_c: Any = _ffi.dlopen(None)

FORMAT_VERSION: int = _c.GV_FORMAT_VERSION
FILE_MAGIC: int = _c.GV_FILE_MAGIC
CHUNK_MAGIC: int = _c.GV_CHUNK_MAGIC
MAX_CHUNK_BYTES: int = _c.GV_MAX_CHUNK_BYTES
MAX_TABLE_ROWS: int = _c.GV_MAX_TABLE_ROWS
MAX_NAME_BYTES: int = _c.GV_MAX_NAME_BYTES
MAX_COUNTERS: int = _c.GV_MAX_COUNTERS
MAX_RANKS: int = _c.GV_MAX_RANKS
TAG_BITS: int = _c.GV_TAG_BITS
PEER_NONE: int = _c.GV_PEER_NONE
PEER_ANY: int = _c.GV_PEER_ANY
TAG_ANY: int = _c.GV_TAG_ANY
ALL_COUNTED: int = _c.GV_ALL_COUNTED
SUFFIX = ".gvt"
PARTS_SUFFIX = ".parts"
COUNTED_COMMS: int = _c.GV_COUNTED_COMMS


class ChunkKind(IntEnum):
    DEFINITIONS = _c.GV_CHUNK_DEFINITIONS
    STATUS = _c.GV_CHUNK_STATUS
    HOST = _c.GV_CHUNK_HOST
    DEVICE = _c.GV_CHUNK_DEVICE
    EVIDENCE = _c.GV_CHUNK_EVIDENCE
    SUMS = _c.GV_CHUNK_SUMS
    HOST_WINDOW = _c.GV_CHUNK_HOST_WINDOW
    DEVICE_WINDOW = _c.GV_CHUNK_DEVICE_WINDOW


class Encoding(IntEnum):
    JSON = _c.GV_ENCODING_JSON
    COLUMNS = _c.GV_ENCODING_COLUMNS


class Table(IntEnum):
    CALLS = _c.GV_TABLE_CALLS
    OPERATIONS = _c.GV_TABLE_OPERATIONS
    SAMPLES = _c.GV_TABLE_SAMPLES
    COUNTERS = _c.GV_TABLE_COUNTERS
    DEVICE = _c.GV_TABLE_DEVICE
    DEVICE_SAMPLES = _c.GV_TABLE_DEVICE_SAMPLES
    THREAD_SAMPLES = _c.GV_TABLE_THREAD_SAMPLES
    PROCESS_SAMPLES = _c.GV_TABLE_PROCESS_SAMPLES
    INTRUDERS = _c.GV_TABLE_INTRUDERS
    ACTIVITIES = _c.GV_TABLE_ACTIVITIES
    STACK_SAMPLES = _c.GV_TABLE_STACK_SAMPLES
    CONNECTIONS = _c.GV_TABLE_CONNECTIONS
    PORTS = _c.GV_TABLE_PORTS
    SLICES = _c.GV_TABLE_SLICES
    PASSES = _c.GV_TABLE_PASSES
    TOTALS = _c.GV_TABLE_TOTALS


class Kind(IntEnum):
    COMM = _c.GV_KIND_COMM
    IO = _c.GV_KIND_IO
    POLL = _c.GV_KIND_POLL
    WAIT = _c.GV_KIND_WAIT
    SETUP = _c.GV_KIND_SETUP
    REGION = _c.GV_KIND_REGION
    LAUNCH = _c.GV_KIND_LAUNCH
    LOST = _c.GV_KIND_LOST
    KERNEL = _c.GV_KIND_KERNEL
    COPY = _c.GV_KIND_COPY
    MEMSET = _c.GV_KIND_MEMSET
    COMM_KERNEL = _c.GV_KIND_COMM_KERNEL


class Role(IntEnum):
    SEND = _c.GV_ROLE_SEND
    RECEIVE = _c.GV_ROLE_RECEIVE
    COLLECTIVE = _c.GV_ROLE_COLLECTIVE
    OTHER = _c.GV_ROLE_OTHER
    POST_SEND = _c.GV_ROLE_POST_SEND
    POST_RECEIVE = _c.GV_ROLE_POST_RECEIVE
    POST_COLLECTIVE = _c.GV_ROLE_POST_COLLECTIVE
    POST_OTHER = _c.GV_ROLE_POST_OTHER
    COMPLETE = _c.GV_ROLE_COMPLETE
    FREED = _c.GV_ROLE_FREED
    CANCELLED = _c.GV_ROLE_CANCELLED
    POLLS = _c.GV_ROLE_POLLS
    LOST = _c.GV_ROLE_LOST
    SKIPPED_SEND = _c.GV_ROLE_SKIPPED_SEND
    SKIPPED_RECEIVE = _c.GV_ROLE_SKIPPED_RECEIVE
    SKIPPED_COLLECTIVE = _c.GV_ROLE_SKIPPED_COLLECTIVE


class StreamState(IntEnum):
    UNKNOWN = _c.GV_STREAM_UNKNOWN
    FREE = _c.GV_STREAM_FREE
    WAITED = _c.GV_STREAM_WAITED
    GRAPH = _c.GV_STREAM_GRAPH


class Whose(IntEnum):
    MAIN = _c.GV_WHOSE_MAIN
    THREAD = _c.GV_WHOSE_THREAD
    WORKER = _c.GV_WHOSE_WORKER


class PortKind(IntEnum):
    INTERFACE = _c.GV_PORT_INTERFACE
    INFINIBAND = _c.GV_PORT_INFINIBAND
    ROCE = _c.GV_PORT_ROCE


class Activity(IntEnum):
    FILE_READ = _c.GV_ACTIVITY_FILE_READ
    FILE_WRITE = _c.GV_ACTIVITY_FILE_WRITE
    FILE_SYNC = _c.GV_ACTIVITY_FILE_SYNC
    FILE_OPEN = _c.GV_ACTIVITY_FILE_OPEN
    FILE_CLOSE = _c.GV_ACTIVITY_FILE_CLOSE
    GC = _c.GV_ACTIVITY_GC
    GIL = _c.GV_ACTIVITY_GIL
    DATA_LOADER = _c.GV_ACTIVITY_DATA_LOADER
    STEP = _c.GV_ACTIVITY_STEP
    BLOCKED = _c.GV_ACTIVITY_BLOCKED


class Total(IntEnum):
    TRANSFERS = _c.GV_TOTAL_TRANSFERS
    POLLS = _c.GV_TOTAL_POLLS
    LOST = _c.GV_TOTAL_LOST
    DEVICE = _c.GV_TOTAL_DEVICE
    COLLECTIVES = _c.GV_TOTAL_COLLECTIVES


def _dtype(struct: str) -> np.dtype[np.void]:
    """The struct as a little-endian dtype, with `name[3]` flattened to name0, name1, name2."""
    fields: list[tuple[str, str]] = []
    declared: Any = _ffi.typeof(f"struct {struct}")
    for name, field in declared.fields:
        is_array = field.type.kind == "array"
        scalar = field.type.item if is_array else field.type
        code = f"<{'u' if scalar.cname.startswith('u') else 'i'}{_ffi.sizeof(scalar)}"
        fields += [(f"{name}{i}", code) for i in range(field.type.length)] if is_array else [(name, code)]
    return np.dtype(fields)


FILE_HEADER = _dtype("gv_file_header")
CHUNK_HEADER = _dtype("gv_chunk_header")
TABLE_HEADER = _dtype("gv_table_header")
COLUMN_HEADER = _dtype("gv_column_header")
COLUMNS: dict[Table, tuple[str, ...]] = {table: _dtype(f"gv_{table.name.lower()}").names or () for table in Table}
