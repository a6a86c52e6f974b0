"""Waiting for the next batch of a dataset, distributed or not, is a step of the kind `input`."""

from __future__ import annotations

from ... import kit
from .functions import free_recorder

HOOKS = kit.Hooks("waits for a dataset", "pipeline")

_PLAIN = "tensorflow.python.data.ops.iterator_ops"
_ITERATOR = f"{_PLAIN}:(OwnedIterator|IteratorV2)"
_SHARDED = "tensorflow.python.data.ops.multi_device_iterator_ops:OwnedMultiDeviceIterator"
_DISTRIBUTED = "tensorflow.python.distribute.input_lib"


def _is_free() -> bool:
    return free_recorder() is not None


def _on_next(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    with recorder.steps.step("input", "next"):
        yield


def _on_new_iterator(call: kit.Call) -> None:
    recorder = kit.training()
    if recorder is not None:
        recorder.tracing.new_pass()


HOOKS.add(_on_next, f"{_ITERATOR}._next_internal", only_if=_is_free)
HOOKS.optional(
    _on_next,
    f"{_ITERATOR}.get_next_as_optional",
    f"{_PLAIN}:get_next_as_optional",
    f"{_SHARDED}.get_next(|_as_optional)",
    f"{_DISTRIBUTED}:DistributedIterator(Base|).get_next(|_as_optional)",
    only_if=_is_free,
)
HOOKS.add(_on_new_iterator, f"{_ITERATOR}.__init__", f"{_SHARDED}.__init__", only_if=_is_free)
