"""Notes taken while a graph is built, which give the layers and products of a step that runs it."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from typing import Any, Iterator, NamedTuple

from ... import kit
from ...kit import Shape
from . import lines, variables
from .shapes import Shapes

PRODUCTS = re.compile(
    r"((Batch)?MatMul|(Xla)?Einsum|Conv([23]D(BackpropInput)?)?|DepthwiseConv2dNative"
    r"|CudnnRNN|BlockLSTM|(LSTM|GRU)BlockCell)(V\d)?$"
)
_BODIES = ("WhileBodyFuncGraph", "CondBranchFuncGraph")
_MOST_LINES = 4000  # ops of one graph, since each has a stack to read
_MOST_SHAPES = 16  # sets of input shapes for which one graph's products are worked out


class Sequence(NamedTuple):
    """A call of a recurrent layer."""

    inputs: Any
    outputs: Any
    product: kit.Product

    def on(self, shape: Shape) -> kit.Product:
        return self.product._replace(inputs=(shape, *self.product.inputs))


class GraphNotes(kit.ModelNotes):
    def __init__(self) -> None:
        super().__init__()
        self.products: list[tuple[str, Any]] = []
        """(row, op) for each product. The row is empty if no layer made the op."""
        self.sequences: list[Sequence] = []
        self.calls: list[tuple[Any, list[Any]]] = []
        """The graph of each function that it calls, with the arguments."""
        self.bodies: list[Any] = []
        """The graphs of its loops and branches."""
        self.unowned: list[tuple[str, Any]] = []
        """(op name, the op that decides its owner): the op itself, or a gradient's forward op."""
        self.forward: dict[int, tuple[object, Any]] = {}
        """By the id of the attribute tuple that a tape keeps for an op: (tuple, owner or op)."""
        self.taped: dict[int, Any] = {}
        """The op itself, by the same id."""
        self.issued: list[tuple[str, Any]] = []
        """(op name, the op that has its line): the op itself, or a gradient's forward op."""
        self.ops_seen = 0
        self.counted: dict[object, list[kit.Product]] = {}


def notes_of(graph: Any) -> GraphNotes:
    notes: GraphNotes | None = getattr(graph, "_steptime_notes", None)
    if notes is None:
        notes = graph._steptime_notes = GraphNotes()
        if type(graph).__name__.endswith((*_BODIES, "GradFuncGraph")):
            notes_of(graph.outer_graph).bodies.append(graph)
    return notes


def _family(graph: Any) -> list[Any]:
    """The graph and all the graphs that it calls, directly or not."""
    found = {id(graph): graph}
    queue = [graph]
    for each in queue:
        notes = notes_of(each)
        for inner in (*notes.bodies, *(callee for callee, _ in notes.calls)):
            if id(inner) not in found:
                found[id(inner)] = inner
                queue.append(inner)
    return queue


def describe_session(graph: Any, contents: kit.Contents) -> None:
    notes = notes_of(graph)
    if notes.ops_seen != graph.version:
        first, notes.ops_seen = notes.ops_seen, graph.version
        lines.note_session_graph(graph, notes, first)
    contents.graphs.append(notes)


def describe_call(
    graph: Any, shapes: list[Shape], batch: int | None, is_looped: bool, contents: kit.Contents
) -> None:
    """Adds a call of a function's graph to a traced step.

    Args:
        shapes: The shapes of the call's arguments.
        batch: The size of the batches that the graph fetches itself, on one replica.
        is_looped: The call runs several steps, and only one is to be counted.
    """
    for each in _family(graph):
        _name_the_unowned(each)
        _note_lines(notes_of(each))
        contents.graphs.append(notes_of(each))
    counted, key = notes_of(graph).counted, (repr(shapes), batch)
    if key not in counted and len(counted) < _MOST_SHAPES:
        given = {t.name: partial(tuple, s) for t, s in zip(graph.inputs, shapes) if s is not None}
        graph, known = (_one_step(graph), {}) if is_looped else (graph, given)
        counted[key] = list(_products(graph, Shapes(known, batch)))  # type: ignore[arg-type]
    contents.products.update(counted.get(key, ()))


