"""The layers of a traced step: a span around each call, and each layer's parameters and output."""

from __future__ import annotations

import sys
import threading
import weakref
from contextlib import contextmanager
from functools import partial
from typing import Any, ContextManager, Iterator
from urllib.parse import quote

from ... import core
from . import memory, padding, paths
from .profiler import KINETO
from .steps import Loop

_MOST_TENSORS = 32
_MOST_WEIGHED = 8  # models, since a script may make one in every step

watcher: Watcher | None = None
_weighed: set[int] = set()


def span(row: str, phase: str = core.owners.FORWARD) -> ContextManager[object]:
    """A span for a layer.

    The path is percent-encoded, since Kineto does not escape names in JSON.
    """
    return KINETO.named(f"steptime.layer#{phase}#{quote(row, '/() ', errors='replace')}")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def watch(recorder: core.Recorder, model: Any) -> Watcher | None:
    """The step's watcher, if its layers are watched.

    They are in a traced step, and in each model's first step, where memory most often runs out.
    """
    global watcher
    if watcher is not None or (KINETO.profile is None and id(model) in _weighed):
        return watcher
    step = recorder.open_step()
    if step is None or step.paused_at is not None:
        return None
    if KINETO.profile is None:
        if step.kind != "train" or len(_weighed) >= _MOST_WEIGHED or _is_bare(model):
            return None
        _weighed.add(id(model))
    watcher = Watcher(step, recorder.notes(Loop), recorder.settings.memory)
    step.on_close(_stop)
    if step.traced and step.contents.batch_size is None:
        step.contents.batch_size = recorder.notes(Loop).examples()
    return watcher


def _stop() -> None:
    global watcher
    watcher = None


def _is_bare(module: Any) -> bool:
    return hasattr(module, "_modules") and not module._modules and not module._parameters


def _tensors(value: Any, depth: int = 2) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif depth and isinstance(value, (tuple, list, dict)) and len(value) <= _MOST_TENSORS:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item, depth - 1)


class _Stack(threading.local):
    def __init__(self) -> None:
        self.rows: list[str] = []


class Watcher:
    def __init__(self, step: core.Step, loop: Loop, profiles_memory: bool) -> None:
        self._step, self._loop, self._stack = step, loop, _Stack()
        self._is_traced, self._profiles_memory = KINETO.profile is not None, profiles_memory
        self._storages: weakref.WeakSet[Any] = weakref.WeakSet()  # already counted, or inputs
        self._scale = None if self._is_traced else memory.Scale()
        self._parameters: set[int] = set()

    @contextmanager
    def calling(self, model: Any, call: core.Call) -> Iterator[None]:
        names_itself = hasattr(type(model), "add_weight")  # a Keras layer, which its adapter names
        if names_itself or (self._scale is not None and self._loop.in_backward):
            yield
            return
        row, rows = self._row_of(model), self._stack.rows
        self.take_inputs((call.args, call.kwargs))
        rows.append(row)
        try:
            if self._scale is not None:
                with self._scale.weighing(row, lambda: self._new_bytes(call.result)):
                    yield
                return
            padding.watch(self._step, model, call)
            with span(row):
                yield
                self.mark_output(call.result)
        finally:
            rows.pop()
        self._note_output(model, row, call.result)

    def take_inputs(self, inputs: Any) -> None:
        self._new_bytes(inputs, depth=3)

    def mark_output(self, output: Any) -> None:
        """Marks the output's new memory, unless gradient checkpointing is only recomputing it."""
        size = 0 if self._profiles_memory or self._loop.in_backward else self._new_bytes(output)
        if size:
            with KINETO.named(f"steptime.bytes#{size}"):
                pass

    def _row_of(self, model: Any) -> str:
        rows = self._stack.rows
        if not hasattr(model, "_modules"):  # a compiled function, or a compiled module's call
            owner = getattr(model, "__self__", None)
            return self._row_of(owner) if hasattr(owner, "_modules") else name_of(model)
        is_loss = type(model).__name__.endswith("Loss") and _is_bare(model)
        if is_loss or rows[-1:] == [core.owners.LOSS]:
            return core.owners.LOSS
        if type(model).__module__.startswith("torchmetrics."):
            return core.owners.METRICS
        if paths.path_of(model) is None:
            if rows:  # made for this call, or kept in a plain list
                paths.name_tree(model, f"{rows[-1]}/{type(model).__name__}")
            else:
                paths.name_model(model)
        return paths.path_of(model) or ""

    def _new_bytes(self, value: Any, depth: int = 2) -> int:
        """The bytes of storage not seen before. Views and results of in-place ops add none."""
        size = 0
        for tensor in _tensors(value, depth):
            with core.guarded():  # a sparse tensor, or a transform's wrapper
                storage = tensor.untyped_storage()
                if storage not in self._storages and not isinstance(tensor, _parameter()):
                    self._storages.add(storage)
                    size += storage.nbytes()
        return size

    def _note_output(self, model: Any, row: str, result: Any) -> None:
        notes = self._step.contents.eager
        if hasattr(model, "_modules") and not row.startswith("(") and notes.is_new(row):
            output: core.Record = {}
            for tensor in list(_tensors(result))[:1]:
                with core.guarded():  # a nested tensor has no shape
                    dtype = str(tensor.dtype).rpartition(".")[2]
                    output = {"output_shape": list(map(int, tensor.shape)), "dtype": dtype}
            notes.layers.append(partial(self._describe, paths.unwrapped(model), row, output))

    def _describe(self, module: Any, row: str, output: core.Record) -> core.Record:
        size = 0
        for parameter in own_parameters(module, self._step.contents.eager):
            if id(parameter) not in self._parameters:  # tied weights count once
                self._parameters.add(id(parameter))
                size += parameter.numel()
        return {"path": row, "class": type(module).__name__, "parameters": size, **output}


def own_parameters(module: Any, notes: core.ModelNotes) -> Iterator[Any]:
    """A module's own parameters, and those of submodules that it used without calling them."""
    yield from module.parameters(recurse=False)
    for child in module.children():
        if not notes.has(paths.path_of(child)):
            yield from own_parameters(child, notes)


def rows_of_parameters(step: core.Step) -> dict[int, str]:
    """Maps each parameter's id to its layer's path, for layers that a traced step has called."""
    notes = step.contents.eager
    rows: dict[int, str] = {}
    for module, path in paths.modules():
        if notes.has(path):
            for parameter in own_parameters(module, notes):
                rows.setdefault(id(parameter), path)
    return rows


def _parameter() -> type:
    return sys.modules["torch"].nn.Parameter  # type: ignore[no-any-return]
