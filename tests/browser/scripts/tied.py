"""Tied weights, two loader workers, and saves that go on, fail and wait for a line of input."""

import contextlib
import sys
import time

import torch
import torch.distributed.checkpoint as dcp
from torch import nn


class Words(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * 60

    def __getitem__(self, index):
        time.sleep(0.02)  # reads
        return torch.arange(8) + index


class SlowWriter(dcp.FileSystemWriter):
    def finish(self, *args, **kwargs):
        time.sleep(0.4)
        super().finish(*args, **kwargs)


class Held:
    def __reduce__(self):
        sys.stdin.readline()
        return int, ()


net = nn.Sequential()
net.embed, net.mix, net.head = nn.Embedding(1000, 32), nn.Linear(32, 32), nn.Linear(32, 1000, False)
net.head.weight = net.embed.weight
optimizer = torch.optim.SGD(net.parameters(), 0.01)
loader = torch.utils.data.DataLoader(Words(), 4, num_workers=2, multiprocessing_context="fork")
for step, words in enumerate(loader):
    net(words).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if step == 19:
        later = dcp.async_save(net.state_dict(), storage_writer=SlowWriter("later"))
    if step == 39:
        with contextlib.suppress(RuntimeError):
            torch.save(net.state_dict(), "absent/net.pt")
later.result()
torch.save(Held(), "first.pt")
torch.save(Held(), "second.pt")