def _one_step(graph: Any) -> Any:
    """The outermost graph that itself contains matmuls, convolutions or recurrent layers."""
    family = _family(graph)
    return next((g for g in family if notes_of(g).products or notes_of(g).sequences), graph)


def _products(graph: Any, shapes: Shapes | None) -> Iterator[kit.Product]:
    """`shapes` is None if the graph runs an unknown number of times."""
    notes = notes_of(graph)
    shape_of = shapes.of if shapes else lambda tensor: None
    if shapes is not None:
        for inputs, outputs, _ in notes.sequences:
            shapes.given.update(
                {t.name: partial(_after_sequence, shapes, inputs, t) for t in outputs}
            )
    for sequence in notes.sequences:
        yield sequence.on(shape_of(sequence.inputs))
    for row, op in notes.products:
        operands = tuple(None if t.dtype.is_integer else shape_of(t) for t in op.inputs)
        shaped = operands, shape_of(op.outputs[0]), lines.equation_of(op)
        yield kit.Product(row, "" if row else op.name, op.type, *shaped)
    for callee, arguments in notes.calls:
        given = {t.name: partial(shape_of, a) for t, a in zip(callee.inputs, arguments)}
        yield from _products(callee, shapes and Shapes(given, shapes.batch))  # type: ignore[arg-type]
    for body in notes.bodies:
        yield from _products(body, None)


def _after_sequence(shapes: Shapes, inputs: Any, output: Any) -> Shape:
    """A recurrent layer's output shape.

    It keeps the input's batch size, and its time steps if the layer returns a sequence.
    """
    before = shapes.of(inputs)
    if before is None or not output.shape.ndims:
        return None
    kept = 2 if output.shape.ndims == len(before) else 1
    sizes = (*before[:kept], *output.shape.as_list()[kept:])
    return None if None in sizes else sizes


def _note_lines(notes: GraphNotes) -> None:
    issued, notes.issued = notes.issued[:_MOST_LINES], []
    where_of = lru_cache(maxsize=None)(lines.where_of)
    notes.lines += [(name, where_of(op) or "") for name, op in issued if where_of(op)]


def _name_the_unowned(graph: Any) -> None:
    notes = notes_of(graph)
    unowned, notes.unowned = notes.unowned, []
    held = {id(variable.handle): variable for variable in _variables(graph)} if unowned else {}
    captured = {inner.name: held.get(id(outer)) for outer, inner in graph.captures} if held else {}
    rows: dict[str, str | None] = {}
    for name, op in unowned:
        if op.name not in rows:
            variable = _variable_used(op, captured) if op.graph is graph else None
            is_plain = variable is None
            rows[op.name] = (
                lines.line_of(op) if is_plain else variables.row_of_variable(variable, notes)
            )
        row = rows[op.name]
        if row and name == op.name and variables.is_update(op.type) and row != lines.line_of(op):
            notes.ops.append((kit.Owner(row, kit.UPDATE), name))
        elif row:
            notes.loose.append((name, row))


def _variables(graph: Any) -> Iterator[Any]:
    # `graph.variables` raises once one is freed, which can happen before the capture ends.
    for reference in graph._weak_variables:
        variable = reference()
        # A distributed variable has no single handle.
        if variable is not None and variable.trainable and "_handle" in vars(variable):
            yield variable


def _variable_used(op: Any, captured: dict[str, Any]) -> Any:
    """The largest variable that the op reads or writes."""
    reads = (t.op.inputs[0] if t.op.type == "ReadVariableOp" else t for t in op.inputs)
    used = [captured[tensor.name] for tensor in reads if captured.get(tensor.name) is not None]
    return max(used, key=lambda variable: variable.shape.num_elements() or 0, default=None)
