"""Learns which way a walk ends, on three ranks (PyTorch, DDP).

The last rank's shard has far longer walks to summarize, so the others wait for it in every step.
"""

import os

import torch
from torch import distributed, nn

RANKS = 3


def summarize(length):
    places = torch.randn(32, length).cumsum(1)
    return places.sort(1).values[:, :: length // 64], (places[:, -1] > 0).long()


def train(rank):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", rank=rank, world_size=RANKS)
    layers = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 2))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    for _ in range(200):
        walks, ends = summarize(16384 if rank == RANKS - 1 else 256)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(walks), ends).backward()
        optimizer.step()
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29731")
    torch.multiprocessing.spawn(train, nprocs=RANKS)
