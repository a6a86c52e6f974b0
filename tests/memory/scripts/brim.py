"""Fills the memory with small tensors, until next to nothing is left for the recorder."""

import sys

import torch
from limited import Net, limit

model, kept = Net(1), []
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
limit(60, is_hard=bool(sys.argv[1]))
while True:
    loss = model(torch.randn(1, 1, 8)).sum()
    loss.backward()
    optimizer.step()
    for _ in range(8):
        kept.append(torch.ones(10_000))
