"""The CPU time and memory of `gvarp import` on a generated PyTorch profile, beside another installation's."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

KERNELS_A_STEP = 200


def event(category: str, name: str, pid: int, tid: int, start_us: float, length_us: float, args: dict) -> str:
    """Laid out as Kineto does."""
    head = f'"ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, "tid": {tid}'
    times = f'"ts": {start_us:.3f}, "dur": {length_us:.3f}'
    return f'  {{\n    {head},\n    {times},\n    "args": {{\n      {json.dumps(args)[1:-1]}\n    }}\n  }},\n'


def step_text(step: int) -> str:
    zero_us = 4e12 + step * 50 * (KERNELS_A_STEP + 1)
    parts = [event("user_annotation", f"ProfilerStep#{step}", 77, 77, zero_us, 50 * KERNELS_A_STEP + 40, {})]
    for place in range(KERNELS_A_STEP):
        number, at_us = step * KERNELS_A_STEP + place + 1, zero_us + 50 * place + 1.125
        shapes = {"Input Dims": [[64, 512], [512, 512]], "Input type": ["float", "float"]}
        operator = {"External id": number, "Record function id": 0, "Ev Idx": number, **shapes}
        kernel = {"External id": number, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": number}
        kernel |= {"registers per thread": 64, "shared memory": 0, "blocks per SM": 7.75, "warps per SM": 31.03}
        kernel |= {"grid": [64 + place % 7, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 48}
        name = (
            f"void at::native::vectorized_elementwise_kernel<4, at::native::Functor{place % 40}<float> >(int, float*)"
        )
        parts += [
            event("cpu_op", f"aten::op{place % 40}", 77, 77, at_us, 20.5, operator),
            event("cuda_runtime", "cudaLaunchKernel", 77, 77, at_us + 5, 6.25, {"cbid": 211, "correlation": number}),
            event("kernel", name, 0, 7, at_us + 15, 30 + number % 9 / 8, kernel),
        ]
        for phase in "sf":
            flow = {"ph": phase, "id": number, "pid": 77, "tid": 77, "ts": at_us, "cat": "ac2g", "name": "ac2g"}
            parts.append(f"  {{\n    {json.dumps(flow)[1:-1]}\n  }},\n")
    return "".join(parts)


def generate(path: Path, size_bytes: int) -> None:
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        step = 0
        while file.tell() < size_bytes:
            file.write(step_text(step := step + 1))
        file.write('  {"name": "Record Window End", "ph": "i", "ts": 0}\n]}\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--profile", type=Path, help="import this in place of a generated one")
    parser.add_argument("--peer", metavar="GVARP", help="the `gvarp` command of another installation")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if not (profile := args.profile):
            generate(profile := Path(work, "profile.json"), args.megabytes * 10**6)
        print("| Command | CPU seconds | MB per CPU second | Peak MiB |\n|---|---|---|---|")
        for command in filter(None, (shutil.which("gvarp"), args.peer)):
            child = subprocess.Popen([command, "import", profile, "-o", Path(work, "trace")], stdout=subprocess.DEVNULL)
            _, child.returncode, used = os.wait4(child.pid, 0)
            if child.returncode:
                raise SystemExit(f"{command} failed.")
            cpu_s = used.ru_utime + used.ru_stime
            print(f"| {command} | {cpu_s:.1f} | {profile.stat().st_size / 1e6 / cpu_s:.0f} | {used.ru_maxrss >> 10} |")


if __name__ == "__main__":
    main()
