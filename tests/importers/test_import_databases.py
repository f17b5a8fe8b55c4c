"""Made-up SQLite files with the tables and columns that Nsight Systems and rocprofv3 write."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from gvarp.errors import GvarpError
from gvarp.importers.job import import_trace
from gvarp.trace.dump import tables
from gvarp.trace.format import Activity, Kind, Role
from tests.importers.profiles import imported

SESSION_NS = 1_700_000_000 * 10**9


def write_database(path, **rows_by_table):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")  # a careless reader leaves two more files beside such a database
        for table, rows in rows_by_table.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            db.execute(f"CREATE TABLE {table} ({', '.join(map(json.dumps, columns))})")
            values = [[row.get(column) for column in columns] for row in rows]
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)
    return path


def process_id(pid):
    return (1 << 24 | pid) << 24


def nsys(path, pids, environment=(), **more):
    """Each process takes one step. Process 9 is a launcher, with a range and no GPU work."""
    texts = ["gemm(float*)", "ncclDevKernel_Generic(x)", "cudaLaunchKernel_v7000", "ncclAllReduce", "MPI_Barrier"]
    kernels, calls, copies, ranges = [], [], [], [{"start": 0, "end": 9, "eventType": 59, "globalTid": process_id(9)}]
    for pid in pids:
        gpu, thread = {"globalPid": process_id(pid), "deviceId": 0, "streamId": 7}, {"globalTid": process_id(pid) | pid}
        shape = {"gridX": 8, "gridY": 2, "gridZ": 1, "blockX": 128, "blockY": 1, "blockZ": 1}
        for name, start in enumerate((400, 700)):
            kernels.append({"start": start, "end": start + 90, "demangledName": name, "correlationId": name + 1})
            kernels[-1] |= gpu | shape
            calls.append({"start": start - 50, "end": start - 40, "nameId": 2, "correlationId": name + 1} | thread)
        copies.append({"start": 500, "end": 520, "bytes": 64, "copyKind": 1, "srcKind": 1, "dstKind": 2} | gpu)
        own = [
            {"start": -100, "end": 900, "text": "ProfilerStep#3"},
            {"start": 0, "end": 300, "text": "enumerate(DataLoader)#_Iter.__next__, op_id = 5"},
            {"start": 340, "end": 370, "text": "aten::mm, seq = 2, op_id = 6, sizes = [[4, 4]]"},
            {"start": 640, "end": 670, "textId": 3},
            {"start": 800, "end": None, "text": "never ended"},
        ]
        ranges += [row | thread | {"eventType": 59} for row in own]
    return write_database(
        path,
        StringIds=[{"id": number, "value": text} for number, text in enumerate(texts)],
        TARGET_INFO_SESSION_START_TIME=[{"utcEpochNs": SESSION_NS}],
        TARGET_INFO_SYSTEM_ENV=[{"name": "Hostname", "value": "node1"}],
        META_DATA_CAPTURE=[{"name": "PROCESS_0:ENVIRONMENT_VARIABLE", "value": text} for text in ("A=", *environment)],
        CUPTI_ACTIVITY_KIND_KERNEL=kernels,
        CUPTI_ACTIVITY_KIND_MEMCPY=copies,
        CUPTI_ACTIVITY_KIND_RUNTIME=calls,
        NVTX_EVENTS=ranges,
        **more,
    )


def test_an_nsight_export_of_two_processes(tmp_path):
    gpus = [{"id": number, "uuid": f"u{number}", "busLocation": f"0000:0{number}:00.0"} for number in (0, 1)]
    visible = [{"pid": 20, "cudaId": 0, "gpuId": 1}, {"pid": 21, "cudaId": 0, "gpuId": 0}]
    path = tmp_path / "in 100%" / "a?.sqlite"
    nsys(path, (21, 20), ['RANK="0"'], TARGET_INFO_GPU=gpus, TARGET_INFO_CUDA_DEVICE=visible)
    before = path.read_bytes()
    processes = imported(path.parent, tmp_path / "trace")
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before
    assert [(process.properties.pid, process.devices[1].uuid) for process in processes] == [(20, "u1"), (21, "u0")]
    for process in processes:
        read = tables(process)
        assert read["device"][["name", "start_ns", "bytes", "grid1", "launch_enter_ns", "role"]].values.tolist() == [
            ["gemm(float*)", SESSION_NS + 400, 0, 2, 50, 0],
            ["HtoD pinned", SESSION_NS + 500, 64, 0, 0, 0],
            ["ncclAllReduce", SESSION_NS + 700, 0, 2, 60, Role.COLLECTIVE],
        ]
        calls = [name for name in read["calls"]["name"] if not name.startswith("region")]
        assert (calls, len(read["calls"])) == (["cudaLaunchKernel", "ncclAllReduce"], 6)
        shown = read["activities"][["kind", "duration_ns"]].values.tolist()
        assert shown == [[Activity.DATA_LOADER, 300], [Activity.STEP, 1000]]


def test_nsight_ranks_come_from_mpi_or_the_launcher(tmp_path):
    for pid, rank in ((20, 3), (21, 1)):
        nsys(tmp_path / "a" / f"{pid}.sqlite", [pid], ['SLURM_PROCID="0"', f'RANK="{rank}"', 'WORLD_SIZE="4"'])
        thread = {"globalTid": process_id(pid) | pid}
        barrier = [{"start": 820, "end": 880, "textId": 4} | thread]
        nsys(tmp_path / "b" / f"{pid}.sqlite", [pid], MPI_RANKS=[{"rank": rank} | thread], MPI_OTHER_EVENTS=barrier)
    for folder in "ab":
        processes = imported(tmp_path / folder, tmp_path / "trace")
        assert [(one.rank, one.properties.size, one.properties.pid) for one in processes] == [(1, 4, 21), (3, 4, 20)]
    assert tables(processes[0])["calls"].query("name == 'MPI_Barrier'")["kind"].tolist() == [Kind.WAIT]


def test_mpi_calls_that_nsight_recorded_as_ranges_are_calls(tmp_path):
    ranges = [
        {"eventType": 75, "text": "MPI", "domainId": 1},
        {"eventType": 39, "text": "MPI Rank 2", "domainId": 0},
        {"eventType": 59, "text": "MPI_Init", "domainId": 1, "start": 0, "end": 100},
        {"eventType": 59, "text": "MPI_exchange", "domainId": 0, "start": 200, "end": 500},  # the program's own
        {"eventType": 59, "text": "MPI_Send", "domainId": 1, "start": 300, "end": 400},
    ]
    ranges = [row | {"globalTid": process_id(20) | 20} for row in ranges]
    path = write_database(tmp_path / "a.sqlite", StringIds=[{"id": 0, "value": ""}], NVTX_EVENTS=ranges)
    (process,) = imported(path, tmp_path / "trace")
    assert process.rank == 2
    assert tables(process)["calls"][["name", "kind"]].values.tolist() == [
        ["MPI_Init", Kind.SETUP],
        ["region_begin", Kind.REGION],
        ["MPI_Send", Kind.WAIT],
        ["region_end", Kind.REGION],
    ]


@pytest.mark.parametrize(("pids", "kind"), [([20], Kind.KERNEL), ([20, 21], Kind.COMM_KERNEL)])
def test_a_whole_graph_is_work_only_where_it_cannot_wait_for_another_rank(tmp_path, pids, kind):
    graphs = [{"start": 1000, "end": 2000, "globalPid": process_id(pid), "graphId": 2} for pid in pids]
    path = nsys(tmp_path / "a.sqlite", pids, CUPTI_ACTIVITY_KIND_GRAPH_TRACE=graphs)
    last = tables(imported(path, tmp_path / "trace")[0])["device"].iloc[-1]
    assert last[["name", "kind", "role"]].tolist() == ["CUDA graph 2", kind, 0]


def test_a_report_is_named_unless_its_export_is_beside_it(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a", "b"):
        (tmp_path / "in" / f"{name}.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 2025")
    with pytest.raises(GvarpError, match=r"nsys export --type sqlite -o \S+a.sqlite \S+a.nsys-rep"):
        import_trace([tmp_path / "in"], tmp_path / "trace")
    nsys(tmp_path / "in" / "a.sqlite", [20])
    (note,) = import_trace([tmp_path / "in"], tmp_path / "trace").notes
    assert "b.nsys-rep is left out" in note


def test_bad_databases_get_one_error(tmp_path):
    whole = nsys(tmp_path / "whole.sqlite", [20]).read_bytes()
    (tmp_path / "cut.sqlite").write_bytes(whole[: len(whole) // 2])
    text = [{"start": "soon", "end": 2, "globalPid": process_id(20)}]
    for path, words in {
        tmp_path / "cut.sqlite": "cut short or damaged",
        write_database(tmp_path / "other.db", notes=[{"text": "x"}]): "of no profiler that gvarp knows",
        write_database(tmp_path / "idle.sqlite", StringIds=[{"id": 0, "value": ""}]): "holds no kernels",
        nsys(tmp_path / "text.sqlite", [20], CUPTI_ACTIVITY_KIND_MEMSET=text): "does not understand .TypeError",
        rocpd(tmp_path / "newer.db", 5, {}, {}, schema=5): "does not understand .OperationalError: no such column",
    }.items():
        with pytest.raises(GvarpError, match=f"{path.name} .*{words}"):
            import_trace([path], tmp_path / "trace")
        assert not (tmp_path / "trace").exists()


def as_schema_4(rows, times_apart):
    rows["info_category"] = [
        {"id": 0, "name": "hip_api"},
        {"id": 2, "name": "marker_api"},
        {"id": 4, "name": "rccl_api"},
    ]
    rows["string"][3]["string"], rows["event"][0]["extdata"] = "step 12", '{"message": "roctxThreadRangeA"}'
    rows["track"], rows["timestamp"] = [], [{"id": 0, "value": 0}]
    for number, row in enumerate(rows["region"] + rows["kernel_dispatch"] + rows["memory_copy"]):
        rows["track"].append({name: row.pop(name, None) for name in ("pid", "tid", "agent_id", "stream_id")})
        rows["track"][-1]["id"] = row["track_id"] = number
        for edge in ("start", "end") if times_apart else ():
            row[f"{edge}_id"] = len(rows["timestamp"])
            rows["timestamp"].append({"id": row[f"{edge}_id"], "value": row.pop(edge)})


def rocpd(path, pid, options, environment, schema=3):
    texts = ["HIP_RUNTIME_API_EXT", "hipLaunchKernel", "MARKER_CORE_RANGE_API", "roctxThreadRangeA", "RCCL_API_EXT"]
    texts += ["ncclAllReduce", "MEMORY_COPY_HOST_TO_DEVICE", "HSA_CORE_API", "hsa_memory_allocate"]
    shape = {f"grid_size_{axis}": size for axis, size in zip("xyz", (1000, 8, 1), strict=True)}
    shape |= {f"workgroup_size_{axis}": size for axis, size in zip("xyz", (256, 2, 1), strict=True)}
    own = {"pid": pid, "tid": pid, "stream_id": 1}
    # The category, and the internal correlation id, of each event.
    events = [(2, 1), (0, 2), (4, 3), (0, 4), (7, 5), (0, 2), (0, 4), (0, 6)]
    regions = [(3, 100, 900), (1, 200, 250), (5, 600, 650), (1, 610, 620), (8, 260, 270)]
    process = {"id": pid, "nid": 1, "pid": pid, "command": "./app --token=secret"}
    rows = {
        "string": [{"id": number, "string": text} for number, text in enumerate(texts)],
        "info_node": [{"id": 1, "hostname": "node1"}],
        "info_process": [process | {"environment": json.dumps(environment), "extdata": json.dumps(options)}],
        "info_agent": [{"id": 2, "type": "GPU", "product_name": "MI", "extdata": '{"location_id": 38144}'}],
        "info_kernel_symbol": [{"id": 1, "display_name": "axpy"}, {"id": 2, "kernel_name": "ncclDevKernel_Generic.kd"}],
        "event": [
            {"id": number, "category_id": category, "stack_id": internal, "extdata": '{"message": "step 12"}'}
            for number, (category, internal) in enumerate(events)
        ],
        "region": [
            {"name_id": name, "start": start, "end": end, "event_id": number} | own
            for number, (name, start, end) in enumerate(regions)
        ],
        "kernel_dispatch": [
            {"kernel_id": kernel, "start": start, "end": start + 100, "event_id": 4 + kernel, "agent_id": 2}
            | own
            | shape
            for kernel, start in ((1, 300), (2, 700))
        ],
        "memory_copy": [
            {"name_id": 6, "start": 450, "end": 500, "src_agent_id": 0, "dst_agent_id": 2, "size": 64, "event_id": 7}
            | own
        ],
    }
    if schema >= 4:
        as_schema_4(rows, times_apart=schema == 4.0)
    if schema == 5:  # made up: a column is gone
        del rows["memory_copy"][0]["size"]
    return write_database(path, **{f"rocpd_{table}_0019_{pid}": those for table, those in rows.items()})


@pytest.mark.parametrize(("stated", "schema"), [(True, 3), (False, 3), (True, 4.0), (True, 4.1)])
def test_rocpd_databases(tmp_path, stated, schema):
    """The rank is stated by rocprofv3, or else by the launcher."""
    for pid, rank in ((5, 1), (6, 0)):
        options = {"mpi_rank": rank, "mpi_size": 2} if stated else {"mpi_rank": 0, "mpi_size": 0}
        environment = {} if stated else {"RANK": str(rank)}
        path = rocpd(tmp_path / "in" / f"{pid}_results.db", pid, options, environment, schema)
    path.write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "in" / "5_results.json").write_text('{"rocprofiler-sdk-tool": []}')  # the same, in the other format
    processes = imported(tmp_path / "in", tmp_path / "trace")
    assert [(one.properties.pid, one.properties.command) for one in processes] == [(6, ["./app"]), (5, ["./app"])]
    for process in processes:
        calls, device = (tables(process)[name] for name in ("calls", "device"))
        assert calls["name"].tolist() == ["region_begin", "hipLaunchKernel", "ncclAllReduce", "region_end"]
        assert process.nodes[calls["node"][0]].detail == "step"
        assert device[["name", "start_ns", "bytes", "grid0", "grid1", "launch_enter_ns", "role"]].values.tolist() == [
            ["axpy", 300, 0, 4, 4, 100, 0],
            ["HtoD", 450, 64, 0, 0, 0, 0],
            ["ncclAllReduce", 700, 0, 4, 4, 100, Role.COLLECTIVE],
        ]
        assert [gpu.pci for gpu in process.devices.values()] == ["0000:95:00.0"]
