"""Healthy loops, whose peaks fall in different places. The argument picks one."""

import sys

import torch
from limited import Net
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

how, rows = sys.argv[1], (8, 40, 8)
if how == "convolutions":
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(inplace=True), nn.Conv2d(16, 4, 3)
    model, rows = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), (8, 3, 64, 64)
elif how in ("weights", "late_clearing"):
    model, rows = (
        nn.Sequential(nn.Linear(8, 1000), nn.Linear(1000, 1000), nn.Linear(1000, 4)),
        (8, 8),
    )
else:
    model = Net(3)
model = torch.compile(model) if how == "compiled" else model
optimizer = (torch.optim.SGD if how == "late_clearing" else torch.optim.Adam)(model.parameters())
data = {"inputs": torch.randn(20, *rows), "labels": torch.randint(4, (20, 8))}
for step in range(10):
    x, y = data["inputs"][step], data["labels"][step]
    if how != "late_clearing":
        optimizer.zero_grad()
    logits = checkpoint(model, x, use_reentrant=False) if how == "checkpointed" else model(x)
    loss = functional.cross_entropy(logits, y)
    if how == "late_clearing":
        optimizer.zero_grad()
    loss.backward()
    optimizer.step()
