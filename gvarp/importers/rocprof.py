"""Reads what `rocprofv3 --output-format json` writes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import GvarpError
from ..trace.definitions import Device
from ..trace.format import Kind
from .jsonstream import JsonStream, Progress, open_json
from .nccl import Transfer, operation_in
from .output import region_name
from .profile import MALFORMED, Profile, Span, call_kind, count

_GPU_AGENT = 2  # ROCPROFILER_AGENT_TYPE_GPU
_DIRECTIONS = {"HOST_TO_HOST": "HtoH", "HOST_TO_DEVICE": "HtoD", "DEVICE_TO_HOST": "DtoH", "DEVICE_TO_DEVICE": "DtoD"}


def read_rocprof(path: Path, new_profile: Callable[[Path], Profile], progress: Progress) -> None:
    """In two passes, as records refer to names that may stand anywhere in the file."""
    readers = []
    with open_json(path, lambda size: progress(size // 2)) as stream:
        for _ in _processes(stream):
            readers.append(reader := _Reader(new_profile(path)))
            try:
                with reader.profile.opened():
                    reader.read_definitions(stream)
            except MALFORMED as error:
                raise GvarpError(
                    f"{path} lacks definitions that rocprofv3 writes. Give the file as the profiler wrote it."
                ) from error
    with open_json(path, lambda size: progress(size // 2)) as stream:
        for _, reader in zip(_processes(stream), readers, strict=False):
            with reader.profile.opened():
                reader.read_records(stream)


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

    def read_definitions(self, stream: JsonStream) -> None:
        profile = self.profile
        profile.db.execute("CREATE TABLE markers (correlation INTEGER PRIMARY KEY, name)")
        for key in stream.keys():  # noqa: SIM118
            if key == "metadata":
                metadata = stream.value()
                profile.host = str(metadata.get("node", {}).get("hostname", ""))
                profile.pid = count(metadata.get("pid"))
                profile.command = [str(word) for word in metadata.get("command") or ()]
            elif key == "agents":
                gpus = (agent for agent in stream.items() if agent["type"] == _GPU_AGENT)
                profile.devices = {count(agent["id"]["handle"]): _device(agent) for agent in gpus}
            elif key == "kernel_symbols":
                for symbol in stream.items():
                    name = symbol.get("formatted_kernel_name") or symbol["kernel_name"].removesuffix(".kd")
                    self._kernels[symbol["kernel_id"]] = name
            elif key == "strings":
                self._read_strings(stream)
            else:
                stream.skip()

    def _read_strings(self, stream: JsonStream) -> None:
        for key in stream.keys():  # noqa: SIM118
            if key == "buffer_records":
                self._operations = [kind["operations"] for kind in stream.items()]
            elif key == "marker_api":
                for marker in stream.items():
                    name = region_name(marker["value"]).encode(errors="replace").decode()
                    self.profile.insert("markers", (count(marker["key"]), name))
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
        for section in stream.keys():  # noqa: SIM118
            if section != "buffer_records":
                stream.skip()
                continue
            for key in stream.keys():  # noqa: SIM118
                if key not in adders:
                    stream.skip()
                    continue
                for record in stream.items():
                    try:
                        times = _time_ns(record["start_timestamp"]), _time_ns(record["end_timestamp"])
                        adders[key](record, times, count(record["correlation_id"]["internal"]))
                    except MALFORMED:
                        self.profile.malformed += 1
        self._kernels.clear()

    def _operation(self, record: dict[str, Any]) -> str:
        return self._operations[record["kind"]][record["operation"]]

    def _add_kernel(self, record: dict[str, Any], times: tuple[int, int], correlation: int) -> None:
        dispatch = record["dispatch_info"]
        items, block = (
            [count(dispatch.get(key, {}).get(axis)) for axis in "xyz"] for key in ("grid_size", "workgroup_size")
        )
        self.profile.add_device(
            Kind.KERNEL,
            self._kernels.get(dispatch["kernel_id"]) or f"kernel {dispatch['kernel_id']}",
            *times,
            device=dispatch["agent_id"]["handle"],
            stream=(record.get("stream_id") or dispatch["queue_id"])["handle"],
            correlation=correlation,
            # HSA counts a grid in work-items, and its last block may be partial.
            grid=[size and -(-total // size) for total, size in zip(items, block, strict=True)],
            block=block,
        )

    def _add_copy(self, record: dict[str, Any], times: tuple[int, int], correlation: int) -> None:
        direction = _DIRECTIONS.get(self._operation(record).removeprefix("MEMORY_COPY_"), "copy")
        agent = record["dst_agent_id" if direction == "HtoD" else "src_agent_id"]["handle"]
        stream = record.get("stream_id", {}).get("handle")
        self.profile.add_device(Kind.COPY, direction, *times, agent, stream, correlation, record.get("bytes", 0))

    def _add_call(self, record: dict[str, Any], times: tuple[int, int], correlation: int) -> None:
        if call_kind(name := self._operation(record)):
            operation = operation_in(name) if name.startswith("nccl") else ""
            transfer = Transfer(operation) if operation else None
            self.profile.add_host(Span.CALL, name, *times, record["thread_id"], correlation, transfer)

    def _add_marker(self, record: dict[str, Any], times: tuple[int, int], correlation: int) -> None:
        if "Range" in self._operation(record):
            found = self.profile.db.execute("SELECT name FROM markers WHERE correlation = ?", (correlation,)).fetchone()
            self.profile.add_host(Span.REGION, found[0] if found else "range", *times, record["thread_id"])


def _time_ns(time_ns: Any) -> int:
    return int(time_ns) if 0 <= time_ns < 1 << 63 else 0


def _device(agent: dict[str, Any]) -> Device:
    # location_id is the PCI address: bus, then 5 bits of device and 3 of function. The partitions of one GPU share
    # it, so the driver's gpu_id stands in for the UUID.
    place = count(agent.get("location_id"))
    pci = f"{count(agent.get('domain')):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"
    uuid = f"gpu_id {agent['gpu_id']}" if agent.get("gpu_id") else ""
    return Device(uuid, pci, str(agent.get("product_name") or agent.get("name", "")))
