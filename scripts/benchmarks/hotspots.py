"""Compares gvarp's hotspots with perf's, in one and the same run: hotspots.py RANKS -- PROGRAM [ARGS...].

perf's flat profile has no callers. So its samples in MPI, system libraries and the kernel are shown as one row, as is
gvarp's time in MPI.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import gvarp
from gvarp.analysis.stacks.origins import Origin, origin_of_module
from gvarp.trace.files import read_process
from gvarp.trace.short_names import short_name

SHOWN = 5
OTHERS = "(MPI, system libraries and the kernel)"


def perf_shares(data: Path, pids: list[int]) -> dict[str, float]:
    command = ["perf", "script", "-i", str(data), "--pid", ",".join(map(str, pids)), "-F", "ip,sym,dso"]
    counts: Counter[str] = Counter()
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        if found := re.fullmatch(r"\s*\w+ (.*) \((.*)\)", line):
            own = found[2].startswith("/") and origin_of_module(found[2]) == Origin.OWN
            counts[OTHERS if not own else Path(found[2]).name if found[1] == "[unknown]" else short_name(found[1])] += 1
    return {name: count / counts.total() for name, count in counts.most_common()}


def main() -> None:
    ranks, _, *program = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        data, trace = Path(folder, "perf.data"), Path(folder, "trace")
        record = ["perf", "record", "-q", "-e", "cpu-clock", "-F", "499", "-o", data]
        job = ["mpirun", "-n", ranks, "jsirun", "-o", trace, "--", *program]
        subprocess.run([*record, *job], check=True, stdout=subprocess.DEVNULL)  # type: ignore[list-item]
        theirs = perf_shares(data, [read_process(path).properties.pid for path in trace.glob("*.gvt")])
        summary = gvarp.open_trace(trace).analyze().summary
    ours = {spot["function"]: spot["share"] for spot in summary["hotspots"]}
    ours[OTHERS] = sum(ours.pop(name) for name in list(ours) if name.startswith("MPI"))
    print(f"perf   gvarp  ({summary['samples']} samples)")
    for name in dict.fromkeys([*list(theirs)[:SHOWN], *list(ours)[:SHOWN]]):
        print(f"{theirs.get(name, 0):5.1%}  {ours.get(name, 0):5.1%}  {name}")


if __name__ == "__main__":
    main()
