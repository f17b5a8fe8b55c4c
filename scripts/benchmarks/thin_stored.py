"""Copies recorded runs, with each trace thinned, so that both can be scored on the very same events.

The tracer's own code makes the sums and chooses the windows, from the stored events and on their clock. The evidence
and the stacks stay as they were recorded, and the program does not get quicker where a GPU's tracing would rest.
"""

import argparse
import lzma
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from gvarp.trace.chunks import HEADER_BYTES, Chunk, walk
from gvarp.trace.columns import encode_table, layout
from gvarp.trace.dump import tables
from gvarp.trace.files import Process, read_process
from gvarp.trace.format import CHUNK_HEADER, CHUNK_MAGIC, COLUMNS, FILE_HEADER, Activity, ChunkKind, Role, Table

ROOT = Path(__file__).resolve().parents[2]
# As in tracer/core/ring.h.
SLOT = np.dtype([("type", "<u2"), ("detail", "<u2"), ("small", "<i4"), ("values", "<i8", 3)])
CALL, OPERATION, END, POLLS, SAMPLE, EVENTS, COUNTERS, THREAD = range(8)
MEMORY_LOADS = 16


def build(folder: Path) -> Path:
    tracer = ROOT / "tracer"
    core = ("chunk", "clock", "coded", "columns", "comms", "crc", "drain", "text")
    sources = [tracer / "core" / f"{name}.c" for name in core]
    sources += [*tracer.glob("thin/*.c"), tracer / "device" / "rest.c", Path(__file__).with_suffix(".c")]
    flags = ["-O1", "-D_GNU_SOURCE", "-Dclock_gettime=played_clock"]
    flags += [f"-I{headers}" for headers in (tracer, ROOT / "gvarp", ROOT / "gvarp" / "trace")]
    flags += ["-ffunction-sections", "-Wl,--gc-sections"]  # functions that are not played need not link
    subprocess.run(["cc", *flags, *sources, "-o", folder / "play"], check=True)
    return folder / "play"


def slots(kind: object, detail: object, small: object, *values: object) -> np.ndarray:
    made = np.zeros(len(np.atleast_1d(values[0])), SLOT)
    made["type"], made["detail"], made["small"] = kind, detail, small
    made["values"] = np.column_stack(np.broadcast_arrays(*values))
    return made


