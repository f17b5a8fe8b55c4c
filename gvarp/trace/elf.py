"""What an ELF file says about its addresses: its build id, its functions and its source lines."""

import os
import re
import shutil
import subprocess
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from elftools.elf.elffile import ELFFile

DEBUG_ROOT = Path("/usr/lib/debug")
ADDR2LINE_TIMEOUT_S = 20  # gigabytes of debug information are not worth more waiting than this

_SYMBOL = {
    32: [("name", "u4"), ("value", "u4"), ("size", "u4"), ("info", "u1"), ("other", "u1"), ("section", "u2")],
    64: [("name", "u4"), ("info", "u1"), ("other", "u1"), ("section", "u2"), ("value", "u8"), ("size", "u8")],
}
_STT_FUNC, _STT_GNU_IFUNC = 2, 10
_MAX_SYMBOL_BYTES = 1 << 16
_PLACE = re.compile(r"(.+):([1-9]\d*)( \(discriminator \d+\))?")


class Symbol(NamedTuple):
    name: str
    address: int


class Line(NamedTuple):
    file: str
    line: int
    inlined: str = ""  # the function that the line is in, if the compiler inlined it into another
    callers: tuple[
        tuple[str, str, int], ...
    ] = ()  # the function, file and line of each call that was inlined, inner first


def build_id(elf: ELFFile) -> str:
    holders: Iterator[Any] = elf.iter_sections("SHT_NOTE") if elf.num_sections() else elf.iter_segments("PT_NOTE")
    notes = (note for holder in holders for note in holder.iter_notes())
    return next((note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), "")


def debug_link(elf: ELFFile) -> str:
    """The name of the separate debug file, if the file gives one."""
    section = elf.get_section_by_name(".gnu_debuglink")
    return os.path.basename(os.fsdecode(section.data().partition(b"\0")[0])) if section else ""


def functions(elf: ELFFile, addresses: Sequence[int]) -> dict[int, Symbol]:
    """The symbols that contain the addresses. NumPy reads the tables, as they may have a million entries."""
    found: dict[int, Symbol] = {}
    layout = np.dtype(_SYMBOL[elf.elfclass]).newbyteorder("<" if elf.little_endian else ">")
    for table in (*elf.iter_sections("SHT_SYMTAB"), *elf.iter_sections("SHT_DYNSYM")):
        symbols = np.frombuffer(table.data(), layout)
        is_function = np.isin(symbols["info"] & 0xF, (_STT_FUNC, _STT_GNU_IFUNC))
        symbols = symbols[is_function & (symbols["section"] != 0) & (symbols["size"] > 0)]
        # Of aliases, an exported name is better known than a local one, so it comes last.
        symbols = symbols[np.lexsort((symbols["info"] >> 4 != 0, symbols["value"]))]
        starts = symbols["value"].astype(np.uint64)
        names_at = elf.get_section(table["sh_link"])["sh_offset"]
        for address in set(addresses) - set(found):
            index = starts.searchsorted(np.uint64(address), "right") - 1
            if index >= 0 and address - int(starts[index]) < symbols["size"][index]:
                elf.stream.seek(names_at + int(symbols["name"][index]))
                name = elf.stream.read(_MAX_SYMBOL_BYTES).partition(b"\0")[0].partition(b"@")[0]
                found[address] = Symbol(name.decode(errors="replace"), int(starts[index]))
    return found


def lines(elf: ELFFile, path: Path, addresses: Sequence[int]) -> dict[int, Line]:
    if not (elf.get_section_by_name(".debug_line") or elf.get_section_by_name(".zdebug_line")):
        return {}
    program = shutil.which("addr2line")
    return _lines_by_addr2line(program, path, addresses) if program else _lines_by_library(elf, addresses)


def _lines_by_addr2line(program: str, path: Path, addresses: Sequence[int]) -> dict[int, Line]:
    command = [program, "--addresses", "--functions", "--inlines", f"--exe={path}"]
    request = "".join(f"{address:#x}\n" for address in addresses)
    answer = subprocess.run(
        command, input=request, capture_output=True, text=True, errors="replace", timeout=ADDR2LINE_TIMEOUT_S
    )
    found = {}
    # Each address is followed by two lines per frame, innermost first. Where there is only one frame, its function may
    # merely be the nearest symbol, so it is not used.
    parts = re.split(r"^0x([0-9a-f]+)\n", answer.stdout, flags=re.MULTILINE)
    for address, frames in zip(parts[1::2], map(str.splitlines, parts[2::2]), strict=True):
        place, *outer = [_PLACE.fullmatch(text) for text in frames[1::2]] or [None]
        if place and place[1] != "??":
            inlined = frames[0] if len(frames) > 2 and frames[0] != "??" else ""
            callers = [(name, at[1], int(at[2])) for name, at in zip(frames[2::2], outer, strict=False) if at]
            found[int(address, 16)] = Line(place[1], int(place[2]), inlined, tuple(callers))
    return found


def _lines_by_library(elf: ELFFile, addresses: Sequence[int]) -> dict[int, Line]:
    """Far slower than addr2line, so it reads only the compilation units that hold the addresses."""
    dwarf, found, wanted = elf.get_dwarf_info(follow_links=False), {}, sorted(addresses)
    ranges = dwarf.get_aranges()
    offsets = {ranges.cu_offset_at_addr(address) for address in wanted} if ranges and ranges.entries else None
    units = dwarf.iter_CUs() if offsets is None else (dwarf.get_CU_at(at) for at in offsets if at is not None)
    for unit in units:
        program = dwarf.line_program_for_CU(unit)
        if program is None:
            continue
        first_file = 0 if program["version"] >= 5 else 1
        states = [entry.state for entry in program.get_entries() if entry.state]
        for state, following in pairwise(states):
            if state.line and not state.end_sequence:
                for address in wanted[bisect_left(wanted, state.address) : bisect_left(wanted, following.address)]:
                    name = program["file_entry"][state.file - first_file].name
                    found[address] = Line(name.decode(errors="replace"), state.line)
    return found
