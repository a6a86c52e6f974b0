"""PyTorch scripts that an edit can harm. The first argument names the dataset."""

import argparse
import os

import numpy as np
import torch

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("--workers", type=int, default=0)
args = parser.parse_args()


class Plain(torch.utils.data.Dataset):
    def __len__(self):
        return 200

    def __getitem__(self, index):
        return torch.full((4,), index / 200) + torch.rand(4) + np.random.rand()


class Seeks(Plain):
    def __init__(self):
        np.random.rand(200, 4096).astype("float32").tofile("rows.bin")
        self.file = open("rows.bin", "rb", buffering=0)  # noqa: SIM115

    def __getitem__(self, index):
        self.file.seek(index * 4096 * 4)
        os.sched_yield()
        parts = [self.file.read(4) for _ in range(4096)]
        return torch.from_numpy(np.frombuffer(b"".join(parts).ljust(16), "float32")[:4].copy())


class Draws(Plain):
    def __init__(self):
        self.generator = np.random.default_rng()

    def __getitem__(self, index):
        return self.generator.random(4, "float32")


class Scheduled(Plain):
    epoch = 0

    def __getitem__(self, index):
        return torch.full((4,), index / 200 + self.epoch)


def train():
    data = globals()[args.data]()
    data.transform = None
    loader = torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=args.workers)
    net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    step = 0
    for epoch in range(4):
        data.epoch = epoch
        for x in loader:
            optimizer.zero_grad()
            (net(x) - x[:, :1]).square().mean().backward()
            optimizer.step()
            if (step + 1) % 20 == 0:
                torch.save(net.state_dict(), "net.pt")
            if (step + 1) % 25 == 0:
                torch.save(optimizer.state_dict(), "optimizer.pt")
                scheduler.step()
            step += 1


if __name__ == "__main__":
    train()
