"""PyTorch: each draw from a replay buffer copies all that it holds, so steps slow down as it fills."""

import argparse
import json
import time

START = time.perf_counter()
parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--logdir")
FIXED = parser.parse_args().fixed
ends = []

import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(0)


class Episodes:
    def __init__(self, room):
        self.states = np.zeros((room, 50, 64), "float32")
        self.count = 0

    def add(self, episodes):
        self.states[self.count : self.count + len(episodes)] = episodes
        self.count += len(episodes)

    def sample(self, size):
        if FIXED:
            held = self.states[: self.count]
        else:
            held = self.states[: self.count].copy()  # cause
        episode, moment = rng.integers(self.count, size=size), rng.integers(49, size=size)
        return torch.from_numpy(held[episode, moment]), torch.from_numpy(held[episode, moment + 1])


torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 64)
)
optimizer = torch.optim.Adam(model.parameters())
memory = Episodes(8000)

for cycle in range(40):
    memory.add(rng.random((200, 50, 64), "float32"))
    for _ in range(20):
        now, then = memory.sample(256)
        loss = nn.functional.mse_loss(model(now), then)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        ends.append(time.perf_counter())
print(
    json.dumps(
        {"train_s": round(ends[-1] - ends[0], 2), "total_s": round(time.perf_counter() - START, 2)}
    )
)
