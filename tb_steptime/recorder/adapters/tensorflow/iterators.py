"""Waiting for the next batch of a dataset, distributed or not, is a step of the kind `input`."""

from __future__ import annotations

from ... import kit
from .functions import free_recorder

HOOKS = kit.Hooks("waits for a dataset", "pipeline")

_PLAIN = "tensorflow.python.data.ops.iterator_ops"
_SHARDED = "tensorflow.python.data.ops.multi_device_iterator_ops:OwnedMultiDeviceIterator"
_DISTRIBUTED = "tensorflow.python.distribute.input_lib"


def _is_free() -> bool:
    return free_recorder() is not None


def _on_next(call: kit.Call) -> kit.Running:
    recorder = kit.current()
    if recorder is not None:
        with recorder.steps.step("input", "next"):
            yield


def _on_new_iterator(call: kit.Call) -> None:
    recorder = kit.training()
    if recorder is not None:
        recorder.tracing.new_pass()


def _iterator(method: str) -> list[str]:
    return [f"{_PLAIN}:{name}.{method}" for name in ("OwnedIterator", "IteratorV2")]


HOOKS.add(_on_next, *_iterator("_next_internal"), only_if=_is_free)
HOOKS.add(
    _on_next,
    *_iterator("get_next_as_optional"),
    f"{_PLAIN}:get_next_as_optional",
    *(
        f"{owner}.{method}"
        for owner in (
            _SHARDED,
            f"{_DISTRIBUTED}:DistributedIteratorBase",
            f"{_DISTRIBUTED}:DistributedIterator",
        )
        for method in ("get_next", "get_next_as_optional")
    ),
    only_if=_is_free,
    needed=False,
)
HOOKS.add(_on_new_iterator, *_iterator("__init__"), f"{_SHARDED}.__init__", only_if=_is_free)
