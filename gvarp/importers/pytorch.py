"""Reads the JSON that torch.profiler (Kineto) writes, on NVIDIA and AMD GPUs or on none."""

import json
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, field

from ..trace.definitions import Device
from ..trace.format import MAX_RANKS, Kind
from .faults import MALFORMED, not_understood
from .jsonstream import JsonStream, Progress, open_json
from .nccl import Transfer, operation_in
from .output import region_name
from .profile import NO_SHAPE, Profile, Span, call_kind, count

# In lower case. The short names are those of PyTorch 1.x.
_DEVICE_KINDS = {
    "kernel": Kind.KERNEL,
    "gpu_memcpy": Kind.COPY,
    "memcpy": Kind.COPY,
    "gpu_memset": Kind.MEMSET,
    "memset": Kind.MEMSET,
}
_RUNTIME = {"cuda_runtime", "cuda_driver", "runtime"}
_OPERATORS = {"cpu_op", "operator"}
# Old versions file annotations under the operators.
_ANNOTATIONS = ("ProfilerStep#", "Optimizer.", "enumerate(DataLoader)", "DistributedDataParallel.", "nccl:", "gloo:")
_MAX_US = 10**17
_HEADER = ("distributedInfo", "deviceProperties", "baseTimeNanoseconds", "host_name")
_HANDLER_FILE = re.compile(r"(.+)_\d+\.\d+\.pt\.trace\.json(\.gz)?")  # tensorboard_trace_handler's HOST_PID.TIME
_COPY = re.compile(r"Memcpy (\w+)(?: \((.*)\))?")
# The first that is part of a type's name counts. Profiles have both C++'s names and ScalarType's.
_ELEMENT_BYTES = {
    **{"complexdouble": 16, "complex<double": 16, "complexhalf": 4, "complex": 8, "float8": 1, "float4": 1},
    **{"16": 2, "half": 2, "short": 2, "double": 8, "long": 8, "64": 8, "int8": 1, "float": 4, "int": 4},
    **{"char": 1, "byte": 1, "bool": 1},
}


class _Arguments(Struct, gc=False):
    """Any type is taken, as a key means different things on different events: ROCm has streams such as "0x0"."""

    correlation: Any = None
    device: Any = None
    stream: Any = None
    bytes: Any = None
    grid: Any = None
    block: Any = None
    number: Any = field(name="Ev Idx", default=None)
    # Every operator may have these two, and few need them, so they stay undecoded.
    dimensions: Raw = field(name="Input Dims", default=Raw(b"[]"))
    types: Raw = field(name="Input type", default=Raw(b"[]"))
    collective: Any = field(name="Collective name", default=None)
    elements_in: Any = field(name="In msg nelems", default=None)
    elements_out: Any = field(name="Out msg nelems", default=None)
    dtype: Any = None
    group: Any = field(name="Process Group Name", default="")
    members: Any = field(name="Process Group Ranks", default="")
    group_size: Any = field(name="Group size", default=None)
    receiver: Any = field(name="Dst Rank", default=None)
    sender: Any = field(name="Src Rank", default=None)
    sequence: Any = field(name="Seq", default=None)


