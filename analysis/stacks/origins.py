"""Whose code a frame is, judged by the path of its module or source file."""

import os
import re
from enum import Enum, auto
from functools import cache


class Origin(Enum):
    OWN = auto()  # the user's Python, or native code that is none of the below
    FRAMEWORK = auto()  # an installed Python package that may hold the main loop, such as a trainer
    PLUMBING = auto()  # Python's standard library, and the packages that compute and communicate for it
    EXTENSION = auto()  # native code that came with a Python package
    SYSTEM = auto()  # the runtime of a language, whose time goes to its caller
    MPI = auto()
    GPU = auto()  # a vendor's runtime or driver
    TRACER = auto()


_SYSTEM = re.compile(
    r"(lib(c|m|mvec|dl|rt|pthread|stdc\+\+|c\+\+|c\+\+abi|gcc_s|atomic|gfortran|quadmath|ifcore\w*|imf|svml|intlc|irc"
    r"|flang\w*|nvf|nvc|gomp|omp|iomp5|nvomp|[jt][ec]malloc\w*|ffi|[atl]san|ubsan)|ld|ld-linux|linux-vdso)[-.]"
    r"|(lib)?python[\d.]*\w?(\.so.*)?$"
)
_OPENMP = re.compile(r"/lib(gomp|omp|iomp5|nvomp)[-.][^/]*$")
_MPI = re.compile(r"lib(f?mpi([-._]|ch|fort|cxx)|open-(pal|rte))|mca_")
_GPU = re.compile(r"lib(cuda\.|cudart|cupti|nccl|amdhip|hsa-runtime|rccl|roctracer|rocprofiler)")
_PACKAGE = re.compile(r"/(?:site|dist)-packages/([^/]+)")
_STANDARD = re.compile(r"/lib(64)?/python3\.\d+/|/torchinductor_|/gvarp/regions\.py$|/bin/[^/.]+$|^__init__$")
_PLUMBING = re.compile("torch|mpi4py|mpi4jax|cupyx?|jax|jaxlib|numpy|scipy|numba(_cuda)?|triton|cuda|nvtx|cffi")
_SYSTEM_HEADERS = re.compile(r"^/usr/(include|lib/gcc|lib/llvm)|/include/c\+\+/")


@cache
def origin_of_module(path: str) -> Origin:
    name = os.path.basename(path)
    if name.startswith("libgvarp"):
        return Origin.TRACER
    for pattern, origin in ((_SYSTEM, Origin.SYSTEM), (_MPI, Origin.MPI), (_GPU, Origin.GPU)):
        if pattern.match(name):
            return origin
    return Origin.EXTENSION if _PACKAGE.search(path) or "/lib-dynload/" in path else Origin.OWN


@cache
def origin_of_script(file: str) -> Origin:
    if file.startswith("<"):
        return Origin.OWN if file in ("<string>", "<stdin>") else Origin.PLUMBING
    if package := _PACKAGE.search(file):
        return Origin.PLUMBING if _PLUMBING.fullmatch(package[1]) else Origin.FRAMEWORK
    return Origin.PLUMBING if _STANDARD.search(file) else Origin.OWN


def is_openmp(path: str) -> bool:
    return bool(_OPENMP.search(path))


def is_system_header(file: str) -> bool:
    return bool(_SYSTEM_HEADERS.search(file))
