"""NCCL's calls, through a stand-in library whose kernels run at set times."""

import re
import shutil
import time
from pathlib import Path

import pytest

import gvarp
from gvarp.trace.files import read_process
from gvarp.trace.format import Role
from tests.support import ROOT, run
from tests.training.conftest import CC, PROGRAMS
from tests.training.headers import include_directory

MS = 10**6
WITHOUT_PLUGIN = {"NCCL_PROFILER_PLUGIN": "none"}
# The calls are intercepted, told to the plugin, or both.
each_source = pytest.mark.parametrize(
    "source", [{}, {"program": "static"}, {"env": lambda rank: WITHOUT_PLUGIN}], ids=["both", "plugin", "calls"]
)


@pytest.fixture(scope="module")
def built(jsirun, tmp_path_factory) -> Path:
    """The tracer with the stand-in GPU linked in, and the job: linked, with local scope, and with a static NCCL."""
    to, build = tmp_path_factory.mktemp("nccl"), jsirun.parent.parent
    for folder in ("bin", "lib"):
        (to / folder).mkdir()
    shutil.copy(jsirun, to / "bin")
    shutil.copy(build / "lib" / "libgvarp-nccl.so", to / "lib")
    sources = [path.relative_to(ROOT / "tracer") for path in (ROOT / "tracer").glob("*/*.c")]
    objects = [
        build / "obj" / path.with_suffix(".o") for path in sources if path.parent.name not in ("launcher", "plugins")
    ]
    sanitizers = re.findall(r"=> (\S+san\.so\S*)", run("ldd", build / "lib" / "libgvarp.so").stdout)
    includes = [f"-I{ROOT / 'tracer'}", f"-I{ROOT / 'gvarp' / 'trace'}"]
    link = ["-Wl,-z,defs,--wrap=abort", "-lgcc_eh", *sanitizers]
    run(*CC, "-shared", *includes, PROGRAMS / "gpu.c", *objects, *link, "-o", to / "lib" / "libgvarp.so")
    nccl = [f"-L{to}", "-lnccl", f"-Wl,-rpath,{to}"]
    run(*CC, *includes, "-shared", PROGRAMS / "standin.c", "-o", to / "libnccl.so")
    run(*CC, PROGRAMS / "job.c", *nccl, "-o", to / "linked")
    run(*CC, "-shared", PROGRAMS / "job.c", *nccl, "-o", to / "job.so")
    run(*CC, PROGRAMS / "local.c", "-ldl", "-o", to / "local")
    run(*CC, *includes, PROGRAMS / "job.c", PROGRAMS / "standin.c", "-o", to / "static")
    return to


@pytest.fixture
def job(built, tmp_path):
    """Traces each rank in turn, and checks that it prints what it does untraced."""

    def trace(scenario, size=4, form="plain", program="local", env=lambda rank: {}, options=("--accl",)):
        command = [built / program, *([built / "job.so"] if program == "local" else [])]
        first_ns = time.monotonic_ns()
        for rank in reversed(range(size)):
            argv = [*command, scenario, rank, size, first_ns, form]
            traced = run(built / "bin/jsirun", *options, "--run-id", "job", "-o", tmp_path, *argv, env=env(rank))
            assert traced.stdout == run(*argv).stdout
        opened = gvarp.open_trace(tmp_path)
        return opened, first_ns + read_process(next(tmp_path.glob("*.gvt"))).properties.unix_offset_ns

    return trace


def launched(size):
    """By a launcher, and with an NCCL that takes no plugin."""
    return lambda rank: {"RANK": rank, "WORLD_SIZE": size, **WITHOUT_PLUGIN}


def waits(trace, first_ns):
    """Per turn, who waited for whom."""
    segments = trace.segments()
    kernels = segments[segments["thread"] == -1]
    assert set(kernels["category"]) == {"comm"}
    waited = kernels[kernels["wait_ns"] > 0]
    assert set(waited["wait_ns"]) <= {5 * MS}
    found = [{} for _ in range(round((kernels["start_ns"].max() - first_ns - 2 * MS) / (10 * MS)))]
    for row in waited.itertuples():
        found[round((row.start_ns - first_ns) / (10 * MS)) - 1][row.rank] = row.late_rank
    return found


