"""Loops that are hard to count, or that a trace could harm. Each reports what it did itself."""

import contextlib
import resource
import sys
import threading
import time

import torch
from common import finish, part, weights
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.set_num_threads(1)
X = torch.randn(8, 16)


def stack(pairs):
    return nn.Sequential(*(one for _ in range(pairs) for one in (nn.Linear(16, 16), nn.Tanh())))


def train(net, steps, micro_batches=1, optimizer=None):
    optimizer = optimizer or torch.optim.Adam(net.parameters())
    for _ in range(steps):
        for _ in range(micro_batches):
            net(X).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


class Recursive(nn.Linear):
    def forward(self, x, depth=242):
        return self(x, depth - 1) if depth else super().forward(x)


@part
def deep():
    nested = nn.Linear(16, 16)
    for _ in range(242):
        nested = nn.Sequential(nested)
    for net in (Recursive(16, 16), nested):
        train(net, 4)
        results = []
        on_a_thread(lambda net=net, results=results: results.append(net(X)))
        assert results
    return sys.getrecursionlimit()


@part
def by_group():
    net = stack(3)
    optimizer = torch.optim.Adam([{"params": layer.parameters()} for layer in net[::2]])
    groups = optimizer.param_groups
    for _ in range(20):
        net(X).sum().backward()
        for group in groups:
            optimizer.param_groups = [group]
            optimizer.step()
            time.sleep(0.01 * (group is groups[1]))
        optimizer.param_groups = groups


@part
def overflows():
    net, scaler = stack(1), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    for number in range(20):
        optimizer.zero_grad()
        scaler.scale(net(X).sum() * (1 if number % 3 else float("inf"))).backward()
        scaler.step(optimizer)
        scaler.update()


class OnADeviceThread(torch.autograd.Function):
    """Reentrant checkpointing on a GPU, where autograd runs each node on a thread of its own."""

    @staticmethod
    def forward(context, layer, x):
        context.layer, context.x = layer, x.detach().requires_grad_()
        return layer(x)

    @staticmethod
    def backward(context, gradient):
        on_a_thread(lambda: context.layer(context.x).backward(gradient))
        return None, context.x.grad


class Checkpointed(nn.Sequential):
    def forward(self, x):
        x = OnADeviceThread.apply(self[1], self[0](x))
        return checkpoint(self[2], x, use_reentrant=True)


@part
def reentrant():
    train(Checkpointed(*(stack(1) for _ in range(3))), 20)


@part
def updates_in_backward():
    net = stack(2)
    optimizers = {one: torch.optim.SGD([one], 0.01) for one in net.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(lambda one: optimizers[one].step())
    for _ in range(20):
        net(X).sum().backward()
    optimizers.clear()


class Slow(nn.Linear):
    def forward(self, x):
        start = time.perf_counter()
        time.sleep(0.03)
        laps.append(time.perf_counter() - start)
        return super().forward(x)


laps = []


@part
def accumulates():
    net = nn.Sequential(nn.Linear(16, 16), Slow(16, 16))
    train(net, 9, micro_batches=8)
    return laps


class Parallel(nn.DataParallel):
    """`DataParallel` with two devices: each replica runs on a thread of its own."""

    def forward(self, x):
        halves = []
        for half in x.chunk(2):
            replica = self.module._replicate_for_data_parallel()
            on_a_thread(lambda replica=replica, half=half: halves.append(replica(half)))
        return torch.cat(halves)


@part
def data_parallel():
    train(Parallel(stack(4)), 8)


@part
def sharded():
    """Each of four ranks would hold a quarter."""
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=4, store=FakeStore())
    mesh, net = init_device_mesh("cpu", (4,)), nn.Linear(1000, 1000, bias=False)
    net.weight = nn.Parameter(distribute_tensor(net.weight.detach(), mesh, [Shard(0)]))
    net.forward = lambda x: net.weight.to_local() * x
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    net(torch.ones(1)).sum().backward()
    optimizer.step()
    raise torch.OutOfMemoryError("CUDA out of memory.")


@part
def own_profile():
    print("before", file=sys.stderr, flush=True)
    with torch.profiler.profile():
        X.sum()


@part
def two_threads():
    nets, barrier = [stack(2), stack(3)], threading.Barrier(2)

    def work(net):
        barrier.wait()
        train(net, 100)

    threads = [threading.Thread(target=work, args=(net,)) for net in nets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@contextlib.contextmanager
def added_memory():
    before, found = peak_mb(), {}
    yield found
    found["mb"] = peak_mb() - before


def after_warming_up(net, micro_batches=1, steps=3):
    """Traces begin with the fourth step."""
    optimizer = torch.optim.Adam(net.parameters())
    train(net, 3, micro_batches, optimizer)
    with added_memory() as found:
        train(net, steps, micro_batches, optimizer)
    return {**found, "weights": weights(net)}


@part
def many_modules():
    return after_warming_up(stack(2500), steps=1)


@part
def many_micro_batches():
    return after_warming_up(stack(100), micro_batches=32, steps=1)


class Unrolled(nn.Linear):
    def forward(self, x):
        for _ in range(10_000):
            x = torch.tanh(x @ self.weight)
        return x


class Repeat(nn.Module):
    def forward(self, x):
        return x.repeat(250, 1, 1)


class First(nn.Module):
    def forward(self, pair):
        return pair[0]


@part
def many_ops():
    return after_warming_up(Unrolled(16, 16), steps=1)


@part
def one_long_op():
    net = nn.Sequential(
        nn.Linear(16, 16), nn.Unflatten(0, (8, 1)), Repeat(), nn.GRU(16, 16), First()
    )
    return after_warming_up(net, steps=1)


@part
def kept_graph():
    net, state = nn.Linear(16, 16), X.clone().requires_grad_()
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    train(net, 2, optimizer=optimizer)
    for _ in range(20_000):
        state = state.tanh()
    with added_memory() as found:
        for _ in range(2):
            (net(X) + state).sum().backward(retain_graph=True)
            optimizer.step()
    return found


def left_open(afterwards):
    net = stack(20)
    optimizer = torch.optim.Adam(net.parameters())
    train(net, 3, optimizer=optimizer)
    with added_memory() as found:
        net(X).sum().backward()
        with torch.no_grad():
            afterwards(net)
        torch.autograd.profiler.profile().__enter__().__exit__(None, None, None)  # ends any trace
    return found


@part
def left_open_for_modules():
    return left_open(lambda net: [net(X).sum().item() for _ in range(1000)])


@part
def left_open_for_ops():
    return left_open(lambda net: [(X @ X.T).sum().item() for _ in range(50_000)])


finish()
