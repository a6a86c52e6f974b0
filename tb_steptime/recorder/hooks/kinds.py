"""Tells a step's kind from the graph that it runs."""

from __future__ import annotations

import re
from typing import Any, Iterator

_MOST_OPS = 3000  # to look at; an optimizer's ops lie next to what is fetched

_UPDATE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]")
_GRADIENT = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")
_INPUT = re.compile(r"IteratorGetNext|MultiDeviceIteratorGetNext|Queue(De|En)queue")
_INITIALIZER = re.compile(
    r"Assign$|AssignVariableOp|IsVariableInitialized|VarIsInitializedOp|MakeIterator"
    r"|InitializeTable|LookupTableImport|Restore"
)
_VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
_READS = {*_VARIABLES, "ReadVariableOp", "Identity", "Const", "NoOp"}
_NAME_HINTS = (
    ("eval", re.compile(r"(?<![a-z])(test|eval|val(id|(?![a-z])))", re.IGNORECASE)),
    ("predict", re.compile(r"predict|infer|serv(e|ing)|generate|signature_wrapper", re.IGNORECASE)),
)


def _trains(op_type: str, name: str) -> bool:
    return bool(_UPDATE.match(op_type) or _GRADIENT.search(name))


def _ancestry(roots: list[Any], through: set[str] | None = None) -> Iterator[Any]:
    """The ops that `roots` need, nearest first; with `through`, only past ops of those types."""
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
    except (KeyError, TypeError, ValueError):  # the session is about to say so
        return "other"
    roots = [getattr(element, "op", element) for element in fetched]
    goals = {op.type for op in _ancestry(roots, {"NoOp", "Identity"})} - _READS
    if not goals:
        return "init" if any("init" in name or "group_deps" in name for name in names) else "other"
    if all("Summary" in goal for goal in goals):
        return "summary"
    if all(_INPUT.match(goal) for goal in goals):
        return "input"
    types = set()
    for op in _ancestry(roots):
        if _trains(op.type, op.name):
            return "train"
        types.add(op.type)
    if all(_INITIALIZER.match(goal) for goal in goals) or any("uninitialized" in n for n in names):
        return "init"
    if not types & _VARIABLES or len(types - _READS) < 2:
        return "other"
    # A model ran without learning: for a loss or a metric's update, or else for its outputs.
    scores = (not hasattr(element, "shape") or element.shape.ndims == 0 for element in fetched)
    return "eval" if any(scores) else "predict"


def of_function(graph: Any, name: str) -> str:
    """The kind of a traced tf.function."""
    ops = [(op.type, op.name) for op in graph.get_operations()]
    for called in graph._functions.values():
        definition = getattr(called, "cached_definition", None) or called.definition
        ops += [(node.op, node.name) for node in definition.node_def]
    if any(_trains(*op) for op in ops):
        return "train"
    for kind, hint in _NAME_HINTS:
        if hint.search(name):
            return kind
    types = {op_type for op_type, _ in ops}
    if "ReadVariableOp" in types and any(
        "MatMul" in t or "Conv" in t or t == "Einsum" for t in types
    ):
        return "eval" if "AssignAddVariableOp" in types or _returns_scalars(graph) else "predict"
    return "input" if any(_INPUT.match(op_type) for op_type in types) else "other"


def _returns_scalars(graph: Any) -> bool:
    return all(output.shape.ndims == 0 for output in graph.outputs)
