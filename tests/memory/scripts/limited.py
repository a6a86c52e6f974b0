"""What the scripts beside this one share. `LIMIT_MB=0` lets them run without a limit."""

import os
import re
import resource
from pathlib import Path

import torch
from torch import nn

torch.set_num_threads(1)
torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self, width, inner):
        super().__init__()
        self.norm, self.up = nn.LayerNorm(width), nn.Linear(width, inner)
        self.down = nn.Linear(inner, width)

    def forward(self, x):
        return x + self.down(torch.tanh(self.up(self.norm(x))) * 0.5)


class Net(nn.Module):
    def __init__(self, depth, inner=2048):
        super().__init__()
        self.blocks = nn.ModuleList(Block(8, inner) for _ in range(depth))
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(1))


def limit(megabytes, is_hard=False):
    """Leaves the process so much more memory. Call it after making the optimizer."""
    more = int(os.environ.get("LIMIT_MB", megabytes)) * 10**6
    used = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    if more:
        hard = used + more if is_hard else resource.RLIM_INFINITY
        resource.setrlimit(resource.RLIMIT_DATA, (used + more, hard))
