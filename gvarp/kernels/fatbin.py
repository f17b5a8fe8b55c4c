"""Finds the device code in an executable, library, archive, object or fat binary.

CUDA's fat binaries and Clang's offload bundles are found by their magic numbers, wherever they lie. The fat binary's
layout is not published: this is that of nvcc's output, and an entry that does not fit it is reported.
"""

import io
import mmap
import struct
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from .program import UnreadableError

Bytes = bytes | mmap.mmap

MAX_IMAGE_BYTES = 1 << 30
FATBIN_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # with the version and the header's size
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_BUNDLE_MAGIC = b"CCOB"
ELF_MAGIC = b"\x7fELF"
BITCODE_MAGIC = b"BC\xc0\xde"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# kind, header bytes, payload bytes, compressed bytes, architecture, flags, bytes when expanded
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 0x2000, 0x8000
_EM_CUDA, _EM_AMDGPU = 190, 224
_STO_CUDA_ENTRY = 0x10
_SHT_SYMTAB, _SHT_DYNSYM = 2, 11


class Kind(Enum):
    PTX = "PTX"
    IR = "LLVM IR"
    BITCODE = "LLVM bitcode"
    MACHINE = "machine code"
    OTHER = "device code in an unknown form"


class Image(NamedTuple):
    kind: Kind
    payload: bytes
    compression: int = 0
    size: int = 0  # when expanded

    def content(self) -> bytes:
        if not self.compression:
            return self.payload
        if self.size > MAX_IMAGE_BYTES:
            raise UnreadableError(f"a compressed part claims more than {MAX_IMAGE_BYTES >> 20} MiB")
        try:
            import lz4.block
            import zstandard
        except ImportError as error:
            raise UnreadableError(f"its device code is compressed: pip install {error.name}") from None
        try:
            if self.compression == _LZ4:
                return lz4.block.decompress(self.payload, uncompressed_size=min(self.size, 256 * len(self.payload)))
            return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(self.payload)).read(self.size)
        except (lz4.block.LZ4BlockError, zstandard.ZstdError, ValueError):
            raise UnreadableError("its compressed device code is damaged; build or copy it again") from None


def is_device_elf(data: Bytes) -> bool:
    return data[:4] == ELF_MAGIC and int.from_bytes(data[18:20], "little") in (_EM_CUDA, _EM_AMDGPU)


def images(data: Bytes) -> Iterator[Image]:
    if is_device_elf(data):
        yield Image(Kind.MACHINE, data[:])
        return
    yield from _fat_binaries(data)
    yield from _bundles(data)
    for start in _occurrences(data, COMPRESSED_BUNDLE_MAGIC):
        # The header's length varies with its version. The compressed stream follows it.
        stream = data[start : start + 40].find(_ZSTD_MAGIC)
        if stream > 0 and data[start + 5 : start + 8] == b"\0\1\0":
            width = 8 if data[start + 4] > 2 else 4
            total = int.from_bytes(data[start + 8 : start + 8 + width], "little") if data[start + 4] > 1 else len(data)
            size = int.from_bytes(data[start + stream - 8 - width : start + stream - 8], "little")
            yield from _bundles(Image(Kind.OTHER, data[start + stream : start + total], _ZSTD, size).content())


def _occurrences(data: Bytes, magic: bytes) -> Iterator[int]:
    start = data.find(magic, 0)
    while start >= 0:
        yield start
        start = data.find(magic, start + len(magic))


