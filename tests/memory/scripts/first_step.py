"""The activations of eight blocks don't fit."""

import torch
from limited import Net, limit
from torch import nn

model, criterion = Net(8), nn.CrossEntropyLoss()
optimizer = torch.optim.AdamW(model.parameters())
limit(500)
for step in range(3):
    x, y = torch.randn(64, 80, 8), torch.randint(4, (64,))
    logits = model(x)
    loss = criterion(logits, y)  # a mean
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
