"""Two ranks on one GPU train with NCCL, until rank 1 stops ahead of its 21st all-reduce."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
os.environ["NCCL_HOSTID"] = f"rank{rank}"
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
weights = torch.ones(256, 256, device="cuda")


def load_batch(step):
    if step == 20 and rank == 1:
        Path("hung").touch()
        time.sleep(600)
    return torch.rand(256, 256, device="cuda")


for step in range(40):
    gradient = load_batch(step) @ weights
    dist.all_reduce(gradient)
    gradient.sum().item()
