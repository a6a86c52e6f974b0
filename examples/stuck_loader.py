"""Fits a line to batches that a thread prepares (PyTorch).

The thread skips the last batch, so the loop waits for it forever. An alarm stands in for the
scheduler that would end the job.
"""

import queue
import signal
import threading

import torch
from torch import nn

BATCHES = 300


def prepare(batches):
    for _ in range(1, BATCHES):
        points = torch.randn(512, 256)
        batches.put((points, points.sum(1, keepdim=True)))


torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(256, 512), nn.Tanh(), nn.Linear(512, 1))
optimizer = torch.optim.Adam(model.parameters())
batches = queue.Queue(4)
threading.Thread(target=prepare, args=[batches]).start()
signal.alarm(25)
for _ in range(BATCHES):
    points, sums = batches.get()
    optimizer.zero_grad()
    nn.functional.mse_loss(model(points), sums).backward()
    optimizer.step()
