"""Loops whose steps, examples, evaluations and saves are easy to miscount."""

import copy
import io
import itertools
import os
import pickle
import sys
import tempfile
import types
import zipfile

import torch
from common import finish, part
from torch import nn
from torch.utils.data import DataLoader

torch.set_num_threads(1)
PACKAGE = """
def into_archive(state, path):
    with zipfile.ZipFile(path, "w") as bundle:
        for name in ("weights", "optimizer"):
            with bundle.open(name, "w") as member:
                torch.save(state, member)

def serialized(state):
    held = io.BytesIO()
    torch.save(state, held)
    return held.getvalue()

def through_memory(state, *paths):
    data = serialized(state)
    with open("note.bin", "wb") as note:
        note.write(b"saving")
    for path in paths:
        with open(path, "wb") as file:
            file.write(data)
"""


def trainer(net):
    optimizer = torch.optim.SGD(net.parameters(), 1e-3)

    def update(*losses):
        for loss in losses:
            loss.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return net, update


def linear():
    return trainer(nn.Linear(4, 1))


@part
def validation_inside_update():
    (net, update), seen = linear(), 0
    average = copy.deepcopy(net).eval()
    for _ in range(4):
        for x in torch.randn(9, 8, 4):
            net(x).mean().backward()
            seen += 1
            if seen % 4 == 0:
                update()
        with torch.no_grad():
            for x in torch.randn(6, 8, 4):
                average(x)


@part
def teacher_in_each_micro_batch():
    net, update = linear()
    teacher, x = copy.deepcopy(net).eval(), torch.randn(8, 4)
    for _ in range(5):
        for _ in range(3):
            guess = net(x)
            with torch.no_grad():
                target = teacher(x)
            (guess - target).mean().backward()
        update()


@part
def evaluates_with_gradients():
    (net, update), nodes = linear(), torch.randn(50, 4)
    for _ in range(10):
        update(net.train()(nodes))
        net.eval()(nodes)


@part
def rollouts():
    net, update = linear()
    for _ in range(4):
        with torch.no_grad():
            for state in torch.randn(20, 2, 4):
                net.eval()(state)
        for rows in torch.randn(6, 10, 4):
            update(net.train()(rows))


@part
def moves_with_gradients():
    net, update = linear()
    for _ in range(12):
        for state in torch.randn(5, 1, 4):
            net(state)
        update(net(torch.randn(16, 4)))


@part
def fetches_first():
    (net, update), batches = linear(), iter(DataLoader(torch.randn(160, 4), batch_size=8))
    for group in iter(lambda: list(itertools.islice(batches, 4)), []):
        for x in group:
            net(x).mean().backward()
        update()


@part
def two_views_of_each():
    net, update = linear()
    for x in DataLoader(torch.randn(40, 4), batch_size=8):
        update(net(torch.cat([x, x, x])))


@part
def two_optimizers():
    (critic, update_critic), (generator, update_generator) = linear(), trainer(nn.Linear(4, 4))
    for x in torch.randn(6, 8, 4):
        critic(x).mean().backward()
        fake = generator(x)
        update_critic(critic(fake.detach()))
        update_generator(critic(fake))


class Reader(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.words, self.cell = nn.Embedding(9, 4), nn.GRU(4, 4, batch_first=batch_first)

    def forward(self, input_ids, labels=None):
        return self.cell(self.words(input_ids))[0]


@part
def ids_by_keyword():
    net, update = trainer(Reader(batch_first=True))
    for length in (5, 6, 7, 8):
        update(net(labels=torch.zeros(3), input_ids=torch.randint(9, (3, length))))


@part
def time_first():
    net, update = trainer(Reader(batch_first=False))
    for _ in range(4):
        update(net(torch.randint(9, (7, 3))))


@part
def package_saves():
    package = types.ModuleType("keepkit")
    vars(package).update(io=io, zipfile=zipfile, torch=torch)
    exec(compile(PACKAGE, "/site-packages/keepkit.py", "exec"), vars(package))
    net, update = trainer(nn.Linear(64, 64))
    state, x = net.state_dict(), torch.randn(2, 64)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for number in range(2):
            update(net(x))
            package.into_archive(state, f"{number}.zip")  # archive
            update(net(x))
            package.through_memory(state, f"{number}.pt", f"best{number}.pt")  # memory
            update(net(x))
            package.serialized(state)
            pickle.dumps(state)
        update(net(x))
        sizes = {name: os.path.getsize(name) for name in os.listdir() if name != "note.bin"}
        os.chdir("/")
    return {"sizes": sizes, "is_watched": sys.getprofile() is not None}


@part
def full_folder():
    import torch.distributed.checkpoint as dcp

    with tempfile.TemporaryDirectory() as folder:
        torch.save(torch.ones(100_000), f"{folder}/earlier.pt")
        dcp.save({"weights": torch.ones(10)}, checkpoint_id=folder)
        return sum(one.stat().st_size for one in os.scandir(folder) if one.name != "earlier.pt")


finish()
