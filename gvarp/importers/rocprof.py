"""Reads what `rocprofv3 --output-format json` writes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from ..trace.definitions import Device
from ..trace.format import Kind
from .annotations import add_range
from .faults import MALFORMED, not_understood
from .jsonstream import JsonStream, Progress, open_json
from .profile import Profile, count
from .ranks import stated_rank

_GPU_AGENT = 2  # ROCPROFILER_AGENT_TYPE_GPU
_DIRECTIONS = {"HOST_TO_HOST": "HtoH", "HOST_TO_DEVICE": "HtoD", "DEVICE_TO_HOST": "DtoH", "DEVICE_TO_DEVICE": "DtoD"}


class _Handle(Struct, gc=False):
    handle: int


class _Size(Struct, gc=False, frozen=True):
    x: int = 0
    y: int = 0
    z: int = 0


class _Dispatch(Struct, gc=False):
    kernel_id: int
    agent_id: _Handle
    queue_id: _Handle | None = None
    grid_size: _Size = _Size()
    workgroup_size: _Size = _Size()


class _Correlation(Struct, gc=False):
    internal: int


class _Record(Struct, gc=False):
    start_timestamp: int
    end_timestamp: int
    correlation_id: _Correlation
    kind: int = 0
    operation: int = 0
    thread_id: int = 0
    stream_id: _Handle | None = None
    dispatch_info: _Dispatch | None = None
    src_agent_id: _Handle | None = None
    dst_agent_id: _Handle | None = None
    bytes: int | None = None


class _Symbol(Struct, gc=False):
    kernel_id: int
    kernel_name: str = ""
    formatted_kernel_name: str | None = None


class _Marker(Struct, gc=False):
    key: int
    value: str


def read_rocprof(path: Path, new_profile: Callable[[Path], Profile], progress: Progress) -> None:
    """rocprofv3 writes the names before the records. A file whose keys were reordered takes a second pass."""
    readers = []
    with open_json(path, progress) as stream:
        for _ in _processes(stream):
            readers.append(reader := _Reader(new_profile(path)))
            try:
                reader.read(stream)
            except MALFORMED as error:
                raise not_understood(path, "rocprofv3", error) from error
    if any(reader.passed_records for reader in readers):
        with open_json(path) as stream:
            for _, reader in zip(_processes(stream), readers, strict=False):
                for key in stream.keys():  # noqa: SIM118
                    if key == "buffer_records" and reader.passed_records:
                        reader.read_records(stream)
                    else:
                        stream.skip()


def _processes(stream: JsonStream) -> Iterator[int]:
    for key in stream.keys():  # noqa: SIM118
        if key == "rocprofiler-sdk-tool":
            yield from stream.places() if stream.peek() == "[" else [0]
        else:
            stream.skip()


class _Reader:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._kernels: dict[int, str] = {}
        self._operations: list[list[str]] = []  # by kind of record
        self._markers: dict[int, str] = {}  # by correlation id
        self.passed_records = False

    def read(self, stream: JsonStream) -> None:
        profile, awaited = self.profile, {"kernel_symbols", "strings"}
        for key in stream.keys():  # noqa: SIM118
            awaited.discard(key)
            if key == "metadata":
                metadata = stream.value()
                profile.host = str(metadata.get("node", {}).get("hostname", ""))
                profile.pid = count(metadata.get("pid"))
                profile.program = str((metadata.get("command") or [""])[0])
                profile.launched_as = stated_rank(metadata.get("config", {}))
            elif key == "agents":
                gpus = (agent for agent in stream.items() if agent["type"] == _GPU_AGENT)
                profile.devices = {count(agent["id"]["handle"]): describe_gpu(agent) for agent in gpus}
            elif key == "kernel_symbols":
                for symbol in _all(stream, _Symbol):
                    name = symbol.formatted_kernel_name or symbol.kernel_name.removesuffix(".kd")
                    self._kernels[symbol.kernel_id] = name
            elif key == "strings":
                self._read_strings(stream)
            elif key == "buffer_records" and not awaited:
                self.read_records(stream)
            else:
                self.passed_records |= key == "buffer_records"
                stream.skip()

    def _read_strings(self, stream: JsonStream) -> None:
        for key in stream.keys():  # noqa: SIM118
            if key == "buffer_records":
                self._operations = [kind["operations"] for kind in stream.items()]
            elif key == "marker_api":
                self._markers = {marker.key: sys.intern(marker.value) for marker in _all(stream, _Marker)}
            else:
                stream.skip()

    def read_records(self, stream: JsonStream) -> None:
        adders = {
            "kernel_dispatch": self._add_kernel,
            "memory_copy": self._add_copy,
            "hip_api": self._add_call,
            "rccl_api": self._add_call,
            "marker_api": self._add_marker,
        }
        for key in stream.keys():  # noqa: SIM118
            if not (add := adders.get(key)):
                stream.skip()
                continue
            for record in _all(stream, _Record):
                try:
                    add(record, record.start_timestamp, record.end_timestamp, record.correlation_id.internal)
                except MALFORMED:
                    self.profile.malformed += 1
        self.profile.flush()
        self._kernels.clear()
        self._markers.clear()

    def _operation(self, record: _Record) -> str:
        return self._operations[record.kind][record.operation]

    def _add_kernel(self, record: Any, start_ns: int, end_ns: int, correlation: int) -> None:
        dispatch = record.dispatch_info
        name = self._kernels.get(dispatch.kernel_id) or f"kernel {dispatch.kernel_id}"
        agent, stream = dispatch.agent_id.handle, (record.stream_id or dispatch.queue_id).handle
        grid, block = _shape(dispatch.grid_size, dispatch.workgroup_size)
        self.profile.add_device(Kind.KERNEL, name, start_ns, end_ns, agent, stream, correlation, 0, grid, block)

    def _add_copy(self, record: Any, start_ns: int, end_ns: int, correlation: int) -> None:
        direction = copy_direction(self._operation(record))
        agent = (record.dst_agent_id if direction == "HtoD" else record.src_agent_id).handle
        stream = record.stream_id and record.stream_id.handle
        self.profile.add_device(Kind.COPY, direction, start_ns, end_ns, agent, stream, correlation, record.bytes)

    def _add_call(self, record: _Record, start_ns: int, end_ns: int, correlation: int) -> None:
        self.profile.add_call(self._operation(record), start_ns, end_ns, record.thread_id, correlation)

    def _add_marker(self, record: _Record, start_ns: int, end_ns: int, correlation: int) -> None:
        if "Range" in self._operation(record):
            add_range(self.profile, self._markers.get(correlation, "range"), start_ns, end_ns, record.thread_id)


def _all(stream: JsonStream, type_: type) -> Iterator[Any]:
    return chain.from_iterable(stream.records(type_))


@lru_cache(maxsize=1 << 12)
def _shape(items: _Size, block: _Size) -> tuple[Sequence[int], Sequence[int]]:
    return grid_in_blocks(astuple(items), astuple(block)), astuple(block)


def grid_in_blocks(items: Sequence[int], block: Sequence[int]) -> tuple[int, int, int]:
    """HSA counts a grid in work-items, and its last block may be partial."""
    x, y, z = block
    return x and -(-items[0] // x), y and -(-items[1] // y), z and -(-items[2] // z)


def copy_direction(operation: str) -> str:
    return _DIRECTIONS.get(operation.removeprefix("MEMORY_COPY_"), "copy")


def describe_gpu(agent: dict[str, Any]) -> Device:
    # location_id is the PCI address: bus, then 5 bits of device and 3 of function. The partitions of one GPU share
    # it, so the driver's gpu_id stands in for the UUID.
    place = count(agent.get("location_id"))
    pci = f"{count(agent.get('domain')):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
    uuid = f"gpu_id {agent['gpu_id']}" if agent.get("gpu_id") else ""
    return Device(uuid, pci, str(agent.get("product_name") or agent.get("name", "")))
