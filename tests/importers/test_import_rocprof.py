import json

import pytest

from gvarp.trace.dump import tables
from tests.importers.profiles import imported


def process(host, pid, boot_ns):
    def record(kind, operation, start_ns, end_ns, correlation, **fields):
        times = {"start_timestamp": boot_ns + start_ns, "end_timestamp": boot_ns + end_ns}
        ids = {"thread_id": pid, "correlation_id": {"internal": correlation, "external": 0}}
        return {"kind": kind, "operation": operation, **times, **ids, **fields}

    def dispatch(kernel_id):
        sizes = {"workgroup_size": {"x": 256, "y": 2, "z": 1}, "grid_size": {"x": 1000, "y": 8, "z": 1}}
        return {"agent_id": {"handle": 9}, "queue_id": {"handle": 4}, "kernel_id": kernel_id, **sizes}

    operations = [[], ["hipLaunchKernel", "hipGetDevice"], ["roctxMarkA", "roctxRangePushA"]]
    operations += [["MEMORY_COPY_HOST_TO_DEVICE"], ["ncclAllReduce"]]
    return {
        "metadata": {"node": {"hostname": host}, "pid": pid, "command": ["app"]},
        "agents": [{"id": {"handle": 9}, "type": 2, "location_id": 0x9500, "gpu_id": pid, "product_name": "MI"}],
        "strings": {
            "buffer_records": [{"operations": names} for names in operations],
            "marker_api": [{"key": 1, "value": "step 12"}],
        },
        "kernel_symbols": [
            {"kernel_id": 1, "formatted_kernel_name": "axpy"},
            {"kernel_id": 2, "kernel_name": "ncclDevKernel_Generic.kd"},
        ],
        "buffer_records": {
            "kernel_dispatch": [
                record(0, 0, 300, 400, 2, dispatch_info=dispatch(1)),
                record(0, 0, 700, 800, 6, dispatch_info=dispatch(2)),
            ],
            "hip_api": [record(1, 0, 200, 250, 2), record(1, 1, 260, 270, 3), record(1, 0, 610, 620, 6)],
            "marker_api": [record(2, 1, 100, 900, 1)],
            "rccl_api": [record(4, 0, 600, 650, 5)],
            "memory_copy": [
                record(3, 0, 450, 500, 4, src_agent_id={"handle": 1}, dst_agent_id={"handle": 9}, bytes=64)
            ],
        },
    }


@pytest.mark.parametrize("sort_keys", [False, True])
def test_all_kinds_of_records_on_two_hosts(tmp_path, sort_keys):
    for host, pid, boot_ns in (("node10", 5, 10**15), ("node9", 6, 10**12)):
        (tmp_path / "in" / host).mkdir(parents=True)
        document = {"rocprofiler-sdk-tool": [process(host, pid, boot_ns)]}
        (tmp_path / "in" / host / f"{pid}_results.json").write_text(json.dumps(document, sort_keys=sort_keys))
    processes = imported(tmp_path / "in", tmp_path / "trace")
    assert [process.properties.host for process in processes] == ["node9", "node10"]
    for own in processes:
        calls, device = (tables(own)[name] for name in ("calls", "device"))
        assert calls["name"].tolist() == ["region_begin", "hipLaunchKernel", "ncclAllReduce", "region_end"]
        assert own.nodes[calls["node"][0]].detail == "step"
        assert device[["name", "start_ns", "bytes", "launch_enter_ns", "role"]].values.tolist() == [
            ["axpy", 10**12 + 300, 0, 100, 0],
            ["HtoD", 10**12 + 450, 64, 0, 0],
            ["ncclAllReduce", 10**12 + 700, 0, 100, 3],
        ]
        assert device.loc[0, ["grid0", "grid1", "grid2", "block0"]].tolist() == [4, 4, 1, 256]
        assert [gpu.pci for gpu in own.devices.values()] == ["0000:95:00.0"]


def write_processes(directory, metadata):
    directory.mkdir()
    for pid, more in metadata.items():
        one = process("node1", pid, pid * 10**12)
        one["metadata"] |= more
        (directory / f"{pid}_results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [one]}))
    return directory


def test_the_stated_ranks_count(tmp_path):
    ranks = {pid: {"config": {"mpi_rank": rank, "mpi_size": 8}} for pid, rank in ((1, 5), (2, 2))}
    processes = imported(write_processes(tmp_path / "in", ranks), tmp_path / "trace")
    assert [(one.rank, one.properties.size, one.properties.pid) for one in processes] == [(2, 8, 2), (5, 8, 1)]


def test_profiles_that_name_no_host_share_neither_a_clock_nor_a_gpu(tmp_path):
    """ROCm 6.2 names none. These two hosts were booted 1,000 s apart."""
    first, second = imported(write_processes(tmp_path / "in", {1: {"node": {}}, 2: {"node": {}}}), tmp_path / "trace")
    assert first.properties.clock != second.properties.clock
    assert first.properties.start_ns == second.properties.start_ns
    assert first.devices[1].pci == second.devices[1].pci == ""
