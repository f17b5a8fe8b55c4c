"""roctracer from Python: the calls and the device records that the tracer receives, for this process.

roctracer has one receiver per call, so do not use this in a process that runs under `jsirun --accl`.
"""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gvarp.errors import GvarpError
from gvarp.rocm.declarations import AMD, SHAPES, bind, ffi
from gvarp.rocm.libraries import load_rocm_library

API, OPS = AMD["ACTIVITY_DOMAIN_HIP_API"], AMD["ACTIVITY_DOMAIN_HIP_OPS"]
ACTIVITIES = (AMD["HIP_OP_ID_DISPATCH"], AMD["HIP_OP_ID_COPY"])
NAMED_KINDS = (AMD["kHipVdiCommandKernel"], AMD["kHipVdiCommandTask"])
BUFFER_BYTES = 2 << 20
CLOCK_READINGS = 5  # the quickest was not interrupted

Dim3 = tuple[int, int, int]


class Call(NamedTuple):
    """A HIP call, at its entry."""

    name: str
    correlation: int
    kernel: str | None = None
    grid: Dim3 | None = None  # in blocks
    block: Dim3 | None = None
    bytes: int = 0


class Activity(NamedTuple):
    """A finished operation. Its times are those of `time.monotonic_ns`, or 0 if the runtime gave none."""

    kind: str  # "kernel", "copy" or "memset"
    correlation: int
    start_ns: int
    end_ns: int
    node: int  # the driver's number for the GPU
    queue: int
    kernel: str | None
    bytes: int


