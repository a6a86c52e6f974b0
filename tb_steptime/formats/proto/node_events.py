"""A StepStats as trace events: `timeline.Timeline`'s layout, plus layers, phases and memory."""

from __future__ import annotations

import numpy as np
from msgspec import Raw

from ...dialects.known import Known
from ...frameworks.layers import LayerMap
from ...frameworks.tensorflow.dialect.kinds import kind_of
from ...frameworks.tensorflow.dialect.ops import producer_of
from ...model.intervals import Ints
from ...model.memo import for_ops
from ...model.trace import Op
from ..chrome.batch import LONGEST_US, Batch, Columns
from ..chrome.events import Event, encode, naming
from ..groups import group_codes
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


def as_events(nodes: Nodes, known: Known) -> tuple[list[Batch], str]:
    """Returns the events, and the kind of step that they make up."""
    ops, op = ops_of(nodes, shapes=False)
    graph = for_ops(ops, (_Graph, known), lambda: _Graph(ops, known))
    names = [naming("process", f"{name} Compute", pid) for pid, name in enumerate(nodes.devices)]
    node, tensor, time = _flows(nodes, graph, op)
    # The columns are at hand, which saves reading them back from the events.
    lane, firsts = group_codes(nodes.device, nodes.thread)
    lanes = list(zip(nodes.device[firsts].tolist(), nodes.thread[firsts].tolist(), strict=True))
    phase = np.frombuffer(b"X" * len(op) + b"st" * len(tensor), np.uint8)
    start, duration = (
        np.concatenate(parts).clip(-LONGEST_US, LONGEST_US) * 1000
        for parts in ((nodes.start, time), (nodes.duration, 0 * time))
    )
    columns = Columns(phase, phase > 0, start, duration, np.append(lane, lane[node]), lanes)
    events = _spans(nodes, graph, op)
    of_ends = tensor.repeat(2), nodes.device[node], nodes.thread[node], time
    ends = zip(*(column.tolist() for column in of_ends), strict=True)
    events += (
        Event("st"[end % 2], "DataFlow", graph.tensors[at], pid, tid, ts, None, end // 2)
        for end, (at, pid, tid, ts) in enumerate(ends)
    )
    return [Batch(names), Batch(events, columns)], graph.kind


def _spans(nodes: Nodes, graph: _Graph, op: Ints) -> list[Event]:
    titles, arguments = graph.titles, graph.arguments
    columns = op, nodes.device, nodes.thread, nodes.start, nodes.duration
    events = [
        Event("X", "Op", titles[at], pid, tid, start, duration, None, arguments[at])
        for at, pid, tid, start, duration in zip(*(one.tolist() for one in columns), strict=True)
    ]
    sized = np.flatnonzero(nodes.bytes)
    for row, size in zip(sized.tolist(), nodes.bytes[sized].tolist(), strict=True):
        events[row].args = Raw(b'%s,"bytes":%d}' % (bytes(events[row].args)[:-1], size))
    return events


def _flows(nodes: Nodes, graph: _Graph, op: Ints) -> tuple[Ints, Ints, Ints]:
    """An arrow for each tensor that crosses lanes, from the latest run of its producer.

    Returns the node at each start and end, each arrow's tensor, and the time of each start and end.
    """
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
    return node, tensor, time
