"""The allocators' own figures."""

from __future__ import annotations

import sys
from typing import Any

from .... import kit
from .. import devices


def on_gpu(index: int) -> tuple[int, int] | None:
    """The current and peak bytes allocated to tensors, unless the allocator keeps no figures."""
    with kit.guarded():
        figures = sys.modules["torch"].cuda.memory_stats_as_nested_dict(index)
        allocated = figures["allocated_bytes"]["all"]
        return int(allocated["current"]), int(allocated["peak"])
    return None


def fullest() -> Any:
    """The device in use that would run out first."""
    torch, gpus = sys.modules["torch"], devices.gpus()
    if not gpus:
        return next(iter(devices.in_use()), torch.device("cpu"))
    return torch.device("cuda", max(gpus, key=lambda index: on_gpu(index) or (0, 0)))


def free_bytes(device: Any) -> int | None:
    """How much more this process could allocate there."""
    if device.type == "cpu":
        return kit.free_bytes()
    with kit.guarded():
        cuda = sys.modules["torch"].cuda
        (free, total), reserved = cuda.mem_get_info(device), cuda.memory_reserved(device)
        share = getattr(cuda, "get_per_process_memory_fraction", lambda _: 1)(device)
        return int(min(free + reserved, share * total) - cuda.memory_allocated(device))
    return None


def silence_unknown_blocks() -> Any:
    """Returns a function that undoes this.

    While allocations are traced, PyTorch warns of host memory that is freed and is older than the
    trace. Only its log level prevents that, and Python can't set it in any other way.
    """
    with kit.guarded():
        import ctypes

        library = ctypes.CDLL(sys.modules["torch._C"].__file__)
        level = ctypes.c_int.in_dll(library, "FLAGS_caffe2_log_level")
        before, level.value = level.value, 2 if level.value == 1 else level.value
        return lambda: setattr(level, "value", before)
    return bool