class Roctracer:
    """The loaded library. Raises GvarpError if it, or the HIP runtime, is missing or too old."""

    def __init__(self) -> None:
        hip = load_rocm_library("amdhip64")
        if not hip:
            raise GvarpError("libamdhip64.so was not found; load ROCm's module, or set ROCM_PATH")
        if not hasattr(hip, "hipRegisterTracerCallback"):  # roctracer would abort for want of it
            raise GvarpError("this HIP runtime has no hipRegisterTracerCallback; use a newer ROCm")
        library = load_rocm_library("roctracer64")
        if not library:
            raise GvarpError("libroctracer64.so was not found; install ROCm's roctracer package, or set ROCM_PATH")
        self._function = functools.cache(lambda name: bind(library, f"roctracer_{name}"))
        self._name_in_module = bind(hip, "hipKernelNameRef")
        self._name_on_host = bind(hip, "hipKernelNameRefByPtr")
        major, minor = self._function("version_major")(), self._function("version_minor")()
        self.version = f"{major}.{minor}"
        if major != AMD["ROCTRACER_VERSION_MAJOR"] or minor < AMD["ROCTRACER_VERSION_MINOR"]:
            raise GvarpError(f"this roctracer has interface {self.version}, not 4.1; use the one of ROCm 6 or 7")

    @contextlib.contextmanager
    def callbacks(self, receive: Callable[[Call], object]) -> Iterator[None]:
        """Meanwhile, `receive` gets each traced call, on the thread that makes it."""
        op, names = ffi.new("uint32_t *"), {}
        for name in SHAPES:
            if not self._function("op_code")(API, name.encode(), op, ffi.NULL):
                names[op[0]] = name

        def on_call(_domain: int, code: int, given: Any, _argument: Any) -> None:
            data = ffi.cast("struct gv_hip_api_data *", given)
            if data.phase == AMD["ACTIVITY_API_PHASE_ENTER"]:
                receive(self._describe(Call(names[code], data.correlation_id), data.args))

        callback = ffi.callback("gv_api_callback *", on_call)
        with contextlib.ExitStack() as undo:
            for code in names:
                self._call("enable_op_callback", API, code, callback, ffi.NULL)
                undo.callback(self._call, "disable_op_callback", API, code)
            yield

    @contextlib.contextmanager
    def pool(
        self, receive: Callable[[Activity], object], buffer_bytes: int = BUFFER_BYTES
    ) -> Iterator[Callable[[], None]]:
        """Meanwhile, `receive` gets each finished operation, on the pool's thread: when a buffer fills, when the
        yielded function flushes it, and at the end. Wait for the device before the end."""

        def on_buffer(begin: Any, end: Any, _argument: Any) -> None:
            offset_ns = self._clock_offset_ns()
            for record in self._records(begin, end):
                if record.domain == OPS:
                    receive(_activity(record, offset_ns))

        callback, handle = ffi.callback("gv_buffer_callback *", on_buffer), ffi.new("void **")
        properties = {"buffer_size": buffer_bytes, "buffer_callback_fun": callback}
        self._call("open_pool_expl", ffi.new("struct gv_pool_properties *", properties), handle)
        with contextlib.ExitStack() as undo:
            undo.callback(self._call, "close_pool_expl", handle[0])  # which flushes
            for activity in ACTIVITIES:
                self._call("enable_op_activity_expl", OPS, activity, handle[0])
                undo.callback(self._call, "disable_op_activity", OPS, activity)
            yield lambda: self._call("flush_activity_expl", handle[0])

    def _call(self, name: str, *args: object) -> None:
        if status := self._function(name)(*args):
            cause = self._function("error_string")()
            text = _text(cause) or f"status {status}"
            ctypes.CDLL(None).free(ctypes.c_void_p(int(ffi.cast("uintptr_t", cause))))
            raise GvarpError(f"roctracer_{name} failed: {text}; see that roctracer and HIP are of one ROCm release")

    def _records(self, begin: Any, end: Any) -> Iterator[Any]:
        cursor = ffi.new("struct gv_activity_record **", ffi.cast("struct gv_activity_record *", begin))
        while ffi.cast("char *", cursor[0]) < end:
            yield cursor[0]
            self._call("next_record", cursor[0], cursor)

    def _clock_offset_ns(self) -> int:
        own_ns, readings = ffi.new("uint64_t *"), []
        for _ in range(CLOCK_READINGS):
            before_ns = time.monotonic_ns()
            self._call("get_timestamp", own_ns)
            took_ns = time.monotonic_ns() - before_ns
            readings.append((took_ns, before_ns + took_ns // 2 - own_ns[0]))
        return min(readings)[1]

    def _describe(self, call: Call, arguments: Any) -> Call:
        shape = SHAPES[call.name]
        if (given := getattr(arguments, shape, None)) is None:
            return call
        if not shape.endswith("kernel"):
            return call._replace(bytes=given.width * given.height if shape == "copy_2d" else getattr(given, "bytes", 0))
        if not given.function or (shape.startswith("configured") and not given.config):
            return call  # the launch is about to fail
        on_host = shape in ("kernel", "configured_kernel")
        name = self._name_on_host(given.function, ffi.NULL) if on_host else self._name_in_module(given.function)
        grid, block = _geometry(shape, given)
        return call._replace(kernel=_text(name), grid=grid, block=block)


def _geometry(shape: str, given: Any) -> tuple[Dim3, Dim3]:
    if shape not in ("module_kernel", "item_kernel"):
        holder = given if shape == "kernel" else given.config
        return (holder.grid.x, holder.grid.y, holder.grid.z), (holder.block.x, holder.block.y, holder.block.z)
    block = given.block_x, given.block_y, given.block_z
    if shape == "module_kernel":
        return (given.grid_x, given.grid_y, given.grid_z), block
    items = given.items_x, given.items_y, given.items_z
    x, y, z = (-(-count // size) if size else 0 for count, size in zip(items, block, strict=True))
    return (x, y, z), block


def _activity(record: Any, offset_ns: int) -> Activity:
    kind = "copy" if record.op == AMD["HIP_OP_ID_COPY"] else "kernel"
    if record.kind == AMD["kHipVdiFillMemory"]:
        kind = "memset"
    return Activity(
        kind,
        record.correlation_id,
        record.begin_ns and record.begin_ns + offset_ns,
        record.end_ns and record.end_ns + offset_ns,
        record.device_id,
        record.queue_id,
        _text(record.kernel_name) if kind == "kernel" and record.kind in NAMED_KINDS else None,
        0 if kind == "kernel" else record.bytes,
    )


def _text(pointer: Any) -> str | None:
    return ffi.string(pointer).decode(errors="replace") if pointer else None
