"""Any damaged input gives a result or a GvarpError."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gvarp.errors import GvarpError
from tests.kernels.kernel_support import IR, PTX, analyze, fat_binary, offload_bundle

FUZZ = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
ODD = [b"", b"{", b"}", b"[", b"(", b")", b",", b";", b'"', b"\n", b"\0", b"\xff", b"-1", b"0", b"9" * 30, b"9" * 5000]
EDITS = st.lists(st.tuples(st.integers(0, 1 << 16), st.integers(0, 1 << 16)), min_size=1, max_size=5)
DEVICE_ELF = b"\x7fELF".ljust(18, b"\1") + b"\xe0\0".ljust(22, b"\0") + b"\x40".ljust(18, b"\0") + b"\x40\0\1\0\0\0"


def survives(directory, content):
    try:
        result = analyze(directory, content)
    except GvarpError:
        return
    for kernel in json.loads(result.to_json())["kernels"]:
        assert kernel["name"] not in result.unanalyzed
        assert all(field["offset"] >= 0 and 0 < field["size"] <= 8 for field in kernel["critical"])


@pytest.mark.timeout(120)
@pytest.mark.parametrize("unit", [rb"[%@.\w]+|\W", rb".*\n"], ids=["tokens", "lines"])
@pytest.mark.parametrize("sample", [PTX, IR], ids=["ptx", "ir"])
@FUZZ
@given(edits=EDITS)
def test_mutated_text(tmp_path, sample, unit, edits):
    pieces = re.findall(unit, sample)
    replacements = sorted(set(pieces)) + ODD
    for place, replacement in edits:
        pieces[place % len(pieces)] = replacements[replacement % len(replacements)]
    survives(tmp_path, b"".join(pieces))


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "sample",
    [fat_binary(PTX, "lz4"), fat_binary(PTX, "zstd"), offload_bundle(DEVICE_ELF + bytes(64))],
    ids=["lz4", "zstd", "bundle"],
)
@FUZZ
@given(edits=EDITS, cut=st.none() | st.integers(0, 1000))
def test_mutated_containers(tmp_path, sample, edits, cut):
    content = bytearray(sample)
    for place, byte in edits:
        content[place % min(len(content), 400)] = byte % 256
    survives(tmp_path, bytes(content[:cut]))
