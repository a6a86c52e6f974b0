"""Training fits, but the evaluation keeps gradients for a larger batch."""

import torch
from limited import Net, limit
from torch.nn import functional

model = Net(8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
held_out = [(torch.randn(64, 80, 8), torch.randint(4, (64,))) for _ in range(3)]
limit(500)


def evaluate():
    model.eval()
    right = 0
    for x, y in held_out:
        scores = model(x)
        right += (scores.argmax(1) == y).sum().item()
    model.train()
    return right


for epoch in range(2):
    for _ in range(8):
        x, y = torch.randn(4, 80, 8), torch.randint(4, (4,))
        loss = functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(epoch, evaluate(), loss.item())
