"""The little that the GPU loads need of NVIDIA's driver or AMD's runtime, with no toolkit or framework."""

import ctypes
import os
from abc import ABC, abstractmethod
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p

from gvarp.errors import GvarpError
from gvarp.rocm import load_rocm_library

# Both vendors give these flags the same values.
BLOCKING_SYNC = 4  # sleep while waiting, so that a GPU load is no CPU load too
NON_BLOCKING_STREAM = 1

# spin(float *never, unsigned iterations), for each vendor. The store keeps the loop from being optimized away.
SPIN_PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 never, .param .u32 iterations)
{
    .reg .pred %more, %negative;
    .reg .u32 %left;
    .reg .u64 %address;
    .reg .f32 %value;
    ld.param.u32 %left, [iterations];
    cvt.rn.f32.u32 %value, %left;
again:
    fma.rn.f32 %value, %value, 0f3F000000, 0f3F800000;
    sub.u32 %left, %left, 1;
    setp.ne.u32 %more, %left, 0;
    @%more bra again;
    setp.lt.f32 %negative, %value, 0f00000000;
    ld.param.u64 %address, [never];
    @%negative st.f32 [%address], %value;
    ret;
}
"""
SPIN_HIP = b"""
extern "C" __attribute__((global)) void spin(float *never, unsigned iterations) {
    float value = iterations;
    for (unsigned left = iterations; left; left--) value = value * 0.5f + 1.0f;
    if (value < 0) *never = value;
}
"""


class Gpu(ABC):
    """One GPU, current in the calling thread. Nothing is freed: a load ends with its process."""

    # The vendors' names for calls that take the same arguments.
    COUNT: str
    ALLOCATE: str
    ALLOCATE_PINNED: str
    CREATE_STREAM: str
    TO_DEVICE: str
    TO_HOST: str
    LOAD_MODULE: str
    GET_FUNCTION: str
    LAUNCH: str
    SYNCHRONIZE: str

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library

    @abstractmethod
    def start(self) -> None:
        """Raises GvarpError if the driver has no GPU."""

    @abstractmethod
    def select(self, device: int) -> None: ...

    @abstractmethod
    def spin_image(self) -> bytes: ...

    @abstractmethod
    def explain(self, status: int) -> bytes | None: ...

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.library, name)(*args):
            raise GvarpError(f"{name} failed: {(self.explain(status) or b'error %d' % status).decode()}")

    def create(self, name: str, *args: object) -> c_void_p:
        """A call that returns a handle or an address through its first argument."""
        handle = c_void_p()
        self.call(name, byref(handle), *args)
        return handle

    def count(self) -> int:
        count = c_int()
        self.call(self.COUNT, byref(count))
        return count.value

    def allocate(self, size: int) -> c_void_p:
        return self.create(self.ALLOCATE, c_size_t(size))

    def allocate_pinned(self, size: int) -> c_void_p:
        return self.create(self.ALLOCATE_PINNED, c_size_t(size), c_uint(0))

    def stream(self) -> c_void_p:
        return self.create(self.CREATE_STREAM, c_uint(NON_BLOCKING_STREAM))

    def to_device(self, target: c_void_p, source: c_void_p, size: int, stream: c_void_p) -> None:
        self.call(self.TO_DEVICE, target, source, c_size_t(size), stream)

    def to_host(self, target: c_void_p, source: c_void_p, size: int, stream: c_void_p) -> None:
        self.call(self.TO_HOST, target, source, c_size_t(size), stream)

    def spin_kernel(self) -> c_void_p:
        return self.create(self.GET_FUNCTION, self.create(self.LOAD_MODULE, self.spin_image()), b"spin")

    def launch(self, kernel: c_void_p, blocks: int, threads: int, stream: c_void_p, *values: c_void_p | c_uint) -> None:
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call(self.LAUNCH, kernel, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, None)

    def synchronize(self) -> None:
        self.call(self.SYNCHRONIZE)


class Cuda(Gpu):
    COUNT, SYNCHRONIZE = "cuDeviceGetCount", "cuCtxSynchronize"
    ALLOCATE, ALLOCATE_PINNED, CREATE_STREAM = "cuMemAlloc_v2", "cuMemHostAlloc", "cuStreamCreate"
    TO_DEVICE, TO_HOST = "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"
    LOAD_MODULE, GET_FUNCTION, LAUNCH = "cuModuleLoadData", "cuModuleGetFunction", "cuLaunchKernel"

    def start(self) -> None:
        self.call("cuInit", 0)

    def select(self, device: int) -> None:
        handle = c_int()
        self.call("cuDeviceGet", byref(handle), device)
        self.call("cuDevicePrimaryCtxSetFlags_v2", handle, BLOCKING_SYNC)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", handle))

    def spin_image(self) -> bytes:
        return SPIN_PTX

    def explain(self, status: int) -> bytes | None:
        text = c_char_p()
        self.library.cuGetErrorString(status, byref(text))
        return text.value


class Hip(Gpu):
    COUNT, SYNCHRONIZE = "hipGetDeviceCount", "hipDeviceSynchronize"
    ALLOCATE, ALLOCATE_PINNED, CREATE_STREAM = "hipMalloc", "hipHostMalloc", "hipStreamCreateWithFlags"
    TO_DEVICE, TO_HOST = "hipMemcpyHtoDAsync", "hipMemcpyDtoHAsync"
    LOAD_MODULE, GET_FUNCTION, LAUNCH = "hipModuleLoadData", "hipModuleGetFunction", "hipModuleLaunchKernel"

    def start(self) -> None:
        self.call("hipInit", 0)

    def select(self, device: int) -> None:
        self.call("hipSetDevice", device)
        self.call("hipSetDeviceFlags", BLOCKING_SYNC)

    def spin_image(self) -> bytes:
        # Older releases have the compiler inside the runtime. It compiles for the current device.
        compiler = self.library if hasattr(self.library, "hiprtcCreateProgram") else load_rocm_library("hiprtc")
        if not compiler:
            raise GvarpError("libhiprtc.so was not found; set ROCM_PATH to ROCm's directory")

        def call(name: str, *args: object) -> None:
            if status := getattr(compiler, name)(*args):
                raise GvarpError(f"{name} failed with error {status}; check that this ROCm supports the GPU")

        program, size = c_void_p(), c_size_t()
        call("hiprtcCreateProgram", byref(program), SPIN_HIP, b"spin.hip", 0, None, None)
        call("hiprtcCompileProgram", program, 0, None)
        call("hiprtcGetCodeSize", program, byref(size))
        code = ctypes.create_string_buffer(size.value)
        call("hiprtcGetCode", program, code)
        self._image = code.raw  # the runtime may read it as late as the first launch
        return self._image

    def explain(self, status: int) -> bytes | None:
        self.library.hipGetErrorString.restype = c_char_p
        return self.library.hipGetErrorString(status)


def open_gpu(device: int) -> Gpu:
    """The first vendor that has any GPU here decides what `device` means."""
    causes = []
    for vendor, load in ((Cuda, _load_cuda), (Hip, lambda: load_rocm_library("amdhip64"))):
        if not (library := load()):
            continue
        gpu = vendor(library)
        try:
            gpu.start()
            count = gpu.count()
        except GvarpError as error:
            causes.append(str(error))
            continue
        if device < count:
            gpu.select(device)
            return gpu
        if count:
            raise GvarpError(f"there is no GPU {device}; give a --device from 0 to {count - 1}")
    causes = causes or ["neither libcuda.so.1 nor libamdhip64.so reports one"]
    causes += [f"{name} is {os.environ[name]!r}" for name in os.environ if name.endswith("_VISIBLE_DEVICES")]
    raise GvarpError(f"no GPU was found ({'; '.join(causes)}); run it on a node with a GPU, inside the job")


def _load_cuda() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
