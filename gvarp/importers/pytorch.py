"""Reads the JSON that torch.profiler (Kineto) writes, on NVIDIA and AMD GPUs or on none."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import GvarpError
from ..trace.definitions import Device
from ..trace.format import MAX_RANKS, Kind
from .jsonstream import Progress, open_json
from .nccl import Transfer, operation_in
from .output import region_name
from .profile import MALFORMED, NO_SHAPE, Profile, Span, call_kind, count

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
_HEADER = ("distributedInfo", "deviceProperties", "baseTimeNanoseconds", "host_name")
_HANDLER_FILE = re.compile(r"(.+)_\d+\.\d+\.pt\.trace\.json(\.gz)?")  # tensorboard_trace_handler's HOST_PID.TIME
_COPY = re.compile(r"Memcpy (\w+)(?: \((.*)\))?")
# The first that is part of a type's name counts. Profiles have both C++'s names and ScalarType's.
_ELEMENT_BYTES = {
    **{"complexdouble": 16, "complex<double": 16, "complexhalf": 4, "complex": 8, "float8": 1, "float4": 1},
    **{"16": 2, "half": 2, "short": 2, "double": 8, "long": 8, "64": 8, "int8": 1, "float": 4, "int": 4},
    **{"char": 1, "byte": 1, "bool": 1},
}


class _Numbers:
    """PyTorch numbers its operators and annotations consecutively, which shows whether some have been removed."""

    seen, lowest, highest = 0, math.inf, -math.inf

    def add(self, number: object) -> None:
        if isinstance(number, int):
            self.seen, self.lowest, self.highest = self.seen + 1, min(self.lowest, number), max(self.highest, number)


def read_pytorch(path: Path, new_profile: Callable[[Path], Profile], progress: Progress) -> None:
    profile, header, numbers = new_profile(path), {}, _Numbers()
    profile.interpreted = True
    with profile.opened(), open_json(path, progress) as stream:
        for key in stream.keys():  # noqa: SIM118
            if key == "traceEvents":
                for event in stream.items():
                    try:
                        if event.get("ph") == "X":
                            _add_event(profile, event, numbers)
                    except MALFORMED:
                        profile.malformed += 1
            elif key in _HEADER:
                header[key] = stream.value()
            else:
                stream.skip()
    profile.thinned = 2 * numbers.seen < numbers.highest - numbers.lowest
    try:
        _describe(profile, {key: value for key, value in header.items() if value is not None})
    except MALFORMED as error:
        raise GvarpError(
            f"{path} has an impossible rank, world size, device or base time. Give the file as the profiler wrote it."
        ) from error


def _describe(profile: Profile, header: dict[str, Any]) -> None:
    distributed = header.get("distributedInfo", {})
    profile.rank, profile.size = int(distributed.get("rank", -1)), max(int(distributed.get("world_size", 0)), 0)
    profile.unix_offset_ns = int(header.get("baseTimeNanoseconds", 0))
    if profile.rank >= (profile.size or MAX_RANKS) or not 0 <= profile.unix_offset_ns < 1 << 61:
        raise ValueError("out of range")
    for group in distributed.get("pg_config") or ():
        if isinstance(group.get("ranks"), list):
            profile.groups[str(group.get("pg_name"))] = [count(rank) for rank in group["ranks"]]
    for device in header.get("deviceProperties", ()):
        profile.devices[count(device.get("id"))] = Device("", "", str(device.get("name", "")))
    named = _HANDLER_FILE.fullmatch(profile.source.name)
    profile.host = str(header.get("host_name") or (named[1] if named else ""))


def _nanoseconds(microseconds: Any) -> int:
    if not -(10**17) < microseconds < 10**17:  # also keeps text from being multiplied
        raise ValueError("an impossible time")
    return round(microseconds * 1000)


def _add_event(profile: Profile, event: dict[str, Any], numbers: _Numbers) -> None:
    category = (event.get("cat") or "").lower()
    on_device = _DEVICE_KINDS.get(category)
    if not (on_device or category in _RUNTIME or category in _OPERATORS or category == "user_annotation"):
        return
    name, args = event["name"], event.get("args") or {}
    start_ns = _nanoseconds(event["ts"])
    times = start_ns, start_ns + _nanoseconds(event["dur"])
    if on_device:
        profile.add_device(
            on_device,
            name if on_device == Kind.KERNEL else _memory_name(name),
            *times,
            device=args.get("device", event.get("pid")),
            stream=args["stream"] if "stream" in args else int(str(event["tid"]).removeprefix("stream ")),
            correlation=args.get("correlation"),
            size=args.get("bytes"),
            grid=args.get("grid") or NO_SHAPE,
            block=args.get("block") or NO_SHAPE,
            transfer=_stated_transfer(args),
        )
        return
    thread = str(event["tid"])
    numbers.add(args.get("Ev Idx"))
    if category in _RUNTIME or name.startswith("c10d::"):
        profile.pid = profile.pid or (count(event["pid"]) if isinstance(event.get("pid"), int) else 0)
        if call_kind(name):
            profile.add_host(Span.CALL, name, *times, thread, args.get("correlation"))
    elif name == "record_param_comms":
        if transfer := _stated_transfer(args):
            profile.add_host(Span.NOTE, name, *times, thread, transfer=transfer)
    elif name.startswith(("nccl:", "gloo:")):
        # Gloo communicates inside its annotation; NCCL only launches a kernel there.
        span = Span.COMM if name.startswith("gloo:") else Span.REGION
        profile.add_host(span, name, *times, thread, transfer=Transfer(operation_in(name), _input_bytes(args)))
    elif category == "user_annotation" or name.startswith(_ANNOTATIONS):
        profile.add_host(Span.REGION, region_name(name), *times, thread)
    else:
        profile.add_host(Span.OPERATOR, region_name(name), *times, thread)


@lru_cache(maxsize=256)
def _memory_name(name: str) -> str:
    """`HtoD pinned` for `Memcpy HtoD (Pinned -> Device)`."""
    if not (found := _COPY.match(name)):
        return "memset" if name.startswith("Memset") else name
    memories = [word for word in ("pinned", "pageable", "managed") if word in (found[2] or "").lower()]
    return " ".join([found[1], *memories])


def _element_bytes(type_name: object) -> int:
    name = str(type_name).lower().removeprefix("c10::")
    return next((size for word, size in _ELEMENT_BYTES.items() if word in name), 0) * ("list" not in name)


def _input_bytes(args: dict[str, Any]) -> int:
    """Of an annotation's tensors, which are there with record_shapes=True."""
    tensors = zip(args.get("Input Dims") or (), args.get("Input type") or (), strict=False)
    return count(sum(math.prod(map(count, dims)) * size for dims, kind in tensors if (size := _element_bytes(kind))))


def _stated_transfer(args: dict[str, Any]) -> Transfer | None:
    if "Collective name" not in args:
        return None
    peer = args.get("Dst Rank", args.get("Src Rank"))
    return Transfer(
        operation_in(args["Collective name"]),
        count(count(args.get("In msg nelems") or args.get("Out msg nelems")) * _element_bytes(args.get("dtype"))),
        str(args.get("Process Group Name", "")),
        str(args.get("Process Group Ranks", "")),
        count(args.get("Group size")),
        peer if isinstance(peer, int) and 0 <= peer < MAX_RANKS else -1,
        count(args.get("Seq")),
    )
