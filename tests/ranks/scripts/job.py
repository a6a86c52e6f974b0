"""Gloo ranks with one planted fault, which the first argument names and a comment marks.

Under `torchrun` it is one rank. Otherwise it forks as many as the second argument says.
"""

import contextlib
import gc
import io
import os
import signal
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

FAULT, FIXED = sys.argv[1], "--fixed" in sys.argv
STEPS = int(os.environ.get("STEPS", 60))


def planted(name, rank, on=1):
    return name == FAULT and not FIXED and rank == on


def stuck():
    print("planted", flush=True)


class Rows(Dataset):
    def __init__(self, rank):
        self.rank = rank

    def __len__(self):
        return 64 * (STEPS - (FAULT.startswith("uneven") and self.rank == 1))

    def __getitem__(self, index):
        if planted("slow_batch", self.rank) and index % 64 == 0:
            time.sleep(0.1)  # slow_batch
        if planted("stuck_read", self.rank, 2) and index == 64 * 20:
            stuck()
            os.read(os.pipe()[0], 1)  # stuck_read
        return torch.full((128,), index % 7.0)


class SlowDisk:
    def write(self, data):
        time.sleep(len(data) / 8e5)

    def flush(self):
        pass


def dawdle(*_):
    time.sleep(0.1)  # in_forward


def misbehave(rank, step, loss, model):
    if planted("collects", rank, step % dist.get_world_size()):
        gc.collect()  # collects
    if planted("logs", rank, 0):
        time.sleep(0.1)  # logs
    if planted("saves", rank, 0) and step % 6 == 3:
        torch.save(model.state_dict(), SlowDisk())  # saves
    if FAULT == "skips" and not (rank == 2 and step == 20):
        dist.barrier()  # skips
    if FAULT == "sizes" and step == 19:
        stuck()
    if FAULT == "sizes":
        dist.all_reduce(torch.ones(64 + 32 * (rank == 1 and step == 20)))  # sizes
    if step != 20:
        return
    if FAULT == "skips":
        stuck()
    if planted("only_one", rank, 0):
        stuck()
        dist.broadcast(loss.detach(), 0)  # only_one
    if planted("raises", rank):
        raise ValueError("a bad batch")  # raises
    if planted("killed", rank, 2):
        time.sleep(5)  # killed
    if planted("killed", rank, 2) or planted("killed_at_once", rank):
        os.kill(os.getpid(), signal.SIGKILL)


def train(rank):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(128, 512), nn.LayerNorm(512), nn.ReLU(), nn.Linear(512, 64))
    if FAULT == "accumulates":
        net.extend([nn.Linear(64, 1024), nn.Linear(1024, 1024)])
    if FAULT == "validates":
        net.append(nn.BatchNorm1d(64))
    if planted("in_forward", rank):
        net[2].register_forward_hook(dawdle)
    if "fsdp" in sys.argv:
        from torch.distributed.fsdp import fully_shard

        for layer in (net[0], net[1], net[3]):
            fully_shard(layer)
        model = fully_shard(net)
    else:
        model = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    began = None
    for step, batch in enumerate(DataLoader(Rows(rank), 64)):  # uneven
        for part in range(3 if FAULT == "accumulates" else 0):
            with model.no_sync() if FIXED else contextlib.nullcontext():
                model(batch[part:4]).square().mean().backward()  # accumulates
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        misbehave(rank, step, loss, net)
        began = began or time.perf_counter()
    took = time.perf_counter() - began
    if "--save" in sys.argv and rank == 0:
        torch.save(net.state_dict(), io.BytesIO())
    if FAULT.startswith("uneven"):
        stuck()
    if planted("validates", rank, 0):
        stuck()
        with torch.no_grad():
            model.eval()(batch)  # validates
    if FAULT == "asynchronous":
        time.sleep(0.5 * rank)
        dist.all_reduce(torch.ones(4), async_op=True).wait()  # asynchronous
    if FAULT == "compiled":
        torch.compile(reduced, backend="eager", fullgraph=True)(torch.ones(4))
    if FAULT != "uneven_exit":
        dist.barrier()
    if rank == 0:
        print(f"took {took} loss {loss.item()}", flush=True)
    dist.destroy_process_group()
    time.sleep(0.3)  # gloo's threads abort the process if Python has begun to exit


def reduced(values):
    dist.all_reduce(values)
    return values + 1


def start(rank, size, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=size)
    train(rank)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        train(dist.get_rank())
    else:
        import torch._dynamo  # once, and not in each rank

        with tempfile.TemporaryDirectory() as folder:
            arguments = int(sys.argv[2]), f"{folder}/store"
            torch.multiprocessing.start_processes(
                start, arguments, arguments[0], start_method="fork"
            )
