"""Trains a compiled stack of blocks, and then evaluates it (PyTorch).

The evaluation keeps every output, with its graph, until the memory runs out. A limit on the
process stands in for a small device.
"""

import re
import resource
from pathlib import Path

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(64), nn.Linear(64, inner), nn.Linear(inner, 64)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


def limit_memory(more):
    used = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (used + more, resource.RLIM_INFINITY))


torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.compile(nn.Sequential(Block(256), Block(2048), Block(256), nn.Linear(64, 10)))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(200):
    x, y = torch.randn(1024, 64), torch.randint(10, (1024,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()

limit_memory(800_000_000)
model.eval()
outputs = []
for _ in range(100):
    outputs.append(model(torch.randn(1024, 64)))
print(torch.cat(outputs).argmax(1).bincount())
