"""What a process says about itself in JSON: its properties, nodes, communicators and devices."""

import hashlib
import json
import os
from array import array
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from .columns import Damaged
from .format import MAX_COUNTERS, MAX_NAME_BYTES, MAX_RANKS, Kind
from .secrets import masked, masked_file_name, without_values

T = TypeVar("T")

# Far enough from the ends of int64 that sums and differences of times cannot overflow.
MAX_TIME_NS = 1 << 62
_STACK_LINES = tuple(b'{"type":"%s"' % kind for kind in (b"stack", b"code", b"function", b"line"))
_JSON = json.JSONDecoder(strict=False)
_FAILURE_NUMBERS = ("time_ns", "code", "sender", "gpu_full_ns")


class Location(NamedTuple):
    """Whatever is unknown is empty or 0."""

    function: str = ""
    file: str = ""
    line: int = 0
    function_offset: int = 0  # of the return address from the function's start


class Frame(NamedTuple):
    path: str
    build_id: str
    offset: int


class PythonFrame(NamedTuple):
    function: str
    file: str
    line: int


class Node(NamedTuple):
    key: int  # equal in every process that runs the same code, whatever its load addresses
    kind: Kind
    name: str
    stack: tuple[Frame, ...] = ()
    detail: str = ""
    region: str = ""
    interpreted: bool = False
    parameters: str = ""
    python_stack: tuple[PythonFrame, ...] = ()


class Comm(NamedTuple):
    key: int
    size: int
    members: tuple[tuple[int, int, int], ...]
    place: int = -1  # this process's, where it knows no other member; the peers of device rows are then places too
    name: str = ""

    def ranks(self) -> list[int]:
        return [first + i * stride for first, count, stride in self.members for i in range(count)]


class Device(NamedTuple):
    uuid: str
    pci: str
    name: str


class Task(NamedTuple):
    """A process that took a core. Its pid is 0 where the user may not see it, or it had ended."""

    pid: int
    name: str
    own: bool  # it belongs to this job


class Failure(NamedTuple):
    """What a process said as it failed. docs/format.md lists the kinds."""

    kind: str
    time_ns: int
    code: int = 0  # the signal's number, the exit status, or MPI_Abort's or CUDA's error code
    name: str = ""  # of the exception's type, or of the process that sent the signal
    sender: int = 0  # that process's id
    gpu_full_ns: int = 0  # when an allocation on the GPU had last failed
    stack: tuple[Frame, ...] = ()
    python_stack: tuple[PythonFrame, ...] = ()


@dataclass
class Properties:
    host: str = "unknown"
    pid: int = 0
    ancestors: list[int] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    start_ns: int = 0
    unix_offset_ns: int = 0
    clock: str = ""
    run: str = ""
    rank: int = -1
    size: int = 0
    rank_source: str = ""
    cpus: list[int] = field(default_factory=list)
    counters: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    mpi: str = ""
    keep_last_bytes: int = 0
    thinned_ns: int = 0  # from when it has sums and windows in place of every event; or 0
    rested_ns: int = 0  # from when its GPU's operations, and their launches, are known only in windows; or 0
    gpu_source: str = ""  # which of AMD's two interfaces reported the GPU's work
    python: str = ""  # the interpreter's version, where its pauses were watched
    started_by: str = ""  # "MPI_Comm_spawn", in a process that another job spawned
    pid_namespace: int = 0
    batch_job: str = ""  # Slurm's id, which a requeued job keeps
    requeues: int = 0
    deadline_unix_s: int = 0  # when the batch job's time limit ends, where Slurm tells
    elastic_job: str = ""  # torchrun's id, which its restarts keep
    restarts: int = 0
    max_restarts: int = 0
    evidence: list[str] = field(default_factory=list)  # what was watched; all else is unknown
    network: list[str] = field(default_factory=list)  # the same of its host's "connections" and "ports"

    def shown_command(self) -> list[str]:
        """It has values only if they were asked for, with `jsirun --record-args`."""
        return (masked if self.options.get("record_args") is True else without_values)(self.command)


