"""The layers of a traced step: a span around each call, and each layer's parameters and output."""

from __future__ import annotations

import sys
import threading
import weakref
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import Any, ContextManager, Iterator
from urllib.parse import quote

from ... import kit
from . import padding, paths, tensors
from .meter import sizing
from .profiler import KINETO
from .steps import Loop

_DEEPEST = 48  # calls; deeper ones count towards the layer around them
_OUR_FRAMES = 4 * _DEEPEST + 64  # which must not count against the script's recursion limit
_OTHER_THREADS = "(on other threads)"
_MOST_SIZED = 8  # models, since a script may make one in every step

_watcher: Watcher | None = None
_raised_limit: list[int] = []
_sized: set[int] = set()  # the ids of living models, since a new one may get a freed one's
_ever_sized: list[weakref.ref[Any]] = []
_threaded: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # models, by id


def span(row: str, phase: str = kit.FORWARD) -> ContextManager[object]:
    """A span for a layer.

    The path is percent-encoded, since Kineto does not escape names in JSON.
    """
    return KINETO.named(f"steptime.layer#{phase}#{quote(row, '/() ', errors='replace')}")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def current() -> Watcher | None:
    """The watcher, unless a trace has begun or ended since it was made."""
    return _watcher if _watcher and _watcher.is_traced == (KINETO.profile is not None) else None


def watch(recorder: kit.Recorder, model: Any) -> Watcher | None:
    """The step's watcher, if its layers are watched.

    They are in a traced step, and in each model's first step, which names and sizes them.
    """
    global _watcher
    if _watcher is None and KINETO.profile is None and id(model) in _sized:
        return None
    step, watcher = recorder.state.open_step(), current()
    if watcher is not None:
        return watcher if watcher.thread == get_ident() else None
    if step is None or step.paused_at is not None:
        return None
    if KINETO.profile is None:
        key = id(model)
        is_spared = key in _sized or len(_ever_sized) >= _MOST_SIZED or paths.is_bare(model)
        if step.kind != "train" or is_spared:
            return None
        _sized.add(key)
        with kit.guarded(TypeError):  # a compiled callable with slots
            _ever_sized.append(weakref.ref(model, lambda _: _sized.discard(key)))
    elif not step.traced:  # the trace is another thread's
        return None
    step.on_close(_stop)
    _watcher = Watcher(step, recorder.notes(Loop))
    if not _raised_limit:
        _raised_limit.append(sys.getrecursionlimit() + _OUR_FRAMES)
        sys.setrecursionlimit(_raised_limit[0])
    if step.traced and step.contents.batch_size is None:
        step.contents.batch_size = recorder.notes(Loop).examples()
    return _watcher


def _stop() -> None:
    global _watcher
    _watcher = None
    if _raised_limit and _raised_limit.pop() == sys.getrecursionlimit():
        sys.setrecursionlimit(sys.getrecursionlimit() - _OUR_FRAMES)


class _Stack(threading.local):
    def __init__(self) -> None:
        self.rows: list[str] = []
        self.depth = 0


