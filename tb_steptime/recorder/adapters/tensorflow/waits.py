"""Where Python waits for work that was launched earlier: on a GPU, or in asynchronous mode."""

from __future__ import annotations

import sys

from ... import kit

HOOKS = kit.Hooks("waits for the device", "steps")

_OPS = "tensorflow.python.framework.ops"


def watch_shapes() -> None:
    """Hooks `Tensor.shape`, which also waits in asynchronous mode.

    Shapes are read too often to hook them in every run.
    """
    tensor = sys.modules[_OPS]._EagerTensorBase
    tensor.shape = tensor.shape.getter(HOOKS.wrap(tensor.shape.fget, kit.on_wait, kit.is_ahead))


# `float`, `bool`, `numpy`, `print` and the like all go through `_numpy`.
HOOKS.add(kit.on_wait, f"{_OPS}:_EagerTensorBase._numpy", only_if=kit.is_ahead)
HOOKS.optional(
    kit.on_wait,
    "tensorflow.python.eager.executor:Executor.wait",  # as an iterator does before each batch
    "tensorflow.python.eager.context:Context.sync_executors",
    "tensorflow.python.framework.test_util:sync_devices",
    only_if=kit.is_ahead,
)
