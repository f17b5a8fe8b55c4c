#!/usr/bin/env python3
"""Run `gvarp probe` on a GPU, and hold its GEMM figures against plain PyTorch timings taken before and after it.

Arguments go to the probe. The plain timing shares no code with it: CUDA events around 100 products, after 10 more.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

ORDERS = {"float64": 4096, "float32": 4096, "tf32": 8192, "bfloat16": 8192, "float16": 8192}
WARM_UP, TIMED = 10, 100


def plain_tflop_s(precision: str, order: int) -> float:
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    dtype = getattr(torch, "float32" if precision == "tf32" else precision)
    left, right = (torch.randn(order, order, dtype=dtype, device="cuda") for _ in range(2))
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(WARM_UP):
        torch.matmul(left, right)
    start.record()
    for _ in range(TIMED):
        torch.matmul(left, right)
    end.record()
    end.synchronize()
    return 2 * order**3 * TIMED / start.elapsed_time(end) / 1e9


def main() -> None:
    before = {precision: plain_tflop_s(precision, order) for precision, order in ORDERS.items()}
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "probe.json")
        subprocess.run([sys.executable, "-m", "gvarp", "probe", "--device=gpu", "-o", file, *sys.argv[1:]], check=True)
        measurements = json.loads(file.read_text())["measurements"]
    print(f"\n{'TFLOP/s':<22}{'probe':>8}{'before':>8}{'after':>8}  probe over their mean")
    for entry in measurements:
        if match := re.fullmatch(r"gemm (\w+) n=(\d+)", entry["name"]):
            assert int(match[2]) == ORDERS[match[1]]
            plain = before[match[1]], plain_tflop_s(match[1], int(match[2]))
            difference = entry["median"] / (sum(plain) / 2) - 1
            print(f"{entry['name']:<22}{entry['median']:8.1f}{plain[0]:8.1f}{plain[1]:8.1f}  {difference:+.1%}")


if __name__ == "__main__":
    main()
