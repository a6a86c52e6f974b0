"""The owners and products of eager ops, in a traced step.

An eager op has no name. A layer's ops lie inside the layer's span in the profile. Any other op is
followed by an empty span that names its variable or its source line.
"""

from __future__ import annotations

import os
import sys
from typing import Any, Sequence

from ... import kit
from . import lines, variables
from .graphs import PRODUCTS
from .shapes import static_shape

_LAYER_SPAN, _OP_SPAN = "steptime.layer", "steptime.op"

_watcher: _Watcher | None = None


class _Watcher:
    """An op callback: TensorFlow calls it after each eager op on the thread that added it."""

    def __init__(self, step: kit.Step, context: Any) -> None:
        self.step = step
        self.forward: dict[int, tuple[object, kit.Owner]] = {}
        self._read: tuple[int, str] | None = None  # the largest variable read for the next op
        self._callbacks = context.op_callbacks
        self._callbacks.append(self)
        # An op whose arguments need converting takes a slower path, where callbacks are enabled
        # separately.
        execute: Any = sys.modules["tensorflow.python.eager.execute"]
        self._execute, self._plain = execute, execute.execute
        execute.execute = execute.execute_with_callbacks
        step.on_close(self._close)

    def _close(self) -> None:
        global _watcher
        _watcher = None
        if self in self._callbacks:
            self._callbacks.remove(self)
        if not self._callbacks:
            self._execute.execute = self._plain

    def __call__(
        self,
        op_type: str | bytes,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        outputs: Sequence[Any],
        op_name: object = None,
        graph: object = None,
    ) -> None:
        if graph is None and attrs is not None:
            try:
                self._note(os.fsdecode(op_type), inputs, attrs, outputs)
            except Exception as error:
                kit.let_through(error)
                text = f"some eager ops are not attributed to a layer ({type(error).__name__})"
                kit.cannot_record("layers", text)

    def _note(
        self, op_type: str, inputs: Sequence[Any], attrs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        owner = kit.current_owner()
        if owner is None:
            owner = self._owner_of(op_type, inputs, outputs)
            with kit.backend().profiler.span(_OP_SPAN, path=owner.row, phase=owner.phase):
                pass
        if owner.phase != kit.FORWARD:
            return
        self.forward[id(attrs)] = attrs, owner
        if PRODUCTS.match(op_type) and not owner.is_counted:
            text = dict(zip(attrs[::2], attrs[1::2])).get("equation")
            shaped = tuple(map(static_shape, inputs)), static_shape(outputs[0])
            product = kit.Product(owner.row, "", op_type, *shaped, text and os.fsdecode(text))
            self.step.contents.products[product] += 1

    def _owner_of(self, op_type: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> kit.Owner:
        read, self._read = self._read, None
        handle = inputs[0] if inputs and hasattr(inputs[0], "_unique_id") else None
        if handle is None:
            return kit.Owner(read[1] if read else lines.as_row(kit.frames.where()) or "")
        size = outputs[0].shape.num_elements() if op_type == "ReadVariableOp" else None
        row = variables.row_of(handle._unique_id, handle._name, size, self.step.contents.eager)
        if size is not None:
            self._read = max(read or (0, ""), (size, row))
        is_update = variables.is_update(op_type)
        return kit.Owner(row, kit.UPDATE if is_update else kit.FORWARD)


def watch(context: Any) -> None:
    """Watches eager ops until the end of the current step, if the step is traced."""
    global _watcher
    step = kit.traced_step()
    if _watcher is None and step is not None and hasattr(context, "op_callbacks"):
        _watcher = _Watcher(step, context)


def span(owner: kit.Owner) -> Any:
    return kit.backend().profiler.span(_LAYER_SPAN, path=owner.row, phase=owner.phase)


def forward_ops() -> dict[int, tuple[object, Any]]:
    """Maps the id of the attribute tuple that a tape keeps for an op to (attributes, owner)."""
    return _watcher.forward if _watcher else {}
