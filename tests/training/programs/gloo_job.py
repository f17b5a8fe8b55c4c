"""Forks three ranks, with no launcher's variables. They make every kind of Gloo call, and then train.

Rank 0 prints what tracing must not change. A test finds a line by the comment at its end.
"""

import os
import pickle
import queue
import sys
import threading
import time

import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn

RANKS, STEPS, LATE_S = 3, 6, 0.2


def communicate(rank):
    dist.all_reduce(torch.ones(10, dtype=torch.float64))  # allreduce
    dist.broadcast(torch.ones(2, 1, 1, 1, 1, 3, dtype=torch.float16), 2)  # broadcast
    dist.reduce(torch.tensor(1.0), 1)  # reduce
    parts = [torch.ones(5, dtype=torch.bfloat16) for _ in range(RANKS)]
    dist.all_gather(parts, parts[0].clone())  # allgather
    dist.gather(parts[0].clone(), parts if rank == 1 else None, 1)  # gather
    dist.scatter(parts[0].clone(), parts if rank == 2 else None, 2)  # scatter
    dist.all_to_all_single(torch.ones(6), torch.ones(6))  # alltoall_single
    dist.barrier()  # barrier
    try:
        dist.broadcast(torch.ones(1, dtype=torch.int16), 0)  # throws
    except RuntimeError as error:
        os.write(1, f"{error}\n".encode())
    pairs = [dist.new_group([0, 2]) for _ in range(2)]
    if rank == 0:
        dist.broadcast(torch.ones(1), 2, pairs[1])  # in a subgroup
        dist.recv(torch.ones(7), tag=5, group=pairs[0])  # from anyone
    if rank == 2:
        dist.broadcast(torch.ones(1), 2, pairs[1])
        dist.send(torch.ones(7), 0, tag=5, group=pairs[0])  # send
    time.sleep(LATE_S * (rank == 1))
    dist.all_reduce(torch.ones(1), async_op=True).get_future().wait()  # future


def fetch(batches):
    return batches.get()  # fetches


def log_loss():
    time.sleep(0.002)  # logs


def train(rank):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Embedding(50, 8), nn.Linear(8, 50))
    network[1].weight = network[0].weight
    model = nn.parallel.DistributedDataParallel(network)
    optimizers = [torch.optim.SGD([parameter], 0.1) for parameter in network.parameters()]
    data = [torch.randint(50, (4, 3 + step + rank)) for step in range(STEPS)]
    batches, losses = queue.Queue(), []
    for words in torch.utils.data.DataLoader(data, batch_size=None):  # loads
        threading.Timer(0.05, batches.put, [words]).start()
        words = fetch(batches)
        loss = nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten())
        loss.backward()  # backward
        for optimizer in optimizers:
            optimizer.step()  # steps
        log_loss()
        time.sleep(0.002)  # naps
        losses.append(loss.item().hex())
    return network, optimizers[0], losses


def main(rank):
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}", rank=rank, world_size=RANKS)
    communicate(rank)
    network, optimizer, losses = train(rank)
    dist.destroy_process_group()
    if rank == 0:
        compiled = torch.compile(network, backend="eager", fullgraph=True, dynamic=True)
        print(losses, compiled(torch.ones(2, 3, dtype=torch.long)).sum().item(), torch._dynamo.utils.counters["stats"])
        print(sorted(vars(pickle.loads(pickle.dumps(optimizer)))), flush=True)


children = []
for rank in range(RANKS):
    if not (child := os.fork()):
        main(rank)
        os._exit(0)
    children.append(child)
os._exit(any([os.waitpid(child, 0)[1] for child in children]))
