"""Under DDP, the first step doesn't fit."""

import torch
from limited import Net, limit

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Net(8))
optimizer = torch.optim.Adam(model.parameters())
limit(500)
for _ in range(2):
    x = torch.randn(64, 80, 8)
    loss = model(x).square().mean()
    loss.backward()
    torch.distributed.all_reduce(loss)
    optimizer.step()
    optimizer.zero_grad()
torch.distributed.destroy_process_group()
