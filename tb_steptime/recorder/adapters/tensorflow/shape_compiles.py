"""XLA compiles a function again for each new shape, even where TensorFlow traces it only once."""

from __future__ import annotations

import weakref
from typing import Any

from ... import kit
from .backend import DEVICE
from .functions import CONCRETE_CALL

HOOKS = kit.Hooks("XLA's compiles for new shapes", "steps")

_MOST_SHAPES = 10_000

# The XLA-compiled traces with a dynamic dimension, each with the input shapes that it has run on.
_open: weakref.WeakKeyDictionary[Any, set[object]] = weakref.WeakKeyDictionary()


def watch(concrete: Any) -> None:
    must_compile = getattr(concrete, "_attrs", {}).get("_XlaMustCompile")
    if getattr(must_compile, "b", must_compile):
        graph = concrete.graph
        arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
        if not all(tensor.shape.is_fully_defined() for tensor in arguments):
            _open[concrete] = set()


def _is_any_open() -> bool:
    return bool(_open)


def _on_call(call: kit.Call, recorder: kit.Recorder) -> kit.Running:
    seen = _open.get(call.args[0])
    if seen is None or not DEVICE.can_read_shapes():
        return
    tensors = call.args[1] if len(call.args) > 1 else call.kwargs.get("args", ())
    shapes = tuple(each._shape_tuple() for each in tensors if hasattr(each, "_shape_tuple"))
    if shapes in seen or len(seen) >= _MOST_SHAPES:
        return
    seen.add(shapes)
    start, step = kit.clock.now(), recorder.state.open_step()
    if step is not None:
        step.is_first_run = True
    yield
    recorder.log.write_since(
        "shape_compile",
        start,
        function=str(call.args[0].graph.name),
        where=kit.frames.where(),
        count=len(seen),
        shapes=shapes[:8],
    )


HOOKS.optional(_on_call, CONCRETE_CALL, only_if=_is_any_open)
