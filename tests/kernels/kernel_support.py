"""What the tests of `gvarp kernels` share."""

import struct
from pathlib import Path

import lz4.block
import zstandard

from gvarp.kernels.program import Verdict
from gvarp.kernels.survey import Survey, survey
from gvarp.kernels.tools import Compiler

HERE = Path(__file__).parent
PTX, IR = (HERE / "sample.ptx").read_bytes(), (HERE / "sample.ll").read_bytes()


def analyze(directory: Path, content: bytes | str) -> Survey:
    path = directory / "input"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return survey([path], Compiler())


def spelled(verdict: Verdict) -> str:
    fields = [f"{param}[{offset}:{offset + size}]" for param, offset, size in verdict.critical]
    return " ".join(fields + ["data"] * verdict.data_dependent)


def fat_binary(ptx: bytes, compression: str = "none") -> bytes:
    flags, packed = {
        "none": (0, ptx),
        "lz4": (0x2000, lz4.block.compress(ptx, store_size=False)),
        "zstd": (0x8000, zstandard.compress(ptx)),
    }[compression]
    padded = packed + bytes(-len(packed) % 8)
    entry = struct.pack("<HHIQI8xI8xQ8xQ", 1, 0x101, 64, len(padded), len(packed), 70, flags, len(ptx)) + padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def offload_bundle(code: bytes) -> bytes:
    host, device = b"host-x86_64-unknown-linux", b"hipv4-amdgcn-amd-amdhsa--gfx90a"
    entries = struct.pack("<3Q", 256, 0, len(host)) + host + struct.pack("<3Q", 256, len(code), len(device)) + device
    return (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 2) + entries).ljust(256, b"\0") + code
