"""One wide layer, so only a smaller batch helps."""

import torch
from limited import limit
from torch import nn
from torch.nn import functional

model = nn.Sequential(nn.Linear(8, 4096), nn.GELU(), nn.Linear(4096, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
limit(400)


def train():
    for step in range(3):
        x, y = torch.randn(12_000, 8), torch.randint(4, (12_000,))
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        print(step, loss.item())


train()
