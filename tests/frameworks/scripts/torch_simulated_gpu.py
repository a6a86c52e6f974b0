"""Loops that run ahead of simulated GPUs. The last runs out of memory."""

import os
import time

import torch
from common import finish, part
from simulated_cuda import Layer, memory, read, world
from torch import nn

FRESH = {**vars(world)}
X = torch.ones(2, 4)


class Sleep(nn.Module):
    def forward(self, x):
        time.sleep(0.03)
        return x


def setup(*layers, **changes):
    for index in range(len(memory)):
        read(index)
    vars(world).update(FRESH, contexts=set(), **changes)
    net = nn.Sequential(*layers)
    return net, torch.optim.SGD(net.parameters(), lr=0.01)


def step(net, optimizer):
    optimizer.zero_grad()
    net(X).sum().backward()
    optimizer.step()


def train(net, optimizer, steps, reads_every=10):
    for number in range(steps):
        step(net, optimizer)
        if (number + 1) % reads_every == 0:
            for index in range(len(memory)):
                read(index)  # the host waits
    return {"contexts": sorted(world.contexts), "waits": world.waits, "profiles": world.profiles}


@part
def on_the_cpu():
    return train(*setup(Layer("cpu", 0)), 20)


@part
def on_the_second_gpu():
    return train(*setup(Layer("cuda:1", 0.01), Layer("cuda:1", 0.02)), 30)


@part
def on_two_gpus():
    return train(*setup(Layer("cuda:1", 0.005), Layer("cuda:2", 0.03)), 20)


@part
def moved():
    net, optimizer = setup(Layer("cuda:1", 0.03))
    train(net, optimizer, 5, 5)
    net[0].weight.place = torch.device("cuda:2")
    return train(net, optimizer, 20)


@part
def without_statistics():
    return train(*setup(Layer("cuda:1", 0.03), has_statistics=False), 10)


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


def replays(with_update):
    net, optimizer = setup(Layer("cuda:0", 0.03))
    train(net, optimizer, 4, 4)
    if with_update:
        graph = captured(lambda: step(net, optimizer))
    else:
        graph = captured(lambda: net(X).sum().backward())
    for number in range(20):
        graph.replay()
        if not with_update:
            optimizer.step()
        if number % 10 == 9:
            read(0)
    return {"profiles": world.profiles}


@part
def whole_graph():
    return replays(with_update=True)


@part
def graph_without_the_update():
    return replays(with_update=False)


@part
def capture_inside_each_step():
    net, optimizer = setup(Layer("cuda:0", 0.001))
    for _ in range(10):
        loss = net(X).sum()
        captured(lambda: net(X))
        loss.backward()
        optimizer.step()


@part
def gtx():
    return train(*setup(Layer("cuda:0", 0.001), name="NVIDIA GeForce GTX 1660"), 2)


@part
def drift():
    """As far as a real clock drifts in an hour."""
    return train(*setup(Layer("cuda:0", 0.005), drift=-0.004), 1000, 4)


@part
def under_nsight():
    os.environ["NSYS_PROFILING_SESSION_ID"] = "1"
    found = train(*setup(Layer("cuda:0", 0.001)), 10)
    del os.environ["NSYS_PROFILING_SESSION_ID"]
    return found


@part
def without_kernels():
    return train(*setup(Layer("cuda:0", 0.001), cupti_works=False), 20)


@part
def old_cuda():
    torch.version.cuda = "12.4"
    net, optimizer = setup(Layer("cuda:0", 0.001))
    captured(lambda: net(X))
    return train(net, optimizer, 10)


@part
def lingering():
    return train(*setup(Layer("cuda:0", 0.0001), Sleep(), cupti_cost=0.018), 120)


@part
def apple():
    return train(*setup(Layer("mps:0", 0)), 20)


@part
def out_of_memory():
    sizes = 100_000_000, 600_000_000, 1_000_000
    net, optimizer = setup(*(Layer("cuda:1", 0.01, size) for size in sizes))
    finish()
    for number in range(1000):
        memory[1]["current"] = 3_000_000 * number + 1
        step(net, optimizer)
        if number % 10 == 9:
            read(1)


finish()