@pytest.mark.parametrize("program", ["linked", "local"])
def test_each_collective_counts_once_and_waits_for_the_late_rank(job, program):
    trace, first_ns = job("collectives", program=program)
    summary = trace.analyze().summary
    per_rank = {
        "ncclAllReduce": (1, 400),
        "ncclReduceScatter": (1, 20),
        "ncclReduce": (1, 56),
        "ncclAllGather": (2, 9),  # a failed call counts, without its bytes
        "ncclAlltoAll": (1, 80),
        "ncclBroadcast": (2, 44),
        "ncclBcast": (1, 48),
        "ncclGather": (1, 52),
        "ncclScatter": (1, 56),
        "ncclAllToAllv": (1, 40),
        "ncclAlltoAllv": (1, 80),
        "ncclAllReduceWithBias": (1, 60),
        "ncclCommInitRank": (1, 0),
        "ncclCommDestroy": (1, 0),
    }
    assert summary["calls"] == {name: {"count": 4 * n, "bytes": 4 * size} for name, (n, size) in per_rank.items()}
    assert summary["ranks"] == 4 and not summary["coverage"]["accl_calc"]
    assert not any("kernels ran without" in warning for warning in summary["warnings"])
    assert waits(trace, first_ns) == [{r: turn % 4 for r in range(4) if r != turn % 4} for turn in range(12)]


@pytest.mark.parametrize("form", ["plain", "config", "scalable", "nonblocking"])
def test_subgroups_and_grouped_calls_have_peers_as_ranks_of_the_job(job, form):
    trace, first_ns = job("subgroups", form=form)
    assert waits(trace, first_ns) == [{0: 2}, {1: 3}, {2: 1, 3: 1}, {1: 0}, {0: 3}, {1: 2, 3: 2}]
    calls = trace.analyze().summary["calls"]
    assert calls["ncclSend"] == calls["ncclRecv"] == {"count": 6, "bytes": 2 * 200 + 4 * 80}
    assert calls["ncclGroupEnd"] == {"count": 4, "bytes": 0}


@pytest.mark.parametrize(
    ("form", "source"),
    [("plain", {"program": "static"}), ("nonblocking", {"program": "static"}), ("nonblocking", {"env": launched(4)})],
)
def test_one_source_is_enough_for_subgroups_and_messages(job, form, source):
    trace, first_ns = job("subgroups", form=form, **source)
    assert waits(trace, first_ns) == [{0: 2}, {1: 3}, {2: 1, 3: 1}, {1: 0}, {0: 3}, {1: 2, 3: 2}]
    summary = trace.analyze().summary
    assert summary["calls"]["ncclSend"] == {"count": 6, "bytes": 2 * 200 + 4 * 80}
    assert not any("kernels ran without" in warning for warning in summary["warnings"])
    assert set(trace.segments()["thread"]) == {-1, 0}, "NCCL's own threads are none of the program's"


@each_source
@pytest.mark.parametrize("form", ["plain", "nonblocking"])
def test_each_communicator_of_a_group_has_the_time_of_its_own_kernels(job, source, form):
    trace, first_ns = job("group", size=2, form=form, **source)
    assert waits(trace, first_ns) == [{0: 1}, {1: 0}]
    kernels = trace.segments().query("thread == -1").sort_values(["rank", "start_ns"])
    assert list(kernels["bytes"]) == [4, 24] * 2
    assert list(kernels["end_ns"] - kernels["start_ns"]) == [6 * MS, MS, MS, 6 * MS]


@each_source
def test_the_status_of_a_hang_has_what_each_rank_enqueued_and_did_not_finish(job, source, tmp_path):
    job("hang", size=2, **source)
    waiting, late = sorted(map(read_process, tmp_path.glob("*.gvt")), key=lambda process: process.properties.rank)
    assert [[count for _, count in process.status.issued] for process in (waiting, late)] == [[4, 0], [3, 0]]
    assert not late.status.unfinished
    assert [(waiting.nodes[o.node].name, o.sequence, o.role, o.peer) for o in waiting.status.unfinished] == [
        ("ncclAllReduce", 3, Role.COLLECTIVE, -1),
        ("ncclRecv", -1, Role.RECEIVE, 1),
    ]
    assert {waiting.comms[o.comm].key for o in waiting.status.unfinished} == {late.comms[late.status.issued[0][0]].key}


