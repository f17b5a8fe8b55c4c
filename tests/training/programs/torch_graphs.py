"""Two ranks on one GPU replay a graph with an all-reduce, then send more messages at once than one kernel holds."""

import os
import time

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
os.environ["NCCL_HOSTID"] = f"rank{rank}"
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
data, graph = torch.ones(1000, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.stream(torch.cuda.Stream()):
    for _ in range(3):
        dist.all_reduce(data)
torch.cuda.synchronize()
time.sleep(0.5)
with torch.cuda.graph(graph):
    data.fill_(1)
    dist.all_reduce(data)
for step in range(6):
    time.sleep(0.2 * (rank == step % 2))
    graph.replay()
    dist.all_reduce(data)
    torch.cuda.synchronize()
calls = (dist.isend, dist.irecv)
many = [dist.P2POp(call, torch.ones(10, device="cuda"), 1 - rank) for _ in range(300) for call in calls]
for late in (0, 1):
    time.sleep(0.2 * (rank == late))
    for work in dist.batch_isend_irecv(many):
        work.wait()
    torch.cuda.synchronize()
time.sleep(1.5)
os._exit(0)  # a communicator cannot be destroyed while a graph holds it