_PROPERTY_TYPES = {key: type(value) for key, value in vars(Properties()).items()}


def stable_hash(*parts: object) -> int:
    """A positive int64 that is the same in every process, which `hash` is not."""
    digest = hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1 | 1


def checked(value: Any, kind: type[T]) -> T:
    """The value, if it has that type and a sane size."""
    found: type = type(value)
    if found is not kind or (found is int and not -MAX_TIME_NS < value < MAX_TIME_NS):
        raise Damaged(f"a definition holds {str(value)[:40]!r} in place of {kind.__name__}")
    sane: T = value[:MAX_NAME_BYTES].encode(errors="replace").decode() if found is str else value
    return sane


def parse_record(line: bytes) -> dict[str, Any]:
    try:
        return checked(_JSON.decode(line.decode(errors="replace")), dict)
    except (ValueError, RecursionError) as error:
        raise Damaged("a definition is not JSON") from error


parse_line = lru_cache(maxsize=1 << 14)(parse_record)  # for the lines that the ranks of a job repeat


def _text(record: dict[str, Any], key: str) -> str:
    return checked(record.get(key, ""), str)


def python_stack_of(record: dict[str, Any]) -> tuple[PythonFrame, ...]:
    frames = [checked(frame, list) for frame in checked(record.get("python_stack", []), list)]
    if any(len(frame) != len(PythonFrame._fields) for frame in frames):
        raise Damaged("a Python stack is incomplete")
    return tuple(
        PythonFrame(checked(name, str), masked_file_name(checked(file, str)), checked(line, int))
        for name, file, line in frames
    )


@lru_cache(maxsize=1 << 14)
def _node(line: bytes, stack: tuple[Frame, ...]) -> Node:
    record = parse_line(line)
    kind = Kind(record["kind"])
    name, detail, region = _text(record, "name"), _text(record, "detail"), _text(record, "region")
    python_stack = python_stack_of(record)
    sites = [(frame.build_id or os.path.basename(frame.path), frame.offset) for frame in stack]
    sites += [(f"{frame.function} {os.path.basename(frame.file)}", frame.line) for frame in python_stack]
    key = stable_hash(int(kind), name, detail, region, sites)
    interpreted, parameters = bool(record.get("interpreted")), _text(record, "parameters")
    return Node(key, kind, name, stack, detail, region, interpreted, parameters, python_stack)


@lru_cache(maxsize=1 << 14)
def _location(line: bytes) -> Location:
    record = parse_line(line)
    numbers = (checked(record.get(key, 0), int) for key in ("line", "function_offset"))
    return Location(_text(record, "function"), _text(record, "file"), *numbers)


@lru_cache(maxsize=1 << 10)
def _comm(line: bytes) -> Comm:
    record = parse_line(line)
    size = checked(record["size"], int)
    members = tuple((checked(a, int), checked(n, int), checked(s, int)) for a, n, s in record.get("members") or ())
    if not 0 <= size <= MAX_RANKS or sum(abs(count) for _, count, _ in members) > MAX_RANKS:
        raise Damaged("a communicator has impossibly many members")
    if any(n < 0 or max(abs(first), abs(first + (n - 1) * stride)) > 2 * MAX_RANKS for first, n, stride in members):
        raise Damaged("a communicator has impossible members")
    place = checked(record.get("place", -1), int)
    return Comm(stable_hash(_text(record, "key")), size, members, place, _text(record, "name"))


# After the same modules, a line of a node or a site means the same. So the ranks share the work and the objects.
_UNDERSTOOD: dict[tuple[int, bytes], tuple[str, object, object]] = {}
_MOST_UNDERSTOOD = 1 << 17


