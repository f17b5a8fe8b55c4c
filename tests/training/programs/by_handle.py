"""Two ranks on one GPU open NCCL by handle, as vLLM does. In each turn, one rank comes 0.2 s late."""

import ctypes
import os
import time

import torch
import torch.distributed as dist

FLOAT32, SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]


def check(status):
    assert status == 0, status


def join():
    unique, comm = UniqueId(), ctypes.c_void_p()
    check(nccl.ncclGetUniqueId(ctypes.byref(unique)))
    sent = [bytes(unique)]
    dist.broadcast_object_list(sent)
    check(nccl.ncclCommInitRank(ctypes.byref(comm), 2, UniqueId.from_buffer_copy(sent[0]), rank))
    return comm


def all_reduce(comm, stream):
    check(nccl.ncclAllReduce(address, address, ctypes.c_size_t(1000), FLOAT32, SUM, comm, stream))


def message():
    call = nccl.ncclRecv if rank else nccl.ncclSend
    check(call(address, ctypes.c_size_t(500), FLOAT32, 1 - rank, first, streams[0]))


def group():
    check(nccl.ncclGroupStart())
    all_reduce(first, streams[0])
    all_reduce(second, streams[1])
    check(nccl.ncclGroupEnd())


rank = int(os.environ["RANK"])
os.environ["NCCL_HOSTID"] = f"rank{rank}"
dist.init_process_group("gloo")
nccl, data = ctypes.CDLL("libnccl.so.2"), torch.ones(1000, device="cuda")
address, streams = ctypes.c_void_p(data.data_ptr()), [ctypes.c_void_p(torch.cuda.Stream().cuda_stream) for _ in "ab"]
first, second = join(), join()
for _ in range(2):  # the first time, NCCL connects, and the hosts wait for each other
    for late, work in ((1, lambda: all_reduce(first, streams[0])), (0, message), (1, group)):
        all_reduce(first, streams[0])
        torch.cuda.synchronize()
        time.sleep(0.2 * (rank == late))
        work()
        torch.cuda.synchronize()
