"""Damage that checksums cannot catch: a trace is taken apart, one value is made absurd, and it is sealed again."""

import json
import random
import resource
import shutil
import warnings
import zlib
from pathlib import Path

import numpy as np

import gvarp
from gvarp.report.files import write_result
from gvarp.simulate import Scenario, simulate
from gvarp.trace.columns import decode_tables, encode_table, layout
from gvarp.trace.format import CHUNK_HEADER, FILE_HEADER, ChunkKind, Encoding

HEADER = layout(CHUNK_HEADER)
MAX_GROWTH_KIB = 1 << 20  # the limit on bins allows a few grids of 100 MB
NUMBERS = [0, 1, 2, 3, 7, 12, 13, 255, 65_000, 10**6, 2**31 - 1, 2**32, 10**13, 2**54, 2**61, 2**62 - 1, 2**63 - 1]
VALUES = [None, True, "", "x" * 5000, "\ud800\0$\\", [], [[1]], [[0, 10**6, 10**17]], [[1, 2**61]], {}, 1.5, 2**80]

Chunks = list[tuple[dict[str, int], bytes]]


def take_apart(data: bytes) -> Chunks:
    chunks, at = [], FILE_HEADER.itemsize
    while at < len(data):
        header = dict(zip(CHUNK_HEADER.names, HEADER.unpack_from(data, at), strict=True))
        at += HEADER.size + header["payload_bytes"]
        chunks.append((header, data[at - header["payload_bytes"] : at]))
    return chunks


def seal(header: dict[str, int], payload: bytes, **forced: int) -> bytes:
    fields = header | {"payload_bytes": len(payload), "payload_crc": zlib.crc32(payload)} | forced
    packed = b"".join((fields[name] % 2**64).to_bytes(8, "little")[: CHUNK_HEADER[name].itemsize] for name in fields)
    return packed[:-4] + zlib.crc32(packed[:-4]).to_bytes(4, "little") + payload


def put_together(original: bytes, chunks: Chunks) -> bytes:
    return original[: FILE_HEADER.itemsize] + b"".join(seal(*chunk) for chunk in chunks)


def write_originals(folder: Path) -> list[Path]:
    """Small traces that have every table between them: two hosts, a GPU, and a job that hangs."""
    common = {"ranks": 2, "ranks_per_host": 1, "steps": 30, "step_s": 0.1}
    simulate(folder / "halo", Scenario(counters=True, clock_skew_s=1, **common))
    simulate(folder / "gpu", Scenario(pattern="gpu", **common))
    shutil.copytree(folder / "halo", folder / "hung")
    for path in (folder / "hung").iterdir():
        *chunks, (header, _) = take_apart(data := path.read_bytes())
        pending = {"thread": 0, "node": 5, "enter_ns": header["end_ns"] + 1, "comm": 1, "peer": 1}
        status = json.dumps({"state": "running", "lost_device_records": 0, "pending": [pending]}).encode()
        later = dict.fromkeys(("begin_ns", "end_ns"), header["end_ns"] + 5 * 10**9)
        path.write_bytes(put_together(data, [*chunks, (header | later, status)]))
    return sorted(folder.iterdir())


def _number(rng: random.Random, old: int) -> int:
    number = rng.choice(NUMBERS) * rng.choice((1, 1, -1)) + old * rng.choice((0, 0, 1))
    return (number + 2**63) % 2**64 - 2**63


def _spoil_json(rng: random.Random, value: object) -> object:
    if isinstance(value, dict | list) and value and (isinstance(value, dict) or rng.random() < 0.8):
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _spoil_json(rng, value[key])
        return value
    return _number(rng, value) if isinstance(value, int) and rng.random() < 0.85 else rng.choice(VALUES)


def _spoil_payload(rng: random.Random, header: dict[str, int], payload: bytes) -> bytes:
    if header["encoding"] == Encoding.JSON:
        lines = payload.splitlines()
        line = rng.choice([0, *range(len(lines))])
        lines[line] = json.dumps(_spoil_json(rng, json.loads(lines[line]))).encode()
        return b"\n".join(lines)
    if rng.random() < 0.25:  # the encoding's own lengths and widths
        at, width = rng.randrange(rng.choice((24, len(payload)))), rng.choice((1, 2, 4, 8))
        return payload[:at] + (_number(rng, 0) % 2**64).to_bytes(8, "little")[:width] + payload[at + width :]
    tables = decode_tables(payload)
    columns = rng.choice(list(tables.values()))
    name = rng.choice(list(columns))
    values = columns[name] = columns[name].copy()
    row = rng.randrange(len(values))
    values[row if rng.random() < 0.5 else slice(None)] = _number(rng, int(values[row]))
    return b"".join(encode_table(table, columns) for table, columns in tables.items())


def spoil(data: bytes, seed: int) -> bytes:
    rng, chunks = random.Random(seed), take_apart(data)
    kind = rng.choice([ChunkKind.HOST, ChunkKind.HOST, *sorted({header["kind"] for header, _ in chunks})])
    index = rng.choice([i for i, (header, _) in enumerate(chunks) if header["kind"] == kind])
    header, payload = chunks[index]
    sealed, choice = [seal(*chunk) for chunk in chunks], rng.random()
    if choice < 0.15:
        name = rng.choice(CHUNK_HEADER.names[1:-1])
        sealed[index] = seal(header, payload, **{name: _number(rng, header[name])})
    elif choice < 0.2:
        shift_ns = _number(rng, 0)
        sealed[index] = seal(header, payload, **{name: header[name] + shift_ns for name in ("begin_ns", "end_ns")})
    elif choice < 0.25:
        moved = sealed.pop(index)
        for _ in range(rng.randrange(3)):
            sealed.insert(rng.randrange(len(sealed) + 1), moved)
    else:
        sealed[index] = seal(header, _spoil_payload(rng, header, payload))
    return data[: FILE_HEADER.itemsize] + b"".join(sealed)


def analyse_strictly(trace: Path, write_to: Path | None = None) -> dict | gvarp.GvarpError:
    """The summary or a clear error. Anything else raises, and so do a warning of NumPy's and a huge allocation."""
    before_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            result = gvarp.open_trace(trace).analyze()
            if write_to:
                write_result(result, write_to, False, False)
    except gvarp.GvarpError as error:
        assert "\n" not in str(error)
        return error
    finally:
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kib < MAX_GROWTH_KIB
    json.dumps(result.summary, allow_nan=False)
    for values in result.heat.values():
        assert (np.isnan(values) | ((values > 0) & (values <= 1))).all()
    return result.summary


def try_hostile(originals: list[Path], scratch: Path, seed: int, write: bool = False) -> dict | gvarp.GvarpError:
    trace, result = scratch / "spoilt", scratch / "result"
    shutil.rmtree(trace, ignore_errors=True)
    shutil.copytree(originals[seed % len(originals)], trace)
    result.mkdir(exist_ok=True)
    path = sorted(trace.iterdir())[seed // len(originals) % 2]
    path.write_bytes(spoil(path.read_bytes(), seed))
    return analyse_strictly(trace, result if write else None)
