"""It grows for some seconds beside a large worker, and is then killed as the kernel would do it."""

import os
import signal
import time

import torch
from limited import Net


class Examples(torch.utils.data.IterableDataset):
    def __iter__(self):
        table = torch.ones(60_000_000)
        while True:
            yield table[:8].clone().view(1, 8)


model, kept = Net(1), []
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.utils.data.DataLoader(Examples(), num_workers=1):
    model(x).sum().backward()
    optimizer.step()
    kept.append(torch.ones(2_000_000))
    time.sleep(0.1)
    if len(kept) == 60:
        os.kill(os.getpid(), signal.SIGKILL)
