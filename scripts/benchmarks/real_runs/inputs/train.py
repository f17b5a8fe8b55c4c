"""train.py MODEL SECONDS: ordinary training loops on made-up data, with nothing in them for gvarp.

While the file FAULT.RANK exists in the working directory, that rank's code makes the mistake that FAULT names.
"""

import fcntl
import gc
import itertools
import os
import sys
import time

MODEL, SECONDS = sys.argv[1], float(sys.argv[2])
RANK, WORLD = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
WARM_UP_STEPS = 3

if MODEL == "jax":
    import jax
    import jax.numpy as jnp
else:
    import torch
    import torch.distributed as dist
    from torch import nn
if MODEL in ("resnet", "vit"):
    import torchvision


def makes(mistake):
    return os.path.exists(f"{mistake}.{RANK}")


def throttle():
    time.sleep(0.03)


def repeat(step):
    """`step` takes the step's number, and returns the loss."""
    kept = [{"sample": index} | {"labels": []} for index in range(200_000)]  # as a data set's index would be
    number, began, done = 0, float("inf"), False
    while not done:
        if makes("sleep"):
            throttle()
        if makes("gc") and number % 2:
            gc.collect()
        loss = step(number)
        number += 1
        began = time.time() if number == WARM_UP_STEPS else began
        done = time.time() - began > SECONDS
        if WORLD > 1:
            shared = torch.tensor([loss, done], device="cuda" if dist.get_backend() == "nccl" else "cpu")
            dist.all_reduce(shared)
            loss, done = shared.tolist()
        if RANK == 0:
            print(f"step done, loss {loss:.3f}" if number >= WARM_UP_STEPS else "warming up", flush=True)
    return kept


def gradient_report(model):
    return [(p.grad.min().item(), p.grad.max().item(), p.grad.norm().item()) for p in model.parameters()]


def train(model, loss_at):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step(number):
        with torch.autocast("cuda", torch.bfloat16, enabled=MODEL != "ddp"):
            loss = loss_at(number)
        loss.backward()
        if makes("sync"):
            gradient_report(model)
        optimizer.step()
        optimizer.zero_grad()
        value = loss.item()
        if makes("alloc"):
            torch.cuda.empty_cache()
        return value

    repeat(step)


def perceptron(width, depth):
    return nn.Sequential(*(nn.Sequential(nn.Linear(width, width), nn.SiLU()) for _ in range(depth)))


def augment():
    until = time.process_time() + 0.2
    while time.process_time() < until:
        pass


def batches_of(shape):
    class Tokens(torch.utils.data.IterableDataset):
        def __iter__(self):
            while True:
                if makes("loader"):
                    augment()
                yield torch.randint(8192, shape)

    return iter(torch.utils.data.DataLoader(Tokens(), batch_size=None, num_workers=2, pin_memory=True))


def language():
    layer = nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0.0, batch_first=True, norm_first=True)
    blocks = nn.TransformerEncoder(layer, 8, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(8192, 1024), blocks, nn.Linear(1024, 8192)).cuda()
    batches = batches_of((32, 512))

    def loss_at(number):
        tokens = next(batches).cuda(non_blocking=True)
        return nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())

    train(model, loss_at)


def classify(model, batch_size, labels):
    torch.backends.cudnn.benchmark = True
    pageable = torch.randn(batch_size, 3, 224, 224)
    pinned, fewer = pageable.pin_memory(), 0

    def loss_at(number):
        nonlocal fewer
        fewer += makes("autotune")  # each new shape is tuned anew
        size = batch_size - (fewer % batch_size if makes("autotune") else 0)
        images = (pageable if makes("pageable") else pinned)[:size].cuda(non_blocking=True)
        targets = next(labels).cuda(non_blocking=True) % 1000
        return nn.functional.cross_entropy(model(images), targets[:size])

    train(model, loss_at)


def resnet():
    classify(torchvision.models.resnet18().cuda(), 256, itertools.repeat(torch.arange(256).cuda()))


def shallow():
    """It has few kernels, so a short run's trace is small enough for the tests."""
    layers = nn.Conv2d(3, 128, 3), nn.ReLU(), nn.Conv2d(128, 128, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    classify(nn.Sequential(*layers).cuda(), 256, itertools.repeat(torch.arange(256).cuda() % 128))


def vit():
    model = torchvision.models.VisionTransformer(224, 32, num_layers=8, num_heads=12, hidden_dim=768, mlp_dim=3072)
    classify(model.cuda(), 384, batches_of((384,)))


def compiled():
    torch._dynamo.config.recompile_limit = 100
    model, rows = perceptron(4096, 5).cuda(), 32768
    forward = torch.compile(model, dynamic=False)

    def loss_at(number):
        nonlocal rows
        rows += 16 * makes("recompile")
        return forward(torch.randn(rows, 4096, device="cuda")).float().pow(2).mean()

    train(model, loss_at)


def jax_perceptron():
    weights, rows = [jnp.eye(4096, dtype=jnp.bfloat16) for _ in range(6)], 32768

    def loss_of(weights, rows):
        values = jax.random.normal(jax.random.key(0), (rows, 4096), jnp.bfloat16)
        for weight in weights:
            values = jax.nn.silu(values @ weight)
        return jnp.square(values.astype(jnp.float32)).mean()

    def descend(weights, rows):
        loss, slopes = jax.value_and_grad(loss_of)(weights, rows)
        return loss, jax.tree.map(lambda weight, slope: weight - 1e-4 * slope, weights, slopes)

    descend = jax.jit(descend, static_argnames="rows")

    def step(number):
        nonlocal weights, rows
        rows += 16 * makes("recompile")
        loss, weights = descend(weights, rows=rows)
        return float(loss)

    repeat(step)


def data_parallel():
    """On the GPU, the ranks pass for different hosts, as NCCL otherwise refuses to share one."""
    os.environ.update(NCCL_HOSTID=f"rank{RANK}", NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    backend, device, rows, width = ("gloo", "cpu", 1024, 384) if MODEL == "ddp" else ("nccl", "cuda", 262144, 1024)
    dist.init_process_group(backend)
    model = nn.parallel.DistributedDataParallel(perceptron(width, 3).to(device))
    train(model, lambda number: model(torch.randn(rows, width, device=device)).float().pow(2).mean())
    dist.destroy_process_group()


# Jobs take turns on the GPU. One loads its libraries while another trains.
with open(os.environ["GPU_TURN"], "a") as turn:
    if MODEL != "ddp" and RANK == 0:
        fcntl.lockf(turn, fcntl.LOCK_EX)
        os.mkdir("our_turn")
    while MODEL != "ddp" and not os.path.exists("our_turn"):
        time.sleep(0.01)
    {"jax": jax_perceptron, "ddp": data_parallel, "nccl": data_parallel}.get(MODEL, globals().get(MODEL))()
