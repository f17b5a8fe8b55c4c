"""Trains torchvision's ResNet-18 for some steps. With a file name, torch.profiler writes its trace of them there."""

import contextlib
import sys

import torch
import torchvision

torch.manual_seed(0)
torch.cuda.init()  # ahead of the profiler, which must then take CUPTI over from a tracer
with torch.profiler.profile() if sys.argv[1:] else contextlib.nullcontext() as profiler:
    model = torchvision.models.resnet18().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(20):
        images, labels = torch.randn(16, 3, 224, 224).cuda(), torch.randint(1000, (16,)).cuda()
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        loss.item()
    torch.cuda.synchronize()
if profiler:
    profiler.export_chrome_trace(sys.argv[1])
