"""What a thinned trace adds to generation, a launch-bound step and GPT-2 training on one GPU. Needs jsirun on PATH.

An untraced and a traced process stay alive side by side and take short turns on the same cores, so that the GPU's
temperature and the host's drift favour neither. Each tenth of the turns gives one ratio. They include the windows.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

WORKLOADS = ("generation", "launch-bound", "GPT-2")
OPTIONS = {"thinned": ["--thin-after", "0"], "full": ["--full"]}
PARTS, CORES = 10, 4
WARM_UP_S = 3  # tracing rests after about two seconds of dense launches


def make_steps() -> dict[str, Callable[[], object]]:
    import torch
    import torch.distributed as dist
    from training_overhead import make_steps as make_training_steps
    from transformers import GPT2Config, GPT2LMHeadModel

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    config = GPT2Config(vocab_size=4096, bos_token_id=0, eos_token_id=0)
    with torch.device("cuda"):
        trained, writer = GPT2LMHeadModel(config), GPT2LMHeadModel(config).eval().bfloat16()
        batch, prompts = torch.randint(4096, (16, 512)), torch.randint(1, 4096, (8, 64))
    optimizer = torch.optim.AdamW(trained.parameters(), 1e-5)

    def train() -> float:
        with torch.autocast("cuda", torch.bfloat16):
            loss = trained(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    def generate() -> object:
        return writer.generate(prompts, min_new_tokens=16, max_new_tokens=16, pad_token_id=0)

    return {"generation": generate, "launch-bound": make_training_steps()["launch-bound"][0], "GPT-2": train}


def serve() -> None:
    """Reads lines of a workload and a time, and answers each with the seconds per step."""
    import torch

    steps = make_steps()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES:])  # late, so that the processes start side by side
    for line in sys.stdin:
        step, count, began_s = steps[line.split()[0]], 0, time.perf_counter()
        while time.perf_counter() - began_s < float(line.split()[1]):
            step()
            count += 1
        torch.cuda.synchronize()
        print("step", (time.perf_counter() - began_s) / count, flush=True)


def ask(process: subprocess.Popen[str], workload: str, seconds: float) -> None:
    print(workload, seconds, file=process.stdin, flush=True)


def answer(process: subprocess.Popen[str]) -> float:
    assert process.stdout
    return next(float(line.split()[1]) for line in process.stdout if line.startswith("step "))  # NCCL may print too


def report(workload: str, step_s: dict[str, list[float]], turn_s: float) -> None:
    from scipy.stats import t

    untraced = step_s.pop("untraced")
    for setting, own in step_s.items():
        ratios = [part[0].sum() / part[1].sum() for part in np.array_split(np.array([own, untraced]), PARTS, axis=1)]
        mean, error = sum(own) / sum(untraced), t.ppf(0.975, PARTS - 1) * np.std(ratios, ddof=1) / PARTS**0.5
        print(
            f"| {workload} | {1e3 * statistics.mean(untraced):.2f} ms | {setting} | {len(own) * turn_s:.0f} s "
            f"| {mean:.3f} | {mean - error:.3f} to {mean + error:.3f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for each workload and setting")
    parser.add_argument("--turn", type=float, default=0.1, help="the least seconds of one turn")
    parser.add_argument("--settings", nargs="+", choices=OPTIONS, default=["thinned"])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--against", type=Path, metavar="JSIRUN", help="another release's, to time beside it")
    parser.add_argument("--keep", type=Path, help="a directory for the traces")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve()
    with ExitStack() as stack:
        traces, processes = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        tracers = {setting: ["jsirun", *OPTIONS[setting]] for setting in args.settings}
        tracers |= {"other": [str(args.against)]} if args.against else {}
        for setting, tracer in ({"untraced": []} | tracers).items():
            launcher = [*tracer, "--accl", "-o", str(traces / setting), "--"] if tracer else []
            command, env = [*launcher, sys.executable, __file__, "--serve"], os.environ | {"NCCL_SOCKET_IFNAME": "lo"}
            process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            processes[setting] = stack.enter_context(process)
        print("| Workload | Untraced step | Trace | Timed | Ratio | Its 95% interval |\n" + "|---" * 6 + "|")
        for number, workload in enumerate(args.workloads):
            for seconds in (0.1, 0.1 if number else WARM_UP_S):
                for process in processes.values():
                    ask(process, workload, seconds)
                for process in processes.values():
                    answer(process)
            step_s: dict[str, list[float]] = {setting: [] for setting in processes}
            for turn in range(max(round(args.seconds / args.turn), PARTS)):
                for setting in [*processes][:: -1 if turn % 2 else 1]:
                    ask(processes[setting], workload, args.turn)
                    step_s[setting].append(answer(processes[setting]))
            report(workload, step_s, args.turn)


if __name__ == "__main__":
    main()
