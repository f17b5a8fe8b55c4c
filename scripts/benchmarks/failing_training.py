"""failing_training.py HOW RANK STEP, under torchrun: a job for failures.py, in which that rank fails in that step.

Rank 0 logs its steps, and saves a checkpoint from which a restart goes on. The comments name the lines that gvarp must
find. The ranks of a case on the GPU share one.
"""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

STEPS, SAVE_EVERY = 150, 50
how, failing_rank, failing_step = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
rank, size, attempt = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT"))
device = torch.device("cuda:0" if how.startswith("gpu") else "cpu")
os.environ["NCCL_HOSTID"] = f"rank{rank}"
store = dist.PrefixStore(f"attempt{attempt}", dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
backend, timeout_s = ("nccl", 8) if device.type == "cuda" else ("gloo", 30)
dist.init_process_group(backend, timeout=timedelta(seconds=timeout_s), world_size=size, rank=rank, store=store)
layers = torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).to(device))
optimizer, first = torch.optim.SGD(model.parameters(), 0.01), 0
if os.path.exists("checkpoint.pt"):
    first, weights = torch.load("checkpoint.pt")
    model.load_state_dict(weights)


class Nowhere:
    """GPU memory that was never allocated."""

    def __init__(self) -> None:
        self.__cuda_array_interface__ = {"shape": (1 << 40,), "typestr": "<f4", "version": 2}
        self.__cuda_array_interface__["data"] = next(model.parameters()).data_ptr(), False


def load_batch(faulty: bool) -> torch.Tensor:
    if faulty and how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if faulty and how == "raises":
        raise ValueError("bad sample")  # raises
    if faulty and how == "gpu_memory":
        torch.empty(1 << 40, device=device)  # gpu_memory
    if faulty and how == "gpu_access":
        torch.as_tensor(Nowhere(), device=device)[-1024:].add_(1)
    return torch.randn(128, 256, device=device)


with open("steps.log", "a", buffering=1) as log:
    for step in range(first, STEPS):
        began_s, faulty = time.time(), (rank, step, attempt) == (failing_rank, failing_step, 0)
        loss = model(load_batch(faulty)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        for count in (4096, 1) if faulty and how.endswith("order") else (1, 4096):
            dist.all_reduce(torch.ones(count, device=device))  # order gpu_order
        loss.item()
        if rank == 0 and (step + 1) % SAVE_EVERY == 0:
            torch.save((step + 1, model.state_dict()), "checkpoint.pt")
        if rank == 0:
            print(attempt, step, began_s, time.time(), file=log)
dist.destroy_process_group()
