"""Real traces from other projects. They are not ours to ship; docs/import.md says where they come from."""

import gzip
import importlib.util
import json
import os
from pathlib import Path

import pytest

import gvarp
from gvarp.trace.dump import tables
from gvarp.trace.format import Kind
from tests.importers.profiles import analysed, imported, sure_findings
from tests.support import ROOT, need

DATA = Path(os.environ.get("GVARP_TEST_DATA") or ROOT.parent / "shared" / "data")
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="no public traces; set GVARP_TEST_DATA to their directory")


@pytest.mark.parametrize(
    ("name", "size", "expected"),  # per rank: kernels, those of NCCL, those without a grid, copies
    [
        ("kineto-nvidia", 128, [(1154, 10, 0, 40), (1104, 10, 0, 40)]),
        ("kineto-amd", 8, [(2995, 17, 757, 550)]),
        ("rocprofv3", 1, [(43915, 1310, 0, 0)]),
        ("nsys", 2, [(1993, 33, 0, 510), (2017, 33, 0, 510)]),
    ],
)
def test_gpu_profiles(tmp_path, name, size, expected):
    counts = []
    for process in imported(DATA / name, tmp_path):
        device = tables(process)["device"]
        kernels = device[device["kind"].isin([Kind.KERNEL, Kind.COMM_KERNEL])]
        parts = kernels["kind"] == Kind.COMM_KERNEL, kernels["grid0"] == 0, device["kind"] == Kind.COPY
        counts.append((len(kernels), *(part.sum() for part in parts)))
    assert counts == expected
    result = gvarp.open_trace(tmp_path).analyze()
    assert (result.summary["ranks"], result.summary["kernels"]) == (size, sum(count[0] for count in expected))
    # Two of Nsight's steps do take a quarter longer, and four of rocprofv3's over twice as long. Nothing shows why.
    assert [finding["cause"] for finding in sure_findings(result)] in (
        [],
        ["unknown"] * (name in ("nsys", "rocprofv3")),
    )


@pytest.mark.parametrize(
    ("name", "size", "calls", "counters"),
    [
        ("otf2-stencil", 32, {"MPI_Irecv": 512, "MPI_Send": 512, "MPI_Waitall": 64, "MPI_Barrier": 96}, []),
        ("otf2-ping-pong", 2, {"MPI_Send": 16, "MPI_Recv": 16}, ["PAPI_TOT_CYC", "PAPI_L2_TCM", "PAPI_BR_MSP"]),
    ],
)
def test_score_p_archives(tmp_path, name, size, calls, counters):
    need(importlib.util.find_spec("otf2"), "the OTF2 bindings are not installed (pip install otf2)")
    process = imported(DATA / name, tmp_path)[1]
    result = gvarp.open_trace(tmp_path).analyze()
    assert result.summary["ranks"] == size
    assert {name: result.summary["calls"][name]["count"] for name in calls} == calls
    assert process.properties.counters == counters
    if counters:  # from MPI_Init's return to the first MPI_Recv, as otf2's own reader has them
        read = tables(process)["counters"].set_index("call")
        assert read.loc[2, ["value0", "value1", "value2"]].tolist() == [117847, 897, 231]
    assert not sure_findings(result)


def test_an_archive_with_power_meters(tmp_path):
    need(importlib.util.find_spec("otf2"), "the OTF2 bindings are not installed (pip install otf2)")
    (process,) = imported(DATA / "otf2-mi300", tmp_path)
    assert len(tables(process)["calls"]) == 76


def test_an_nsight_export_with_mpi_ranges(tmp_path):
    summary = analysed(DATA / "nsys-mpi", tmp_path).summary
    assert [summary["calls"][name]["count"] for name in ("MPI_Send", "MPI_Recv")] == [10, 5]
    assert summary["budget"]["wait_s"] == pytest.approx(0.24, abs=0.02)


def test_a_slowdown_planted_in_the_rocprofv3_trace_is_found(tmp_path):
    """Training runs from 12.4 s on. For a second its kernels take eight times as long, and what follows moves back.

    They are a small part of a step, so at half speed they would cost less than the 1% of the run that a finding needs.
    """
    (source,) = (DATA / "rocprofv3").glob("*.json.gz")
    document = json.loads(gzip.decompress(source.read_bytes()))
    process = document["rocprofiler-sdk-tool"][0]
    names = {symbol["kernel_id"]: symbol["kernel_name"] for symbol in process["kernel_symbols"]}
    records = sorted(process["buffer_records"]["kernel_dispatch"], key=lambda record: record["start_timestamp"])
    zero_ns, added_ns, slowed_s = records[0]["start_timestamp"], 0, []
    for record in records:
        start_ns, end_ns = record["start_timestamp"], record["end_timestamp"]
        record["start_timestamp"] += added_ns
        if 12.8e9 <= start_ns - zero_ns < 13.8e9 and "nccl" not in names[record["dispatch_info"]["kernel_id"]]:
            added_ns += 7 * (end_ns - start_ns)
            slowed_s.append((record["start_timestamp"] - zero_ns) / 1e9)
        record["end_timestamp"] += added_ns
    (tmp_path / "slow.json").write_text(json.dumps(document))
    findings = analysed(tmp_path / "slow.json", tmp_path / "trace").summary["findings"]
    (finding,) = [finding for finding in findings if finding["performance"] < 0.7]
    assert (finding["category"], finding["ranks"]) == ("accl_calc", [0])
    assert (finding["start_s"], finding["end_s"]) == pytest.approx((slowed_s[0], slowed_s[-1]), abs=0.3)
    assert finding["performance"] == pytest.approx(1 / 8, abs=0.05)
    assert finding["lost_s"] == pytest.approx(added_ns / 1e9, rel=0.3)