@dataclass
class Definitions:
    properties: Properties = field(default_factory=Properties)
    modules: dict[int, tuple[str, str]] = field(default_factory=dict)
    nodes: dict[int, Node] = field(default_factory=dict)
    sites: dict[Frame, Location] = field(default_factory=dict)  # as the tracer found them; names are mangled
    comms: dict[int, Comm] = field(default_factory=dict)
    devices: dict[int, Device] = field(default_factory=dict)
    tasks: dict[int, Task] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The offset, size and checksum of each chunk that defines sampled stacks. stacks.py reads those when needed.
    stack_chunks: "array[int]" = field(default_factory=lambda: array("q"))
    command_with_values: list[str] = field(default_factory=list)  # older traces have them though nobody asked
    failures: list[Failure] = field(default_factory=list)
    _modules_hash: int = 0  # of their lines so far

    def read(self, payload: bytes, place: tuple[int, int, int] | None = None) -> None:
        try:
            for line in payload.split(b"\n"):
                if known := _UNDERSTOOD.get((self._modules_hash, line)):
                    getattr(self, known[0])[known[1]] = known[2]
                elif line.startswith(_STACK_LINES):
                    self.stack_chunks.extend(place or ())
                    place = None
                elif line.strip():
                    self._add(line)
        except (KeyError, TypeError, ValueError) as error:
            raise Damaged("a definition is incomplete") from error

    def _add(self, line: bytes) -> None:
        record = parse_record(line) if line.startswith(b'{"type":"process"') else parse_line(line)
        match record.get("type"):
            case "node":
                stack = tuple(Frame(*self._module(m), checked(at, int)) for m, at in record.get("stack") or ())
                self._define(line, "nodes", checked(record["id"], int), _node(line, stack))
            case "module":
                self.modules[checked(record["id"], int)] = (_text(record, "path"), _text(record, "build_id"))
                self._modules_hash = hash((self._modules_hash, line))
            case "site":
                frame = Frame(*self._module(record["module"]), checked(record["address"], int))
                self._define(line, "sites", frame, _location(line))
            case "comm":
                self.comms[checked(record["id"], int)] = _comm(line)
            case "device":
                self.devices[checked(record["id"], int)] = Device(*(_text(record, key) for key in Device._fields))
            case "task":
                task = Task(checked(record["pid"], int), _text(record, "name"), bool(record.get("own")))
                self.tasks[checked(record["id"], int)] = task
            case "label":
                self.labels[checked(record["id"], int)] = masked_file_name(_text(record, "text"))
            case "warning":
                self.warnings.append(_text(record, "text"))
            case "failure":
                self.failures.append(self._failure(record))
            case "process":
                self._update_properties(record)

    def _failure(self, record: dict[str, Any]) -> Failure:
        time_ns, code, sender, full_ns = (checked(record.get(k, 0), int) for k in _FAILURE_NUMBERS)
        if abs(time_ns + self.properties.unix_offset_ns) >= MAX_TIME_NS:
            raise Damaged("a failure has an impossible time")
        stack = tuple(Frame(*self._module(module), checked(at, int)) for module, at in record.get("stack") or ())
        kind, name = _text(record, "kind"), _text(record, "name")
        return Failure(kind, time_ns, code, name, sender, full_ns, stack, python_stack_of(record))

    def _define(self, line: bytes, table: str, key: object, value: object) -> None:
        if len(_UNDERSTOOD) >= _MOST_UNDERSTOOD:
            _UNDERSTOOD.clear()
        _UNDERSTOOD[self._modules_hash, line] = table, key, value
        getattr(self, table)[key] = value

    def _module(self, module: int) -> tuple[str, str]:
        return self.modules.get(module, ("", ""))  # generated code lies in none

    def _update_properties(self, record: dict[str, Any]) -> None:
        for key in filter(_PROPERTY_TYPES.__contains__, record):
            value = checked(record[key], _PROPERTY_TYPES[key])
            if isinstance(value, list):
                value = [checked(item, int if key in ("cpus", "ancestors") else str) for item in value]
            setattr(self.properties, key, value)
        if "command" in record:
            self.command_with_values = masked(self.properties.command)
            self.properties.command = self.properties.shown_command()
        del self.properties.counters[MAX_COUNTERS:]
