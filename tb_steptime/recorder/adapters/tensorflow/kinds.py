"""Infers a step's kind from the graph that it runs."""

from __future__ import annotations

import re
from typing import Any, Iterator

from ... import kit

_MOST_OPS = 3000  # the most to inspect; an optimizer's ops are close to the fetches

_UPDATE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
_GRADIENT = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")
_BACKWARD = re.compile(r"Grad(V\d)?$|Backprop|BroadcastGradientArgs")
_INPUT = re.compile(r"IteratorGetNext|MultiDeviceIteratorGetNext|Queue(De|En)queue")
_INITIALIZER = re.compile(
    r"Assign$|AssignVariableOp|IsVariableInitialized|VarIsInitializedOp|MakeIterator"
    r"|InitializeTable|LookupTableImport|Restore"
)
_LAYER = re.compile(r"MatMul|Conv\dD|Einsum|ResourceGather|RNN|LSTM|GRU")
_VARIABLES = {"Variable", "VariableV2", "VarHandleOp", "ReadVariableOp"}
_READS = {*_VARIABLES, "Identity", "Const", "NoOp"}
_NAME_HINTS = (
    ("eval", re.compile(r"(?<![a-z])(test|eval|val(id|(?![a-z])))", re.IGNORECASE)),
    ("predict", re.compile(r"predict|infer|serv(e|ing)|generate|signature_wrapper", re.IGNORECASE)),
)


def _trains(op_type: str, name: str) -> bool:
    return bool(_UPDATE.match(op_type) or _GRADIENT.search(name))


def _runs_a_model(types: set[str]) -> bool:
    return bool(types & _VARIABLES) and any(map(_LAYER.search, types))


def _ancestry(roots: list[Any], through: set[str] | None = None) -> Iterator[Any]:
    """The ops that `roots` depend on, nearest first.

    With `through`, follows only those op types.
    """
    queue, seen = list(roots), set(roots)
    for op in queue:
        yield op
        if len(queue) < _MOST_OPS and (through is None or op.type in through):
            for needed in (*(tensor.op for tensor in op.inputs), *op.control_inputs):
                if needed not in seen:
                    seen.add(needed)
                    queue.append(needed)


def of_fetches(graph: Any, names: tuple[str, ...]) -> str:
    try:
        fetched = [graph.as_graph_element(name) for name in names]
    except (KeyError, TypeError, ValueError) as error:  # the session is about to report the error
        kit.let_through(error)
        return "other"
    roots = [getattr(element, "op", element) for element in fetched]
    goals = {op.type for op in _ancestry(roots, {"NoOp", "Identity"})} - _READS
    if not goals:
        return "init" if any("init" in name or "group_deps" in name for name in names) else "other"
    if all("Summary" in goal for goal in goals):
        return "summary"
    if all(_INPUT.match(goal) for goal in goals):
        return "input"
    types, checks_variables = set(), False
    for op in _ancestry(roots):
        if _trains(op.type, op.name):
            return "train"
        types.add(op.type)
        checks_variables |= "report_uninitialized" in op.name
    if checks_variables or all(_INITIALIZER.match(goal) for goal in goals):
        return "init"
    if not _runs_a_model(types):
        return "other"
    # A model ran without training: "eval" for a loss or a metric's update, else "predict".
    scores = (not hasattr(element, "shape") or element.shape.ndims == 0 for element in fetched)
    return "eval" if any(scores) else "predict"


def ops_of_function(graph: Any) -> Iterator[tuple[str, str]]:
    """Yields each op's type and name, last op first, then those of the functions that it calls."""
    for op in reversed(graph.get_operations()):
        yield op.type, op.name
    for called in graph._functions.values():
        definition = getattr(called, "cached_definition", None) or called.definition
        for node in definition.node_def:
            yield node.op, node.name


def of_function(graph: Any) -> str:
    """The kind of a traced tf.function."""
    types = set()
    for op_type, name in ops_of_function(graph):
        # Before TensorFlow 2.2 a tape's ops have no scope of their own.
        if _trains(op_type, name) or _BACKWARD.search(op_type):
            return "train"
        types.add(op_type)
    for kind, hint in _NAME_HINTS:
        if hint.search(graph.name):
            return kind
    if _runs_a_model(types):
        return "eval" if "AssignAddVariableOp" in types or _returns_scalars(graph) else "predict"
    return "input" if any(_INPUT.match(op_type) for op_type in types) else "other"


def _returns_scalars(graph: Any) -> bool:
    return all(output.shape.ndims == 0 for output in graph.outputs)
