"""A StepStats as trace events: `timeline.Timeline`'s layout, plus layers, phases and memory."""

from __future__ import annotations

import numpy as np
from msgspec import Raw

from ...dialects.known import Known
from ...dialects.layers import LayerMap
from ...dialects.tensorflow.kinds import kind_of
from ...dialects.tensorflow.ops import producer_of
from ...model.intervals import Ints
from ...model.memo import for_ops
from ...model.trace import Op
from ..chrome.batch import Batch
from ..chrome.events import Event, encode, naming
from .node_ops import ops_of
from .nodes import Nodes


class _Graph:
    """What the events need to know of a step's distinct ops. Most steps of a run share one."""

    def __init__(self, ops: list[Op], known: Known) -> None:
        layers = LayerMap(ops, known)
        self.kind = kind_of(ops)
        self.titles = [op.type or op.name for op in ops]
        self.arguments = [Raw(_arguments(op, layers)) for op in ops]
        names = {name: at for at, name in enumerate({op.name for op in ops})}
        self.name = np.array([names[op.name] for op in ops])
        self.input_counts = np.array([len(op.inputs) for op in ops])
        self.first_inputs = self.input_counts.cumsum() - self.input_counts
        inputs = self.tensors = [tensor for op in ops for tensor in op.inputs]
        self.producers = [
            np.array([names.get(name, -1) for name in candidates], np.int64)
            for candidates in (inputs, map(producer_of, inputs))
        ]
        """For each input: the name of its producer, else the next guess. -1 if there is none."""


def _arguments(op: Op, layers: LayerMap) -> bytes:
    args = {"name": op.name, "op": op.type or "unknown"}
    args |= {f"input{index}": name for index, name in enumerate(op.inputs)}
    if op.type:
        args["layer"], phase = layers.attribute(op)
        args["phase"] = phase.name.lower()
    return encode(args)


def as_events(nodes: Nodes, known: Known) -> tuple[Batch, str]:
    """Returns the events, and the kind of step that they make up."""
    ops, op = ops_of(nodes, shapes=False)
    graph = for_ops(ops, (_Graph, known), lambda: _Graph(ops, known))
    events: list[Event] = []
    for pid, (name, rows) in enumerate(nodes.by_device()):
        events += naming("process", f"{name} Compute", pid), *_spans(nodes, graph, op, pid, rows)
    return Batch(events + _flows(nodes, graph, op)), graph.kind


def _spans(nodes: Nodes, graph: _Graph, op: Ints, pid: int, rows: slice) -> list[Event]:
    titles, arguments = graph.titles, graph.arguments
    columns = (one[rows].tolist() for one in (op, nodes.thread, nodes.start, nodes.duration))
    events = [
        Event("X", "Op", titles[at], pid, tid, start, duration, None, arguments[at])
        for at, tid, start, duration in zip(*columns, strict=True)
    ]
    sized = np.flatnonzero(nodes.bytes[rows])
    for row, size in zip(sized.tolist(), nodes.bytes[rows][sized].tolist(), strict=True):
        events[row].args = Raw(b'%s,"bytes":%d}' % (bytes(events[row].args)[:-1], size))
    return events


def _flows(nodes: Nodes, graph: _Graph, op: Ints) -> list[Event]:
    """An arrow for each tensor that crosses lanes, from the latest run of its producer."""
    is_graph = [
        not any(p in name for p in ("/host:", "/stream:", "/memcpy")) for name in nodes.devices
    ]
    rows = np.flatnonzero(np.array(is_graph)[nodes.device])
    rows = rows[np.argsort(nodes.start[rows], kind="stable")]
    counts = graph.input_counts[op[rows]]
    user = np.repeat(np.arange(len(rows)), counts)  # for each input, its node's place in `rows`
    tensor = (graph.first_inputs[op[rows]] - (counts.cumsum() - counts))[user] + np.arange(
        len(user)
    )
    runs = np.sort(graph.name[op[rows]] * len(rows) + np.arange(len(rows)))  # by name, then time
    maker = np.full(len(user), -1)
    for candidates in graph.producers:
        missing = np.flatnonzero((maker < 0) & (candidates[tensor] >= 0))
        first = candidates[tensor[missing]] * len(rows)
        before = np.searchsorted(runs, first + user[missing]) - 1
        maker[missing] = np.where(before >= 0, runs[before] - first, -1)
    source, target, tensor = rows[maker[maker >= 0]], rows[user[maker >= 0]], tensor[maker >= 0]
    crosses = (nodes.thread[source] != nodes.thread[target]) | (
        nodes.device[source] != nodes.device[target]
    )
    source, target, tensor = source[crosses], target[crosses], tensor[crosses]
    node = np.stack([source, target], axis=1).ravel()
    time = nodes.start[node]
    time[::2] = np.minimum(time[::2] + nodes.duration[source], time[1::2])
    columns = tensor.repeat(2), nodes.device[node], nodes.thread[node], time
    ends = enumerate(zip(*(column.tolist() for column in columns), strict=True))
    return [
        Event("st"[end % 2], "DataFlow", graph.tensors[at], pid, tid, ts, None, end // 2)
        for end, (at, pid, tid, ts) in ends
    ]
