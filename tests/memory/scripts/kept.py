"""Each step keeps a second forward pass, with its graph."""

import torch
from limited import Net, limit
from torch.nn import functional

model = Net(1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
probe, history = torch.randn(64, 80, 8), {"spread": []}
limit(900)
for _ in range(20):
    x, y = torch.randn(4, 80, 8), torch.randint(4, (4,))
    loss = functional.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    spread = model(probe).std()
    history["spread"].append(spread)
print(loss.item(), float(sum(history["spread"])))
