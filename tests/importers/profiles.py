"""Made-up profiles in the profilers' formats, and ways to import and read them."""

import json
import random
from pathlib import Path

import gvarp
from gvarp.importers.job import import_trace
from gvarp.trace.dump import tables
from gvarp.trace.files import read_process

EPOCH_US = 1_700_000_000_000_000


def event(category, name, ts, dur, tid=1, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": 77, "tid": tid, "ts": ts, "dur": dur, "args": args}


def kernel(name, ts, dur, correlation, stream=7, **args):
    shape = {"grid": [64, 1, 1], "block": [128, 1, 1]}
    return event("kernel", name, ts, dur, stream, device=0, stream=stream, correlation=correlation, **shape | args)


def write_profile(path, events, rank=None, size=2, **header):
    if rank is not None:
        header["distributedInfo"] = {"backend": "nccl", "rank": rank, "world_size": size}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}))
    return path


def training(directory, steps=300, late=range(120, 180), first_steps=(0, 0), skew_us=0, named=True):
    """Two ranks whose steps take 10 ms. In the `late` ones, rank 1 loads its data for 8 ms longer."""
    generator, start_us, events = random.Random(1), EPOCH_US, ([], [])
    for step in range(steps):
        load_us = [2000 + generator.randrange(40) + 8000 * (rank == 1 and step in late) for rank in (0, 1)]
        end_us = start_us + max(load_us) + 7900
        for rank in (0, 1):
            if step < first_steps[rank]:
                continue
            zero_us, skew = start_us + rank * skew_us, rank * skew_us
            loaded_us, ids = zero_us + load_us[rank], (2 * step + 1, 2 * step + 2)
            stated = {"Collective name": "allreduce", "In msg nelems": 1000, "dtype": "BFloat16", "Group size": 2}
            stated |= {"Process Group Name": "0", "Process Group Ranks": "[0, 1]"}
            reduce_us = loaded_us + 6020
            events[rank].extend(
                [
                    event("user_annotation", f"ProfilerStep#{step}", zero_us, end_us - start_us + 20),
                    event("user_annotation", "load", zero_us + 1, load_us[rank] - 1),
                    event("cuda_runtime", "cudaLaunchKernel", loaded_us + 5, 5, correlation=ids[0]),
                    kernel("gemm", loaded_us + 15, 6000, ids[0]),
                    event("user_annotation", "nccl:all_reduce", loaded_us + 20, 20),
                    event("cuda_driver", "cuLaunchKernelEx", loaded_us + 25, 5, correlation=ids[1]),
                    kernel(
                        "ncclDevKernel_Generic(x)",
                        reduce_us,
                        end_us + skew - reduce_us,
                        ids[1],
                        9,
                        **stated if named else {},
                    ),
                    event("cuda_runtime", "cudaDeviceSynchronize", loaded_us + 50, end_us + skew - loaded_us - 45),
                ]
            )
        start_us = end_us + 50
    for rank in (0, 1):
        generator.shuffle(events[rank])
        write_profile(directory / f"r{rank}.json", events[rank], rank, host_name=f"node{rank}")
    return directory


def imported(source: Path, trace: Path):
    """The processes of the new run, in rank order."""
    return sorted(map(read_process, import_trace([source], trace).files), key=lambda process: process.rank)


def imported_tables(source: Path, trace: Path):
    (process,) = imported(source, trace)
    return process, tables(process)


def analysed(source: Path, trace: Path):
    import_trace([source], trace)
    return gvarp.open_trace(trace).analyze()


def sure_findings(result):
    return [finding for finding in result.summary["findings"] if finding["confidence"] != "low"]
