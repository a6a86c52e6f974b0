"""Trains on a device, and prints its own stopwatch's times, its peak memory and its weights' hash.

Arguments: `cpu` or `cuda`, and `loop`, `graph` or `overhead`. On a CPU a "graph" is run eagerly.
"""

import collections
import hashlib
import json
import os
import sys
import time

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # for equal weights

import torch
from torch import nn

import tb_steptime

kind, case = sys.argv[1:]
on_gpu = kind == "cuda"
# The last device, and not the current one: the recorder must find it from the model.
device = torch.device(f"cuda:{torch.cuda.device_count() - 1}" if on_gpu else "cpu")
rows, width = (8, 8) if case == "overhead" else (8192, 2048) if on_gpu else (256, 256)
torch.use_deterministic_algorithms(True)
torch.set_num_threads(1)
torch.manual_seed(0)

sizes = {"narrow": (width, width), "wide": (width, 8 * width), "head": (8 * width, 1)}
layers = collections.OrderedDict((name, nn.Linear(*size)) for name, size in sizes.items())
model = nn.Sequential(layers).to(device)
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
batch = torch.randn(rows, width).to(device)


def step():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


def lap(work, times=1):
    start = time.perf_counter()
    for _ in range(times):
        work()
    if on_gpu:
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def loop():
    with tb_steptime.span("synchronised"):
        laps = [lap(step) for _ in range(60)]
    with tb_steptime.span("ahead"):
        ahead = lap(step, 60)
    weight, bias = model.wide.weight.detach(), model.wide.bias.detach()
    wide = sorted(lap(lambda: nn.functional.linear(batch, weight, bias), 5) / 5 for _ in range(9))
    return {
        "laps": laps,
        "ahead_s": ahead,
        "wide_forward_s": wide[4],
        "wide_bytes": rows * width * 32,
    }


def graph():
    replay = step
    if on_gpu:
        torch.cuda.set_device(device)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            lap(step, 5)  # so that a trace is due just as the capture begins
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            step()
        replay = captured.replay
    with tb_steptime.span("replayed"):
        return {"laps": [lap(replay) for _ in range(60)]}


def overhead():
    """Steps that the host bounds, in which the recorder's and the profiler's costs show most."""
    return {"laps": [lap(step) for _ in range(3000)]}


printed = globals()[case]()
weights = b"".join(one.detach().cpu().numpy().tobytes() for one in model.parameters())
devices = range(torch.cuda.device_count() if on_gpu else 0)
printed.update(
    device=torch.cuda.get_device_name(device) if on_gpu else None,
    parameter_bytes=len(weights),
    weights=hashlib.sha256(weights).hexdigest(),
    peak_bytes=torch.cuda.max_memory_allocated(device) if on_gpu else None,
    contexts=[index for index in devices if torch._C._cuda_hasPrimaryContext(index)],
)
print(json.dumps(printed))
