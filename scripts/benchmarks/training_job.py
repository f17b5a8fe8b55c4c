"""training_job.py FAULT STEPS: one rank of a Gloo job without marks, for training_runs.py.

Rank 1 has the fault in the middle third of the steps. The line that a finding should name ends in a comment with the
fault's name. Each rank appends the time at which a step began to steps.RANK. Rank 0 prints a checksum of the losses.
"""

import gc
import hashlib
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn

FAULT, STEPS = sys.argv[1], int(sys.argv[2])
WORDS, WIDTH, SENTENCES, LENGTH = 800, 128, 16, 48
FAULTY_STEPS = range(STEPS // 3, 2 * STEPS // 3)
COLLECT_EVERY, EVALUATE_EVERY = 5, 30


def has(fault: str, step: int) -> bool:
    return fault == FAULT and dist.get_rank() == 1 and step in FAULTY_STEPS


class Sentences(torch.utils.data.Dataset):
    def __getitem__(self, step: int) -> torch.Tensor:
        if has("loader", step):
            time.sleep(0.02)
        return torch.randint(WORDS, (SENTENCES, 2 * LENGTH if has("longer", step) else LENGTH))


def download(step: int) -> torch.Tensor:
    """Gets a batch without a DataLoader."""
    if has("download", step):
        threading.Event().wait(0.02)  # download
    if has("stuck", step):
        threading.Event().wait()  # stuck
    return Sentences()[step]


def tokenize(wanted: threading.Event) -> None:
    while wanted.wait():
        sum(range(500_000))  # keeps the interpreter for some ms
        wanted.clear()


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    blocks = [part for _ in range(3) for part in (nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))]
    network = nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS))
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    torch.manual_seed(dist.get_rank())
    batches = iter(torch.utils.data.DataLoader(Sentences(), batch_size=None, sampler=range(STEPS)))
    wanted, losses = threading.Event(), hashlib.sha256()
    threading.Thread(target=tokenize, args=[wanted], name="tokenizer", daemon=True).start()
    with open(f"steps.{dist.get_rank()}", "w", buffering=1) as log:
        for step in range(STEPS):
            print(time.time(), file=log)
            if has("busy", step) and step == FAULTY_STEPS[0]:
                neighbour = subprocess.Popen(["/bin/sh", "-c", "while :; do :; done"], env={})
            if has("gil", step):
                wanted.set()
            words = download(step) if FAULT in ("download", "stuck") else next(batches)  # loader
            loss = nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if has("gc", step) and (step - FAULTY_STEPS[0]) % COLLECT_EVERY == 0:
                gc.collect()  # gc
            if has("hang", step):
                time.sleep(3600)  # hang
            total = loss.detach()
            dist.all_reduce(total)
            losses.update(total.numpy().tobytes())
            if has("busy", step) and step == FAULTY_STEPS[-1]:
                neighbour.kill()
            if FAULT == "checkpoints" and step % EVALUATE_EVERY == EVALUATE_EVERY - 1:
                evaluate_and_save(network)
        print(time.time(), file=log)
    if dist.get_rank() == 0:
        print(losses.hexdigest())
    dist.destroy_process_group()


@torch.no_grad()
def evaluate_and_save(network: nn.Module) -> None:
    for _ in range(15):
        network(torch.randint(WORDS, (SENTENCES, LENGTH)))
    if dist.get_rank() == 0:
        torch.save([network.state_dict(), torch.ones(15_000_000)], "checkpoint.pt")
    dist.barrier()


if __name__ == "__main__":
    main()