class Watcher:
    def __init__(self, step: kit.Step, loop: Loop) -> None:
        self._step, self._loop, self._stack = step, loop, _Stack()
        self.is_traced = KINETO.profile is not None
        self._parameters: set[int] = set()
        self._model: Any = None  # the outermost one that is being called
        self.thread = get_ident()

    @property
    def row(self) -> str:
        """That of the call that is under way."""
        return self._stack.rows[-1] if self._stack.rows else ""

    @property
    def is_too_deep(self) -> bool:
        return self._stack.depth >= _DEEPEST

    def saw_elsewhere(self, module: Any) -> None:
        """Notes a call on a thread that the profiler does not see, as `DataParallel` makes."""
        model = self._model
        if hasattr(model, "_modules") and id(model) not in _threaded:
            is_replica = getattr(module, "_is_replica", False)
            if is_replica or any(part is module for part in model.modules()):
                _threaded[id(model)] = model
                text = (
                    "a model that runs its layers on other threads, as `DataParallel` does, has "
                    "no time by layer; `DistributedDataParallel` has"
                )
                kit.cannot_record("layers", text, aloud=False)

    @contextmanager
    def calling(self, model: Any, call: kit.Call) -> Iterator[None]:
        is_outermost = self._model is None
        self._stack.depth += 1
        try:
            if is_outermost:
                self._model = model
            yield from self._calling(model, call)
        finally:
            self._stack.depth -= 1
            if is_outermost:
                self._model = None

    def _calling(self, model: Any, call: kit.Call) -> Iterator[None]:
        names_itself = hasattr(type(model), "add_weight")  # a Keras layer, which its adapter names
        if names_itself or (self._loop.in_backward and not self.is_traced):
            yield
            return
        row, rows = self._row_of(model), self._stack.rows
        rows.append(row)
        try:
            if not self.is_traced:
                with sizing(model):
                    yield
                return
            padding.watch(self._step, model, call)
            lines = KINETO.lines
            with span(row):
                if lines is not None:
                    code = getattr(getattr(model, "forward", None), "__code__", None)
                    lines.follow(code is None or kit.frames.is_user_code(code))
                yield
                if lines is not None:
                    lines.pause()
        finally:
            rows.pop()
        self._note_output(model, row, call.result)

    def _row_of(self, model: Any) -> str:
        rows = self._stack.rows
        if not hasattr(model, "_modules"):  # a compiled function, or a compiled module's call
            owner = getattr(model, "__self__", None)
            return self._row_of(owner) if hasattr(owner, "_modules") else name_of(model)
        if _threaded.get(id(model)) is model or rows[-1:] == [_OTHER_THREADS]:
            return _OTHER_THREADS
        if paths.is_loss(model) or rows[-1:] == [kit.LOSS]:
            return kit.LOSS
        if type(model).__module__.startswith("torchmetrics."):
            return kit.METRICS
        if paths.path_of(model) is None:
            if rows:  # made for this call, or kept in a plain list
                paths.name_tree(model, f"{rows[-1]}/{type(model).__name__}")
            else:
                paths.name_model(model)
        return paths.path_of(model) or ""

    def _note_output(self, model: Any, row: str, result: Any) -> None:
        if hasattr(model, "_modules") and self._is_new(row):
            described = partial(self._describe, model, row, tensors.described(result))
            self._step.contents.eager.layers.append(described)

    def note_compiled(self, row: str, module: Any, output: kit.Record) -> None:
        """Notes a layer that a compiled graph stands for. That may be another one like `module`."""
        if module is not None and row != self.row and self._is_new(row):
            own = module if paths.path_of(module) == row else paths.module_at(row)
            described = partial(self._describe, module if own is None else own, row, output)
            self._step.contents.eager.layers.append(described)

    def _is_new(self, row: str) -> bool:
        return not row.startswith("(") and self._step.contents.eager.is_new(row)

    def _describe(self, module: Any, row: str, output: kit.Record) -> kit.Record:
        size, module = 0, paths.unwrapped(module)
        for parameter in own_parameters(module, self._step.contents.eager):
            if id(parameter) not in self._parameters:  # tied weights count once
                self._parameters.add(id(parameter))
                size += parameter.numel()
        return {"path": row, "class": type(module).__name__, "parameters": size, **output}


def own_parameters(module: Any, notes: kit.ModelNotes) -> Iterator[Any]:
    """A module's own parameters, and those of submodules that it used without calling them."""
    yield from module.parameters(recurse=False)
    for child in module.children():
        if not notes.has(paths.path_of(child)):
            yield from own_parameters(child, notes)


def rows_of_parameters(step: kit.Step) -> dict[int, str]:
    """Maps each parameter's id to its layer's path, for layers that a traced step has called."""
    notes = step.contents.eager
    rows: dict[int, str] = {}
    for module, path in paths.modules():
        if notes.has(path):
            for parameter in own_parameters(module, notes):
                rows.setdefault(id(parameter), path)
    return rows
