"""Which accelerators a step uses.

They are those of its tensors. CUDA's *current* device may be another, and any call there would make
a context on it.
"""

from __future__ import annotations

import sys
import weakref
from functools import partial
from typing import Any, Callable, Iterable, NamedTuple

from ... import kit
from . import tensors

_HOST = ("cpu", "meta")
_NONE: frozenset[Any] = frozenset()


class _Placement(NamedTuple):
    """Where a model's or an optimizer's parameters are. It holds until the first of them moves."""

    owner: weakref.ref[Any]
    first: Callable[[], Any]
    device: Any
    accelerators: frozenset[Any]

    def holds(self) -> bool:
        first = self.first()
        return first is not None and bool(first.device == self.device)


_placements: dict[int, _Placement] = {}
_has_seen_one = False


def _accelerators(found: Iterable[Any]) -> frozenset[Any]:
    global _has_seen_one
    places = frozenset(one for one in {tensor.device for tensor in found} if one.type not in _HOST)
    _has_seen_one |= bool(places)
    return places


def _parameters(owner: Any) -> list[Any]:
    if hasattr(owner, "_modules"):
        return list(owner.parameters())
    return [one for group in getattr(owner, "param_groups", ()) for one in group["params"]]


def of(owner: Any) -> frozenset[Any]:
    """The accelerators that hold the parameters of a module or an optimizer."""
    key = id(owner)
    known = _placements.get(key)
    if known is None or known.owner() is not owner or not known.holds():
        parameters = _parameters(owner)
        if not parameters:
            return frozenset()
        forget = weakref.ref(owner, lambda _: _placements.pop(key, None))
        first, places = parameters[0], _accelerators(parameters)
        # `Module.to` refuses to swap a tensor that has a weak reference, so look it up each time.
        known = _placements[key] = _Placement(forget, _finder(owner, first), first.device, places)
    return known.accelerators


def _finder(owner: Any, first: Any) -> Callable[[], Any]:
    if not hasattr(owner, "_modules"):
        return partial(_first_updated, weakref.ref(owner))
    for module in owner.modules():
        for name, parameter in module._parameters.items():
            if parameter is first:
                return partial(_member, weakref.ref(module), name)
    return lambda: None


def _member(holder: weakref.ref[Any], name: str) -> Any:
    return getattr(holder(), "_parameters", {}).get(name)


def _first_updated(optimizer: weakref.ref[Any]) -> Any:
    for group in getattr(optimizer(), "param_groups", ()):
        if len(group["params"]):
            return group["params"][0]
    return None


def has_moved(key: int) -> bool:
    """Whether the model with this id is no longer where `of` last found it."""
    known = _placements.get(key)
    return known is not None and not known.holds()


class Devices(kit.Notes):
    """The accelerators of the open step, or else of the latest one."""

    def __init__(self) -> None:
        self._used: frozenset[Any] = frozenset()
        self._step = -1

    def add(self, recorder: kit.Recorder, devices: frozenset[Any]) -> None:
        done = recorder.state.steps_done
        is_same_step, self._step = self._step == done, done
        self._used = self._used | devices if is_same_step else devices

    def add_tensors(self, recorder: kit.Recorder, value: Any) -> None:
        """For work whose parameters are offloaded, or belong to no module."""
        if not self._used or self._step != recorder.state.steps_done:
            self.add(recorder, _accelerators(tensors.inside(value)))

    @property
    def used(self) -> frozenset[Any]:
        if self._step < 0 and not self._used:  # the script marks steps that call no hook
            self._used = _with_memory()
        return self._used


def _with_memory() -> frozenset[Any]:
    torch = sys.modules["torch"]
    with kit.guarded():
        indices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        return frozenset(torch.device("cuda", i) for i in indices if torch.cuda.memory_allocated(i))
    return frozenset()


def in_use() -> frozenset[Any]:
    if not _has_seen_one and not sys.modules["torch"].cuda._initialized:
        return _NONE
    recorder = kit.current()
    return recorder.notes(Devices).used if recorder else frozenset()


def gpus() -> list[int]:
    """The indices of the CUDA devices in use."""
    return [device.index for device in in_use() if device.type == "cuda"]


def autocast_dtype() -> Any:
    torch = sys.modules["torch"]
    if not torch._C._is_any_autocast_enabled():
        return None
    with kit.guarded(AttributeError):  # before PyTorch 2.4
        return torch.get_autocast_dtype("cuda" if torch.is_autocast_enabled() else "cpu")
    return None
