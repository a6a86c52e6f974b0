"""The memory that each layer uses, for a run that runs out of memory."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import contextmanager
from typing import Callable, Iterator

from ... import kit
from . import devices, paths, tensors, turns

_MOST_LAYERS = 20

_activations: dict[str, int] = {}


def on_device(index: int) -> tuple[int, int] | None:
    """The current and peak bytes allocated to tensors, unless the allocator keeps no figures."""
    with kit.guarded():
        figures = sys.modules["torch"].cuda.memory_stats_as_nested_dict(index)
        allocated = figures["allocated_bytes"]["all"]
        return int(allocated["current"]), int(allocated["peak"])
    return None


def _level() -> int | None:
    each = [on_device(index) for index in devices.gpus()]
    return sum(one[0] for one in each if one) if any(each) else None


def has_run_out(error: BaseException) -> bool:
    return type(error).__name__ == "OutOfMemoryError" or "can't allocate memory" in str(error)


class Scale:
    """Measures the memory that each layer's forward pass retains in one step, excluding sublayers.

    This is the growth in a GPU's allocated memory, or else the size of the layer's output.
    """

    def __init__(self) -> None:
        self._rows: set[str] = set()
        self._total = 0

    @contextmanager
    def weighing(self, row: str, output: Callable[[], int]) -> Iterator[None]:
        before, told = _level(), self._total
        try:
            yield
        finally:
            after = _level()
            gained = output() if before is None or after is None else after - before
            own = gained if before is None else gained - (self._total - told)
            self._total += own
            _activations[row] = own + (_activations[row] if row in self._rows else 0)
            self._rows.add(row)


def by_layer() -> dict[str, int]:
    """Bytes per layer: first-step activations, and current weights, gradients, optimizer state."""
    held, seen = Counter(_activations), set()
    for module, path in paths.modules():
        for parameter in module.parameters(recurse=False):
            if id(parameter) not in seen:
                seen.add(id(parameter))
                states = (optimizer.state.get(parameter, {}) for optimizer in turns.optimizers)
                whole = [parameter, parameter.grad, *(t for s in states for t in s.values())]
                shards = (tensors.local(one) for one in whole if hasattr(one, "numel"))
                held[path] += sum(one.numel() * one.element_size() for one in shards)
    return {row: size for row, size in held.most_common(_MOST_LAYERS) if size > 0}
