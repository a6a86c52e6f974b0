"""The shapes that a PyTorch loop takes. Each gives its weights and its stopwatch's times.

A lap spans what a step does, from the model's call to the update. So it leaves out a `zero_grad`
before or after those, which takes a millisecond when the allocator returns memory to the system.
"""

import contextlib
import copy
import time

import torch
import torch.nn.functional as F
from common import Stopwatch, digest, finish, part, weights
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.set_num_threads(1)


class Examples(Dataset):
    def __init__(self, batches):
        self.x = torch.randn(16 * batches, 256)
        self.transform = nn.Dropout(0.1)  # a module that is no model

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        time.sleep(0.0002)
        return self.transform(self.x[index]), index % 4


def model(outputs=4):
    hidden = nn.Linear(256, 1024), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(1024, 512)
    return nn.Sequential(*hidden, nn.Linear(512, outputs))


def setup(batches=12):
    torch.manual_seed(0)
    net, loader = model(), DataLoader(Examples(batches), batch_size=16, shuffle=True)
    return net, torch.optim.Adam(net.parameters()), loader, Stopwatch()


@part
def plain():
    net, optimizer, loader, watch = setup()
    criterion = nn.CrossEntropyLoss()
    for _ in range(3):
        net.train()
        for x, y in watch.waiting(loader):
            optimizer.zero_grad()
            with watch("train"):
                criterion(net(x), y).backward()
                optimizer.step()
            time.sleep(0.003)
        net.eval()
        with torch.no_grad():
            for x, y in watch.waiting(loader):
                with watch("eval"):
                    criterion(net(x), y)
                time.sleep(0.003)
    return {"weights": weights(net), **watch.laps}


@part
def accumulation():
    net, optimizer, loader, watch = setup(80)
    batches = watch.waiting(loader)
    for _ in range(20):
        first = next(batches)
        with watch("train"):
            for x, y in (first if turn == 0 else next(batches) for turn in range(4)):
                with torch.autocast("cpu", dtype=torch.bfloat16):
                    loss = F.cross_entropy(net(x), y)
                loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimizer.step()
        optimizer.zero_grad()
    return {"weights": weights(net), **watch.laps}


@part
def two_optimizers():
    critic, for_critic, loader, watch = setup(24)
    generator = model(256)
    for_generator = torch.optim.RMSprop(generator.parameters())
    for x, _ in watch.waiting(loader):
        critic.zero_grad()
        with watch("train"):
            critic(x).mean().backward()
            fake = generator(torch.randn_like(x))
            (-critic(fake.detach())).mean().backward()
            for_critic.step()
            generator.zero_grad()
            critic(fake).mean().backward()
            for_generator.step()
    return {"weights": weights(critic, generator), **watch.laps}


@part
def teacher():
    net, optimizer, loader, watch = setup(24)
    frozen = copy.deepcopy(net).eval()
    for x, _ in watch.waiting(loader):
        with watch("train"):
            with torch.no_grad():
                target = frozen(x)
            F.mse_loss(net(x), target).backward()
            optimizer.step()
        optimizer.zero_grad()
    return {"weights": weights(net), **watch.laps}


@part
def without_a_loader():
    net, optimizer, _, watch = setup()
    x = torch.randn(64, 256)
    for _ in range(4):
        net.train()
        for _ in range(6):
            with watch("train"):
                net(x).square().mean().backward()
                optimizer.step()
            optimizer.zero_grad()
        net.eval()
        for _ in range(5):
            with torch.inference_mode(), watch("eval"):
                net(x)
            time.sleep(0.01)
    return {"weights": weights(net), **watch.laps}


@part
def forgets_no_grad():
    net, optimizer, loader, watch = setup()
    for _ in range(2):
        for x, y in watch.waiting(loader):
            with watch("train"):
                F.cross_entropy(net(x), y).backward()
                optimizer.step()
        for x, _ in watch.waiting(loader):
            with watch("eval"):
                net(x)
    return {"weights": weights(net), **watch.laps}


@part
def closure():
    net, _, _, watch = setup()
    del _
    optimizer, x = torch.optim.LBFGS(net.parameters(), lr=0.01, max_iter=2), torch.randn(8, 256)

    def loss():
        optimizer.zero_grad()
        value = net(x).square().mean()
        value.backward()
        return value

    for _ in range(8):
        with watch("train"):
            optimizer.step(loss)
    return {"weights": weights(net), **watch.laps}


@part
def skips_bad_batches():
    net, optimizer, loader, watch = setup(24)
    for index, (x, _) in enumerate(watch.waiting(loader)):
        with contextlib.suppress(RuntimeError), watch("train"):
            net(x[:, : 255 + (index % 6 < 5)]).square().mean().backward()
            optimizer.step()
        optimizer.zero_grad()
    return {"weights": weights(net), **watch.laps}


@part
def without_modules():
    torch.manual_seed(0)
    w, x, watch = torch.randn(512, 512, requires_grad=True), torch.randn(256, 512), Stopwatch()
    optimizer = torch.optim.SGD([w], lr=1e-4)
    for _ in range(20):
        with watch("train"):
            optimizer.zero_grad()
            (x @ w).square().mean().backward()
            optimizer.step()
    return {"weights": digest([w.detach()]), **watch.laps}


finish()
