"""Three ranks on one GPU use NCCL in the ways that PyTorch does. In each NVTX range, one rank comes 0.2 s late."""

import contextlib
import os
import time

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
os.environ["NCCL_HOSTID"] = f"rank{rank}"
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))  # with a device, subgroups come from ncclCommSplit
ends = dist.new_group([0, 2])
data, received = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")


@contextlib.contextmanager
def turn(name: str, late: int):
    dist.barrier()
    with torch.cuda.nvtx.range(name):
        time.sleep(0.2 * (rank == late))
        yield
        torch.cuda.synchronize()


for repeat in range(2):  # the first time, NCCL connects, and the hosts wait for each other
    with turn(f"all_reduce {repeat}", late=1):
        dist.all_reduce(data)
    with turn(f"subgroup {repeat}", late=2):
        if rank == 2:
            dist.send(data, 0, ends)
        if rank == 0:
            dist.recv(received, 2, ends)
    with turn(f"ring {repeat}", late=0):
        ring = [dist.P2POp(dist.isend, data, (rank + 1) % 3), dist.P2POp(dist.irecv, received, (rank - 1) % 3)]
        for work in dist.batch_isend_irecv(ring):
            work.wait()
print(f"rank {rank} received {received[0].item()}")
dist.destroy_process_group()
