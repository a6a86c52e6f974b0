"""PyTorch's devices: when a GPU's work is done, and how much of its memory is in use."""

from __future__ import annotations

import sys
from typing import Any, Callable, ContextManager

from ... import core
from . import layers, memory
from .cuda import DeviceClock
from .profiler import KINETO

HOOKS = core.Hooks("PyTorch's steps", "steps")


class Torch(core.Backend):
    name = "torch"
    profiler = KINETO
    cuda: Any = None  # set as PyTorch is imported

    def __init__(self) -> None:
        self._clock: DeviceClock | None = None

    def is_asynchronous(self) -> bool:
        return bool(self.cuda._initialized)

    def synchronize(self) -> None:
        if not self.cuda.is_current_stream_capturing():
            self.cuda.synchronize()

    def when_done(self) -> Callable[[], int | None] | None:
        if not self.cuda._initialized:
            return None
        if self._clock is None:
            self._clock = DeviceClock(self.cuda)
        return self._clock.mark()

    def device_memory(self) -> tuple[int, int] | None:
        # The current device is per thread, and querying it here could initialize another GPU.
        device = self._clock.device if self._clock else None
        with core.guarded():
            return None if device is None else memory.on_device(self.cuda, device)
        return None

    def memory_by_layer(self, error: BaseException) -> dict[str, int] | None:
        return memory.by_layer() if memory.has_run_out(error) else None

    def model_notes(self) -> core.ModelNotes | None:
        step = core.traced_step()
        return step.contents.eager if step else None

    def eager_work(self, owner: core.Owner) -> ContextManager[object]:
        return layers.span(owner.row, owner.phase)

    def note_output(self, inputs: Any, output: Any) -> None:
        if layers.watcher is not None:
            layers.watcher.take_inputs(inputs)
            layers.watcher.mark_output(output)

    def batch_size(self, data: Any) -> int | None:
        size = getattr(data, "batch_size", None) if _is_loader(data) else None
        return size if isinstance(size, int) else None

    def describe_data(self, data: Any) -> dict[str, object] | None:
        return {"kind": "loader", "name": type(data.dataset).__name__} if _is_loader(data) else None


def _is_loader(data: object) -> bool:
    return isinstance(data, sys.modules["torch"].utils.data.DataLoader)


def rank() -> str | None:
    """For ranks that `torch.multiprocessing` or a trainer starts without a rank variable."""
    with core.guarded():  # not imported, or only partly
        distributed = sys.modules["torch.distributed"]
        if distributed.is_initialized() and distributed.get_world_size() > 1:
            return f"worker:{distributed.get_rank()}"
    return None


BACKEND = Torch()


def _install(torch: Any) -> None:
    BACKEND.cuda = torch.cuda
    core.add_backend(BACKEND)


HOOKS.on_import("torch", _install)
