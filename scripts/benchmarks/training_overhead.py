"""What tracing adds to a PyTorch training step on one GPU, beside torch.profiler. Needs jsirun on PATH.

Each setting runs in a process of its own, and the settings take turns, so that the GPU's temperature favours none.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SETTINGS = ("untraced", "gvarp", "torch.profiler")
WARM_UP_STEPS = 10


def make_steps() -> dict[str, tuple[Callable[[], None], int]]:
    """Per workload, a step under DistributedDataParallel and how many to time."""
    import torch

    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples" / "training"))
    from graphs import Graph, GraphSage

    def step_of(network: torch.nn.Module, inputs: list[torch.Tensor]) -> Callable[[], None]:
        model = torch.nn.parallel.DistributedDataParallel(network.cuda())
        optimizer, inputs = torch.optim.Adam(model.parameters(), lr=1e-5), [part.cuda() for part in inputs]

        def step() -> None:
            model(*inputs).float().square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

        return step

    torch.manual_seed(0)
    layers = [torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True) for _ in range(12)]
    tokens = torch.randn(32, 512, 1024).bfloat16()
    *features, _ = Graph(50_000).sample(torch.arange(256), torch.Generator())
    return {
        "GPU-bound": (step_of(torch.nn.Sequential(*layers).bfloat16(), [tokens]), 40),
        "launch-bound": (step_of(GraphSage(128), features), 600),
    }


def measure(setting: str) -> dict[str, float]:
    """The mean ms per step. Starting and ending a profile, and writing it, are not counted."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    step_ms = {}
    # The launch-bound step goes first, since a profiler that has ended may still slow launches down.
    for workload, (step, count) in reversed(make_steps().items()):
        for _ in range(WARM_UP_STEPS):
            step()
        with torch.profiler.profile() if setting == "torch.profiler" else contextlib.nullcontext():
            step()
            torch.cuda.synchronize()
            start_s = time.perf_counter()
            for _ in range(count):
                step()
            torch.cuda.synchronize()
            step_ms[workload] = (time.perf_counter() - start_s) / count * 1e3
    dist.destroy_process_group()
    return step_ms


def measure_apart(setting: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as trace:
        launcher = ["jsirun", "--accl", "-o", trace, "--"] if setting == "gvarp" else []
        command = [*launcher, sys.executable, __file__, "--only", setting]
        env = os.environ | {"NCCL_SOCKET_IFNAME": "lo"}
        said = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
        if launcher:
            require_kernels(trace)
    step_ms = json.loads(next(line for line in said.splitlines() if line.startswith("{")))  # NCCL may print too
    print(setting, step_ms, file=sys.stderr)
    return step_ms


def require_kernels(trace: str) -> None:
    """A tracer that records nothing costs nothing."""
    from gvarp.trace.files import read_process
    from gvarp.trace.format import ChunkKind

    processes = [read_process(path) for path in Path(trace).glob("*.gvt")]
    rows = sum(chunk.rows for process in processes for chunk in process.chunks if chunk.kind == ChunkKind.DEVICE)
    if not rows or any(process.status.lost_device_records for process in processes):
        sys.exit("The traced run lost GPU records, or has none; `gvarp doctor` tells why.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=SETTINGS, help="measure in this process, and print JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only)))
        return
    rounds = [{setting: measure_apart(setting) for setting in SETTINGS} for _ in range(options.rounds)]
    for workload in rounds[0]["untraced"]:
        times_ms = {setting: [found[setting][workload] for found in rounds] for setting in SETTINGS}
        for setting, own in times_ms.items():
            median_ms = statistics.median(own)
            ratio = median_ms / statistics.median(times_ms["untraced"])
            print(f"{workload:13}{setting:15}{median_ms:8.3f} ms ({min(own):.3f} to {max(own):.3f})  {ratio:.3f}x")


if __name__ == "__main__":
    main()