def buffer_of(found: dict[str, pd.DataFrame], thread: int, counters: int) -> np.ndarray:
    """What the thread's buffer held."""
    names = ("calls", "operations", "samples", "counters")
    calls, done, samples, counted = (found[name][found[name]["thread"] == thread] for name in names)
    ends, polls = done["role"].between(Role.COMPLETE, Role.CANCELLED), done["role"] == Role.POLLS
    first = np.select([ends, polls], [done["peer"] * 2**32 + done["tag"] % 2**32, done["tag"]], done["peer"])
    second = np.select([ends, polls], [done["request_back"], done["bytes"]], done["tag"])
    third = np.where(polls, found["calls"]["exit_ns"].to_numpy()[done["call"]], done["bytes"])
    small = np.select([ends, polls], [done["request_thread"], done["peer"]], done["comm"])
    operations = slots(np.select([ends, polls], [END, POLLS], OPERATION), done["role"], small, first, second, third)
    usage = slots(
        SAMPLE, samples["boundary"] % 2, samples["cpu"], *(samples[n] for n in ("span_ns", "cpu_ns", "queue_ns"))
    )
    loops_ns = np.minimum(samples["chain_ps"] // 1000, 65535), samples["reference_ps"] // 1000
    faults_and_memory = samples["memory_ps"] * MEMORY_LOADS // 1000 * 2**32 + samples["major_faults"] % 2**32
    events = slots(EVENTS, *loops_ns, samples["sleeps"], samples["minor_faults"], faults_and_memory)
    parts = [(np.array([-1]), slots(THREAD, 0, thread, 0, 0, 0)), (done["call"], operations)]
    parts.append((samples["call"].repeat(2), np.column_stack([usage, events]).ravel()))
    for index in range(0, counters, 3):
        values = (counted.get(f"value{index + step}", 0) for step in range(3))
        parts.append((counted["call"], slots(COUNTERS, index, 0, *values)))
    parts.append((calls.index, slots(CALL, 0, calls["node"], calls["enter_ns"], calls["exit_ns"], calls["work"])))
    order = np.argsort(np.concatenate([call for call, _ in parts]), kind="stable")
    return np.concatenate([part for _, part in parts])[order]


def numbered(device: pd.DataFrame) -> np.ndarray:
    """The rows with their ordinals, in the order of their ends."""
    device = device.sort_values(["start_ns", "grouped"])
    channels = [device["comm"], device["role"], device["peer"] * (device["role"] != Role.COLLECTIVE)]
    device["ordinal"] = np.where(device["role"] > 0, device.groupby(channels).cumcount() + 1, -1)
    order = np.argsort((device["start_ns"] + device["duration_ns"]).to_numpy(), kind="stable")
    return np.ascontiguousarray(device[list(COLUMNS[Table.DEVICE])].to_numpy(np.int64)[order])


def played(process: Process, found: dict[str, pd.DataFrame], player: Path, after_bytes: int) -> bytes:
    given, threads = process.properties, sorted(found["calls"]["thread"].unique())
    nodes = [process.nodes[number + 1] for number in range(process.usable_nodes)]
    steps = found["activities"][found["activities"]["kind"] == Activity.STEP]
    arrays = [
        np.array(
            [given.start_ns, process.end_ns, given.unix_offset_ns, len(given.counters), len(threads), after_bytes]
        ),
        np.array([0, *(node.kind for node in nodes)]),
        np.array([b"", *(node.name.encode()[:15] for node in nodes)], "S16"),
        np.sort((steps["start_ns"] + steps["duration_ns"]).to_numpy(np.int64)),
        numbered(found["device"]),
        *(buffer_of(found, thread, len(given.counters)) for thread in threads),
    ]
    data = b"".join(len(array).to_bytes(8, "little") + array.tobytes() for array in arrays)
    return subprocess.run([player], input=data, stdout=subprocess.PIPE, check=True).stdout


def chunk_of_samples(samples: pd.DataFrame) -> bytes:
    if samples.empty:
        return b""
    payload = encode_table(Table.DEVICE_SAMPLES, {name: samples[name] for name in COLUMNS[Table.DEVICE_SAMPLES]})
    fields = len(payload), zlib.crc32(payload), 0, 0, samples["time_ns"].min(), samples["time_ns"].max(), 0, 0, 0
    header = layout(CHUNK_HEADER).pack(CHUNK_MAGIC, ChunkKind.DEVICE, 2, *fields)[:-4]
    return header + zlib.crc32(header).to_bytes(4, "little") + payload


def thin(path: Path, player: Path, after: float) -> None:
    """In place, after that share of the events' bytes."""
    process, data = read_process(path), path.read_bytes()
    if not process.extent.rows or process.properties.thinned_ns:
        return
    with open(path, "rb") as file:
        chunks = [Chunk(*row) for row in walk(file.fileno(), FILE_HEADER.itemsize, len(data), 1 << 18).tolist()]
    kept = [chunk for chunk in chunks if chunk.kind not in (ChunkKind.HOST, ChunkKind.DEVICE)]
    others = b"".join(data[chunk.offset - HEADER_BYTES : chunk.offset + chunk.payload_bytes] for chunk in kept)
    found = tables(process)
    made = played(process, found, player, round(after * (len(data) - len(others)))) + chunk_of_samples(
        found["device_samples"]
    )
    path.write_bytes(data[: FILE_HEADER.itemsize] + others + made)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="folders with a trace somewhere in them, packed or not")
    parser.add_argument("-o", "--output", type=Path, required=True, help="gets a copy of each, by its name")
    parser.add_argument("--after", type=float, default=0, help="the share of the events that stay (default: none)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        player = build(Path(work))
        for run in args.runs:
            copy = Path(shutil.copytree(run, args.output / run.name))
            for path in list(copy.rglob("*.gvt")):
                thin(path, player, args.after)
            for packed in copy.rglob("*.gvt.xz"):
                (path := Path(work, packed.stem)).write_bytes(lzma.decompress(packed.read_bytes()))
                thin(path, player, args.after)
                packed.write_bytes(lzma.compress(path.read_bytes(), preset=0))


if __name__ == "__main__":
    main()
