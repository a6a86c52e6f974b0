"""PyTorch's devices: when a GPU's work is done, and how much of its memory is in use."""

from __future__ import annotations

import sys
from typing import Any, Callable, ContextManager, Iterator

from ... import kit
from . import cuda, devices, layers
from .exhaustion import rehearsal
from .exhaustion.failure import Failure
from .memory import allocator
from .profiler import KINETO
from .steps import Loop

HOOKS = kit.Hooks("PyTorch's steps", "steps")


class _Device(kit.Device):
    def is_asynchronous(self) -> bool:
        return bool(devices.in_use())

    def can_wait(self) -> bool:
        return bool(devices.gpus()) and not cuda.is_capturing()

    def synchronize(self) -> None:
        for index in devices.gpus():
            sys.modules["torch"].cuda.synchronize(index)

    def when_done(self) -> Callable[[], int | None] | None:
        used = devices.in_use()
        if not used:
            return None
        gpus = [device.index for device in used if device.type == "cuda"]
        if len(gpus) < len(used):
            kind = min(device.type for device in used if device.type != "cuda")
            text = f"step times leave out the work that the {kind} device has still to do"
            kit.cannot_record("steps", text, aloud=False)
            return None
        return cuda.when_done(gpus)

    def memory(self) -> tuple[int, int] | None:
        """That of the fullest GPU, which is the one that would run out."""
        each = filter(None, map(allocator.on_gpu, list(cuda.clocks)))
        return max(each, key=lambda one: one[1], default=None)

    def holders(self, error: BaseException, is_exiting: bool) -> Iterator[tuple[str, kit.Record]]:
        failure, recorder = Failure(error), kit.current()
        yield "out_of_memory", failure.record()
        if recorder is not None and is_exiting:
            yield "rehearsal", rehearsal.rehearse(failure, recorder.notes(Loop))

    def before_training(self) -> None:
        count = sys.modules["torch"].get_num_threads()
        kit.note_default_threads(count, "MKL_NUM_THREADS", "OMP_NUM_THREADS")


class _Layers(kit.Layers):
    def notes(self) -> kit.ModelNotes | None:
        step = kit.traced_step()
        return step.contents.eager if step else None

    def eager_work(self, owner: kit.Owner) -> ContextManager[object]:
        return layers.span(owner.row, owner.phase)


class _Loaders(kit.Datasets):
    def batch_size(self, data: Any) -> int | None:
        size = getattr(data, "batch_size", None) if _is_loader(data) else None
        return size if isinstance(size, int) else None

    def describe(self, data: Any) -> kit.Record | None:
        return {"kind": "loader", "name": type(data.dataset).__name__} if _is_loader(data) else None


def _is_loader(data: object) -> bool:
    return isinstance(data, sys.modules["torch"].utils.data.DataLoader)


def rank() -> str | None:
    """For ranks that `torch.multiprocessing` or a trainer starts without a rank variable."""
    with kit.guarded():  # not imported, or only partly
        distributed = sys.modules["torch.distributed"]
        if distributed.is_initialized() and distributed.get_world_size() > 1:
            return f"worker:{distributed.get_rank()}"
    return None


BACKEND = kit.Backend("torch", KINETO, _Device(), layers=_Layers(), datasets=_Loaders())


def _install(torch: Any) -> None:
    kit.add_backend(BACKEND)
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 3):
        kit.cannot_record("steps", "PyTorch before 2.3 is not supported, so its steps are missing")


HOOKS.on_import("torch", _install)
