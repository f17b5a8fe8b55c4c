"""Tells what a file is, by its content where that shows it, and yields the device code in it."""

import codecs
import mmap
import re
from pathlib import Path

from gvarp.errors import GvarpError

from . import fatbin
from .fatbin import Image, Kind
from .tools import Compiler, compile_source

SOURCE_SUFFIXES = {".cu", ".cuh", ".hip", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp"}
_BINARY_MAGICS = (fatbin.ELF_MAGIC, b"!<arch>\n", fatbin.FATBIN_MAGIC, fatbin.BUNDLE_MAGIC, b"CCOB")
_BITCODE_MAGICS = (fatbin.BITCODE_MAGIC, b"\xde\xc0\x17\x0b")
_IR = re.compile(rb"^[ \t]*(?:target (?:triple|datalayout)\s*=|define [^\n@]{1,1000}@)", re.MULTILINE)
_PTX = re.compile(rb"^[ \t]*(?:\.version\s+\d|(?:\.\w+[ \t]+){0,3}\.(?:entry|func)\b)", re.MULTILINE)
_HIP = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]hip/', re.MULTILINE)


def device_code(path: Path, compiler: Compiler) -> list[Image]:
    with path.open("rb") as file:
        head = file.read(32)
        if not head:
            raise GvarpError(f"{path}: is empty; build or copy it again")
        if head.startswith(_BINARY_MAGICS):
            if not path.is_file():  # a pipe
                return list(fatbin.images(head + file.read()))
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return list(fatbin.images(data))
        content = head + file.read(fatbin.MAX_IMAGE_BYTES)
        if file.read(1):
            raise GvarpError(f"{path}: is over {fatbin.MAX_IMAGE_BYTES >> 20} MiB, and not an executable or library")
    if content.startswith(_BITCODE_MAGICS):
        return [Image(Kind.BITCODE, content)]
    # Other bytes stay as they are: compilers copy paths and comments in any encoding.
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if path.suffix.lower() in SOURCE_SUFFIXES:
        is_hip = path.suffix.lower() == ".hip" or "hip" in "".join(compiler.command[:1]).rpartition("/")[2]
        # A source that builds for both includes HIP's header under a condition, and is CUDA if it is named so.
        is_hip |= path.suffix.lower() != ".cu" and bool(_HIP.search(content))
        content = compile_source(path, is_hip, compiler)
    if _IR.search(content):
        return [Image(Kind.IR, content)]
    if _PTX.search(content):
        return [Image(Kind.PTX, content)]
    raise GvarpError(
        f"{path}: is not an executable, library, object, fat binary, PTX or LLVM IR, nor named like source (.cu, .hip, "
        ".cpp). Text must be UTF-8, not UTF-16. For a script or an archive, give the compiled files that it holds or "
        "loads."
    )
