"""What tracing adds to a Python program, with and without the hooks. Needs jsirun on PATH.

Each setting has a process of its own. They take short turns while the others are stopped, so the machine's drift
falls on all alike. On CPUs they share one core, with the tracer's threads. `launch-bound` needs an NVIDIA GPU.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

SETTINGS = {"untraced": None, "jsirun": [], "--no-python-hooks": ["--no-python-hooks"]}
TURN_S = 1.0  # the tracer's work of each second falls due while it is stopped, so shorter turns would overstate it

Step = Callable[[], object]


def mpi4py_call() -> Step:
    from mpi4py import MPI

    return MPI.COMM_SELF.Barrier


def cpu_step() -> Step:
    """About 10 ms under DistributedDataParallel with Gloo, with a DataLoader."""
    import torch

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    layers = [torch.nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True) for _ in range(3)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters())
    batches = iter(torch.utils.data.DataLoader([torch.randn(32, 64)], 8, sampler=iter(int, 1)))

    def step() -> None:
        model(next(batches)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def launch_bound_step() -> Step:
    import torch
    from training_overhead import make_steps

    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    return make_steps()["launch-bound"][0]


# The function, how many steps lie between two readings of the clock, and whether it uses a GPU.
WORKLOADS = {
    "mpi4py": (mpi4py_call, 1000, False),
    "cpu-step": (cpu_step, 1, False),
    "launch-bound": (launch_bound_step, 1, True),
}


def take_turns(workload: str) -> None:
    make, batch, _ = WORKLOADS[workload]
    step = make()
    for _ in range(20):
        step()
    print("turn 0", flush=True)
    for _ in sys.stdin:
        step()  # the caches are another process's
        start_s, count = time.perf_counter(), 0
        while (elapsed_s := time.perf_counter() - start_s) < TURN_S:
            for _ in range(batch):
                step()
            count += batch
        print("turn", elapsed_s / count, flush=True)


def end_of_turn(process: subprocess.Popen[str]) -> float:
    assert process.stdout
    line = next((line for line in process.stdout if line.startswith("turn ")), None)  # libraries print too
    if line is None:
        sys.exit("A workload failed.")
    process.send_signal(signal.SIGSTOP)
    return float(line.split()[1])


def measure(workload: str, turns: int, trace: str) -> dict[str, list[float]]:
    on_gpu, processes = WORKLOADS[workload][2], {}
    env = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    pinned = [] if on_gpu else ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    seconds: dict[str, list[float]] = {setting: [] for setting in SETTINGS}
    try:
        for setting, options in SETTINGS.items():
            tracer = [] if options is None else ["jsirun", *options, *["--accl"] * on_gpu, "-o", trace, "--"]
            command = [*pinned, *tracer, sys.executable, __file__, workload, "--take-turns"]
            processes[setting] = subprocess.Popen(
                command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        for process in processes.values():
            end_of_turn(process)
        for _ in range(turns):
            for setting, process in processes.items():
                process.send_signal(signal.SIGCONT)
                print(file=process.stdin, flush=True)
                seconds[setting].append(end_of_turn(process))
    finally:
        for process in processes.values():
            process.send_signal(signal.SIGCONT)
            process.communicate()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--take-turns", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.take_turns:
        take_turns(options.workload)
        return
    with tempfile.TemporaryDirectory() as trace:
        seconds = measure(options.workload, options.turns, trace)
    print(f"{options.workload}: medians of {options.turns} turns, and the ratio's quartiles")
    for setting, own in seconds.items():
        pairs = list(zip(own, seconds["untraced"], strict=True))
        low, ratio, high = statistics.quantiles(mine / plain for mine, plain in pairs)
        added_us = statistics.median(mine - plain for mine, plain in pairs) * 1e6
        times = f"{statistics.median(own) * 1e6:10.3f} us {added_us:+9.3f} us"
        print(f"{setting:18}{times}  {ratio:.3f}x ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
