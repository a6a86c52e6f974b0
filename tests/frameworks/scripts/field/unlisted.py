"""PyTorch: causes for which there is no remedy. The first argument picks one."""

import json
import subprocess
import sys

import numpy as np
import torch
from torch import nn

CAUSE = None if "--fixed" in sys.argv else sys.argv[1]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(128, 512), nn.ReLU(), nn.Linear(512, 10))

    def forward(self, x):
        if CAUSE == "numpy":
            self.basis = np.sort(np.random.rand(1_500_000))  # numpy
        return self.body(x)


def accuracy(scores, labels):
    rows = list(range(len(labels))) * 3
    return sum(int(scores[row].argmax() == labels[row]) for row in rows)  # elements


def ask_the_driver():
    return subprocess.run(["sleep", "0.02"], check=True)  # process


def train():
    torch.manual_seed(0)
    model, x, labels = Net(), torch.randn(128, 128), torch.randint(10, (128,))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(800 if sys.argv[1] == "elements" else 200):
        scores = model(x)
        loss = nn.functional.cross_entropy(scores, labels)
        if CAUSE == "elements":
            accuracy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if CAUSE == "process":
            ask_the_driver()
    print(json.dumps({"loss": loss.item()}))


train()
