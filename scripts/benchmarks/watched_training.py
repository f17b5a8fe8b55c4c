"""A small Gloo job for watching.py, which never ends. Rank 1 stops in its loader once the file `stop` exists."""

import os
import time

import torch
import torch.distributed as dist
from torch import nn


def load_batch(rank: int) -> torch.Tensor:
    if rank == 1 and os.path.exists("stop"):
        time.sleep(10_000)
    return torch.randn(256, 512)


dist.init_process_group("gloo")
layers = [layer for _ in range(3) for layer in (nn.Linear(512, 512), nn.ReLU())]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
while True:
    model(load_batch(dist.get_rank())).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
