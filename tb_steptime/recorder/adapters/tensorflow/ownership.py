"""Hooks that give each op an owner as it is added to a function, differentiated or applied."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from functools import partial
from typing import Any

from ... import kit
from . import eager, graphs, variables
from .backend import GRAPHS, LAYERS, TF
from .functions import CONCRETE_CALL
from .shapes import static_shape

HOOKS = kit.Hooks("the layers and FLOPs of ops", "layers")

_BACKPROP = "tensorflow.python.eager.backprop"
_TRIVIAL = ("ReadVariableOp", "Identity", "Reshape", "Shape", "BroadcastGradientArgs")
_BACKWARD = kit.Owner("", kit.BACKWARD)


class _Differentiating(threading.local):
    op: Any = None  # the forward op, if no layer made it
    source: Any = None  # the forward op, in a function


_differentiating = _Differentiating()


def _on_new_op(call: kit.Call) -> kit.Running:
    graph = call.args[0]
    if not graph.building_function:  # a session's trace holds its data flow
        return
    yield
    op, owner, notes = call.result, kit.current_owner(), graphs.notes_of(graph)
    if op.type in ("Const", "Placeholder", "NoOp"):
        return
    if op.type not in _TRIVIAL and not (owner and owner.phase == kit.UPDATE):
        notes.issued.append((op.name, _differentiating.source or op))
    if owner is None:
        notes.unowned.append((op.name, op))
    elif owner is _BACKWARD and _differentiating.op is not None:
        notes.unowned.append((op.name, _differentiating.op))
    elif owner.row and not _is_named(op.name, owner):
        notes.ops.append((owner, op.name))
    is_forward = owner is None or (owner.phase == kit.FORWARD and not owner.is_counted)
    if graphs.PRODUCTS.match(op.type) and is_forward and "gradients" not in op.name:
        notes.products.append((owner.row if owner else "", op))


def _is_named(name: str, owner: kit.Owner) -> bool:
    """Whether an op's name already shows its owner and phase.

    Before TensorFlow 2.2, a tape's ops have no scope.
    """
    has_phase = owner.phase == kit.FORWARD or "gradient" in name
    return bool(owner.scope) and owner.scope in name and has_phase


def _forward_ops() -> dict[int, tuple[object, Any]]:
    if GRAPHS.is_eager():
        return eager.forward_ops()
    return graphs.notes_of(TF.ops.get_default_graph()).forward


def _on_taping(call: kit.Call) -> None:
    attrs, outputs, owner = call.args[2], call.args[3], kit.current_owner()
    if not GRAPHS.is_eager() and GRAPHS.name() is None:  # a session's graph
        return
    if attrs and outputs and not GRAPHS.is_eager():
        graphs.notes_of(TF.ops.get_default_graph()).taped[id(attrs)] = outputs[0].op
    if attrs and owner is not None:
        _forward_ops()[id(attrs)] = attrs, owner
    elif attrs and outputs and not GRAPHS.is_eager():
        _forward_ops()[id(attrs)] = attrs, outputs[0].op


def _on_gradient_of_op(call: kit.Call) -> kit.Running:
    taped = {} if GRAPHS.is_eager() else graphs.notes_of(TF.ops.get_default_graph()).taped
    outer, _differentiating.source = _differentiating.source, taped.get(id(call.args[1]))
    try:
        yield from _owning_gradient(call)
    finally:
        _differentiating.source = outer


def _owning_gradient(call: kit.Call) -> kit.Running:
    """Finds the forward op by its attribute tuple: the tape passes back the same object."""
    forward = _forward_ops().get(id(call.args[1]), (None, None))[1]
    if isinstance(forward, kit.Owner):
        owner = forward._replace(phase=kit.BACKWARD)
        if not GRAPHS.is_eager():
            _claim_sums(call.args[5], owner)
        with kit.owning(owner):
            yield
    elif forward is not None:
        _differentiating.op = forward
        try:
            yield
        finally:
            _differentiating.op = None


def _claim_sums(gradients: list[Any], owner: kit.Owner) -> None:
    """Attributes the sum of a tensor's gradients to the layer whose backward pass consumes it."""
    for op in (getattr(gradient, "op", None) for gradient in gradients):
        if op is not None and op.type == "AddN" and owner.row:
            graphs.notes_of(op.graph).ops.append((owner, op.name))


