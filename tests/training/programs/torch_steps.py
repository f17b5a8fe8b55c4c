"""Loops whose steps have no plain optimizer: in generation, and under torch.compile."""

import threading

import torch
from torch import nn

STEPS = 5
model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
words = torch.ones(2, 3, dtype=torch.long)


def generate(tokens):
    for _ in range(4):
        with torch.no_grad():
            tokens = model(tokens).argmax(-1)
    return tokens


def generating():
    for _ in range(STEPS):
        torch.no_grad()(generate)(words)  # no_grad


def inferring():
    torch.no_grad()(generate)(words)  # once
    for _ in range(STEPS):
        torch.inference_mode()(generate)(words)  # inference_mode


def compiled_model():
    fast = torch.compile(model, backend="aot_eager")
    model(words)  # a layer that is seen only once must not be waited for
    for _ in range(STEPS):
        fast(words).sum().backward()
        optimizer.step()  # compiled model
        optimizer.zero_grad()


def compiled_optimizer():
    update = torch.compile(optimizer.step, backend="eager")
    for _ in range(STEPS):
        for _ in range(2):
            model(words).sum().backward()
        update()
        optimizer.zero_grad()  # compiled optimizer
        for _ in range(2):
            torch.no_grad()(generate)(words)


for loop in (generating, inferring, compiled_model, compiled_optimizer):
    thread = threading.Thread(target=loop)  # each thread has steps of its own
    thread.start()
    thread.join()
