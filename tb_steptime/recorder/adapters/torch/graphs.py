"""CUDA graphs. A capture runs nothing, so it is no step; each replay does what was captured."""

from __future__ import annotations

import re
import sys
import weakref
from typing import Any

from ... import kit
from . import cuda, devices, limits
from .profiler import KINETO
from .steps import Loop

_SAFE_CUDA = (12, 6)  # before that, starting the profiler after a capture can hang


class Captured:
    """What the hooks saw during a capture."""

    def __init__(self) -> None:
        self.model: tuple[int, str, bool, bool] | None = None  # as `Loop.before_model` takes it
        self.has_backward = False
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.devices: frozenset[Any] = frozenset()

    def add_model(self, model: Any, name: str, has_grad: bool, is_training: bool) -> None:
        self.model = self.model or (id(model), name, has_grad, is_training)
        self.devices |= devices.of(model)

    def add_optimizer(self, optimizer: Any) -> None:
        self.optimizers.add(optimizer)
        self.devices |= devices.of(optimizer)


capturing: Captured | None = None
_captured: weakref.WeakKeyDictionary[Any, Captured] = weakref.WeakKeyDictionary()
_open: weakref.WeakSet[Any] = weakref.WeakSet()

HOOKS = kit.Hooks("the replays of CUDA graphs", "steps")


def _on_begin(call: kit.Call) -> kit.Running:
    global capturing
    recorder, torch = kit.current(), sys.modules["torch"]
    if recorder and limits.meter() and not recorder.notes(Loop).end_if_over(recorder):
        limits.cut(kit.FORWARD)
    version = tuple(map(int, re.findall(r"\d+", torch.version.cuda or "")))
    if version < _SAFE_CUDA:
        KINETO.reason = "before CUDA 12.6, the profiler can hang once a CUDA graph is captured"
    yield
    capturing = _captured[call.args[0]] = Captured()
    # A capture is of the current stream, so here the current device is the right one.
    capturing.devices = frozenset([torch.device("cuda", torch.cuda.current_device())])
    _open.add(call.args[0])
    cuda.captures = len(_open)


def _on_end(call: kit.Call) -> kit.Running:
    global capturing
    _open.discard(call.args[0])
    capturing, cuda.captures = None, len(_open)
    yield


def _on_replay(call: kit.Call) -> kit.Running:
    recorder, captured = kit.training(), _captured.get(call.args[0])
    if recorder is None or captured is None:
        return
    loop = recorder.notes(Loop)
    is_part_of_a_call = loop.depth or loop.in_backward or loop.updates or recorder.state.is_fetching
    if is_part_of_a_call or not (captured.model or captured.has_backward or captured.optimizers):
        return
    loop.leave_routine()
    if captured.model is not None:
        loop.before_model(recorder, *captured.model)
    if captured.has_backward:
        loop.before_backward(recorder)
    optimizers = list(captured.optimizers)
    for optimizer in optimizers[:1]:
        loop.before_update(recorder, optimizer, has_closure=False)
    recorder.notes(devices.Devices).add(recorder, captured.devices)
    yield
    for optimizer in optimizers:
        loop.after_update(optimizer)
    loop.after_call()


_GRAPH = "torch.cuda.graphs:CUDAGraph"
HOOKS.add(_on_begin, f"{_GRAPH}.capture_begin")
HOOKS.add(_on_end, f"{_GRAPH}.capture_end")
HOOKS.add(_on_replay, f"{_GRAPH}.replay")
