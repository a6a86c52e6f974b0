"""Trains on each kind of dataset, and prints whether workers deliver the same rows."""

import functools
import json
import random
import sqlite3
import sys
import tempfile

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset, WeightedRandomSampler

ROWS = 64
file = tempfile.NamedTemporaryFile()  # noqa: SIM115
file.write(np.arange(ROWS * 1024, dtype="float32").tobytes())
file.flush()
shared = np.random.default_rng(0)


class Plain(Dataset):
    def __init__(self, transform=float):
        self.rows, self.names = np.arange(ROWS), [(f"{n}.png", n) for n in range(5000)]
        self.transform = transform

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        return torch.tensor([self.transform(self.read(index))], dtype=torch.float32)

    def read(self, index):
        return self.rows[index]


class OpensEachTime(Plain):
    def __init__(self):
        super().__init__()
        self.path = file.name

    def read(self, index):
        with open(self.path, "rb") as stream:
            stream.seek(index * 4096)
            return np.frombuffer(stream.read(4), "float32")[0]


class Augments(Plain):
    def read(self, index):
        return index + np.random.rand() + random.random() + torch.rand(()).item()


class Seeks(OpensEachTime):
    def __init__(self):
        super().__init__()
        self.stream = open(self.path, "rb")  # noqa: SIM115


class Queries(Plain):
    def __init__(self):
        super().__init__()
        self.connections = {"hunter2": sqlite3.connect(":memory:")}


class OwnGenerator(Plain):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)


class GlobalGenerator(Plain):
    def read(self, index):
        return shared.random()


class ByEpoch(Plain):
    epoch = 0

    def read(self, index):
        return index + self.epoch


class Counts(Plain):
    def __init__(self):
        super().__init__()
        self.seen = {}

    def read(self, index):
        self.seen[index] = self.seen.get(index, 0) + 1
        return self.seen[index]


class OnDevice(Plain):
    def __init__(self):
        super().__init__()
        self.table = torch.empty(4, device="meta")


class Guarded(Plain):
    @property
    def costly(self):
        sys.exit("a property was read")

    def __getattr__(self, name):
        if name != "__getitems__":
            sys.exit(f"{name} was looked up")
        raise AttributeError(name)


def noisy(value, generator):
    return value + generator.random()


LOADERS = {
    "plain": DataLoader(Subset(Plain(), range(ROWS)), 8, shuffle=True),
    "opens": DataLoader(OpensEachTime(), 8),
    "augments": DataLoader(Augments(), 8),
    "guarded": DataLoader(Guarded(), 8),
    "seeks": DataLoader(Seeks(), 8),
    "queries": DataLoader(Queries(), 8),
    "own": DataLoader(OwnGenerator(), 8),
    "global": DataLoader(GlobalGenerator(), 8),
    "transform": DataLoader(Plain(functools.partial(noisy, generator=random.Random(0))), 8),
    "collate": DataLoader(Plain(), 8, collate_fn=lambda rows: torch.stack(rows) + shared.random()),
    "epoch": DataLoader(ByEpoch(), 8),
    "counts": DataLoader(Counts(), 8),
    "steered": DataLoader(Plain(), 8),
    "device": DataLoader(OnDevice(), 8),
    "weighted": DataLoader(Plain(), 8, sampler=WeightedRandomSampler([1] * ROWS, ROWS)),
    "lambda": DataLoader(Plain(lambda value: value), 8),
}
net = torch.nn.Linear(1, 1)
optimizer, rows = torch.optim.SGD(net.parameters(), lr=0), {}
for name, loader in LOADERS.items():
    if name == "lambda":
        torch.multiprocessing.set_start_method("spawn")
    for epoch in range(2):
        if name == "epoch":
            loader.dataset.epoch = epoch
        for batch in loader:
            net(batch).sum().backward()
            optimizer.step()
            rows.setdefault(name, []).extend(batch.flatten().tolist())
            if name == "steered":
                loader.dataset.rows[0] += 1

same = {}
for name in ("plain", "opens", "epoch"):
    data, seen = LOADERS[name].dataset, []
    loader = DataLoader(
        data, 8, num_workers=2, persistent_workers=name != "epoch", multiprocessing_context="fork"
    )
    for epoch in range(2):
        data.epoch = epoch
        seen += [value for batch in loader for value in batch.flatten().tolist()]
    same[name] = sorted(seen) == sorted(rows[name])
print(json.dumps(same))