def _on_gradients(call: kit.Call) -> kit.Running:
    with kit.owning(_BACKWARD):
        yield


def _on_tape(call: kit.Call) -> kit.Running:
    """Installed after the step's own hook, so the step and its trace have begun by the `yield`."""
    yield
    if GRAPHS.is_eager():
        eager.watch(TF.context.context())


def _on_update(call: kit.Call) -> kit.Running:
    """Every Keras optimizer of TensorFlow 2 updates each variable through the strategy."""
    variable, outer = call.argument(1, "var"), kit.current_owner()
    if getattr(variable, "trainable", False) and (not outer or outer.phase == kit.UPDATE):
        row = variables.row_of_variable(variable, LAYERS.notes())
        with kit.owning(kit.Owner(row, kit.UPDATE)):
            yield


def _calls_matter() -> bool:
    return kit.traced_step() is not None or not GRAPHS.is_eager()


def _on_call(call: kit.Call) -> kit.Running:
    if len(call.args) > 1:
        arguments = call.args[1]
        if not isinstance(arguments, (list, tuple)):  # old versions pass a generator
            arguments = list(arguments)
            call.args = (call.args[0], arguments, *call.args[2:])
        yield
        _note_call(call.args[0].graph, list(arguments))


def _note_call(graph: Any, arguments: list[Any]) -> None:
    step, owner = kit.traced_step(), kit.current_owner()
    if owner is not None and (owner.is_counted or owner.phase != kit.FORWARD):
        return
    if not GRAPHS.is_eager():
        graphs.notes_of(TF.ops.get_default_graph()).calls.append((graph, arguments))
    elif step is not None:
        is_data = [getattr(getattr(a, "dtype", None), "name", "") != "resource" for a in arguments]
        shapes = [static_shape(a) if data else None for a, data in zip(arguments, is_data)]
        sizes = Counter(shape[0] for shape in shapes if shape)
        if sizes and step.contents.batch_size is None:
            step.contents.batch_size = sizes.most_common(1)[0][0] * _replicas(graph)
        loop = step.loop
        batch = loop.batch_size // loop.replicas if loop and loop.batch_size else None
        is_looped = bool(loop and loop.steps_per_call > 1)
        step.contents.counters.append(
            partial(graphs.describe_call, graph, shapes, batch, is_looped)
        )


def _replicas(graph: Any) -> int:
    """Over how many devices a function's first distributed argument is split."""
    pending = [graph.structured_input_signature]
    for spec in pending:
        if hasattr(spec, "_value_specs"):
            return len(spec._value_specs)
        if isinstance(spec, (dict, list, tuple)):
            pending += spec.values() if isinstance(spec, dict) else spec
    return 1


def _install_gradients(backprop: Any) -> None:
    api = getattr(backprop, "pywrap_tfe", None) or backprop.pywrap_tensorflow
    hooked = HOOKS.wrap(backprop._gradient_function, _on_gradient_of_op, kit.owners_matter)
    api.TFE_Py_RegisterGradientFunction(hooked)
    execute: Any = sys.modules["tensorflow.python.eager.execute"]
    execute.record_gradient = HOOKS.wrap(execute.record_gradient, _on_taping, kit.owners_matter)


HOOKS.on_import(_BACKPROP, _install_gradients)
HOOKS.add(_on_new_op, "tensorflow.python.framework.ops:Graph._create_op_internal")
HOOKS.add(_on_gradients, f"{_BACKPROP}:GradientTape.gradient", only_if=kit.owners_matter)
HOOKS.add(_on_tape, f"{_BACKPROP}:GradientTape.__enter__")
HOOKS.add(
    _on_update,
    "tensorflow.python.distribute.distribute_lib:StrategyExtendedV2.update",
    only_if=kit.owners_matter,
)
HOOKS.add(_on_call, CONCRETE_CALL, only_if=_calls_matter)
