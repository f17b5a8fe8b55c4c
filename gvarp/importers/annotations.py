"""What PyTorch's own annotations mean. They are the same in its profiler's files and in NVTX and ROCTX ranges."""

import re

import numpy as np

from ..trace.columns import Columns
from ..trace.format import Activity
from ..trace.writer import TraceWriter
from .nccl import Transfer, operation_in
from .output import region_name
from .profile import Profile, Span
from .rows import map_distinct

_ACTIVITIES = {"ProfilerStep": (Activity.STEP, ""), "enumerate(DataLoader)": (Activity.DATA_LOADER, "DataLoader")}
_OPERATORS = ("aten::", "autograd::", "prims::", "record_param_comms")
# What emit_nvtx appends to a name. Only operators have a `seq`.
_NUMBERS = re.compile(r", (seq|op_id|sizes) = ")


def add_range(profile: Profile, text: str, start_ns: int, end_ns: int, thread: object) -> None:
    """An NVTX or ROCTX range."""
    numbers = _NUMBERS.search(text)
    name = text[: numbers.start()] if numbers else text
    if name.startswith(_OPERATORS) or (numbers and numbers[1] == "seq"):
        profile.add_host(Span.OPERATOR, name, start_ns, end_ns, thread)
    elif name.startswith("c10d::") or re.fullmatch(r"nccl[A-Z]\w+", name):
        profile.add_call(name, start_ns, end_ns, thread)
    elif name.startswith("nccl:"):
        profile.add_host(Span.REGION, name, start_ns, end_ns, thread, transfer=Transfer(operation_in(name)))
    else:
        profile.add_host(Span.REGION, region_name(name), start_ns, end_ns, thread)


def activities(profile: Profile, writer: TraceWriter) -> Columns:
    """The steps, and the waits for a batch."""
    meanings = [_ACTIVITIES.get(name.partition("#")[0]) for name in profile.names]
    meant = np.array([bool(meaning) for meaning in meanings])
    span, name = profile.host_rows.columns("span", "name")
    rows = profile.host_rows.take(np.flatnonzero((span == Span.REGION) & meant[name]))

    def describe(name: int) -> tuple[int, int]:
        kind, label = meanings[name] or (0, "")
        return kind, writer.label(label) if label else 0

    kind, label = map_distinct(describe, rows["name"]).reshape(-1, 2).T
    times = {"start_ns": rows["start_ns"] + profile.unix_offset_ns, "duration_ns": rows["end_ns"] - rows["start_ns"]}
    return times | {"thread": rows["thread"], "kind": kind, "label": label}