def _fat_binaries(data: Bytes) -> Iterator[Image]:
    """Of each translation unit, the PTX for the newest architecture, or else the machine code for it."""
    end = 0
    for start in _occurrences(data, FATBIN_MAGIC):
        position = start + 16
        if (
            start < end or data[position + 2 : position + 4] != b"\1\1"
        ):  # the number also occurs in code that tests for it
            continue
        end = position + int.from_bytes(data[start + 8 : position], "little")
        entries = []
        while position < end:
            if position + _ENTRY.size > len(data):
                raise UnreadableError("its fat binary is cut short; build or copy it again")
            kind, header, padded, packed, architecture, flags, size = _ENTRY.unpack_from(data, position)
            compression = flags & (_LZ4 | _ZSTD)
            payload = slice(position + header, position + header + (min(packed, padded) if compression else padded))
            position += header + padded
            if header < _ENTRY.size or position > min(end, len(data)):
                raise UnreadableError("its fat binary is cut short or damaged; build or copy it again")
            entries.append(((kind == _PTX, kind == _CUBIN, architecture), kind, payload, compression, size))
        if entries:
            _, kind, payload, compression, size = max(entries, key=lambda entry: entry[0])
            yield Image({_PTX: Kind.PTX, _CUBIN: Kind.MACHINE}.get(kind, Kind.OTHER), data[payload], compression, size)


def _bundles(data: Bytes) -> Iterator[Image]:
    for start in _occurrences(data, BUNDLE_MAGIC):
        position = start + len(BUNDLE_MAGIC)
        if data[position : position + 4] == b"hip-":  # a section of an object built with -fgpu-rdc; see `_sections`
            continue
        count, position = int.from_bytes(data[position : position + 8], "little"), position + 8
        for _ in range(count if count < 256 else 0):  # otherwise it is the magic string alone
            offset, size, name_length = struct.unpack("<3Q", data[position : position + 24].ljust(24, b"\xff"))
            position += 24 + name_length
            if max(start + offset + size, position) > len(data):
                raise UnreadableError("its offload bundle is cut short or damaged; build or copy it again")
            if size and data[position - name_length : position][:5] != b"host-":
                yield _device_image(data[start + offset : start + offset + size])
                break  # the other entries are the same kernels for other GPUs
    if data[:4] == ELF_MAGIC and data.find(BUNDLE_MAGIC + b"hip", 0) >= 0:
        for name, _, _, content in _sections(data):
            if name.startswith(BUNDLE_MAGIC + b"hip"):
                yield _device_image(data[content])


def _device_image(content: bytes) -> Image:
    if content[:4] == BITCODE_MAGIC:
        return Image(Kind.BITCODE, content)
    if not is_device_elf(content):
        return Image(Kind.OTHER, b"")
    for name, _, _, section in _sections(content):
        if name == b".llvmbc" and content[section][:4] == BITCODE_MAGIC:
            return Image(Kind.BITCODE, content[section])
    return Image(Kind.MACHINE, content)


def _sections(elf: Bytes) -> list[tuple[bytes, int, int, slice]]:
    """Each section's name, type, link and place. pyelftools is too slow for a library's hundred thousand symbols."""
    try:
        table, entry_size, count, names = struct.unpack_from("<Q10xHHH", elf, 40)
        headers = [struct.unpack_from("<II16xQQI", elf, table + index * entry_size) for index in range(count)]
        strings = elf[headers[names][2] : headers[names][2] + headers[names][3]]
    except (struct.error, IndexError, OverflowError):
        raise UnreadableError("its ELF section table is damaged; build or copy it again") from None
    return [(_string(strings, name), kind, link, slice(at, at + size)) for name, kind, at, size, link in headers]


def _string(table: bytes, start: int) -> bytes:
    return table[start : max(table.find(b"\0", start), start)]


def machine_code_kernels(elf: bytes) -> tuple[list[str], bool]:
    """The kernels in a cubin or an AMD code object, and whether it is AMD's."""
    amd, sections, names = elf[18:19] == bytes([_EM_AMDGPU]), _sections(elf), []
    tables = {kind: (link, place) for _, kind, link, place in sections if kind in (_SHT_SYMTAB, _SHT_DYNSYM)}
    for link, place in tables.values():
        strings, symbols = elf[sections[link][3]] if link < len(sections) else b"", elf[place]
        for start, other, section in struct.iter_unpack("<IxBH16x", symbols[: len(symbols) // 24 * 24]):
            if amd and (name := _string(strings, start)).endswith(b".kd"):  # the kernel's descriptor
                names.append(name[:-3])
            elif not amd and other & _STO_CUDA_ENTRY and section:
                names.append(_string(strings, start))
    return [name.decode(errors="replace") for name in dict.fromkeys(names)], amd