@each_source
def test_a_kernel_that_nccl_does_not_announce_has_its_own_call(job, source, tmp_path):
    trace, _ = job("broadcasts", size=2, **source)
    kernels = trace.segments().query("thread == -1 and rank == 0").sort_values("start_ns")
    assert list(kernels["bytes"]) == [4, 8, 4]
    for process in map(read_process, tmp_path.glob("*.gvt")):
        assert [(process.nodes[o.node].name, o.sequence) for o in process.status.unfinished] == [("ncclBroadcast", 3)]


@pytest.mark.parametrize("place", ["nowhere", "variable", "file", "libnccl-profiler.so", "libnccl-net-fast.so"])
def test_a_profiler_plugin_of_the_user_stays(jsirun, tmp_path, place):
    (tmp_path / "nccl.conf").write_text("NCCL_DEBUG=WARN\n" + "NCCL_PROFILER_PLUGIN=theirs\n" * (place == "file"))
    if place.endswith(".so"):
        run(*CC, "-shared", "-xc", "-", "-o", tmp_path / place, input="int ncclProfiler_v3;")
    env = {"NCCL_CONF_FILE": tmp_path / "nccl.conf", "NCCL_NET_PLUGIN": "fast", "LD_LIBRARY_PATH": tmp_path}
    env["NCCL_PROFILER_PLUGIN"] = "theirs" if place == "variable" else None
    named = run(jsirun, "--accl", "-o", tmp_path, "printenv", "NCCL_PROFILER_PLUGIN", env=env, check=False).stdout
    assert Path(named.strip()).name == {"nowhere": "libgvarp-nccl.so", "variable": "theirs"}.get(place, "")


def test_nccl_beats_a_launcher_that_started_one_task_per_node(job):
    slurm = {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2}
    trace, first_ns = job("steps", env=lambda rank: slurm | {"SLURM_PROCID": rank // 2})
    assert waits(trace, first_ns) == [{0: 1, 2: 1, 3: 1}] * 20


def test_a_process_with_two_gpus_stays_one_rank(job):
    trace, first_ns = job("two_gpus", size=2, env=launched(2))
    assert waits(trace, first_ns) == [{1: 0}, {0: 1}]


def test_an_old_static_nccl_on_two_ranks_is_matched_by_kernel_names(job):
    trace, first_ns = job("steps", size=2, program="static", env=launched(2))
    assert waits(trace, first_ns) == [{0: 1}] * 20
    assert any("matched by their kernels' names" in warning for warning in trace.analyze().summary["warnings"])


def test_replayed_kernels_are_matched_where_the_only_communicator_spans_the_job(job):
    assert waits(*job("graph")) == [{0: 2, 1: 2, 3: 2}] * 20


def test_an_old_static_nccl_that_may_have_subgroups_blames_nobody(job):
    trace, first_ns = job("steps", program="static", env=launched(4))
    summary = trace.analyze().summary
    assert waits(trace, first_ns) == [{}] * 20
    assert not summary["coverage"]["comm"]
    assert any("Their peers are not known" in warning for warning in summary["warnings"])


def test_without_accl_the_calls_pass_through(job):
    with pytest.raises(gvarp.GvarpError, match="Nothing was intercepted"):
        job("collectives", env=launched(4), options=())[0].analyze()


def test_constants_and_the_stand_in_agree_with_the_real_header(tmp_path):
    if not (include := include_directory("nccl.h")):
        pytest.skip("nccl.h comes only with the 200 MB library; put its directory on CPATH")
    (tmp_path / "cuda_runtime.h").write_text("#include <stddef.h>\ntypedef struct s *cudaStream_t, *cudaEvent_t;\n")
    (tmp_path / "cuda_fp16.h").touch()
    flags = [*CC, "-DREAL_HEADER", f"-I{tmp_path}", "-isystem", include, f"-I{ROOT / 'tracer'}"]
    run(*flags, PROGRAMS / "abi_check.c", "-o", tmp_path / "check")
    run(tmp_path / "check")
    run(*flags, PROGRAMS / "job.c", PROGRAMS / "standin.c", "-o", tmp_path / "job")
