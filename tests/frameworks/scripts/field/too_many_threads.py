"""PyTorch: the ops have four times as many threads as the process has cores, as in a container that sees the host's count."""

import argparse
import json
import time

START = time.perf_counter()
parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--logdir")
FIXED = parser.parse_args().fixed
ends = []

import os

import torch
from torch import nn

cores = len(os.sched_getaffinity(0))
torch.set_num_threads(1 if FIXED else 4 * cores)  # cause
torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 16, 3),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3),
    nn.BatchNorm2d(32),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(32 * 13 * 13, 10),
)
optimizer = torch.optim.Adam(model.parameters())
pictures, labels = torch.randn(20, 16, 3, 32, 32), torch.randint(10, (20, 16))

for step in range(220):
    loss = nn.functional.cross_entropy(model(pictures[step % 20]), labels[step % 20])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    ends.append(time.perf_counter())
print(
    json.dumps(
        {"train_s": round(ends[-1] - ends[0], 2), "total_s": round(time.perf_counter() - START, 2)}
    )
)
