"""A sum over time steps, which looks like an evaluation until the backward pass after its loop."""

import torch
from limited import Net, limit

model = Net(1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
limit(400)
for _ in range(2):
    x = torch.randn(64, 80, 8)
    total = 0
    for shift in range(8):
        scores = model(x + shift)
        total += scores.square().mean()
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