class _Event(Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: Any = None
    pid: Any = None
    tid: Any = None
    ts: int | Decimal | None = None  # a double would round an epoch time in microseconds to about 250 ns
    dur: float | None = None
    args: _Arguments | None = None


_NO_ARGUMENTS = _Arguments()


def read_pytorch(path: Path, new_profile: Callable[[Path], Profile], progress: Progress) -> None:
    profile, header = new_profile(path), {}
    profile.interpreted = True
    with open_json(path, progress) as stream:
        for key in stream.keys():  # noqa: SIM118
            if key == "traceEvents":
                _read_events(profile, stream)
            elif key in _HEADER:
                header[key] = stream.value()
            else:
                stream.skip()
    profile.flush()
    try:
        _describe(profile, {key: value for key, value in header.items() if value is not None})
    except MALFORMED as error:
        raise not_understood(path, "PyTorch", error) from error


def _describe(profile: Profile, header: dict[str, Any]) -> None:
    distributed = header.get("distributedInfo", {})
    profile.rank, profile.size = int(distributed.get("rank", -1)), max(int(distributed.get("world_size", 0)), 0)
    profile.unix_offset_ns = int(header.get("baseTimeNanoseconds", 0))
    if profile.rank >= (profile.size or MAX_RANKS) or not 0 <= profile.unix_offset_ns < 1 << 61:
        raise ValueError("an impossible rank, world size or base time")
    for group in distributed.get("pg_config") or ():
        if isinstance(group.get("ranks"), list):
            profile.groups[str(group.get("pg_name"))] = [count(rank) for rank in group["ranks"]]
    for device in header.get("deviceProperties", ()):
        profile.devices[count(device.get("id"))] = Device("", "", str(device.get("name", "")))
    named = _HANDLER_FILE.fullmatch(profile.source.name)
    profile.host = str(header.get("host_name") or (named[1] if named else ""))


def _read_events(profile: Profile, stream: JsonStream) -> None:
    # PyTorch numbers its operators and annotations consecutively, which shows whether some have been removed.
    numbered, lowest, highest = 0, math.inf, -math.inf
    for batch in stream.records(_Event):
        numbers = _add_events(profile, batch)
        numbered, lowest, highest = numbered + len(numbers), min([lowest, *numbers]), max([highest, *numbers])
    profile.thinned = 2 * numbered < highest - lowest


def _add_events(profile: Profile, events: Sequence[Any]) -> list[int]:
    """Returns the numbers of those that have one. This loop takes most of an import's time."""
    numbers, on_gpu = [], len(profile.device_rows)
    for event in events:
        try:
            if event.ph != "X" or not (meaning := _meaning(event.cat, event.name)):
                continue
            kind, span, name, communicates = meaning
            args = event.args or _NO_ARGUMENTS
            if type(args.number) is int and not kind:
                numbers.append(args.number)
            if not kind and (not span or (on_gpu and span is Span.OPERATOR)):
                continue
            if not -_MAX_US < event.ts < _MAX_US:
                raise ValueError("an impossible time")
            start_ns = round(event.ts * 1000)
            end_ns = start_ns + round(event.dur * 1000)
            if kind:
                device = event.pid if args.device is None else args.device
                stream = int(str(event.tid).removeprefix("stream ")) if args.stream is None else args.stream
                grid, block = args.grid or NO_SHAPE, args.block or NO_SHAPE
                transfer = _stated_transfer(args) if args.collective else None
                profile.add_device(
                    kind, name, start_ns, end_ns, device, stream, args.correlation, args.bytes, grid, block, transfer
                )
            elif not communicates:
                profile.add_host(span, name, start_ns, end_ns, str(event.tid), args.correlation)
                if not profile.pid and type(event.pid) is int:
                    profile.pid = count(event.pid)
            elif span is not Span.NOTE or args.collective:
                transfer = (
                    _stated_transfer(args) if span is Span.NOTE else Transfer(operation_in(name), _input_bytes(args))
                )
                profile.add_host(span, name, start_ns, end_ns, str(event.tid), transfer=transfer)
        except MALFORMED:
            profile.malformed += 1
    return numbers


@lru_cache(maxsize=1 << 13)
def _meaning(category: str | None, name: str) -> tuple[Any, Any, str, bool] | None:
    """The kind of a device's event or the span of the host's, its name in the trace, and whether it has a transfer."""
    category = (category or "").lower()
    if kind := _DEVICE_KINDS.get(category):
        return kind, None, name if kind == Kind.KERNEL else _memory_name(name), False
    if not (category in _RUNTIME or category in _OPERATORS or category == "user_annotation"):
        return None
    if category in _RUNTIME or name.startswith("c10d::"):
        return None, Span.CALL if call_kind(name) else None, name, False
    if name == "record_param_comms":
        return None, Span.NOTE, name, True
    if name.startswith(("nccl:", "gloo:")):
        # Gloo communicates inside its annotation; NCCL only launches a kernel there.
        return None, Span.COMM if name.startswith("gloo:") else Span.REGION, name, True
    is_region = category == "user_annotation" or name.startswith(_ANNOTATIONS)
    return None, Span.REGION if is_region else Span.OPERATOR, region_name(name), False


def _memory_name(name: str) -> str:
    """`HtoD pinned` for `Memcpy HtoD (Pinned -> Device)`."""
    if not (found := _COPY.match(name)):
        return "memset" if name.startswith("Memset") else name
    memories = [word for word in ("pinned", "pageable", "managed") if word in (found[2] or "").lower()]
    return " ".join([found[1], *memories])


@lru_cache(maxsize=256)
def _element_bytes(type_name: str) -> int:
    name = type_name.lower().removeprefix("c10::")
    return next((size for word, size in _ELEMENT_BYTES.items() if word in name), 0) * ("list" not in name)


def _input_bytes(args: _Arguments) -> int:
    """Of an annotation's tensors, which are there with record_shapes=True."""
    tensors = zip(*(json.loads(bytes(raw)) or () for raw in (args.dimensions, args.types)), strict=False)
    return count(
        sum(math.prod(map(count, dims)) * size for dims, kind in tensors if (size := _element_bytes(str(kind))))
    )


def _stated_transfer(args: _Arguments) -> Transfer:
    peer = args.sender if args.receiver is None else args.receiver
    return Transfer(
        operation_in(args.collective),
        count(count(args.elements_in or args.elements_out) * _element_bytes(str(args.dtype))),
        str(args.group),
        str(args.members),
        count(args.group_size),
        peer if isinstance(peer, int) and 0 <= peer < MAX_RANKS else -1,
        count(args.sequence),
    )
