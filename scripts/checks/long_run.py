"""One rank makes a million MPI calls a second for ten minutes: memory must stay flat, and no call may be lost.

The trace, about 3 GB, goes to TMPDIR and is removed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from common import FAMILIES, build_tracer, require_mpi, verdict

from gvarp.trace.events import read_events
from gvarp.trace.files import read_process
from gvarp.trace.format import Role, Table
from tests.safety.jobs import running, wait_until

ALLOWED_GROWTH_MIB = 1
WARM_UP_SHARE = 0.1  # by then every page of the buffer has been touched


class Sample(NamedTuple):
    resident_mib: float
    descriptors: int
    cpu_s: float


def sample(pid: int) -> Sample:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    resident_mib = int(fields[21]) * os.sysconf("SC_PAGESIZE") / 2**20
    cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return Sample(resident_mib, len(os.listdir(f"/proc/{pid}/fd")), cpu_s)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--mpi", choices=FAMILIES, default="openmpi")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, trace = Path(folder), Path(folder, "trace")
        mpi = require_mpi(args.mpi, scratch)
        program = mpi.compile(Path(__file__).with_suffix(".c"))
        command = mpi.command(1, build_tracer(scratch), "-o", trace, program, args.seconds)
        samples = []
        with running(command, env=mpi.env, stdout=subprocess.PIPE) as job:
            pid = int(wait_until(lambda: next(trace.glob("*.gvt"), None)).name.split(".")[-3])
            while job.poll() is None:
                with suppress(OSError):
                    samples.append(sample(pid))
                time.sleep(1)
            made = int(job.stdout.read())
        (path,) = trace.glob("*.gvt")
        process, recorded, lost = read_process(path), 0, 0
        with path.open("rb") as file:
            for chunk in process.chunks:
                events = read_events(file.fileno(), process, chunk)
                operations = events[Table.OPERATIONS]
                recorded += len(events[Table.CALLS]["node"])
                lost += int(operations["tag"][operations["role"] == Role.LOST].sum())
    steady = samples[int(WARM_UP_SHARE * len(samples)) : -2]  # the last ones may show MPI_Finalize
    low, high = min(s.resident_mib for s in steady), max(s.resident_mib for s in steady)
    duration_s = (process.end_ns - process.properties.start_ns) / 1e9
    print(f"{duration_s:.0f} s, {process.file_bytes / 1e9:.2f} GB, {steady[-1].cpu_s / duration_s:.0%} of a core")
    return verdict(
        {
            f"{made:,} calls made, {recorded:,} read back, {lost:,} lost": made == recorded and not lost,
            f"resident memory from {low:.1f} to {high:.1f} MiB": high - steady[0].resident_mib <= ALLOWED_GROWTH_MIB,
            f"{steady[0].descriptors} descriptors throughout": len({s.descriptors for s in steady}) == 1,
            "the trace is whole": process.status.state == "ended" and not process.damage and not process.warnings,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
